// Putting the page together: a session if the address names one, or else a choice of them.

import { followAddress, isFramed } from "./address.js";
import { ask, load } from "./api.js";
import { box, button, el, span, visible } from "./dom.js";
import { listPanel } from "./lists.js";
import { addressOf, sessionPicker } from "./picker.js";
import { readerPanel } from "./reader.js";
import { focusOnSlash, typedField } from "./search.js";
import { change, state, visit } from "./state.js";
import { chartToggle, timelinePanel } from "./timeline.js";
import { period, say } from "./words.js";

const parameters = new URLSearchParams(location.search);

/** With no theme, the style sheet follows the browser's. @param {{lang?: unknown, theme?: unknown}} look */
function dress({ lang, theme }) {
  if (typeof lang === "string") document.documentElement.lang = lang.startsWith("zh") ? "zh" : "en";
  if (theme === "light" || theme === "dark") document.documentElement.dataset.theme = theme;
}

/** @param {string} query @param {boolean} isEntered */
async function search(query, isEntered) {
  const { place } = state;
  change({
    query,
    found: query ? ask("search", { query }) : null,
    listing: { tab: query ? "matches" : "view" },
    // An open hit stays at its own match, for Back to return to. Any other text shows the new matches.
    place: place && !place.query ? { ...place, at: undefined, match: undefined } : place,
  });
  const found = isEntered ? await state.found?.catch(() => null) : null;
  if (found?.named && found.query === state.query) visit({ ask: "event", seq: found.named.line.seq });
}

/** A host shows the title and the project itself. @param {import("./api.js").Answers["overview"]} overview */
function drawAbout(overview) {
  const { session, title, project, events, tokens, viewTokens, toolTokens, clearedTokens } = overview;
  return [
    !isFramed && el("h1", { title: visible(`${title ?? ""}\n${session}`.trim()) }, title ?? session),
    span("sees", say(toolTokens ? "seesWithTools" : "sees", viewTokens)),
    span("quiet", say("size", events, tokens)),
    clearedTokens > 0 && span("quiet", say("clearedTotal", clearedTokens)),
    !isFramed && span("quiet", [project, period(overview)].filter(Boolean).join(" · ")),
  ];
}

/** @returns {() => void} draws it, or draws it again */
function sessionExplorer() {
  const about = box("about");
  const field = typedField(search);
  const refresh = button("↻", () => draw());
  const map = timelinePanel();
  const panels = el("main", { hidden: true }, map, listPanel(), readerPanel());
  const picker = !isFramed && el("a", { href: addressOf("") });
  document.body.append(el("header", {}, picker, about, box("finder", field, chartToggle(map), refresh)), panels);
  focusOnSlash(field);
  followAddress(show);

  function show() {
    field.value = state.query;
    draw();
  }

  function draw() {
    field.placeholder = field.ariaLabel = say("search");
    refresh.title = refresh.ariaLabel = say("refresh");
    if (picker) picker.textContent = say("sessions");
    load(about, ask("overview"), (overview) => {
      const { session, title, checkpoint } = overview;
      panels.hidden = false;
      document.title = `${visible(title ?? session)} · Backscroll`;
      change({
        overview,
        place: state.place ?? (checkpoint ? { ask: "checkpoint", id: checkpoint } : null),
        found: state.query ? ask("search", { query: state.query }) : null,
      });
      return drawAbout(overview);
    });
  }
  return show;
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
