// Our part of the ring's popup.

import { h, React, ui } from "./host.js";
import { reasonOf, worded } from "./phrases.js";
import { short } from "./status.js";

const CAPTION_MS = 6000;
const CAPTIONS = 3; // for each phase

/**
 * @typedef {object} Props
 * @property {import("./status.js").Status} status
 * @property {import("./status.js").Status["error"]} error
 * @property {number | null} percent our estimate, while the host's figure is implausible
 * @property {boolean} isVisible
 * @property {(once?: boolean) => void} compact
 * @property {() => void} cancel
 * @property {Translate} t
 */

/** @param {Props} props */
export function Panel({ status, error, percent, isVisible, compact, cancel, t }) {
  const { job, off } = status;
  const main = React.useRef(/** @type {HTMLDivElement | null} */ (null));
  const note = (/** @type {unknown} */ text) => text && h("p", { className: "bs-note" }, text);

  /**
   * These buttons go away when pressed, so the focus moves to the one that stays.
   * @param {"retry" | "once" | "cancel"} name
   * @param {() => void} act
   */
  const choice = (name, act) => {
    const onClick = () => {
      main.current?.querySelector("button")?.focus();
      act();
    };
    return h(ui.Button, { variant: "outline", size: "sm", "data-backscroll": name, onClick }, t(name));
  };

  const isDisabled = Boolean(job || off);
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
      note(off && t("off", { reason: worded(reasonOf(status), t("lang")) })),
      note(status.problem),
      note(status.hasDigest && t("hasDigest")),
      h("div", { role: "status" }, note(!job && !error && outcomeOf(status.last, t))),
      error &&
        h(
          "div",
          { className: "bs-choices" },
          h("p", { "data-backscroll": "error", className: "bs-error" }, causeOf(error, t)),
          choice("retry", () => compact()),
          choice("once", () => compact(true)),
          choice("cancel", cancel),
        ),
      h(
        "div",
        { className: "bs-actions", ref: main },
        h(
          ui.Button,
          {
            variant: "outline",
            size: "sm",
            "data-backscroll": "compact",
            "aria-disabled": isDisabled,
            title: t("hint"),
            onClick: () => isDisabled || compact(),
          },
          job ? h(Working, { job, isVisible, t }) : t("compact"),
        ),
        job && choice("cancel", cancel),
      ),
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
  return t("result", { before: short(last.report.tokens_before), after: short(last.report.tokens_after) });
}

/**
 * @param {NonNullable<Props["error"]>} error
 * @param {Translate} t
 */
function causeOf({ code, message }, t) {
  return code === "no_model" && message.startsWith("No summary model") ? t("noModel") : `${t("failed")}: ${message}`;
}
