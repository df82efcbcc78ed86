// The reader: one event, summary, checkpoint or compaction in full.

import { ask, load } from "./api.js";
import { box, button, el, span } from "./dom.js";
import { forkButton } from "./fork.js";
import { pinControls } from "./pins.js";
import { change, state, visit, watch } from "./state.js";
import { dateOf, heading, kindOf, link, marked, note, pager, rows, showCurrent, shrinkage } from "./widgets.js";
import { say, seqs } from "./words.js";

/**
 * @typedef {import("./api.js").Answers} Answers
 * @typedef {import("./dom.js").Child} Child
 */

export function readerPanel() {
  const reader = el("article", { className: "reader", tabIndex: 0 });
  watch(["overview", "place", "query"], async () => {
    showCurrent();
    await loadPlace(reader);
    const anchor = reader.querySelector(state.place?.offset === undefined ? "mark" : "h3");
    reader.scrollTop = anchor instanceof HTMLElement ? anchor.offsetTop - reader.clientHeight / 2 : 0;
  });
  return reader;
}

/** @param {HTMLElement} reader */
function loadPlace(reader) {
  const request = { query: state.query, ...state.place };
  switch (state.place?.ask) {
    case "event":
      return load(reader, ask("event", request), drawEvent);
    case "node":
      return load(reader, ask("node", request), drawSummary);
    case "checkpoint":
      return load(reader, ask("checkpoint", request), drawCheckpoint);
    case "compaction":
      return load(reader, ask("compaction", request), drawCompaction);
    default:
      return load(reader, Promise.resolve(), () => [note(say("choose"))]);
  }
}

/** @param {Answers["event"]} event */
function drawEvent(event) {
  change({ lit: { first: event.seq, last: event.seq } });
  /** @param {number | null} seq */
  const go = (seq) => seq !== null && (() => visit({ ask: "event", seq }));
  const { toggle, refusal } = pinControls(event.original);
  return [
    titleBar(
      heading(event),
      toggle,
      button("↑", go(event.before), say("previousEvent")),
      button("↓", go(event.after), say("nextEvent")),
    ),
    refusal,
    ancestors(event.path),
    event.original !== event.seq && note(say("original", String(event.original))),
    event.shown !== null &&
      el("details", { className: "shown", open: true }, el("summary", {}, say("asSeen")), el("pre", {}, event.shown)),
    ...exactText(event.text),
  ];
}

/** @param {Answers["node"]} node */
function drawSummary(node) {
  change({ lit: node });
  const title = { ...heading(node), detail: `${seqs(node)} · ${node.id}` };
  return [
    titleBar(
      title,
      button(say("zoomHere"), () => change({ zoom: node })),
    ),
    ancestors(node.path),
    ...exactText(node.text),
    ...section(say("sources"), node.sources),
  ];
}

/** @param {Answers["checkpoint"]} checkpoint */
function drawCheckpoint(checkpoint) {
  change({ lit: checkpoint });
  return [
    titleBar(heading(checkpoint)),
    note(say(checkpoint.checkpoint === state.overview?.checkpoint ? "current" : "superseded")),
    ...exactText(checkpoint.text),
    ...section(say("sources"), checkpoint.sources),
  ];
}

/** @param {Answers["compaction"]} compaction */
function drawCompaction(compaction) {
  change({ lit: compaction.events ? compaction : null });
  const detail = [compaction.events && seqs(compaction), dateOf(compaction)].filter(Boolean).join(" · ");
  const read = () => visit({ ask: "checkpoint", id: compaction.compaction });
  return [
    titleBar(
      { look: kindOf(compaction), title: say("compaction", compaction.number), detail },
      button(say("readCheckpoint"), read),
      forkButton(compaction.seq),
    ),
    costs(compaction),
    note(say(compaction.external ? "hostCost" : "keptKey")),
    ...section(say("leftMessages"), compaction.messages),
    ...mentions(say("leftFiles"), compaction.files),
    ...mentions(say("leftNames"), compaction.names),
    compaction.unread > 0 && note(say("unread", compaction.unread)),
  ];
}

/** @param {import("./api.js").Cost} cost */
function costs(cost) {
  /** @param {import("./words.js").Word} name @param {string} value */
  const figure = (name, value) => box("", el("dt", {}, say(name)), el("dd", {}, value));
  const spent = [
    figure("calls", cost.reused ? say("reused", cost.calls, cost.reused) : String(cost.calls)),
    figure("usage", say("inOut", cost.input_tokens, cost.output_tokens)),
    figure("time", say("seconds", cost.seconds.toFixed(1))),
    figure("model", cost.digest ? say("digest") : (cost.model ?? "—")),
  ];
  const sizes = [figure("estimated", shrinkage(cost)), figure("folded", cost.events.toLocaleString())];
  return el("dl", {}, ...sizes, ...(cost.external ? [] : spent));
}

/** @param {string} title @param {import("./api.js").Mention[]} found */
function mentions(title, found) {
  const chips = found.map(({ name, seq, kept }) => {
    const query = name.split(/[\\/]/).at(-1); // a call's JSON may spell the separators otherwise
    return link({ ask: "event", seq, query }, "chip", kept && span("kept", "✓ "), name);
  });
  return [el("h3", {}, title), found.length ? box("chips", ...chips) : note(say("none"))];
}

/** @param {{look: string, title: string, detail: string}} heading @param {Child[]} actions */
function titleBar({ look, title, detail }, ...actions) {
  const back = () => change({ place: state.trail.at(-1), trail: state.trail.slice(0, -1) });
  return el(
    "header",
    {},
    button("←", state.trail.length > 0 && back, say("back")),
    el("h2", { className: `key ${look}` }, title),
    span("quiet", detail),
    box("buttons", ...actions),
  );
}

/** @param {import("./api.js").NodeLine[]} path */
function ancestors(path) {
  const links = path.map((node) =>
    link({ ask: "node", id: node.id }, `chip key ${node.kind}`, `${say(node.kind)} ${seqs(node)}`),
  );
  return path.length > 0 && box("chips path", span("quiet", say("under")), ...links);
}

/** @param {import("./api.js").TextPage} text */
function exactText(text) {
  return [el("pre", {}, ...marked(text.pieces)), pager(text, (at) => turnTo({ at, offset: undefined }), "characters")];
}

/** @param {string} title @param {import("./api.js").Lines} lines */
function section(title, lines) {
  return [el("h3", {}, title), box("sources", ...rows(lines, (offset) => turnTo({ offset })))];
}

/** @param {{at?: number, offset?: number}} page */
function turnTo(page) {
  if (state.place) change({ place: { ...state.place, ...page } });
}
