// The plugin's two halves run apart, and the host gives them no line of their own. Both hear the terminal's commands,
// and the terminal ignores one that it does not know, so notes travel as those.

const PREFIX = "backscroll ";
export const EVENT = "tui.command.execute";

/**
 * @typedef {object} Note
 * @property {string} session
 * @property {string} [command] from the terminal: what follows `/backscroll`
 * @property {string} [id] pairs an answer with its command
 * @property {string} [answer]
 * @property {string} [status] the status line
 */

/** @param {Note} note */
export function eventOf(note) {
  return { type: EVENT, properties: { command: PREFIX + JSON.stringify(note) } };
}

/**
 * @param {any} event
 * @returns {Note | undefined}
 */
export function noteIn({ properties: { command } }) {
  return command?.startsWith(`${PREFIX}{`) ? JSON.parse(command.slice(PREFIX.length)) : undefined;
}
