// Keeping things in sight. The page is drawn after it loads, which is too late for the browser to do so.

import { stored } from "./address.js";

/**
 * Remember how far each list that an element shows was scrolled.
 * @param {HTMLElement} scroller @param {() => string} key names the list that it shows now
 * @returns {(isReturn: boolean, top?: number) => void} scrolls a drawn list to where it was left, or else to `top`
 */
export function rememberScroll(scroller, key) {
  const save = () => stored(`scroll.${key()}`, scroller.scrollTop);
  (scroller === document.documentElement ? window : scroller).addEventListener("scroll", save);
  return (isReturn, top = 0) => {
    scroller.scrollTop = (isReturn ? stored(`scroll.${key()}`) : null) ?? top;
    save();
  };
}

/**
 * Keep an element in the middle of a panel while the layout settles around it, until the user scrolls elsewhere.
 * @param {HTMLElement} panel @returns {(anchor: HTMLElement | null) => void} takes the element; none means the top
 */
export function keepCentred(panel) {
  let kept = /** @type {HTMLElement | null} */ (null);
  let top = 0;
  /** @param {HTMLElement | null} anchor */
  const centre = (anchor) => {
    panel.scrollTop = anchor ? anchor.offsetTop - panel.clientHeight / 2 : 0;
    [kept, top] = [anchor, panel.scrollTop];
  };
  new ResizeObserver(() => kept?.isConnected && panel.scrollTop === top && centre(kept)).observe(panel);
  return centre;
}
