// The saved settings, the changes made to them on the page, and saving those.

import { call, React } from "./host.js";

/** @typedef {Record<string, any>} Values */

const LISTS = ["model_policies", "excluded_presets"];

export function useDraft() {
  const [stored, setStored] = React.useState(/** @type {any} */ (null));
  const [changes, setChanges] = React.useState(/** @type {Values} */ ({}));
  const [problems, setProblems] = React.useState(/** @type {import("./fields.js").Problem[]} */ ([]));
  const [failure, setFailure] = React.useState(/** @type {any} */ (null));
  const [isSaved, setIsSaved] = React.useState(false);

  React.useEffect(() => {
    call("settings").then((loaded) => {
      setStored(loaded);
      setProblems(loaded.problems);
    }, setFailure);
  }, []);

  /** @param {Values} more */
  function change(more) {
    setChanges({ ...changes, ...more });
    setProblems(problems.filter(({ field }) => !(field in more)));
    setIsSaved(false);
  }

  async function save() {
    setFailure(null);
    try {
      const answer = await call("settings", { ...changes, seen: stored.saved });
      /** @type {typeof problems} */
      const found = answer.problems;
      if (found.every(({ type }) => type === "changed_elsewhere")) {
        const loaded = await call("settings");
        setStored(loaded);
        // What was typed during the call is still unsaved.
        setChanges((now) => (found.length ? rebased(now, stored.saved, loaded.saved) : without(now, changes)));
      }
      setProblems(found);
      setIsSaved(!found.length);
    } catch (error) {
      setFailure(error);
    }
  }

  const isUnsaved = Object.entries(changes).some(
    ([name, value]) => !isSame(value ?? stored.defaults[name], stored.saved[name] ?? stored.defaults[name]),
  );
  return { stored, changes, problems, failure, isSaved, isUnsaved, change, discard: () => setChanges({}), save };
}

/**
 * In each list, the items that were added to `before` or removed from it are added to `after` or removed from that.
 * @param {Values} changes
 * @param {Values} before
 * @param {Values} after
 */
function rebased(changes, before, after) {
  const lists = LISTS.filter((name) => name in changes).map((name) => {
    const [ours, base, theirs] = [changes, before, after].map((values) => values[name] ?? []);
    return [name, [...except(theirs, except(base, ours)), ...except(ours, [...base, ...theirs])]];
  });
  return { ...changes, ...Object.fromEntries(lists) };
}

/**
 * @param {Values} changes
 * @param {Values} sent
 */
function without(changes, sent) {
  return Object.fromEntries(Object.entries(changes).filter(([name, value]) => value !== sent[name]));
}

/**
 * @param {unknown[]} items
 * @param {unknown[]} others
 */
function except(items, others) {
  return items.filter((item) => !others.some((other) => isSame(item, other)));
}

/**
 * @param {unknown} one
 * @param {unknown} other
 */
function isSame(one, other) {
  return JSON.stringify(one) === JSON.stringify(other);
}
