// The engine's edits, as the messages of a request and as entries for pi's log.

/** @typedef {import("../../js/index.js").Edits} Edits */

const PI_CHARS_PER_TOKEN = 3.5;

/**
 * @param {any[]} messages which have no ids, and which another extension may have changed or added to
 * @param {any[]} projected pi's entries, each with the messages that it gives
 * @param {Edits} edits
 */
export function edited(messages, projected, edits) {
  const first = projected.findIndex(({ sourceEntry }) => sourceEntry.id === edits.firstKept);
  // If the first entry to keep is not there, pi's log holds a later checkpoint than the engine has, and that one stays.
  const checkpoint = first >= 0 || edits.firstKept === null ? edits.checkpoint : null;
  const cut = checkpoint ? (first >= 0 ? first : projected.length) : 0;
  const places = Map.groupBy(
    projected.flatMap((entry, place) => entry.messages.map((/** @type {any} */ message) => ({ message, place }))),
    ({ message }) => keyOf(message),
  );
  const kept = messages.flatMap((message) => {
    const place = places.get(keyOf(message))?.shift()?.place;
    if (place === undefined) return [message];
    if (place < cut) return [];
    const { sourceEntry } = projected[place];
    const row = edits.changed[sourceEntry.id] ?? (isOurFold(message) ? sourceEntry : undefined);
    const shown = row ? withContentOf(row, message) : message;
    if (!edits.unsigned.includes(sourceEntry.id)) return [shown];
    return [{ ...shown, content: shown.content.filter((/** @type {any} */ block) => block.type !== "thinking") }];
  });
  const opening = [edits.pins, checkpoint].filter(Boolean).map((text) => userMessage(text));
  const isSame = !opening.length && kept.every((message, index) => message === messages[index]);
  return isSame ? undefined : withUsage([...opening, ...kept], edits.tokens);
}

/**
 * What pi's log must hold for stock pi to go on from a request, whether we have failed or been uninstalled.
 * Each entry is marked, so that the engine does not take it for pi's own work.
 * @param {any[]} projected
 * @param {Edits} edits
 * @param {string | null} tip the last entry that the edits knew of
 */
export function copies(projected, edits, tip) {
  const folds = projected.flatMap(({ sourceEntry: { id }, messages: [message] }) => {
    if (message?.role !== "user" || !edits.changed[id]) return [];
    const { content } = withContentOf(edits.changed[id], message);
    const blocks = typeof content === "string" ? [{ type: "text", text: content }] : content;
    const marked = blocks.map((/** @type {object} */ block) => ({ ...block, backscroll: true }));
    if (JSON.stringify(marked) === JSON.stringify(message.content)) return [];
    return [{ type: "context_edit", targetId: id, replacement: { content: marked } }];
  });
  const compaction = compactionOf(projected, edits, tip);
  return compaction ? [...folds, { type: "compaction", ...compaction }] : folds;
}

/**
 * The checkpoint as a compaction of pi's, unless the log has it already.
 * @param {any[]} projected
 * @param {Edits} edits
 * @param {string | null} tip
 */
export function compactionOf(projected, { pins, checkpoint, firstKept }, tip) {
  const entries = projected.map(({ sourceEntry }) => sourceEntry);
  if (!checkpoint || entries[0]?.summary?.endsWith(checkpoint)) return undefined;
  const first = entries.find((entry) => (firstKept ? entry.id === firstKept : entry.parentId === tip));
  if (firstKept && !first) return undefined; // pi would take the unknown id, and drop the whole tail
  const summary = [pins, checkpoint].filter(Boolean).join("\n\n");
  return { summary, firstKeptEntryId: first?.id ?? null, details: { backscroll: true } };
}

/** @param {any} message */
function keyOf({ role, timestamp, toolCallId }) {
  return `${role} ${timestamp} ${toolCallId}`;
}

/** @param {any} message */
function isOurFold(message) {
  return Boolean(message.content?.[0]?.backscroll);
}

/**
 * @param {any} row
 * @param {any} message
 */
function withContentOf(row, message) {
  const body = row.message ?? row;
  const fields = ["content", "summary", "command", "output"].filter((field) => field in body);
  return { ...message, ...Object.fromEntries(fields.map((field) => [field, body[field]])) };
}

/** @param {unknown} text */
function userMessage(text) {
  return { role: "user", content: [{ type: "text", text }], timestamp: 0 };
}

/**
 * pi sets a request's output cap from the last reply's usage, which counted all that has just been taken out.
 * @param {any[]} messages
 * @param {number} tokens
 */
function withUsage(messages, tokens) {
  const last = messages.findLastIndex(
    ({ role, stopReason }) => role === "assistant" && !/error|aborted/.test(stopReason),
  );
  if (last < 0) return messages;
  const since = messages.slice(last + 1).flatMap(({ content }) => content ?? []);
  const chars = since.reduce((sum, block) => sum + (block.text ?? (typeof block === "string" ? block : "")).length, 0);
  const totalTokens = Math.max(1, Math.round(tokens - chars / PI_CHARS_PER_TOKEN));
  return messages.with(last, { ...messages[last], usage: { ...messages[last].usage, totalTokens } });
}
