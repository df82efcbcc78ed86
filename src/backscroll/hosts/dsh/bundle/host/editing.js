// The page's route for preview, redo and fork.

const METHODS = ["editing", "preview", "discardPreview", "compactAsPreviewed", "redo"];

/**
 * @param {Context} ctx
 * @param {(session: string, method: string, params: object) => Promise<Record<string, any>>} ask
 * @returns {(request: Request) => Promise<object>}
 */
export function editingRoute(ctx, ask) {
  return async (request) => {
    const { session, method, focus, seq } = await request.json();
    if (method === "forkPoint") return { atSeq: lastSeqBefore(ctx.agents.get(session)?.session, seq) };
    if (!METHODS.includes(method)) return { error: "no such method" };
    return ask(session, method, { focus: typeof focus === "string" ? focus.trim() : "" });
  };
}

/**
 * The last event before a checkpoint's compaction began; null if that is no checkpoint.
 * @param {any} session
 * @param {unknown} checkpoint its seq
 */
function lastSeqBefore(session, checkpoint) {
  const message = Number.isInteger(checkpoint) ? session?.eventAt(checkpoint) : undefined;
  if (message?.data.source?.kind !== "compact-checkpoint") return null;
  const last = message.sourceEventSeqs[0] - 1;
  // In the fork, the /compact that asked for it would never end.
  return session.eventAt(last).type === "command/run" ? last - 1 : last;
}
