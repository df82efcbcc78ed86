// Other settings for particular models.

import { alertOf, explain, modelOptions, NumberInput, Select } from "./fields.js";
import { h, React, ui } from "./host.js";

// A policy may hold any setting. Those not shown here are kept as they are.
const SHOWN = ["context_window", "max_output_tokens", "threshold_ratio", "retain_ratio"];

/**
 * @param {{ policies: Record<string, any>[], models: import("./fields.js").Model[],
 *   problems: import("./fields.js").Problem[], onChange: (policies: object[]) => void, t: Translate }} props
 */
export function Policies({ policies, models, problems, onChange, t }) {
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
    /**
     * @param {string} name
     * @param {unknown} control
     * @param {object} props
     */
    const labelled = (name, control, props) => {
      const problem = problems.find((one) => one.policy === at && one.key === name);
      return h(
        "label",
        { key: name },
        t(name),
        h(control, {
          name,
          value: policy[name] ?? "",
          onChange: set(name),
          "aria-label": t(name),
          "aria-invalid": Boolean(problem),
          ...props,
        }),
        problem && alertOf(explain(problem, t)),
      );
    };
    const text = (/** @type {string} */ name) => {
      const onChange = (/** @type {any} */ { target }) => set(name)(target.value.trim());
      return labelled(name, ui.Input, { list: `${listId}-${name}`, onChange });
    };
    const options = modelOptions(models, t("inherited"));
    return h(
      "fieldset",
      { key: at, className: "bs-policy", "aria-label": `${policy.provider}/${policy.model}` },
      text("provider"),
      text("model"),
      SHOWN.map((name) => labelled(name, NumberInput, { placeholder: t("inherited") })),
      labelled("summary_model", Select, { options }),
      policy.model &&
        !models.some(({ id }) => id === `${policy.provider}/${policy.model}`) &&
        h("p", { className: "bs-note", "data-backscroll": "unlisted" }, t("unlisted")),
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
  const free = models.findIndex(({ id }) => !policies.some(({ provider, model }) => id === `${provider}/${model}`));
  const add = () => onChange([...policies, { provider: providers[free] ?? "", model: ids[free] ?? "" }]);
  return h(
    "div",
    null,
    policies.map(card),
    suggestions("provider", providers),
    suggestions("model", ids),
    h(ui.Button, { variant: "outline", size: "sm", onClick: add }, t("addPolicy")),
  );
}
