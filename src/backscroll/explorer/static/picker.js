// The list of sessions, with a filter, and a search across those that pass it.

import { fragmentFor, fragmentOf } from "./address.js";
import { ask, load } from "./api.js";
import { box, el, fill, span, visible } from "./dom.js";
import { rememberScroll } from "./scroll.js";
import { drawMatches, focusOnSlash, typedField } from "./search.js";
import { heading, note, oneTabStop, pager, rowContent } from "./widgets.js";
import { period, say } from "./words.js";

/** @param {string} session none leads to the list */
export function addressOf(session) {
  return `?${new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(location.search)), session })}`;
}

/** @returns {() => void} draws it, or draws it again */
export function sessionPicker() {
  const title = el("h1", {});
  const list = el("div", { className: "list", tabIndex: -1 });
  const query = typedField(() => choose());
  const filter = typedField(() => choose());
  const project = el("select", { onchange: () => choose() });
  document.body.append(el("main", { className: "picker" }, title, box("choices", query, filter, project), list));
  focusOnSlash(query);
  const scroll = rememberScroll(document.documentElement, () => location.hash);

  /** @param {number} [offset] */
  function choose(offset) {
    const fields = { q: query.value.trim(), filter: filter.value.trim(), project: project.value, offset };
    history.replaceState(null, "", fragmentOf(fields));
    draw(false);
  }

  async function draw(isReturn = true) {
    const chosen = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    title.textContent = say("sessions");
    query.placeholder = query.ariaLabel = say("searchAll");
    filter.placeholder = filter.ariaLabel = say("filter");
    project.ariaLabel = say("project");
    if (query.value.trim() !== (chosen.q ?? "")) query.value = chosen.q ?? "";
    if (filter.value.trim() !== (chosen.filter ?? "")) filter.value = chosen.filter ?? "";
    const among = { filter: chosen.filter, project: chosen.project };
    const sessions = ask("sessions", { ...among, offset: Number(chosen.offset) || 0 });
    sessions.then(
      ({ projects }) => offer(project, projects, chosen.project),
      () => {},
    );
    if (chosen.q)
      await load(list, ask("searchAll", { ...among, query: chosen.q }), (found) => hitRows(found, chosen.q));
    else
      await load(list, sessions, (page) => [
        ...page.rows.map(sessionRow),
        !page.total && note(say(chosen.filter || chosen.project ? "noMatches" : "noSessions")),
        pager(page, choose),
      ]);
    oneTabStop(list);
    scroll(isReturn);
  }
  window.addEventListener("hashchange", () => draw());
  return draw;
}

/** @param {HTMLSelectElement} select @param {string[]} projects @param {string} [chosen] */
function offer(select, projects, chosen = "") {
  const names = [...new Set(["", ...projects, chosen])];
  fill(select, ...names.map((name) => new Option(name ? visible(name) : say("allProjects"), name)));
  select.value = chosen;
  select.hidden = names.length === 1;
}

/** @param {import("./api.js").Session} line */
function sessionRow(line) {
  const { session, title, project, parent, format, events, tokens } = line;
  return el(
    "a",
    { className: "row leaf", href: addressOf(session) },
    span("head", el("b", { title: visible(title ?? session) }, title ?? session), span("quiet date", period(line))),
    span(
      "preview",
      project && span("project", project),
      `${say("size", events, tokens)} · ${format}`,
      parent && ` · ${say("subagent")}`,
      title && ` · ${session}`,
    ),
  );
}

/** @param {import("./api.js").Answers["searchAll"]} found @param {string} query */
function hitRows(found, query) {
  const hits = drawMatches(found, (hit) => {
    const { place, look } = heading(hit);
    const { title, project } = found.sessions.find(({ session }) => session === hit.session) ?? {};
    return el(
      "a",
      { className: `row ${look}`, href: addressOf(hit.session) + fragmentFor({ query, place }) },
      span("head source", el("b", {}, title ?? hit.session), span("quiet", project)),
      ...rowContent(hit),
    );
  });
  return [...hits, ...found.problems.map(note)];
}
