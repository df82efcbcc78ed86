// Putting the engine's edits into the host's messages, each of which is `{ info, parts }`.

// formats/logs/opencode.py knows a copy of our checkpoint by this line.
export const OWN_SUMMARY = "Backscroll compacted this conversation.";

/**
 * What keeps a long session going without the engine. Times name messages, since a fork gives them new ids.
 * @typedef {{ text: string, through: number, saved: number }} Spare
 */

/** @param {any} message */
const isCompaction = ({ info, parts }) =>
  info.summary === true || parts.some((/** @type {any} */ part) => part.type === "compaction");

/**
 * @param {any[]} messages
 * @param {any} edits
 */
export function edited(messages, { pins, checkpoint, firstKept, changed, unsigned }) {
  const start = firstKept ? messages.findIndex(({ info }) => info.id === firstKept) : messages.length;
  const isCut = checkpoint && start >= 0;
  const kept = isCut ? messages.slice(start).filter((message) => !isCompaction(message)) : messages;
  const head = [pins, checkpoint].filter(Boolean).map((text, at) => userMessage(messages[0], text, at));
  return [...head, ...kept.map((message) => withChanges(message, changed, unsigned))];
}

/**
 * @param {any[]} messages
 * @param {any} edits
 * @returns {Omit<Spare, "saved"> | undefined}
 */
export function spareOf(messages, { pins, checkpoint, firstKept, changed }) {
  const own = messages.filter((message) => !isCompaction(message));
  const texts = [checkpoint];
  let start = 0;
  if (checkpoint) start = firstKept ? own.findIndex(({ info }) => info.id === firstKept) : own.length;
  // A prompt that had to be folded would overflow again if it were kept.
  while (own[start]?.info.role === "user" && changed[own[start].info.id]) {
    texts.push(textOf(changed[own[start++].info.id]));
  }
  if (start > 0)
    return { text: [pins, ...texts].filter(Boolean).join("\n\n"), through: own[start - 1].info.time.created };
}

/**
 * The spare is void once an undo has taken away what it covers, or the host has compacted since.
 * @param {any[]} messages
 * @param {Spare} spare
 * @param {boolean} isHead whether these are only the oldest messages, which the host is about to summarise
 */
export function withSpare(messages, { text, through, saved }, isHead) {
  const isOutdated = messages.some(({ info }) => info.summary === true && !info.error && info.time.created > saved);
  const later = messages.filter((message) => message.info.time.created > through && !isCompaction(message));
  const applies = messages.some(({ info }) => info.time.created === through) || (isHead && !later.length);
  return applies && !isOutdated ? [userMessage(messages[0], text, 0), ...later] : messages;
}

/**
 * @param {any} like a message of the session
 * @param {string} text
 * @param {number} number
 */
function userMessage({ info: { sessionID, agent, model, time } }, text, number) {
  const id = `msg_backscroll${number}`;
  return {
    info: { id, sessionID, role: "user", agent, model, time },
    parts: [{ id: `prt_backscroll${number}`, messageID: id, sessionID, type: "text", text, synthetic: true }],
  };
}

/**
 * @param {any} event in the engine's shape
 * @returns {any[]}
 */
const blocksOf = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);

/** @param {any} event */
const textOf = (event) =>
  blocksOf(event)
    .flatMap((block) => (block.type === "text" ? [block.text] : []))
    .join("\n");

/**
 * @param {any} event
 * @param {any} file
 */
const holds = (event, file) => blocksOf(event).some((block) => block.url === file.url);

/**
 * @param {{ info: any, parts: any[] }} message
 * @param {Record<string, any>} changed a result goes by the id of its part, and all else by that of its message
 * @param {string[]} unsigned
 */
function withChanges({ info, parts: all }, changed, unsigned) {
  const parts = unsigned.includes(info.id) ? all.filter((part) => part.type !== "reasoning") : all;
  const own = changed[info.id];
  const changedParts = own ? withContent(parts, own) : parts;
  return { info, parts: changedParts.map((part) => (changed[part.id] ? withResult(part, changed[part.id]) : part)) };
}

/**
 * Reasoning stays, since it may be signed.
 * @param {any[]} parts
 * @param {any} event
 */
function withContent(parts, event) {
  const texts = parts.filter((part) => part.type === "text" && part.text && !part.ignored);
  // The host adds a reminder of plan mode at the last moment, and never stores it.
  const stored = texts.filter((part) => !(part.synthetic && part.text.startsWith("<system-reminder>")));
  const rest = parts.flatMap((part) => {
    if (stored.includes(part)) return part === stored[0] ? [{ ...part, text: textOf(event) }] : [];
    if (part.type === "file") return holds(event, part) ? [part] : [];
    const call = part.type === "tool" && blocksOf(event).find((block) => block.id === part.callID);
    return [call ? { ...part, state: { ...part.state, input: call.arguments } } : part];
  });
  return stored.length || !textOf(event) ? rest : [...rest, { ...parts[0], type: "text", text: textOf(event) }];
}

/**
 * @param {any} part
 * @param {any} event
 */
function withResult(part, event) {
  const attachments = part.state.attachments?.filter((/** @type {any} */ file) => holds(event, file));
  const change =
    part.state.status === "completed"
      ? { output: textOf(event), attachments }
      : { status: "error", error: textOf(event), metadata: {} };
  return { ...part, state: { ...part.state, ...change } };
}
