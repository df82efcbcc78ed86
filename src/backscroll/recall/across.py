"""Search over many sessions."""

from collections.abc import Sequence

from backscroll.errors import NotFound
from backscroll.recall.search import Hit, Hits, search
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore


def search_across(
    stores: Sequence[SessionStore], query: str, scope: Scope, limit: int, *, newest: bool = False
) -> tuple[Hits, list[str]]:
    """The best hits, and what could not be searched. Scores compare, since all sessions share one index."""
    found: list[Hit] = []
    problems = []
    for store in stores:
        try:
            hits = search(store, query, scope, limit, newest=newest)
        except NotFound as error:
            problems.append(str(error))
            continue
        found += hits
        if hits.scan_stopped_at is not None:
            problems.append(f"the scan inside words stopped early in session {store.name!r}")
    found.sort(key=lambda hit: (not hit.exact, 0 if newest else -hit.score))
    return Hits(found[:limit]), problems
