// Making elements. A string only ever becomes a text node, so no transcript can become markup.

/** @typedef {Node | string | false | null | undefined} Child */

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

/** @param {string} className @param {Child[]} children */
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
  if (!focused) return;
  const same = [...element.querySelectorAll("button")].find(
    (b) => !b.disabled && b.textContent === focused.textContent,
  );
  (same ?? element).focus({ preventScroll: true });
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}
