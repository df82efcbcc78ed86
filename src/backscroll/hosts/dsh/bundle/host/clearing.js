// Puts stubs in the place of old tool output, by the host's own events. The sidecar says which, and with what text.

import { createUserMessage } from "@deepseek-ai/dsh-llm";

/**
 * Makes all of the edits, or none. One with a `source` puts a message of ours in the place of a call or a result.
 * The host accepts these events outside a turn too, but can then never resume the session.
 * @param {Context} ctx
 * @param {import("./bridge.js").Bridge} bridge
 * @param {{ session: string, edits: { seq: number, content: object[], source: string | null }[] }} call
 * @returns {Promise<boolean>} false if no turn waits for us, or if the view has changed
 */
export async function clear(ctx, bridge, { session: id, edits }) {
  const agent = ctx.agents.get(id);
  if (!agent || !bridge.isHoldingTurn(agent)) return false;
  const { session } = agent;
  const visible = new Set(session.surface.nodes);
  if (!edits.every(({ seq }) => visible.has(seq))) return false;

  for (const { seq, content, source } of edits) {
    const { data } = session.eventAt(seq);
    if (source) replace(ctx, session, seq, "user/message", createUserMessage({ content, source: { kind: source } }));
    else replace(ctx, session, seq, "tool/result", { ...data, message: { ...data.message, content } });
  }
  await ctx.sessions.flush(session);
  return true;
}

/**
 * Appends an event that takes the place of one in the view.
 * @param {Context} ctx
 * @param {any} session
 * @param {number} seq
 * @param {string} type
 * @param {object} data
 */
export function replace(ctx, session, seq, type, data) {
  const old = session.eventAt(seq).data;
  // The host's meter takes the old message off its count only by this event.
  const shadowedTokenCount = ctx.get("tokenMeter").estimateMessage(old.message ?? old);
  const shadowedRange = { start: seq, end: seq };
  session.append("compaction/prune", { shadowedRange, shadowedSeqs: [seq], shadowedTokenCount });
  session.append(type, data, { surfaceOp: { op: "replace", startSeq: seq, endSeq: seq }, sourceEventSeqs: [seq] });
}
