// The pieces that lists and the reader share.

import { box, button, el, span } from "./dom.js";
import { placeKey, state, visit } from "./state.js";
import { briefMoment, moment, say, seqs } from "./words.js";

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

/** A list is one stop for Tab, however many rows it has, and arrows move within it. @param {HTMLElement} list */
export function oneTabStop(list) {
  const all = /** @type {HTMLElement[]} */ ([...list.querySelectorAll("button.row, a.row, .chips > .chip")]);
  /** @param {HTMLElement} [stop] */
  const stopAt = (stop) => {
    for (const one of all) one.tabIndex = one === stop ? 0 : -1;
  };
  stopAt(all.find((one) => one.ariaCurrent === "true") ?? all[0]);
  for (const [at, one] of all.entries()) {
    one.onfocus = () => stopAt(one);
    one.onkeydown = (event) => {
      const [before, after] = [all[at - 1], all[at + 1]];
      const moves = { ArrowUp: before, ArrowLeft: before, ArrowDown: after, ArrowRight: after };
      const to = { ...moves, Home: all[0], End: all.at(-1) }[event.key];
      if (!to || event.altKey || event.metaKey) return;
      event.preventDefault();
      to.focus();
    };
  }
  return list;
}

/** @param {import("./api.js").Line} line */
export function row(line) {
  const { place, look } = heading(line);
  return link(place, `row ${look}`, ...rowContent(line));
}

/** @param {import("./api.js").Line} line */
export function rowContent(line) {
  const { title, detail, time } = heading(line);
  const pin = "seq" in line && state.overview?.pins.find(({ seq }) => seq === line.seq);
  const tags = [
    pin && span("tag", say("pinNumber", pin.id)),
    line.kept && span("tag kept", `✓ ${say("kept")}`),
    line.holds && line.holds !== "whole" && span(`tag ${line.holds}`, say(`holds.${line.holds}`)),
  ];
  return [
    span("head", el("b", {}, title), span("quiet", detail), time !== undefined && date(time)),
    span("preview", ...tags, ...marked(line.pieces ?? [previewOf(line)])),
  ];
}

/** The start of a text, or for a blank one what to say instead. @param {import("./api.js").Line} line */
export function previewOf(line) {
  return line.preview || say("kind" in line && line.kind === "digest" ? "emptyDigest" : "noText");
}

/** @param {number} time */
function date(time) {
  return el("span", { className: "quiet date", title: moment(time) }, briefMoment(time));
}

/** @param {import("./api.js").Line} line
 * @returns {{place: import("./state.js").Place, look: string, title: string, detail: string, time?: number}} */
export function heading(line) {
  const within = { at: line.holds ? line.start : line.start || undefined, query: line.query };
  if ("seq" in line) {
    const { tools, shortened, tokens } = line;
    const isSmaller = shortened && shortened.tokens !== tokens;
    const size = isSmaller ? say("tokensOf", shortened.tokens, tokens) : say("tokens", tokens);
    return {
      place: { ask: "event", seq: line.seq, ...within },
      look: `${line.state} from-${line.origin}`,
      title: `#${line.seq} ${say(line.origin)}`,
      detail: [tools, say(shortened?.how ?? line.state), size].filter(Boolean).join(" · "),
      time: line.time ?? undefined,
    };
  }
  if ("id" in line) {
    const place = { ask: /** @type {const} */ ("node"), id: line.id, ...within };
    return { place, look: line.kind, title: say(line.kind), detail: seqs(line) };
  }
  if ("pins" in line) {
    const detail = `${say(line.pins === "due" ? "pinsDue" : "pinned")} · ${say("tokens", line.tokens)}`;
    return { place: { ask: "pins", id: 0 }, look: "pinned", title: say("pins"), detail };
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
