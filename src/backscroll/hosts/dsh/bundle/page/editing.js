// Preview and redo, under our panel in the ring's popup.

import { call, h, React, ui } from "./host.js";
import { worded } from "./phrases.js";
import { short } from "./status.js";

const WRITING_MS = 400;
const QUIET_MS = 1500;

/**
 * @typedef {{ state: "writing", done: number, total: number }
 *   | { state: "ready", text: string, before: number, after: number, hasMovedOn: boolean }
 *   | { state: "failed", cause: import("./phrases.js").Phrase }
 *   | { state: "nothing" | "stale" }} Preview
 * @typedef {{ preview?: Preview | null, hasCheckpoint?: boolean, off?: string }} State
 */

/** @param {{ sessionId: string, isBusy: boolean, onSent: () => void, t: Translate }} props */
export function Editing({ sessionId, isBusy, onSent, t }) {
  const { state, send } = useEditing(sessionId);
  const [focus, setFocus] = React.useState("");
  const group = React.useRef(/** @type {HTMLDivElement | null} */ (null));
  if (!state || state.off) return null;
  const { preview, hasCheckpoint } = state;

  /**
   * These buttons go away when pressed, so the keyboard's place moves to their group.
   * @param {string} name
   * @param {string} method
   */
  const action = (name, method) => {
    const onClick = async () => {
      group.current?.focus();
      await send(method, focus);
      onSent();
    };
    const variant = name === "apply" ? "primary" : "outline";
    const disabled = isBusy && name !== "discard";
    return h(ui.Button, { variant, size: "sm", "data-backscroll": name, disabled, onClick }, t(`editing.${name}`));
  };

  const field = h(ui.Input, {
    value: focus,
    placeholder: t("editing.focus"),
    "aria-label": t("editing.focus"),
    "data-backscroll": "focus",
    onChange: (/** @type {{ target: HTMLInputElement }} */ { target }) => setFocus(target.value),
  });
  const actions = preview
    ? [preview.state === "ready" && action("apply", "compactAsPreviewed"), action("discard", "discardPreview")]
    : [action("preview", "preview"), hasCheckpoint && action("redo", "redo")];
  return h(
    "div",
    { className: "bs-editing", ref: group, tabIndex: -1, role: "group", "aria-label": t("editing") },
    preview ? h("p", { className: "bs-note", "aria-live": "polite" }, noteOn(preview, t)) : field,
    preview?.state === "ready" && h("pre", { tabIndex: 0, "data-backscroll": "previewed" }, preview.text),
    h("div", { className: "bs-actions" }, ...actions),
  );
}

/**
 * @param {Preview} preview
 * @param {Translate} t
 */
function noteOn(preview, t) {
  switch (preview.state) {
    case "writing":
      return t("editing.writing", { done: preview.done, total: preview.total });
    case "ready": {
      const sizes = { before: short(preview.before), after: short(preview.after) };
      return t(preview.hasMovedOn ? "editing.movedOn" : "editing.ready", sizes);
    }
    case "failed":
      return t("editing.failed", { cause: worded(preview.cause, t("lang")) });
    default:
      return t(`editing.${preview.state}`);
  }
}

/** @param {string} session */
function useEditing(session) {
  const [state, setState] = React.useState(/** @type {State | null} */ (null));
  const newest = React.useRef(0);

  const send = React.useCallback(
    async (/** @type {string} */ method, focus = "") => {
      const turn = ++newest.current;
      const answer = await call("editing", { session, method, focus }).catch((error) => ({ off: error.message }));
      if (turn === newest.current) setState(answer);
    },
    [session],
  );

  React.useEffect(() => {
    const wait = state?.preview?.state === "writing" ? WRITING_MS : QUIET_MS;
    const timer = setTimeout(() => send("editing"), state ? wait : 0);
    return () => clearTimeout(timer);
  }, [send, state]);

  return { state, send };
}
