// The session from left to right: a bar for each few events, as tall as their tokens, under the DAG.

import { ask, load } from "./api.js";
import { drawDag, over } from "./dag.js";
import { box, button, el, fill, span } from "./dom.js";
import { change, state, visit, watch } from "./state.js";
import { heading } from "./widgets.js";
import { say } from "./words.js";

/**
 * @typedef {import("./api.js").Timeline} Timeline
 * @typedef {{element: HTMLElement, place: import("./state.js").Place}} Tick
 */

const FEWEST_SEQS = 12;
const DRAG_PIXELS = 5;
const TICK_SLACK_PIXELS = 3;
/** @type {import("./words.js").Word[]} */
const LEGEND = ["live", "covered", "leaf", "digest", "external", "userMessage", "match"];

export function timelinePanel() {
  const tools = el("div", { className: "tools", tabIndex: -1 });
  const chart = box("chart");
  const overlay = box("overlay");
  const track = el("div", { className: "track", role: "group", tabIndex: 0 });
  /** @type {Timeline | undefined} */
  let drawn;
  /** @type {Tick[]} */
  let ticks = [];

  async function drawOverlay() {
    const found = await state.found?.catch(() => null);
    const shown = drawn;
    if (!shown) return;
    const matching = (found?.rows ?? []).filter((hit) => hit.holds !== "neighbour");
    ticks = matching.map((hit) => drawTick({ ...hit, query: found?.query }, shown));
    fill(overlay, state.lit && over(box("lit"), state.lit, shown), ...ticks.map((tick) => tick.element));
  }

  watch(["overview", "zoom"], () => {
    fill(tools, box("legend", ...LEGEND.map((word) => span(`key ${word}`, say(word)))), zoomButtons());
    track.ariaLabel = track.title = say("timeline");
    load(chart, ask("timeline", shownSeqs()), (timeline) => {
      drawn = timeline;
      track.replaceChildren(...drawBars(timeline), overlay, drawAxis(timeline));
      drawOverlay();
      return [drawDag(timeline, Boolean(state.overview?.checkpoint))];
    });
  });
  watch(["found", "lit"], drawOverlay);
  steer(
    track,
    () => drawn,
    () => ticks,
  );
  return el("section", { className: "map" }, tools, chart, track);
}

/** The button that collapses the chart. In a small window it starts so, to leave room to read.
 * @param {HTMLElement} map */
export function chartToggle(map) {
  const small = matchMedia("(height < 560px), (width < 720px)");
  const toggle = el("button", {
    className: "toggle",
    onclick: () => change({ chart: map.hidden ? "open" : "closed" }),
  });
  const show = () => {
    map.hidden = state.chart ? state.chart === "closed" : small.matches;
    toggle.textContent = say("chart");
    toggle.ariaExpanded = String(!map.hidden);
  };
  small.onchange = show;
  watch(["overview", "chart"], show);
  watch(["chart"], () => map.scrollIntoView({ block: "nearest" }));
  return toggle;
}

function shownSeqs() {
  const { first, last } = state.zoom ?? { first: 0, last: state.overview?.last ?? 0 };
  return { first, last };
}

/** @param {number} scale of the width @param {number} shift in widths */
function move(scale, shift = 0) {
  const { first, last } = shownSeqs();
  const total = (state.overview?.last ?? 0) + 1;
  const width = Math.max(FEWEST_SEQS, Math.round((last + 1 - first) * scale));
  const start = Math.max(0, Math.min(total - width, Math.round((first + last + 1 - width) / 2 + shift * width)));
  change({ zoom: width < total ? { first: start, last: start + width - 1 } : null });
}

function zoomButtons() {
  const { first, last } = shownSeqs();
  const isZoomed = state.zoom !== null;
  return box(
    "buttons",
    button("←", first > 0 && (() => move(1, -0.5)), say("earlier")),
    button("→", last < (state.overview?.last ?? 0) && (() => move(1, 0.5)), say("later")),
    button("−", isZoomed && (() => move(3)), say("zoomOut")),
    button("+", last - first >= FEWEST_SEQS && (() => move(1 / 3)), say("zoomIn")),
    button(say("whole"), isZoomed && (() => change({ zoom: null }))),
  );
}

