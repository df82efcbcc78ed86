// Keeping the place in the address, so that a reload, Back and a copied link return to it.

import { change, placeKey, state, watch } from "./state.js";

/** @typedef {Pick<typeof state, "query" | "place" | "listing" | "zoom" | "chart">} Whereabouts */

// A host makes its frame anew at each switch of tabs, and the browser's history is the host's.
export const isFramed = window.parent !== window;
const STORED = `backscroll.explorer.${new URLSearchParams(location.search).get("session") ?? ""}`;
const PLACES = /** @type {const} */ (["event", "node", "checkpoint", "compaction", "pins"]);
const TABS = /** @type {const} */ (["view", "events", "compactions", "pins", "matches"]);

/** @param {Record<string, unknown>} fields those that are unset or empty are left out */
export function fragmentOf(fields) {
  const set = Object.entries(fields).filter(([, value]) => (value ?? "") !== "");
  return `#${new URLSearchParams(set.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {Partial<Whereabouts>} whereabouts */
export function fragmentFor({ query, place, listing, zoom, chart }) {
  const { at, match, offset: sources, shownAt, query: find } = place ?? {};
  return fragmentOf({
    q: query,
    ...(place && { [place.ask]: place.seq ?? place.id, at, match, sources, shownAt, find }),
    ...listing,
    zoom: zoom && `${zoom.first}-${zoom.last}`,
    chart,
  });
}

/** Anyone can edit an address, so what makes no sense in it is ignored. @param {string} fragment @returns {Whereabouts} */
function whereaboutsIn(fragment) {
  const fields = new URLSearchParams(fragment.slice(1));
  /** @param {string} name */
  const whole = (name) => (/^\d{1,9}$/.test(fields.get(name) ?? "") ? Number(fields.get(name)) : undefined);
  const ask = PLACES.find((name) => (name === "node" ? fields.get(name) : whole(name) !== undefined));
  const which = ask && { [ask === "event" ? "seq" : "id"]: ask === "node" ? fields.get(ask) : whole(ask) };
  const within = { at: whole("at"), match: whole("match"), offset: whole("sources"), shownAt: whole("shownAt") };
  const [, first, last] = (/^(\d{1,9})-(\d{1,9})$/.exec(fields.get("zoom") ?? "") ?? []).map(Number);
  const query = fields.get("q") ?? "";
  const tab = TABS.find((name) => name === fields.get("tab") && (query || name !== "matches"));
  return {
    query,
    place: ask ? { ask, ...which, ...within, query: fields.get("find") ?? undefined } : null,
    listing: { tab: tab ?? (query ? "matches" : "view"), offset: whole("offset"), seq: whole("seq") },
    zoom: first <= last ? { first, last } : null,
    chart: /** @type {const} */ (["open", "closed"]).find((name) => name === fields.get("chart")) ?? null,
  };
}

/** Take the place from the address, and from then on keep each in step with the other. @param {() => void} redraw */
export function followAddress(redraw) {
  // Back undoes a step, and not each letter typed or page turned.
  const step = () => JSON.stringify([placeKey(state.place), state.place?.query, state.zoom?.first, state.zoom?.last]);
  let last = { step: "", query: "", isSearch: false };
  /** @param {{fragment?: string, trail?: typeof state.trail} | null} saved */
  const restore = (saved) => {
    Object.assign(state, whereaboutsIn(saved?.fragment ?? location.hash), { trail: saved?.trail ?? [] });
    last = { step: "", query: state.query, isSearch: false };
  };
  restore(isFramed ? stored("place") : history.state);
  watch(["query", "place", "listing", "zoom", "chart"], () => {
    const saved = { fragment: fragmentFor(state), trail: state.trail };
    const { query } = state;
    const [hasMoved, hasSearched] = [last.step !== step(), last.query !== query];
    const isTypingOn = last.isSearch && query && (query.startsWith(last.query) || last.query.startsWith(query));
    const isNewStep = last.step && (hasMoved || (hasSearched && !isTypingOn));
    last = { step: step(), query, isSearch: hasSearched || (last.isSearch && !hasMoved) };
    if (isFramed) stored("place", saved);
    else history[isNewStep ? "pushState" : "replaceState"](saved, "", saved.fragment);
  });
  window.addEventListener("popstate", () => {
    restore(history.state);
    change({ lit: null });
    redraw();
  });
}

/** Read, or first write, what the tab keeps for this session. A browser may refuse, and the page works without.
 * @param {string} name @param {unknown} [value] */
export function stored(name, value) {
  try {
    if (value !== undefined) sessionStorage.setItem(`${STORED}.${name}`, JSON.stringify(value));
    return JSON.parse(sessionStorage.getItem(`${STORED}.${name}`) ?? "null");
  } catch {
    return null;
  }
}
