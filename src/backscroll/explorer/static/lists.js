// The lists beside the reader: the model's view, all events, compactions, pins and matches.

import { fragmentFor } from "./address.js";
import { ask, load } from "./api.js";
import { button, el, fill, span } from "./dom.js";
import { pinRows } from "./pins.js";
import { rememberScroll } from "./scroll.js";
import { drawMatches } from "./search.js";
import { change, state, watch } from "./state.js";
import { dateOf, kindOf, link, note, oneTabStop, pager, row, rows, shrinkage } from "./widgets.js";
import { say } from "./words.js";

export function listPanel() {
  const tabs = el("nav", { className: "tabs" });
  const list = el("div", { className: "list", tabIndex: -1 });
  const scroll = rememberScroll(list, () => fragmentFor({ query: state.query, listing: state.listing }));
  watch(["overview", "listing"], async (changes) => {
    const hasPins = Boolean(state.overview?.pins.length) || state.listing.tab === "pins";
    fill(tabs, tab("view"), tab("events"), tab("compactions"), hasPins && tab("pins"), state.found && tab("matches"));
    const { listing } = state;
    await loadList(list);
    if (listing !== state.listing) return;
    oneTabStop(list);
    const current = /** @type {HTMLElement | null} */ (list.querySelector("[aria-current=true]"));
    scroll(!changes.listing, current ? current.offsetTop - list.clientHeight / 3 : 0);
  });
  return el("section", { className: "lists" }, tabs, list);
}

/** @param {import("./state.js").Listing["tab"]} name */
function tab(name) {
  const element = button(say(name), () => change({ listing: { tab: name, seq: state.lit?.first } }));
  element.ariaPressed = String(state.listing.tab === name);
  return element;
}

/** @param {HTMLElement} list */
function loadList(list) {
  const { tab, ...where } = state.listing;
  /** @param {number} offset */
  const turn = (offset) => change({ listing: { tab, offset } });
  if (tab === "matches") return state.found && load(list, state.found, matchRows);
  if (tab === "pins") return load(list, Promise.resolve(), pinRows);
  const tools =
    tab === "view" && state.overview?.toolTokens ? note(say("toolTokens", state.overview.toolTokens)) : null;
  if (tab !== "compactions") return load(list, ask(tab, where), (page) => [tools, ...rows(page, turn)]);
  return load(list, ask(tab, where), (page) => [
    ...page.rows.map(compactionRow),
    !page.total && note(say("uncompacted")),
    pager(page, turn),
  ]);
}

/** `#123` may be a seq or a text to find, so both are listed. @param {import("./api.js").Answers["search"]} found */
function matchRows(found) {
  const { named } = found;
  if (!named) return drawMatches(found, row);
  const title = note(say(named.line.seq === named.asked ? "goTo" : "nearest", String(named.asked)));
  return [title, row(named.line), ...(found.rows.length ? drawMatches(found, row) : [])];
}

/** @param {import("./api.js").Cost} cost */
function compactionRow(cost) {
  if (cost.cleared) {
    const saved = say("clearingSaved", cost.events, cost.tokens_before - cost.tokens_after);
    const head = span("head", el("b", {}, say("clearing")), span("quiet", dateOf(cost)));
    return el("div", { className: "row" }, head, span("preview", `${shrinkage(cost)} · ${saved}`));
  }
  const kind = kindOf(cost);
  return link(
    { ask: "compaction", id: cost.compaction },
    `row ${kind}`,
    span("head", el("b", {}, say("compaction", cost.number)), span("quiet", dateOf(cost))),
    span("preview", `${shrinkage(cost)} · ${(kind === "leaf" && cost.model) || say(kind)}`),
  );
}
