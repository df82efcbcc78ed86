// The saved settings, the changes made to them on the page, and saving those.

import { call, React } from "./host.js";

/** @typedef {Record<string, any>} Values */

const CHECK_MS = 250;
/** @type {Record<string, (item: any) => string>} how each list's items are told apart */
const LISTS = { model_policies: ({ provider, model }) => `${provider}/${model}`, excluded_presets: String };

export function useDraft() {
  const [stored, setStored] = React.useState(/** @type {any} */ (null));
  const [changes, setChanges] = React.useState(/** @type {Values} */ ({}));
  const [problems, setProblems] = React.useState(/** @type {import("./fields.js").Problem[]} */ ([]));
  const [failure, setFailure] = React.useState(/** @type {any} */ (null));
  const [isSaved, setIsSaved] = React.useState(false);

  const reload = React.useCallback(() => {
    call("settings").then((loaded) => {
      setStored(loaded);
      setProblems(loaded.problems);
    }, setFailure);
  }, []);
  React.useEffect(reload, [reload]);

  // A problem can be mended in another field than its own. New ones wait for Save, so as not to nag while one types.
  const hasProblems = problems.length > 0;
  React.useEffect(() => {
    if (!hasProblems) return;
    const place = (/** @type {(typeof problems)[number]} */ { field, policy, key }) => [field, policy, key].join();
    const update = (/** @type {{ problems: typeof problems }} */ { problems: now }) =>
      setProblems((old) =>
        old.flatMap((one) =>
          one.type === "changed_elsewhere" ? one : (now.find((other) => place(other) === place(one)) ?? []),
        ),
      );
    let isCurrent = true;
    const timer = setTimeout(
      () =>
        call("check", changes).then(
          (answer) => isCurrent && update(answer),
          () => {},
        ),
      CHECK_MS,
    );
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [changes, hasProblems]);

  /** @param {Values} more */
  function change(more) {
    setChanges({ ...changes, ...more });
    setProblems(problems.filter(({ field }) => !(field in more)));
    setFailure(null);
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
        for (const problem of found) problem.theirs = loaded.saved[problem.field] ?? loaded.defaults[problem.field];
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
  return {
    stored,
    changes,
    problems,
    failure,
    isSaved,
    isUnsaved,
    change,
    discard: () => setChanges({}),
    save,
    reload,
  };
}

/**
 * What was done to each list as it was `before` is done to it as it is `after`.
 * @param {Values} changes
 * @param {Values} before
 * @param {Values} after
 */
function rebased(changes, before, after) {
  const lists = Object.entries(LISTS)
    .filter(([name]) => name in changes)
    .map(([name, keyOf]) => {
      const [ours, base, theirs] = [changes, before, after].map((one) => keyed(one[name], before[name], keyOf));
      return [name, Object.values(merged(ours, base, theirs))];
    });
  return { ...changes, ...Object.fromEntries(lists) };
}

/**
 * A policy that has been given another model in its place keeps its key, so that it is still one policy.
 * @param {any[] | undefined} items
 * @param {any[] | undefined} before
 * @param {(item: any) => string} keyOf
 */
function keyed(items, before, keyOf) {
  const [keys, earlier] = [items, before].map((list) => (list ?? []).map(keyOf));
  const entries = (items ?? []).map((item, at) => {
    const isRenamed =
      item instanceof Object && earlier[at] && !keys.includes(earlier[at]) && !earlier.includes(keys[at]);
    return [isRenamed ? earlier[at] : keys[at], item];
  });
  return Object.fromEntries(entries);
}

/**
 * Ours wins only where it differs from what both began with.
 * @type {(ours: any, base: any, theirs: any) => any}
 */
function merged(ours, base, theirs) {
  if (isSame(ours, base)) return theirs;
  if (![ours, theirs].every((one) => one instanceof Object && !Array.isArray(one))) return ours;
  const entries = Object.keys({ ...theirs, ...ours }).map((key) => [key, merged(ours[key], base?.[key], theirs[key])]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/**
 * @param {Values} changes
 * @param {Values} sent
 */
function without(changes, sent) {
  return Object.fromEntries(Object.entries(changes).filter(([name, value]) => value !== sent[name]));
}

/**
 * @param {unknown} one
 * @param {unknown} other
 */
function isSame(one, other) {
  return JSON.stringify(one) === JSON.stringify(other);
}
