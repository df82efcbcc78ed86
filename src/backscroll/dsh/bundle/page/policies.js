// Other settings for particular models.

import { modelOptions, NumberInput, Select } from "./fields.js";
import { h, React, ui } from "./host.js";

// A policy may hold any setting. Those not shown here are kept as they are.
const SHOWN = ["context_window", "max_output_tokens", "threshold_ratio", "retain_ratio"];

/**
 * @param {{ policies: Record<string, any>[], models: import("./fields.js").Model[],
 *   onChange: (policies: object[]) => void, t: Translate }} props
 */
export function Policies({ policies, models, onChange, t }) {
  const listId = React.useId();

  /**
   * @param {Record<string, any>} policy
   * @param {number} at
   */
  function card(policy, at) {
    const set = (/** @type {string} */ name) => (/** @type {unknown} */ value) => {
      const entries = Object.entries({ ...policy, [name]: value }).filter(([, kept]) => kept !== null);
      onChange(policies.with(at, Object.fromEntries(entries)));
    };
    const labelled = (/** @type {string} */ name, /** @type {unknown} */ control) =>
      h("label", { key: name }, t(name), control);
    const text = (/** @type {string} */ name) => {
      const change = (/** @type {any} */ { target }) => set(name)(target.value.trim());
      return labelled(name, h(ui.Input, { list: `${listId}-${name}`, value: policy[name], onChange: change }));
    };
    const options = modelOptions(models, t("inherited"));
    return h(
      "fieldset",
      { key: at, className: "bs-policy", "aria-label": `${policy.provider}/${policy.model}` },
      text("provider"),
      text("model"),
      SHOWN.map((name) =>
        labelled(name, h(NumberInput, { value: policy[name], placeholder: t("inherited"), onChange: set(name) })),
      ),
      labelled("summary_model", h(Select, { value: policy.summary_model, options, onChange: set("summary_model") })),
      h(ui.Button, { variant: "ghost", size: "sm", onClick: () => onChange(policies.toSpliced(at, 1)) }, t("remove")),
    );
  }

  const suggestions = (/** @type {string} */ name, /** @type {string[]} */ values) =>
    h(
      "datalist",
      { id: `${listId}-${name}` },
      [...new Set(values)].map((value) => h("option", { key: value, value })),
    );
  const providers = models.map(({ provider }) => provider);
  const ids = models.map(({ id, provider }) => id.slice(provider.length + 1));
  const add = () => onChange([...policies, { provider: providers[0] ?? "", model: ids[0] ?? "" }]);
  return h(
    "div",
    null,
    policies.map(card),
    suggestions("provider", providers),
    suggestions("model", ids),
    h(ui.Button, { variant: "outline", size: "sm", onClick: add }, t("addPolicy")),
  );
}
