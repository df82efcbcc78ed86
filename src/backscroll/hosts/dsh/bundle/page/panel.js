// Our part of the ring's popup. It is in one state at a time, and each state has one primary action.

import { reasonOf } from "./fields.js";
import { h, React, ui } from "./host.js";
import { ModelChoice, NotReady } from "./start.js";
import { short } from "./status.js";

const CAPTION_MS = 6000;
const CAPTIONS = 3; // for each phase
const REFUSALS = ["cancel", "discard"];
const NO_MODEL = "failure.no_model";

/** @typedef {import("./status.js").Status} Status */

/**
 * @typedef {object} Props
 * @property {Status} status
 * @property {Status["error"]} error
 * @property {number | null} percent our estimate, while the host's figure is implausible
 * @property {boolean} isVisible
 * @property {string} focus
 * @property {(focus: string) => void} setFocus
 * @property {(method: string, params?: object) => void} send
 * @property {Translate} t
 */

/** @typedef {(name: string, act: () => void, props?: object) => unknown} Button */
/** @typedef {{ body: unknown[], actions: unknown[] }} State */

const note = (/** @type {unknown} */ text) => text && h("p", { className: "bs-note" }, text);

/** @param {Props} props */
export function Panel(props) {
  const { status, error, percent, t } = props;
  const row = React.useRef(/** @type {HTMLDivElement | null} */ (null));

  /** @type {Button} */
  const button = (name, act, more) => {
    const onClick = (/** @type {MouseEvent} */ event) => {
      if (event.detail > 1) return; // by a double click's second half, another button may be under the pointer
      // The first button stays, whatever it comes to say. After a refusal it would start what was just refused.
      (REFUSALS.includes(name) ? row.current : row.current?.querySelector("button"))?.focus();
      act();
    };
    return h(ui.Button, {
      variant: "outline",
      size: "sm",
      "data-backscroll": name,
      onClick,
      children: t(name),
      ...more,
    });
  };
  const state = status.off ? off : status.job ? working : error ? failed : status.preview ? previewed : ready;
  const { body, actions } = state(props, button);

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
      h("div", { className: "bs-state" }, ...body),
      h("div", { className: error ? "bs-choices" : "bs-actions", ref: row, tabIndex: -1 }, ...actions),
    ),
  );
}

/** @type {(props: Props, button: Button) => State} */
function off({ status, t }, button) {
  return {
    body: [h(NotReady, { reason: status.off, t })],
    actions: [button("compact", () => {}, { "aria-disabled": true })],
  };
}

/** @type {(props: Props, button: Button) => State} */
function working({ status, isVisible, send, t }, button) {
  const progress = { "aria-disabled": true, children: h(Working, { job: status.job, isVisible, t }) };
  return { body: [], actions: [button("compact", () => {}, progress), button("cancel", () => send("cancelJob"))] };
}

/** @type {(props: Props, button: Button) => State} */
function failed({ status, error, send, t }, button) {
  const { cause, model, job } = /** @type {NonNullable<Props["error"]>} */ (error);
  const lacksModel = cause.code === NO_MODEL; // then a retry could only fail
  const why = { job: t(`job.${job}`), model, cause: reasonOf(cause, t) };
  const text = lacksModel ? t("noModel") : t(model ? "modelFailed" : "failedBecause", why);
  return {
    body: [
      h("p", { "data-backscroll": "error", className: "bs-error" }, text),
      lacksModel && h(ModelChoice, { onSaved: () => send("compactInBackground", { again: true }), t }),
    ],
    actions: [
      ...(lacksModel
        ? []
        : [button("retry", () => send("compactInBackground", { again: true }), { variant: "primary" })]),
      model !== status.model && button("once", () => send("compactInBackground", { again: true, once: true })),
      button("cancel", () => send("cancelJob")),
    ],
  };
}

/** @type {(props: Props, button: Button) => State} */
function previewed({ status: { preview }, send, t }, button) {
  const discard = (/** @type {string} */ variant) => button("discard", () => send("discardPreview"), { variant });
  if (preview?.state !== "ready") return { body: [note(t("preview.stale"))], actions: [discard("primary")] };
  const sizes = { before: short(preview.before), after: short(preview.after) };
  return {
    body: [
      note(t(preview.hasMovedOn ? "preview.movedOn" : "preview.ready", sizes)),
      h("pre", { tabIndex: 0, "data-backscroll": "previewed" }, preview.text),
    ],
    actions: [button("apply", () => send("compactAsPreviewed"), { variant: "primary" }), discard("outline")],
  };
}

/** @type {(props: Props, button: Button) => State} */
function ready({ status, percent, focus, setFocus, send, t }, button) {
  const start = (/** @type {string} */ method) => () => send(method, { focus });
  const lacksModel = !status.summaryModel;
  const field = h(ui.Input, {
    value: focus,
    "data-backscroll": "focus",
    onChange: (/** @type {{ target: HTMLInputElement }} */ { target }) => setFocus(target.value),
    // Enter also ends a word in an input method.
    onKeyDown: (/** @type {any} */ event) =>
      event.key === "Enter" && !event.nativeEvent.isComposing && start("compactInBackground")(),
  });
  return {
    body: [
      h("div", { role: "status" }, ...news(status, percent === null, t).map(note)),
      lacksModel && h(ModelChoice, { onSaved: () => send("status"), t }),
      h("label", null, t("focus"), field),
    ],
    actions: [
      button("compact", start("compactInBackground"), {
        variant: lacksModel ? "outline" : "primary",
        title: t("hint"),
      }),
      button("preview", start("preview")),
      status.hasCheckpoint && button("redo", start("redo")),
    ],
  };
}

/**
 * The size now, and what the last step did. Straight after a compaction, one sentence says both.
 * @param {Status} status
 * @param {boolean} tellsSize
 * @param {Translate} t
 */
function news({ estimate, last, problem, hasDigest }, tellsSize, t) {
  const report = last?.report;
  const exact = (/** @type {number} */ tokens) => tokens.toLocaleString(t("lang"));
  const size = tellsSize && estimate && t("sees", { tokens: exact(estimate) });
  const step = report ? (report.cleared ? "cleared" : "summarised") : last?.is_cancelled ? "cancelled" : "nothing";
  const lines =
    report && !report.cleared && report.tokens_after === estimate
      ? [t("result", { before: exact(report.tokens_before), after: exact(report.tokens_after) })]
      : [size, last && t(step)];
  return [...lines, problem && reasonOf(problem, t), hasDigest && t("hasDigest")];
}

/** @param {{ job: NonNullable<Status["job"]>, isVisible: boolean, t: Translate }} props */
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
