// The host has no slot in its context ring or the ring's popup, so they are found in the page.

import { React } from "./host.js";

const RING = 'button[aria-haspopup=dialog]:has(svg[viewBox="0 0 14 14"] > circle[stroke-dasharray])';
const POPUP = ":scope > [role=dialog]";
const LONG_PRESS_MS = 650;

/**
 * @param {Element | null | undefined} parent
 * @param {string} selector
 */
function theOnly(parent, selector) {
  const found = parent?.querySelectorAll(selector) ?? [];
  return found.length === 1 ? /** @type {HTMLElement} */ (found[0]) : null;
}

/**
 * Either is null while it is missing or ambiguous.
 * @param {HTMLElement | null} anchor an element of ours in the composer's dock
 */
export function useTargets(anchor) {
  const [ring, setRing] = React.useState(/** @type {HTMLElement | null} */ (null));
  const [popup, setPopup] = React.useState(/** @type {HTMLElement | null} */ (null));

  React.useEffect(() => {
    const dock = anchor?.closest("[data-composer-dock]");
    if (!dock) return;
    const popups = new MutationObserver(look);
    function look() {
      const found = theOnly(dock, RING);
      const isOpen = found?.getAttribute("aria-expanded") === "true";
      if (isOpen) popups.observe(document.body, { childList: true });
      else popups.disconnect();
      setRing(found);
      setPopup(isOpen ? theOnly(document.body, POPUP) : null);
    }
    const rings = new MutationObserver(look);
    rings.observe(dock, { childList: true, subtree: true, attributeFilter: ["aria-expanded"] });
    look();
    return () => {
      rings.disconnect();
      popups.disconnect();
    };
  }, [anchor]);

  return { ring, popup };
}

/**
 * @param {HTMLElement | null} ring
 * @param {(() => void) | null} onLongPress
 */
export function useLongPress(ring, onLongPress) {
  React.useEffect(() => {
    if (!ring || !onLongPress) return;
    const listening = new AbortController();
    const options = { capture: true, signal: listening.signal };
    let timer = 0;
    let hasFired = false;
    const release = () => clearTimeout(timer);
    const press = (/** @type {PointerEvent} */ event) => {
      hasFired = false;
      if (event.button !== 0) return;
      timer = window.setTimeout(() => {
        hasFired = true;
        onLongPress();
      }, LONG_PRESS_MS);
    };
    const swallowClick = (/** @type {MouseEvent} */ event) => {
      if (!hasFired || event.detail === 0) return; // a click with no pointer is a key's, or ours
      hasFired = false;
      event.stopPropagation();
    };
    ring.addEventListener("pointerdown", press, options);
    ring.addEventListener("click", swallowClick, options);
    for (const name of ["pointerup", "pointerleave", "pointercancel"]) {
      ring.addEventListener(name, release, { signal: listening.signal });
    }
    return () => {
      release();
      listening.abort();
    };
  }, [ring, onLongPress]);
}

/**
 * The popup is at the end of the page, where Tab would reach it last.
 * @param {HTMLElement | null} ring
 * @param {HTMLElement | null} popup
 */
export function useTabIntoPopup(ring, popup) {
  React.useEffect(() => {
    if (!ring || !popup) return;
    const listening = new AbortController();
    const enter = (/** @type {KeyboardEvent} */ event) => {
      const first = popup.querySelector(".bs-panel > :last-child > button");
      if (event.key !== "Tab" || event.shiftKey || !(first instanceof HTMLElement)) return;
      event.preventDefault();
      first.focus();
    };
    const leave = (/** @type {KeyboardEvent} */ event) => event.key === "Escape" && ring.focus();
    ring.addEventListener("keydown", enter, { signal: listening.signal });
    popup.addEventListener("keydown", leave, { signal: listening.signal });
    return () => listening.abort();
  }, [ring, popup]);
}

/**
 * Sets an attribute on one of the host's elements, for as long as there is a value.
 * @param {HTMLElement | null} element
 * @param {string} name
 * @param {string | false | null | undefined} value
 */
export function useAttribute(element, name, value) {
  React.useLayoutEffect(() => {
    if (!element || !value) return;
    element.setAttribute(name, value);
    return () => element.removeAttribute(name);
  }, [element, name, value]);
}
