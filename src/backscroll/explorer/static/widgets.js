// The pieces that lists and the reader share.

import { box, button, el, span } from "./dom.js";
import { placeKey, state, visit } from "./state.js";
import { moment, say, seqs } from "./words.js";

/** @param {string[]} pieces every second one is a match */
export function marked(pieces) {
  return pieces.map((piece, at) => (at % 2 ? el("mark", {}, piece) : piece));
}

/** @param {import("./state.js").Place} place @param {string} className @param {import("./dom.js").Child[]} children */
export function link(place, className, ...children) {
  const element = el("button", { className, onclick: () => visit(place) }, ...children);
  element.dataset.place = placeKey(place);
  element.ariaCurrent = String(placeKey(place) === placeKey(state.place));
  return element;
}

export function showCurrent() {
  for (const element of document.querySelectorAll("button")) {
    if (element.dataset.place) element.ariaCurrent = String(element.dataset.place === placeKey(state.place));
  }
}

/** @param {import("./api.js").Line} line */
export function row(line) {
  const { place, look, title, detail } = heading(line);
  return link(
    place,
    `row ${look}`,
    span("head", el("b", {}, title), span("quiet", detail), line.kept && span("kept", `✓ ${say("kept")}`)),
    span("preview", ...marked(line.pieces ?? [line.preview])),
  );
}

/** @param {import("./api.js").Line} line
 * @returns {{place: import("./state.js").Place, look: string, title: string, detail: string}} */
export function heading(line) {
  if ("seq" in line) {
    return {
      place: { ask: "event", seq: line.seq, at: line.start || undefined },
      look: `${line.state} from-${line.origin}`,
      title: `#${line.seq} ${say(line.origin)}`,
      detail: [line.tools, say(line.cleared ? "cleared" : line.state), say("tokens", line.tokens)]
        .filter(Boolean)
        .join(" · "),
    };
  }
  if ("id" in line) {
    return { place: { ask: "node", id: line.id }, look: line.kind, title: say(line.kind), detail: seqs(line) };
  }
  const detail = `${seqs(line)} · ${say("tokens", line.tokens)}`;
  return { place: { ask: "checkpoint", id: line.checkpoint }, look: "leaf", title: say("checkpoint"), detail };
}

/** @param {import("./api.js").Lines} page @param {(offset: number) => void} turn */
export function rows(page, turn) {
  return [...page.rows.map(row), !page.total && note(say("none")), pager(page, turn)];
}

/** @param {import("./api.js").Paging} page @param {(offset: number) => void} turn @param {"rows" | "characters"} unit */
export function pager({ offset, size, total }, turn, unit = "rows") {
  if (total <= size && !offset) return null;
  return box(
    "pager",
    button(say("previous"), offset > 0 && (() => turn(Math.max(0, offset - size)))),
    span("quiet", say(unit, offset + 1, Math.min(total, offset + size), total)),
    button(say("next"), offset + size < total && (() => turn(offset + size))),
  );
}

/** @param {string} text */
export function note(text) {
  return el("p", { className: "note" }, text);
}

/** @param {import("./api.js").Cost} cost */
export function shrinkage(cost) {
  return `~${cost.tokens_before.toLocaleString()} → ~${cost.tokens_after.toLocaleString()}`;
}

/** @param {import("./api.js").Cost} cost */
export function kindOf(cost) {
  if (cost.external) return "external";
  return cost.digest ? "digest" : "leaf";
}

/** Of a host's own compaction, only the time of its import is known. @param {import("./api.js").Cost} cost */
export function dateOf(cost) {
  return cost.external ? "" : moment(cost.created);
}
