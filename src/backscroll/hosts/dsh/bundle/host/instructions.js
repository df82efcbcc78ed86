// Puts back the project's instructions and the skill catalogue once a compaction has covered them.
// The host would bring back the root's a step late, and those of a subfolder never.

import { createUserMessage } from "@deepseek-ai/dsh-llm";

/** @type {WeakMap<object, { read: number, latest: Map<string, any>, generation?: number }>} */
const followed = new WeakMap();

/**
 * Appends a copy of each such message that still holds and that the view lacks. Only valid within a turn.
 * @param {Agent} agent
 */
export function restoreInstructions({ session }) {
  const known = followed.get(session) ?? { read: 0, latest: new Map(), generation: undefined };
  followed.set(session, known);
  if (known.generation === session.surface.replaceGeneration) return;
  known.generation = session.surface.replaceGeneration;
  for (; known.read < session.seq; known.read++) follow(known.latest, session.eventAt(known.read));

  const visible = new Set(session.surface.nodes);
  const holding = [...new Set(known.latest.values())].sort((one, other) => one.seq - other.seq);
  /** @type {Set<string>} */
  const restored = new Set();
  for (const { seq, data } of holding) {
    const changes = data.source.changes ?? [];
    // A copy brings back all that its message said, so whatever has corrected that must follow it again.
    const corrects = changes.some((/** @type {any} */ { scope }) => restored.has(scope));
    const onlyRemoves = changes.length > 0 && changes.every((/** @type {any} */ { action }) => action === "remove");
    if (!corrects && (visible.has(seq) || onlyRemoves)) continue;
    for (const { scope } of changes) restored.add(scope);
    const copy = createUserMessage({ content: data.content, source: data.source });
    session.append("user/message", copy, { surfaceOp: "append" });
  }
}

/**
 * Notes the latest message about each instruction file, and the latest catalogue.
 * @param {Map<string, any>} latest
 * @param {any} event
 */
function follow(latest, event) {
  const source = event?.type === "user/message" ? event.data.source : undefined;
  if (source?.kind === "skill-catalog") latest.set(source.kind, event);
  if (source?.kind !== "agent-instructions") return;
  for (const { scope } of source.changes ?? []) latest.set(scope, event);
}
