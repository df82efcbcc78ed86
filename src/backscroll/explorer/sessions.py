"""The page's questions about all sessions: their list, and a search across them."""

from collections.abc import Sequence
from functools import cache

from backscroll.errors import InvalidInput
from backscroll.explorer.arguments import number, string
from backscroll.explorer.found import found
from backscroll.explorer.rows import Json, paged
from backscroll.explorer.seen import Seen
from backscroll.recall.across import search_across
from backscroll.recall.search import Hits
from backscroll.recall.terms import plain
from backscroll.store.index import Scope
from backscroll.store.overview import Overview
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow


def answer_about_all(stores: Sequence[SessionStore], request: Json) -> Json:
    """Reads only. The caller holds the transactions."""
    rows = {store: store.row() for store in stores}
    words, project = plain(string(request, "filter", "")).split(), string(request, "project", "")
    chosen = [store for store, row in rows.items() if project in ("", row.project) and _has_all(row, words)]
    chosen.sort(key=lambda store: -rows[store].last_active)
    match string(request, "ask", "sessions"):
        case "sessions":
            projects = sorted({row.project for row in rows.values() if row.project})
            return {**paged(chosen, number(request, "offset", 0), session_line), "projects": projects}
        case "searchAll":
            return _search(chosen, string(request, "query"))
    raise InvalidInput("with no session in the address, `ask` is sessions or searchAll")


def session_line(store: SessionStore) -> Json:
    events, tokens = Overview(store.db, store.id).totals()
    return {**_labels(store), "format": store.format.name, "events": events, "tokens": tokens}


def _labels(store: SessionStore) -> Json:
    row = store.row()
    return {
        "session": row.name, "title": row.title and store.masking()(row.title), "project": row.project,
        "started": row.started, "updated": row.last_active,
    }  # fmt: skip


def _has_all(row: SessionRow, words: list[str]) -> bool:
    labels = plain(" ".join(filter(None, [row.title, row.project, row.name, row.format]))) if words else ""
    return all(word in labels for word in words)


def _search(stores: Sequence[SessionStore], query: str) -> Json:
    # Where two databases have a session of one name, the page can open only one of them.
    named = {store.name: store for store in reversed(stores)}
    problems: set[str] = set()

    def find(text: str, limit: int) -> Hits:
        hits, failures = search_across([store for store in stores if named[store.name] is store], text, Scope(), limit)
        problems.update(failures)
        return hits

    answer = found(query, find, cache(lambda name: Seen(named[name])))
    labels = {row["session"]: _labels(named[row["session"]]) for row in answer["rows"]}
    return {**answer, "sessions": list(labels.values()), "problems": sorted(problems)[:5]}
