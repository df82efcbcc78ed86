// The first start: waiting for the set-up, and choosing a summary model.

import { alertOf, explainWithLabel, modelOptions, reasonOf, Select } from "./fields.js";
import { call, h, React, ui } from "./host.js";

const AGAIN_MS = 1500;

/**
 * Why Backscroll is not in charge; or, while it is setting up, its progress.
 * @param {{ reason: import("./phrases.js").Phrase, t: Translate }} props
 */
export function NotReady({ reason, t }) {
  const isSettingUp = reason.code === "off.setting_up";
  return h(
    "div",
    { className: "bs-not-ready", role: "status", "data-backscroll": isSettingUp ? "setting-up" : "off" },
    h("p", { className: "bs-note" }, isSettingUp ? t("settingUp") : t("off", { reason: reasonOf(reason, t) })),
    isSettingUp && h("progress", { "aria-label": t("settingUp") }),
  );
}

/**
 * Shows its children once the sidecar answers.
 * @param {{ children: unknown, t: Translate }} props
 */
export function WhenReady({ children, t }) {
  const [state, setState] = React.useState(/** @type {{ isReady?: boolean, reason?: any }} */ ({}));
  React.useEffect(() => {
    if (state.isReady) return;
    const ask = () =>
      call("ready").then(
        () => setState({ isReady: true }),
        (error) => setState({ reason: error.phrase }),
      );
    const timer = setTimeout(ask, state.reason ? AGAIN_MS : 0);
    return () => clearTimeout(timer);
  }, [state]);
  return state.isReady ? children : state.reason && h(NotReady, { reason: state.reason, t });
}

/**
 * A choice is saved at once.
 * @param {{ onSaved: () => void, t: Translate }} props
 */
export function ModelChoice({ onSaved, t }) {
  const [models, setModels] = React.useState([]);
  const [failure, setFailure] = React.useState("");
  React.useEffect(
    () =>
      void call("models").then(
        ({ models }) => setModels(models),
        () => {},
      ),
    [],
  );

  const save = (/** @type {object} */ changes) =>
    call("settings", changes).then(
      ({ problems }) => (problems.length ? setFailure(explainWithLabel(problems[0], t)) : onSaved()),
      (error) => setFailure(reasonOf(error.phrase, t)),
    );
  const own = { variant: "primary", size: "sm", title: t("ownModel.help"), onClick: () => save({ mode: "direct" }) };
  return h(
    "div",
    { className: "bs-choice" },
    h("p", null, t("chooseModel")),
    h(ui.Button, { ...own, "data-backscroll": "own-model" }, t("ownModel")),
    h(Select, {
      value: "",
      options: modelOptions(models, t("otherModel")),
      "aria-label": t("otherModel"),
      "data-backscroll": "other-model",
      onChange: (/** @type {unknown} */ model) => save({ summary_model: model }),
    }),
    failure && alertOf(t("notSaved", { reason: failure })),
  );
}
