// Pins: their list, and the buttons that change them.

import { ask } from "./api.js";
import { box, button, el, span } from "./dom.js";
import { change, state } from "./state.js";
import { link, note } from "./widgets.js";
import { say } from "./words.js";

// Only a host knows the window that a pin must fit. `backscroll explore` just reads.
const canPin = new URLSearchParams(location.search).get("pins") === "edit";

/** A button that pins or unpins an event, and the place where a refusal is shown. @param {number} seq */
export function pinControls(seq) {
  const pin = state.overview?.pins.find((pin) => pin.seq === seq);
  return pin ? unpinControls(pin.id) : controlsFor("pin", { seq });
}

export function pinRows() {
  const pins = state.overview?.pins ?? [];
  return pins.length ? pins.map(pinRow) : [note(say("none"))];
}

/** @param {import("./api.js").Pin} pin */
function pinRow({ id, seq, origin, text }) {
  const { toggle, refusal } = unpinControls(id);
  const what =
    seq === null ? span("quiet", say(origin)) : link({ ask: "event", seq }, "chip", `#${seq} ${say(origin)}`);
  return box(
    "row pinned",
    span("head", el("b", {}, say("pinNumber", id)), what, toggle),
    span("preview", text),
    refusal,
  );
}

/** @param {number} id */
function unpinControls(id) {
  return controlsFor("unpin", { id });
}

/** @param {"pin" | "unpin"} action @param {object} details */
function controlsFor(action, details) {
  const refusal = el("div", { className: "error", role: "alert", hidden: true });
  const act = () =>
    ask(action, details)
      .then(async () => change({ overview: await ask("overview") }))
      .catch((error) => Object.assign(refusal, { textContent: error.message, hidden: false }));
  return { toggle: canPin && button(say(action), act), refusal };
}
