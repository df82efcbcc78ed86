// The top of the settings page: which plugins to remove, and the settings that can be carried over.

import { call, h, React, ui } from "./host.js";
import { worded } from "./phrases.js";

/**
 * @typedef {object} Findings
 * @property {import("./phrases.js").Phrase} [aside] why Backscroll stands aside
 * @property {Record<string, unknown>} values
 * @property {Record<string, string>} sources the package that each value comes from
 */

/**
 * Carrying over only fills in the form, so that the user still decides with Save.
 * @param {{ saved: object, change: (values: object) => void, t: Translate }} props
 */
export function Switching({ saved, change, t }) {
  const [findings, setFindings] = React.useState(/** @type {Findings | null} */ (null));
  // If this fails, so does the form's own call, and the form says why.
  React.useEffect(() => void (saved && call("switching").then(setFindings, () => {})), [saved]);
  if (!findings) return null;

  const { aside, values, sources } = findings;
  const offers = Object.entries(values).map(([name, value]) =>
    h("li", { key: name }, h("code", null, `${name} = ${JSON.stringify(value)}`), ` (${sources[name]})`),
  );
  const carryOver = () => {
    change(values);
    setFindings({ ...findings, values: {} });
  };
  return h(
    "section",
    { "data-backscroll": "switching" },
    aside && h("p", { className: "bs-error" }, t("off", { reason: worded(aside, t("lang")) })),
    offers.length > 0 &&
      h(
        "div",
        { className: "bs-field bs-wide" },
        h("div", null, t("carryOver.found"), h("ul", { className: "bs-offers" }, offers)),
        h("div", null, h(ui.Button, { variant: "outline", size: "sm", onClick: carryOver }, t("carryOver"))),
      ),
  );
}
