// The settings page. The sidecar holds the defaults and judges the values.

import { useDraft } from "./draft.js";
import { alertOf, explainWithLabel, Field, modelOptions, NumberInput, reasonOf, Select } from "./fields.js";
import { h, ui } from "./host.js";
import { useLeaveWarning } from "./leaving.js";
import { Policies } from "./policies.js";
import { ModelChoice } from "./start.js";
import { Switching } from "./switching.js";

const BUDGETS = [
  "threshold_ratio",
  "retain_ratio",
  "retain_tokens",
  "prepare_ratio",
  "leaf_tokens",
  "summary_tokens",
  "summary_window",
];
const OFF_UNLESS_SET = ["working_tokens", "cache_seconds"];
const SAVINGS = [...OFF_UNLESS_SET, "cached_price"];
const SHIPPED_PRESETS = ["standard", "ptc", "minimal", "cordis"]; // the host names these only in its own page
const LIMITS = ["concurrency", "request_timeout", "job_timeout", "transport_retries", "truncation_retries"];

/** @param {{ t: Translate }} props */
export function SettingsPage({ t }) {
  const { stored, changes, problems, failure, isSaved, isUnsaved, change, discard, save, reload } = useDraft();
  useLeaveWarning(isUnsaved, t("leaving"), discard);
  const reason = failure && reasonOf(failure.phrase, t);
  if (!stored) return alertOf(reason ? t("off", { reason }) : "");

  /** @type {{ defaults: any, models: import("./fields.js").Model[], presets: { id: string, name?: string }[] }} */
  const { defaults, models, presets } = stored;
  const given = { ...stored.saved, ...changes };
  const inForce = (/** @type {string} */ name) => given[name] ?? defaults[name];

  /**
   * @param {string} name
   * @param {(props: object, set: (value: unknown) => void) => unknown} control
   */
  const field = (name, control, isWide = false) =>
    h(Field, {
      key: name,
      name,
      isWide,
      t,
      problem: problems.find((problem) => problem.field === name && !problem.key),
      control: (/** @type {object} */ props) => control(props, (value) => change({ [name]: value })),
    });
  const toggle = (/** @type {string} */ name) =>
    field(name, (_, onChange) => h(ui.Switch, { checked: inForce(name), label: t(name), onChange }));
  const placeholderOf = (/** @type {string} */ name) =>
    String(defaults[name] ?? t(OFF_UNLESS_SET.includes(name) ? "unset" : "auto"));
  const number = (/** @type {string} */ name) =>
    field(name, (props, onChange) =>
      h(NumberInput, { ...props, value: given[name], placeholder: placeholderOf(name), onChange }),
    );
  const select = (/** @type {string} */ name, /** @type {string[][]} */ options, more = {}) =>
    field(name, (props, onChange) => h(Select, { ...props, value: inForce(name), options, onChange, ...more }));

  const efforts = models.find(({ id }) => id === given.summary_model)?.efforts ?? [];
  /** @type {string[]} */
  const excluded = inForce("excluded_presets");
  const error = failure ? t("notSaved", { reason }) : problems.map((problem) => explainWithLabel(problem, t)).join(" ");

  return h(
    "div",
    { className: "bs-settings" },
    h("h2", null, "Backscroll"),
    inForce("mode") === "rescue" &&
      !given.summary_model &&
      !("mode" in changes || "summary_model" in changes) &&
      h(ModelChoice, { onSaved: reload, t }),
    h(Switching, { saved: stored.saved, change, t }),
    toggle("enabled"),
    select(
      "mode",
      ["direct", "rescue"].map((mode) => [mode, t(`mode.${mode}`)]),
    ),
    toggle("automatic"),
    select(
      "clearing",
      ["pressure", "early", "off"].map((when) => [when, t(`clearing.${when}`)]),
    ),
    // One setting with three levels: nothing masked (false), what leaves the session (unset), and all (true).
    field("mask", () =>
      h(ui.Switch, {
        checked: given.redact !== false,
        label: t("mask"),
        onChange: (/** @type {boolean} */ isOn) => change({ redact: isOn ? null : false }),
      }),
    ),
    field("redact", (_, set) =>
      h(ui.Switch, {
        checked: given.redact === true,
        label: t("redact"),
        onChange: (/** @type {boolean} */ isOn) => set(isOn || null),
      }),
    ),
    toggle("semantic"),
    inForce("semantic") &&
      field("semantic_model", (props, set) =>
        h(ui.Input, {
          ...props,
          value: given.semantic_model ?? "",
          placeholder: defaults.semantic_model,
          onChange: (/** @type {any} */ e) => set(e.target.value || null),
        }),
      ),
    select("summary_model", modelOptions(models, t("none")), {
      onChange: (/** @type {unknown} */ model) => change({ summary_model: model, reasoning_effort: null }),
    }),
    select("reasoning_effort", [["", t("auto")], ...efforts.map(({ id, name }) => [id, name ?? id])], {
      disabled: !efforts.length && !given.reasoning_effort,
    }),
    h("h3", null, t("savings")),
    SAVINGS.map(number),
    h("h3", null, t("budgets")),
    BUDGETS.map(number),
    toggle("last_resort"),
    field("keep_tools", (props, set) =>
      h(ui.Input, {
        ...props,
        value: [given.keep_tools ?? []].flat().join(", "),
        onChange: (/** @type {any} */ e) => set(e.target.value || null),
      }),
    ),
    h("h3", null, t("limits")),
    LIMITS.map(number),
    h("h3", null, t("exceptions")),
    field(
      "model_policies",
      (_, onChange) => h(Policies, { policies: inForce("model_policies"), models, problems, onChange, t }),
      true,
    ),
    field(
      "excluded_presets",
      (_, set) =>
        h(
          "div",
          { className: "bs-presets" },
          presets.map(({ id, name }) => {
            const onChange = (/** @type {boolean} */ isOn) =>
              set(isOn ? [...excluded, id] : excluded.filter((other) => other !== id));
            return h(ui.Checkbox, {
              key: id,
              label: name ?? (SHIPPED_PRESETS.includes(id) ? t(`preset.${id}`) : id),
              checked: excluded.includes(id),
              onChange,
            });
          }),
        ),
      true,
    ),
    field(
      "guidance",
      (props, set) =>
        h(
          "div",
          null,
          h("textarea", {
            ...props,
            rows: 5,
            value: inForce("guidance"),
            onChange: (/** @type {any} */ e) => set(e.target.value),
          }),
          h(ui.Button, { variant: "ghost", size: "sm", onClick: () => set(null) }, t("restore")),
        ),
      true,
    ),
    h(
      "footer",
      null,
      h(
        "p",
        { role: "status", className: error ? "bs-error" : undefined },
        error || (isUnsaved ? t("unsaved") : isSaved && t("saved")),
      ),
      h(ui.Button, { variant: "primary", onClick: save }, t("save")),
    ),
  );
}