/** @param {Timeline} timeline */
function drawBars(timeline) {
  const { bars, nodes, step } = timeline;
  const most = Math.max(1, ...bars.map((bar) => bar.live + bar.covered + bar.other));
  return bars.map((bar) => {
    const lowest = nodes.findLast((node) => node.first <= bar.last && bar.first <= node.last);
    const folded = lowest?.kind === "digest" || lowest?.kind === "external" ? lowest.kind : "covered";
    const look = (bar.live && "live") || (bar.covered && folded) || "retracted";
    const first = bar.first - ((bar.first - timeline.first) % step);
    const element = over(
      box(`bar ${look}${bar.has_user ? " spoke" : ""}`),
      { first, last: first + step - 1 },
      timeline,
    );
    // By the root, or one huge tool result would flatten all the rest.
    element.style.height = `${6 + 80 * Math.sqrt((bar.live + bar.covered + bar.other) / most)}%`;
    return element;
  });
}

/** @param {import("./api.js").Hit} hit @param {Timeline} timeline @returns {Tick} */
function drawTick(hit, timeline) {
  const { place, title } = heading(hit);
  const element = el("div", { className: "seq" in hit ? "hit" : "hit wide", title });
  return { element: over(element, "seq" in hit ? { first: hit.seq, last: hit.seq } : hit, timeline), place };
}

/** Ticks are thin and may overlap, so a near miss counts, and the nearest wins.
 * @param {Tick[]} ticks @param {PointerEvent} pointer */
function tickAt(ticks, { x, y }) {
  const near = ticks.flatMap((tick) => {
    const { left, right, bottom } = tick.element.getBoundingClientRect();
    const isNear = !tick.element.hidden && Math.max(left - x, x - right, y - bottom) <= TICK_SLACK_PIXELS;
    return isNear ? [{ tick, away: Math.max(x - left, right - x) }] : [];
  });
  return near.sort((a, b) => a.away - b.away).at(0)?.tick;
}

/** @param {Timeline} timeline */
function drawAxis({ first, last }) {
  const marks = new Set([0, 0.25, 0.5, 0.75, 1].map((share) => Math.round(first + share * (last - first))));
  return box("axis", ...[...marks].map((seq) => span("", `#${seq}`)));
}

/** @param {HTMLElement} track @param {() => Timeline | undefined} drawn @param {() => Tick[]} ticks */
function steer(track, drawn, ticks) {
  /** @param {number} x */
  const seqAt = (x) => {
    const { first, last } = shownSeqs();
    const { left, width } = track.getBoundingClientRect();
    return Math.max(first, Math.min(last, first + Math.floor(((x - left) / width) * (last + 1 - first))));
  };
  /** A host's log has gaps in its seqs, so the nearest bar is read. @param {number} seq */
  const read = (seq) => {
    const bars = drawn()?.bars ?? [];
    const bar = bars.find((bar) => bar.last >= seq) ?? bars.at(-1);
    if (!bar) return;
    visit({ ask: "event", seq: bar.first });
    change({ listing: { tab: "events", seq: bar.first } });
  };
  /** @param {PointerEvent} pointer */
  const click = (pointer) => {
    const tick = tickAt(ticks(), pointer);
    if (!tick) return read(seqAt(pointer.x));
    visit(tick.place);
    change({ listing: { tab: "matches" } });
  };

  track.onpointerdown = (down) => {
    if (down.button) return;
    const band = box("lit");
    /** @param {PointerEvent} event */
    const swept = ({ x }) => ({ first: seqAt(Math.min(down.x, x)), last: seqAt(Math.max(down.x, x)) });
    track.setPointerCapture(down.pointerId);
    track.onpointermove = (event) => track.append(over(band, swept(event), shownSeqs()));
    track.onpointerup = (up) => (Math.abs(up.x - down.x) < DRAG_PIXELS ? click(up) : change({ zoom: swept(up) }));
    track.onlostpointercapture = () => {
      band.remove();
      track.onpointermove = track.onpointerup = null;
    };
  };
  track.onkeydown = (event) => {
    const act = {
      "+": () => move(1 / 3),
      "=": () => move(1 / 3),
      "-": () => move(3),
      ArrowLeft: () => move(1, -0.5),
      ArrowRight: () => move(1, 0.5),
      Enter: () => read(shownSeqs().first),
    }[event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  };
}
