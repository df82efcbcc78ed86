// The reader: one event, summary, checkpoint or compaction in full, or the message of pins.

import { ask, load } from "./api.js";
import { box, button, el, span } from "./dom.js";
import { forkButton } from "./fork.js";
import { asSeen, exactText, stepper, turnTo } from "./passage.js";
import { pinControls } from "./pins.js";
import { keepCentred } from "./scroll.js";
import { change, state, visit, watch } from "./state.js";
import { dateOf, heading, kindOf, link, note, oneTabStop, rows, showCurrent, shrinkage } from "./widgets.js";
import { moment, say, seqs } from "./words.js";

/**
 * @typedef {import("./api.js").Answers} Answers
 * @typedef {import("./dom.js").Child} Child
 */

export function readerPanel() {
  const reader = el("article", { className: "reader", tabIndex: 0 });
  const centre = keepCentred(reader);
  watch(["overview", "place", "query"], async (changes) => {
    showCurrent();
    await loadPlace(reader);
    const { offset, shownAt } = state.place ?? {};
    centre(reader.querySelector(offset !== undefined ? "h3" : shownAt !== undefined ? ".shown" : ".chosen"));
    // In a narrow window the reader is below the lists, and no click has brought it up.
    if (changes.overview && reader.querySelector(".chosen")) reader.scrollIntoView({ block: "nearest" });
  });
  /** @type {Element | null} */
  let cameFrom = null;
  watch(["opener"], () => {
    if (!reader.contains(state.opener)) {
      cameFrom = state.opener;
      reader.focus({ preventScroll: true });
    }
    reader.scrollIntoView({ block: "nearest" });
  });
  reader.onkeydown = ({ key, ctrlKey, metaKey, altKey }) => {
    if (ctrlKey || metaKey || altKey) return;
    const back = cameFrom?.isConnected ? cameFrom : document.querySelector('.list [tabindex="0"]');
    if (key === "Escape" && back instanceof HTMLElement) back.focus();
    const step = key.toLowerCase() === "n" && reader.querySelector(key === "n" ? ".nextMatch" : ".previousMatch");
    if (step instanceof HTMLElement) step.click();
  };
  return reader;
}

/** @param {HTMLElement} reader */
function loadPlace(reader) {
  const request = { ...state.place, query: state.place?.query ?? state.query };
  switch (state.place?.ask) {
    case "event":
      return load(reader, ask("event", request), drawEvent);
    case "node":
      return load(reader, ask("node", request), drawSummary);
    case "checkpoint":
      return load(reader, ask("checkpoint", request), drawCheckpoint);
    case "compaction":
      return load(reader, ask("compaction", request), drawCompaction);
    case "pins":
      return load(reader, ask("pins", request), drawPins);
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
      stepper(event.text),
      toggle,
      button("↑", go(event.before), say("previousEvent")),
      button("↓", go(event.after), say("nextEvent")),
    ),
    refusal,
    event.kept && box("kept", `✓ ${say("kept")}`),
    ancestors(event.path),
    event.original !== event.seq && note(say("original", String(event.original))),
    asSeen(event),
    ...exactText(event),
  ];
}

/** @param {Answers["node"]} node */
function drawSummary(node) {
  change({ lit: node });
  const title = { ...heading(node), detail: `${seqs(node)} · ${node.id}` };
  return [
    titleBar(
      title,
      stepper(node.text),
      button(say("zoomHere"), () => change({ zoom: node, chart: "open" })),
    ),
    ancestors(node.path),
    ...exactText(node),
    ...section(say("sources"), node.sources),
  ];
}

/** @param {Answers["checkpoint"]} checkpoint */
function drawCheckpoint(checkpoint) {
  change({ lit: checkpoint });
  return [
    titleBar(heading(checkpoint), stepper(checkpoint.text)),
    note(say(checkpoint.status)),
    ...exactText(checkpoint),
    ...section(say("sources"), checkpoint.sources),
  ];
}

/** @param {Answers["pins"]} pins */
function drawPins(pins) {
  change({ lit: null });
  return [titleBar(heading(pins), stepper(pins.text)), ...exactText(pins)];
}

/** @param {Answers["compaction"]} compaction */
function drawCompaction(compaction) {
  if ("undone" in compaction) {
    change({ lit: null });
    return [note(say("undone"))];
  }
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
    compaction.external && note(say("hostCost")),
    note(say("keptKey")),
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
  const chips = found.map(({ name, seq, kept }) =>
    link({ ask: "event", seq, query: name }, "chip", kept && span("kept", "✓ "), name),
  );
  return [el("h3", {}, title), found.length ? oneTabStop(box("", box("chips", ...chips))) : note(say("none"))];
}

/** @param {{look: string, title: string, detail: string, time?: number}} heading @param {Child[]} actions */
function titleBar({ look, title, detail, time }, ...actions) {
  const back = () => change({ place: state.trail.at(-1), trail: state.trail.slice(0, -1) });
  return el(
    "header",
    {},
    button("←", state.trail.length > 0 && back, say("back")),
    el("h2", { className: `key ${look}` }, title),
    span("quiet", [detail, time && moment(time)].filter(Boolean).join(" · ")),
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

/** @param {string} title @param {import("./api.js").Lines} lines */
function section(title, lines) {
  return [el("h3", {}, title), oneTabStop(box("sources", ...rows(lines, (offset) => turnTo({ offset }))))];
}
