// The controls of the settings page.

import { h, React, ui } from "./host.js";
import { worded } from "./phrases.js";
import { withLabels } from "./strings.js";

/**
 * @typedef {{ id: string, provider: string, name: string, efforts: { id: string, name?: string }[] }} Model
 * @typedef {{ field: string, type: string, limit?: number, ours?: string, command?: string, policy?: number, key?: string,
 *   theirs?: unknown }} Problem
 */

/**
 * A label, its help, a control, and what is wrong with the value.
 * @param {{ name: string, problem?: Problem, isWide?: boolean, control: (props: object) => unknown, t: Translate }} props
 */
export function Field({ name, problem, isWide, control, t }) {
  const id = React.useId();
  return h(
    "div",
    { className: isWide ? "bs-field bs-wide" : "bs-field" },
    h("div", null, h("label", { htmlFor: id }, t(name)), h("p", { id: `${id}-help` }, t(`${name}.help`))),
    control({ id, name, "aria-describedby": `${id}-help`, "aria-invalid": Boolean(problem) }),
    problem && alertOf(explain(problem, t)),
  );
}

/** @param {string} text */
export function alertOf(text) {
  return h("p", { className: "bs-error", role: "alert" }, text);
}

/**
 * @param {Problem} problem
 * @param {Translate} t
 */
export function explain({ field, type, limit, ours, command, theirs }, t) {
  const key = `problem.${type}`;
  const choice = `${field}.${theirs}`;
  const text = t(key, { limit, ours, command, theirs: t(choice) === choice ? shown(theirs, t) : t(choice) });
  return text === key ? t("problem.other") : text;
}

/**
 * A setting's value, in the page's own words.
 * @param {unknown} value
 * @param {Translate} t
 * @returns {string}
 */
function shown(value, t) {
  if (Array.isArray(value)) return value.map((item) => shown(item, t)).join("; ") || t("none");
  if (typeof value === "boolean") return t(value ? "on" : "unset");
  if (value === null || value === undefined) return t("auto");
  if (typeof value !== "object") return String(value);
  return Object.entries(value)
    .map(([name, one]) => `${t(name)} ${shown(one, t)}`)
    .join(", ");
}

/**
 * What the sidecar says, with each setting called by its label. A wrong setting is in a file, so keeps its key.
 * @param {import("./phrases.js").Phrase} phrase
 * @param {Translate} t
 */
export function reasonOf(phrase, t) {
  const text = worded(phrase, t("lang"));
  return phrase.code === "off.wrong_setting" ? text : withLabels(text, t("lang"));
}

/**
 * For a place away from its control.
 * @param {Problem} problem
 * @param {Translate} t
 */
export function explainWithLabel(problem, t) {
  const names = [problem.field, problem.key ?? ""].filter(Boolean);
  const text = explain(problem, t);
  return names.length ? t("labelled", { label: names.map((name) => t(name)).join(" › "), text }) : text;
}

/**
 * What was typed is kept as typed; the sidecar says whether it is a number.
 * @param {{ value: unknown, onChange: (value: unknown) => void } & Record<string, unknown>} props
 */
export function NumberInput({ value, onChange, ...rest }) {
  const change = (/** @type {any} */ { target }) => {
    const text = target.value.trim();
    const number = Number(text);
    // JSON would turn NaN and Infinity into null, which means the default.
    onChange(Number.isFinite(number) && String(number) === text ? number : text || null);
  };
  // The placeholder, typed out, means what it means when it is shown.
  const onBlur = () => {
    const isDefault = typeof value === "string" && value.toLowerCase() === String(rest.placeholder).toLowerCase();
    if (isDefault) onChange(null);
  };
  return h(ui.Input, { ...rest, value: String(value ?? ""), onChange: change, onBlur });
}

/** @param {{ value: any, options: string[][], onChange: (value: unknown) => void } & Record<string, unknown>} props */
export function Select({ value, options, onChange, ...rest }) {
  // A saved choice stays visible after its model has left the host's list.
  const all = value && !options.some(([id]) => id === value) ? [...options, [value, value]] : options;
  return h(
    "select",
    { ...rest, value: value ?? "", onChange: (/** @type {any} */ { target }) => onChange(target.value || null) },
    all.map(([id, label]) => h("option", { key: id, value: id }, label)),
  );
}

/**
 * @param {Model[]} models
 * @param {string} none
 */
export function modelOptions(models, none) {
  return [["", none], ...models.map(({ id, name, provider }) => [id, `${name} (${provider})`])];
}
