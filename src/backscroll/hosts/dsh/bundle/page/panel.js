// Our part of the ring's popup.

import { h, React, ui } from "./host.js";
import { worded } from "./phrases.js";
import { short } from "./status.js";

const CAPTION_MS = 6000;
const CAPTIONS = 3; // for each phase
const NO_MODEL = "failure.no_model";

/** @typedef {{ again?: boolean, once?: boolean }} Retry the failed job again, and whether with the session's model */

/**
 * @typedef {object} Props
 * @property {import("./status.js").Status} status
 * @property {import("./status.js").Status["error"]} error
 * @property {number | null} percent our estimate, while the host's figure is implausible
 * @property {boolean} isVisible
 * @property {(retry?: Retry) => void} compact
 * @property {() => void} cancel
 * @property {Translate} t
 */

/** @param {Props} props */
export function Panel({ status, error, percent, isVisible, compact, cancel, t }) {
  const { job, off, clearings } = status;
  const actions = React.useRef(/** @type {HTMLDivElement | null} */ (null));
  const note = (/** @type {unknown} */ text) => text && h("p", { className: "bs-note" }, text);

  /**
   * The first button stays, whatever it says. The others go away when pressed, so the focus moves to it.
   * @param {string} name
   * @param {() => void} act
   * @param {object} [props]
   */
  const button = (name, act, props) => {
    const onClick = () => {
      actions.current?.querySelector("button")?.focus();
      act();
    };
    return h(ui.Button, {
      variant: "outline",
      size: "sm",
      "data-backscroll": name,
      onClick,
      children: t(name),
      ...props,
    });
  };

  const isDisabled = Boolean(job || off);
  const lacksModel = error?.cause.code === NO_MODEL; // then a retry can only fail
  const buttons = error
    ? [
        button("retry", () => compact({ again: true }), { variant: lacksModel ? "outline" : "primary" }),
        button("once", () => compact({ again: true, once: true }), { variant: lacksModel ? "primary" : "outline" }),
        button("cancel", cancel),
      ]
    : [
        button("compact", () => isDisabled || compact(), {
          "aria-disabled": isDisabled,
          title: t("hint"),
          children: job ? h(Working, { job, isVisible, t }) : t("compact"),
        }),
        job && button("cancel", cancel),
      ];

  return h(
    React.Fragment,
    null,
    percent !== null &&
      h(
        "div",
        { className: "bs-estimate" },
        h("b", null, t("estimate", { percent, used: short(status.estimate ?? 0), window: short(status.window ?? 0) })),
        h("progress", { max: 100, value: percent, "aria-hidden": true }),
        note(t("implausible")),
      ),
    h(
      "div",
      { className: "bs-panel" },
      note(percent === null && status.estimate && t("sees", { tokens: status.estimate.toLocaleString(t("lang")) })),
      note(off && t("off", { reason: worded(off, t("lang")) })),
      note(status.problem && worded(status.problem, t("lang"))),
      note(status.hasDigest && t("hasDigest")),
      note(clearings && t("clearings", { count: clearings.count, saved: short(clearings.saved) })),
      h("div", { role: "status" }, note(!job && !error && outcomeOf(status.last, t))),
      error && h("p", { "data-backscroll": "error", className: "bs-error" }, causeOf(error, t)),
      h("div", { className: error ? "bs-choices" : "bs-actions", ref: actions }, ...buttons),
    ),
  );
}

/** @param {{ job: NonNullable<Props["status"]["job"]>, isVisible: boolean, t: Translate }} props */
function Working({ job, isVisible, t }) {
  const [turn, setTurn] = React.useState(0);
  React.useEffect(() => {
    if (job.queued || !isVisible) return;
    const advance = () => matchMedia("(prefers-reduced-motion: reduce)").matches || setTurn((last) => last + 1);
    const timer = setInterval(advance, CAPTION_MS);
    return () => clearInterval(timer);
  }, [job.queued, isVisible]);

  const caption = job.queued ? t("queued") : t(`${job.phase}${turn % CAPTIONS}`);
  return h(
    "span",
    { className: "bs-working" },
    h("span", { key: caption, className: "bs-caption" }, caption),
    h("span", { className: "bs-count", "data-backscroll": "progress" }, `${job.done}/${job.total}`),
  );
}

/**
 * @param {Props["status"]["last"]} last
 * @param {Translate} t
 */
function outcomeOf(last, t) {
  if (!last) return null;
  if (!last.report) return t(last.is_cancelled ? "cancelled" : "nothing");
  const { cleared, tokens_before: before, tokens_after: after } = last.report;
  return t(cleared ? "clearedResult" : "result", { before: short(before), after: short(after) });
}

/**
 * @param {NonNullable<Props["error"]>} error
 * @param {Translate} t
 */
function causeOf({ cause, model }, t) {
  if (cause.code === NO_MODEL) return t("noModel");
  return t(model ? "modelFailed" : "failedBecause", { model, cause: worded(cause, t("lang")) });
}
