// What stands in the ring's place during a job: a scroll that winds its lines up.

import { h } from "./host.js";

/** @param {{ isStill: boolean }} props */
export function Figure({ isStill }) {
  const line = (/** @type {number} */ y, /** @type {number} */ length) =>
    h("path", { className: "bs-line", d: `M7 ${y}h${length}` });
  return h(
    "svg",
    { className: "bs-figure", viewBox: "0 0 16 16", "aria-hidden": true, "data-still": isStill || undefined },
    // A sheet that curls forward at its head, and back at its foot.
    h("path", { d: "M3 1.5h8.5a2 2 0 0 1 2 2V11M4.5 3v9.5a2 2 0 0 0 4 0V11h7v1.5a2 2 0 0 1-2 2h-7" }),
    h("path", { className: "bs-roll", d: "M4.5 5V3a1.75 1.75 0 0 0-3.5 0v2z" }),
    line(5.5, 4),
    line(8.5, 2.5),
  );
}
