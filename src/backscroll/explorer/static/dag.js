// The summary DAG, drawn over the seqs that each node covers.

import { box, el, span, visible } from "./dom.js";
import { change } from "./state.js";
import { link, note, previewOf } from "./widgets.js";
import { say, seqs } from "./words.js";

/** @typedef {import("./api.js").Stretch} Stretch */

/** Put an element over its seqs, cut to those shown.
 * @template {HTMLElement} T @param {T} element @param {Stretch} stretch @param {Stretch} shown */
export function over(element, stretch, shown) {
  /** @param {number} seq */
  const percent = (seq) => 100 * Math.max(0, Math.min(1, (seq - shown.first) / (shown.last + 1 - shown.first)));
  element.style.left = `${percent(stretch.first)}%`;
  element.style.width = `${percent(stretch.last + 1) - percent(stretch.first)}%`;
  element.hidden = stretch.last < shown.first || stretch.first > shown.last;
  return element;
}

/** @param {import("./api.js").Timeline} timeline @param {boolean} isCompacted */
export function drawDag(timeline, isCompacted) {
  const levels = [...new Set(timeline.nodes.map((node) => node.level))].sort((a, b) => b - a);
  const lanes = levels.map((level) => {
    const nodes = timeline.nodes.filter((node) => node.level === level).sort((a, b) => a.first - b.first);
    return box("lane", ...nodes.map((node) => over(drawNode(node), node, timeline)));
  });
  const dag = el("div", { className: "dag", role: "toolbar", ariaLabel: say("dag"), onkeydown: walk }, ...lanes);
  if (!isCompacted) dag.append(note(say("uncompacted")));
  dag.querySelector("button")?.setAttribute("tabindex", "0");
  return dag;
}

/** @param {import("./api.js").NodeLine} node */
function drawNode(node) {
  const name = `${say(node.kind)} ${seqs(node)}`;
  const look = `node ${node.kind} ${node.parent ? "child" : "root"}`;
  return Object.assign(link({ ask: "node", id: node.id }, look, span("label", previewOf(node))), {
    title: `${name}\n${visible(previewOf(node))}`,
    ariaLabel: name,
    tabIndex: -1,
    ondblclick: () => change({ zoom: node }),
  });
}

/** The DAG is one stop for Tab, however many nodes it has. @param {KeyboardEvent} event */
function walk(event) {
  const from = /** @type {HTMLElement} */ (event.target);
  /** @param {Element | null | undefined} lane */
  const nearest = (lane) => {
    const nodes = [...(lane?.querySelectorAll("button") ?? [])];
    return nodes.find((node) => node.offsetLeft + node.offsetWidth > from.offsetLeft + 2) ?? nodes.at(-1);
  };
  const to = {
    ArrowLeft: from.previousElementSibling,
    ArrowRight: from.nextElementSibling,
    ArrowUp: nearest(from.parentElement?.previousElementSibling),
    ArrowDown: nearest(from.parentElement?.nextElementSibling),
  }[event.key];
  if (!(to instanceof HTMLElement)) return;
  event.preventDefault();
  from.tabIndex = -1;
  to.tabIndex = 0;
  to.focus();
}
