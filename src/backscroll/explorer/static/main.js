// Putting the page together: a session if the address names one, or else a choice of them.

import { ask, load } from "./api.js";
import { box, button, el, span } from "./dom.js";
import { listPanel } from "./lists.js";
import { readerPanel } from "./reader.js";
import { change, state } from "./state.js";
import { timelinePanel } from "./timeline.js";
import { note, pager } from "./widgets.js";
import { moment, say } from "./words.js";

const parameters = new URLSearchParams(location.search);

/** With no theme, the style sheet follows the browser's. @param {{lang?: unknown, theme?: unknown}} look */
function dress({ lang, theme }) {
  if (typeof lang === "string") document.documentElement.lang = lang.startsWith("zh") ? "zh" : "en";
  if (theme === "light" || theme === "dark") document.documentElement.dataset.theme = theme;
}

/** @param {string} session */
function addressOf(session) {
  return `?${new URLSearchParams({ ...Object.fromEntries(parameters), session })}`;
}

/** @returns {() => void} draws it, or draws it again */
function sessionPicker() {
  const list = el("main", { className: "picker", tabIndex: -1 });
  document.body.append(list);
  const draw = (offset = 0) =>
    load(list, ask("sessions", { offset }), (page) => [
      el("h1", {}, say("sessions")),
      ...page.rows.map(({ id, format, events, tokens, updated }) =>
        el(
          "a",
          { className: "row leaf", href: addressOf(id) },
          span("head", el("b", {}, id), span("quiet", moment(updated))),
          span("preview", `${say("size", events, tokens)} · ${format}`),
        ),
      ),
      !page.total && note(say("noSessions")),
      pager(page, draw),
    ]);
  return draw;
}

function searchField() {
  const field = el("input", { type: "search" });
  let timer = 0;
  const search = () => {
    const query = field.value.trim();
    window.clearTimeout(timer);
    change({ query, found: query ? ask("search", { query }) : null, listing: { tab: query ? "matches" : "view" } });
  };
  field.oninput = () => {
    window.clearTimeout(timer);
    timer = window.setTimeout(search, 300);
  };
  field.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) search();
  };
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === field) return;
    event.preventDefault();
    field.focus();
  });
  return field;
}

/** @returns {() => void} draws it, or draws it again */
function sessionExplorer() {
  const about = box("about");
  const field = searchField();
  const refresh = button("↻", () => draw());
  const panels = el("main", { hidden: true }, timelinePanel(), listPanel(), readerPanel());
  const picker = window.parent === window && el("a", { href: addressOf("") });
  document.body.append(el("header", {}, picker, about, field, refresh), panels);

  function draw() {
    field.placeholder = field.ariaLabel = say("search");
    refresh.title = refresh.ariaLabel = say("refresh");
    if (picker) picker.textContent = say("sessions");
    load(about, ask("overview"), (overview) => {
      const { session, events, tokens, viewTokens, checkpoint } = overview;
      panels.hidden = false;
      document.title = `${session} · Backscroll`;
      change({
        overview,
        place: state.place ?? (checkpoint ? { ask: "checkpoint", id: checkpoint } : null),
        found: state.query ? ask("search", { query: state.query }) : null,
      });
      return [
        el("h1", {}, session),
        span("quiet", say("size", events, tokens)),
        span("sees", say("sees", viewTokens)),
        overview.clearedTokens > 0 && span("quiet", say("clearedTotal", overview.clearedTokens)),
      ];
    });
  }
  return draw;
}

dress({ lang: parameters.get("lang") ?? navigator.language, theme: parameters.get("theme") });
const drawPage = parameters.get("session") ? sessionExplorer() : sessionPicker();
drawPage();

window.addEventListener("message", ({ source, origin, data }) => {
  if (source !== window.parent || origin !== location.origin) return;
  const { lang } = document.documentElement;
  dress(data ?? {});
  if (document.documentElement.lang !== lang) drawPage();
});
