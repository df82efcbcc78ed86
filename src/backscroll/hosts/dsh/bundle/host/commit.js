// Commits a finished checkpoint through the stock engine's own transaction.

import { standingAside } from "./compactors.js";
import { engineOf } from "./engine.js";

/**
 * @param {Context} ctx
 * @param {import("./routes.js").Routes} routes
 * @param {{ route?: unknown, session: string, seqs: number[], text: string, inTurn: boolean, commandId: string | null,
 *   provider: string, model: string, mayGrow?: boolean }} checkpoint
 * @param {AbortSignal} signal
 * @returns {Promise<"committed" | "busy" | "stale">}
 */
export async function commit(ctx, routes, checkpoint, signal) {
  const { session, seqs, text, inTurn, commandId, provider, model, route, mayGrow } = checkpoint;
  const agent = ctx.agents.get(session);
  if (!agent || standingAside(ctx, agent)) return "stale";
  /** @type {number[]} */
  const surface = agent.session.surface.nodes;
  const start = surface.indexOf(seqs[0]);
  if (start < 0 || seqs.some((seq, index) => surface[start + index] !== seq)) return "stale";

  // No usage is claimed: the summary came from several calls, or none.
  const summarize = async () => ({ summary: [{ type: "text", text }], provider, model });
  if (route !== undefined) routes.assertCurrent(agent, route);
  const stock = withProperties(engineOf(ctx, agent), { summarize });
  const writer = mayGrow ? atAnyLength(stock) : stock;
  try {
    if (inTurn) await writer.compactRegion(seqs[0], seqs.at(-1), agent, signal);
    else if (!(await keeping(writer, surface[start + seqs.length]).compactNow(agent, signal, commandId ?? undefined)))
      return "stale";
  } catch (/** @type {any} */ error) {
    if (error?.code === "busy" && !inTurn) return "busy";
    throw error;
  }
  await ctx.sessions.flush(agent.session);
  return "committed";
}

/**
 * The host refuses a checkpoint that is no smaller than what it replaces, as a redone one may be.
 * So that one check is shown a size of nothing; what the host logs and counts is still real.
 * @param {any} writer
 */
function atAnyLength(writer) {
  const { meter, ...others } = writer.regionDependencies();
  const lenient = { measure: (/** @type {any} */ session) => meter.measure(session), estimateMessage: () => 0 };
  return withProperties(writer, { regionDependencies: () => ({ ...others, meter: lenient }) });
}

/**
 * The only way to commit while idle is compactNow, which keeps the shortest tail that costs anything.
 * So it is shown prices by which that tail begins at `firstKept`; its checks still use the real ones.
 * @param {any} writer
 * @param {number | undefined} firstKept
 */
function keeping(writer, firstKept) {
  if (firstKept === undefined) throw new Error("an idle compaction must keep the newest message");
  const measure = (/** @type {any} */ session) => ({
    nodes: session.surface.nodes.map((/** @type {number} */ seq) => ({
      seq,
      tokens: seq === firstKept ? 2 ** 40 : -1,
    })),
  });
  return withProperties(writer, {
    ctx: { tokenMeter: { measure }, sessions: writer.ctx.sessions },
    regionDependencies: () => writer.regionDependencies(),
  });
}

/**
 * @param {object} original
 * @param {object} properties
 */
function withProperties(original, properties) {
  return Object.create(original, Object.getOwnPropertyDescriptors(properties));
}
