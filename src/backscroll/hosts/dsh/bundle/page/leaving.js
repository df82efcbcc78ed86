// Asks before unsaved settings are lost. The host's dialog has no hook for that, so its ways out are caught first.

import { React } from "./host.js";

// Its Close button and other sections, and the mask behind it.
const WAYS_OUT = "button:not([aria-current], .bs-settings *), [role=presentation] > [aria-hidden]";

/**
 * @param {boolean} isUnsaved
 * @param {string} question
 * @param {() => void} discard
 */
export function useLeaveWarning(isUnsaved, question, discard) {
  React.useEffect(() => {
    if (!isUnsaved) return;
    const ask = (/** @type {Event} */ event) => {
      if (confirm(question)) return discard();
      event.preventDefault();
      event.stopImmediatePropagation();
    };
    const listening = new AbortController();
    const options = { capture: true, signal: listening.signal };
    addEventListener(
      "click",
      (event) => /** @type {Element} */ (event.target).closest(WAYS_OUT) && ask(event),
      options,
    );
    addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && ask(event), options);
    // Electron would refuse to close the window, and not say why.
    if (!navigator.userAgent.includes("Electron")) {
      addEventListener("beforeunload", (event) => event.preventDefault(), options);
    }
    return () => listening.abort();
  }, [isUnsaved, question, discard]);
}
