// Making elements. A string only ever becomes a text node, so no transcript can become markup.

/** @typedef {Node | string | false | null | undefined} Child */

// Tabs and line feeds show as themselves, and emoji and several scripts need the two joiners.
const UNSEEN = /([^\P{Cc}\n\t]|(?!\u200c|\u200d)\p{Cf}|[\p{Cs}\p{Zl}\p{Zp}])/gu;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...present(children));
  return element;
}

/** @param {string} className @param {Child[]} children */
export function box(className, ...children) {
  return el("div", { className }, ...children);
}

/** @param {string} className @param {Child[]} children @returns {HTMLSpanElement} */
export function span(className, ...children) {
  return el("span", { className }, ...children);
}

/** @param {string} text @param {(() => void) | false} act false disables it @param {string} [label] for a symbol */
export function button(text, act, label) {
  return el("button", { disabled: !act, onclick: act || null, ...(label && { title: label, ariaLabel: label }) }, text);
}

/** Replace what an element holds, and keep the keyboard's place in it.
 * @param {HTMLElement} element @param {Child[]} children */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...present(children));
  if (!focused || focused === element) return;
  const same = [...element.querySelectorAll("button")].find(
    (b) => !b.disabled && b.textContent === focused.textContent,
  );
  (same ?? element).focus({ preventScroll: true });
}

/** The text with an escape for each character that would vanish, or reorder its line. @param {string} text */
export function visible(text) {
  return text.replace(UNSEEN, (character) => {
    const code = (character.codePointAt(0) ?? 0).toString(16);
    const numbered = code.length > 4 ? `\\u{${code}}` : code.length > 2 ? `\\u${code.padStart(4, "0")}` : null;
    return character === "\r" ? "\\r" : (numbered ?? `\\x${code.padStart(2, "0")}`);
  });
}

/** An escape has a look of its own, to tell it from a backslash in the text. @param {Child[]} children */
function present(children) {
  return children.flatMap((child) => {
    if (typeof child !== "string") return child ? [child] : [];
    const pieces = child.split(UNSEEN).map((piece, at) => (at % 2 ? span("escape", visible(piece)) : piece));
    return /** @type {(Node | string)[]} */ (pieces.filter(Boolean));
  });
}
