// A page of exact text, and the way from one of its matches to the next.

import { box, button, el, span } from "./dom.js";
import { change, state } from "./state.js";
import { marked, note, pager, previewOf } from "./widgets.js";
import { say } from "./words.js";

/** @typedef {import("./api.js").TextPage} TextPage */

/** @param {Partial<import("./state.js").Place>} page */
export function turnTo(page) {
  if (state.place) change({ place: { ...state.place, offset: undefined, shownAt: undefined, ...page } });
}

/** @param {import("./api.js").Line & {text: TextPage}} line */
export function exactText(line) {
  const { text } = line;
  if (!text.total) return [note(previewOf(line))];
  const pre = el("pre", {}, ...marked(text.pieces));
  pre.querySelectorAll("mark")[text.match - text.earlier]?.classList.add("chosen");
  return [pre, pager(text, (at) => turnTo({ at, match: undefined }), "characters")];
}

/** @param {TextPage} text */
export function stepper({ match, matches }) {
  if (!matches) return null;
  /** @param {string} symbol @param {number} by @param {import("./words.js").Word} name */
  const step = (symbol, by, name) => {
    const go = () => turnTo({ match: (match + by + matches) % matches, at: undefined });
    return Object.assign(button(symbol, go, say(name)), { className: name });
  };
  const count = span("quiet", say("matchOf", match + 1, matches));
  return box("stepper", step("‹", -1, "previousMatch"), count, step("›", 1, "nextMatch"));
}

/** A stub is short, and is shown at once. @param {import("./api.js").Answers["event"]} event */
export function asSeen({ shown, shortened }) {
  if (!shown) return null;
  return el(
    "details",
    { className: "shown", open: shortened?.how === "cleared" || state.place?.shownAt !== undefined },
    el("summary", {}, say("asSeen")),
    el("pre", {}, ...shown.pieces),
    pager(shown, (shownAt) => turnTo({ shownAt }), "characters"),
  );
}
