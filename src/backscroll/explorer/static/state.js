// What the page shows. Its parts never call each other: they change this, and watch it.

/**
 * @typedef {import("./api.js").Answers} Answers
 * @typedef {import("./api.js").Stretch} Stretch
 * @typedef {{ask: "event" | "node" | "checkpoint" | "compaction" | "pins", seq?: number, id?: string | number,
 *   at?: number, match?: number, shownAt?: number, offset?: number, query?: string}} Place
 *   something to read, as the request for it
 * @typedef {{tab: "view" | "events" | "compactions" | "pins" | "matches", offset?: number, seq?: number}} Listing
 */

export const state = {
  overview: /** @type {Answers["overview"] | null} */ (null),
  zoom: /** @type {Stretch | null} */ (null),
  /** Until the user chooses, the size of the window does. */
  chart: /** @type {"open" | "closed" | null} */ (null),
  listing: /** @type {Listing} */ ({ tab: "view" }),
  query: "",
  found: /** @type {Promise<Answers["search"]> | null} */ (null),
  place: /** @type {Place | null} */ (null),
  /** What the user chose the place with. */
  opener: /** @type {Element | null} */ (null),
  /** The seqs that the place stands for, once it is read. */
  lit: /** @type {Stretch | null} */ (null),
  /** Our own history: inside a frame, the browser's belongs to the host. */
  trail: /** @type {Place[]} */ ([]),
};

/** @typedef {(changes: Partial<typeof state>) => void} Reaction */

/** @type {{keys: (keyof typeof state)[], react: Reaction}[]} */
const watchers = [];

/** @param {(keyof typeof state)[]} keys @param {Reaction} react */
export function watch(keys, react) {
  watchers.push({ keys, react });
}

/** @param {Partial<typeof state>} changes */
export function change(changes) {
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react(changes);
}

/** @param {Place} place */
export function visit(place) {
  const trail = state.place ? [...state.trail.slice(-100), state.place] : [];
  change({ place, trail, opener: document.activeElement });
}

/** @param {Place | null} place */
export function placeKey(place) {
  return place ? `${place.ask}:${place.seq ?? place.id}` : "";
}
