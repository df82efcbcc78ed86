// The field that takes a query, and what is said of its matches.

import { box, el } from "./dom.js";
import { note } from "./widgets.js";
import { say } from "./words.js";

const TYPING_MS = 300;

/** @param {(text: string, isEntered: boolean) => void} act on Enter, or after a pause */
export function typedField(act) {
  const field = el("input", { type: "search" });
  let timer = 0;
  const submit = (isEntered = false) => {
    window.clearTimeout(timer);
    act(field.value.trim(), isEntered);
  };
  field.oninput = () => {
    window.clearTimeout(timer);
    timer = window.setTimeout(() => submit(), TYPING_MS);
  };
  field.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) submit(true);
    const first = event.key === "ArrowDown" && !event.isComposing && document.querySelector(".list .row[tabindex]");
    if (!(first instanceof HTMLElement)) return;
    event.preventDefault();
    first.focus();
  };
  return field;
}

/** @param {HTMLInputElement} field */
export function focusOnSlash(field) {
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    field.focus();
  });
}

/**
 * @param {import("./api.js").Found} found
 * @param {(hit: import("./api.js").Hit) => HTMLElement} draw
 */
export function drawMatches({ query, rows, absent, more, stoppedAt }, draw) {
  const counts = /** @type {const} */ (["whole", "words", "related", "neighbour"]).map((holds) => {
    const count = rows.filter((hit) => hit.holds === holds).length;
    return count && `${say(`holds.${holds}`)}: ${count}`;
  });
  const verdict = box(
    "verdict",
    ...absent.map((phrase) => el("p", { className: "absent" }, say("absent", phrase))),
    rows.length ? note(counts.filter(Boolean).join(" · ")) : !absent.length && note(say("noMatches")),
  );
  verdict.role = "status";
  return [
    verdict,
    ...rows.map((hit) => draw({ ...hit, query })),
    more && note(say("bestOnly", rows.length)),
    stoppedAt !== null && note(say("scanStopped", String(stoppedAt))),
  ];
}
