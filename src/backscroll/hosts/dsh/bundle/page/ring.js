// The host's context ring, with a job's state drawn into it and our panel at the foot of its popup.

import { Figure } from "./figure.js";
import { createPortal, h, React } from "./host.js";
import { Panel } from "./panel.js";
import { short, useIsVisible, useStatus } from "./status.js";
import { useAttribute, useLongPress, useTabIntoPopup, useTargets } from "./targets.js";

const RESULT_MS = 8000;
const STARTING = ["compactInBackground", "preview", "redo"];

/** @param {{ sessionId: string, t: Translate }} props */
export function Ring({ sessionId, t }) {
  const [anchor, setAnchor] = React.useState(/** @type {HTMLElement | null} */ (null));
  const { ring, popup } = useTargets(anchor);
  const isVisible = useIsVisible();
  const { status, send } = useStatus(sessionId, isVisible && Boolean(ring), popup);
  const job = status?.job;
  const error = !job && !status?.error?.dismissed ? status?.error : null;

  // Only a job that the user asked for may open the popup: to show a preview, or say why nothing was compacted.
  const [isAsked, setIsAsked] = React.useState(false);
  const ask = React.useCallback(
    async (/** @type {string} */ method, params = {}) => {
      await send(method, params);
      if (STARTING.includes(method)) setIsAsked(true);
    },
    [send],
  );
  // It is kept here, since the popup's content goes when that closes.
  const [focus, setFocus] = React.useState("");
  const compact = React.useCallback(() => ask("compactInBackground", { focus }), [ask, focus]);
  const foundNothing = status?.last && !status.last.report && !status.last.is_cancelled;
  const needsReply = Boolean(status?.off || error || foundNothing || status?.preview);
  React.useEffect(() => {
    if (job?.trigger === "manual" && job.queued) setIsAsked(true);
    if (!isAsked || job) return;
    setIsAsked(false);
    if (needsReply && ring?.getAttribute("aria-expanded") !== "true") ring?.click();
  }, [isAsked, job, needsReply, ring]);

  useLongPress(ring, compact);
  useTabIntoPopup(ring, popup);

  const result = useFreshResult(status);
  // A focus is for one compaction, and must not steer a later long press unseen.
  const usedAt = result && status?.last?.trigger === "manual" && status.last.ended;
  React.useEffect(() => void (usedAt && setFocus("")), [usedAt]);
  const percent =
    status?.implausible && status.window ? Math.round((100 * (status.estimate ?? 0)) / status.window) : null;
  const label = labelOf({ job, result, percent, t, isCounted: !popup });
  const labelId = React.useId();
  useAttribute(ring, "data-backscroll-state", job ? "working" : error && "failed");
  useAttribute(ring, "aria-labelledby", label && labelId);
  useAttribute(popup, "data-backscroll-estimate", percent !== null && "true");
  useFill(ring, percent);

  const inRing = [
    job && h(Figure, { key: "figure", isStill: job.queued || !isVisible }),
    label && h("span", { key: "label", id: labelId, className: "bs-label" }, label),
    error && h("span", { key: "failed", className: "bs-failed", role: "img", "aria-label": t("failed") }),
  ];
  const panel = { status, error, percent, isVisible, focus, setFocus, send: ask, t };
  return h(
    "span",
    { ref: setAnchor, hidden: true },
    ring && createPortal(inRing, ring),
    popup && status && createPortal(h(Panel, panel), popup),
  );
}

/**
 * What replaces the host's percentage, if anything does.
 * @param {{ job: import("./status.js").Status["job"], result: any, percent: number | null, isCounted: boolean,
 *   t: Translate }} state
 */
function labelOf({ job, result, percent, isCounted, t }) {
  if (job) {
    const count = h("span", { "data-backscroll": isCounted ? "progress" : undefined }, `${job.done}/${job.total}`);
    return h(React.Fragment, null, h("span", { className: "bs-unseen" }, t(job.queued ? "queued" : "working")), count);
  }
  if (result) return `~${short(result.tokens_before)} → ~${short(result.tokens_after)}`;
  return percent === null ? null : t("ringEstimate", { percent });
}

/**
 * The report of a compaction that has just ended, for a few seconds.
 * @param {import("./status.js").Status | null} status
 */
function useFreshResult(status) {
  const ended = status && (status.last?.ended ?? 0);
  const [seen, setSeen] = React.useState(ended);
  React.useEffect(() => {
    const timer = setTimeout(() => setSeen(ended), seen === null ? 0 : RESULT_MS);
    return () => clearTimeout(timer);
  }, [ended, seen]);
  const report = status?.last?.report;
  return seen !== null && ended !== seen && !report?.cleared ? report : null;
}

/**
 * Fills the host's ring to our estimate. A style outranks the host's attribute, and leaves it as it is.
 * @param {HTMLElement | null} ring
 * @param {number | null} percent
 */
function useFill(ring, percent) {
  React.useLayoutEffect(() => {
    const circle = /** @type {SVGCircleElement | null | undefined} */ (ring?.querySelector("circle[stroke-dasharray]"));
    if (!circle || percent === null) return;
    const around = 2 * Math.PI * circle.r.baseVal.value;
    circle.style.strokeDasharray = `${(around * percent) / 100} ${around}`;
    return () => void circle.style.removeProperty("stroke-dasharray");
  }, [ring, percent]);
}
