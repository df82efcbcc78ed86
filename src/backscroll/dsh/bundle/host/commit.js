// Commits a finished checkpoint through the stock engine's own transaction.

import { engineOf } from "./engine.js";

/**
 * @param {Context} ctx
 * @param {import("./routes.js").Routes} routes
 * @param {{ route?: unknown, session: string, seqs: number[], text: string, inTurn: boolean, commandId: string | null,
 *   provider: string, model: string }} checkpoint
 * @param {AbortSignal} signal
 * @returns {Promise<"committed" | "busy" | "stale">}
 */
export async function commit(ctx, routes, { session, seqs, text, inTurn, commandId, provider, model, route }, signal) {
  const agent = ctx.agents.get(session);
  if (!agent) return "stale";
  /** @type {number[]} */
  const surface = agent.session.surface.nodes;
  const start = surface.indexOf(seqs[0]);
  if (start < 0 || seqs.some((seq, index) => surface[start + index] !== seq)) return "stale";

  // No usage is claimed: the summary came from several calls, or none.
  const summarize = async () => ({ summary: [{ type: "text", text }], provider, model });
  if (route !== undefined) routes.assertCurrent(agent, route);
  const writer = withProperties(engineOf(ctx, agent), { summarize });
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
