"""Search over many sessions."""

import time
from collections.abc import Sequence

from backscroll.errors import NotFound
from backscroll.masking import OWN_READER, Reader
from backscroll.recall.pool import Pool
from backscroll.recall.query import Query
from backscroll.recall.search import SCAN_SECONDS, Hit, Hits, find, search
from backscroll.recall.semantic.fusion import nearest_sessions
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore, with_best_entries
from backscroll.store.sessions import Sessions

_FEW_SESSIONS = 20


def search_across(
    stores: Sequence[SessionStore],
    query: str | None,
    scope: Scope,
    limit: int,
    *,
    newest: bool = False,
    project: str | None = None,
    reader: Reader = OWN_READER,
) -> tuple[Hits, list[str]]:
    """Return the best hits, or with no query the newest events, and what could not be searched."""
    newest = newest or query is None
    reader = reader._replace(is_foreign=True)
    rows = {store: store.row() for store in stores}
    if project and not any(row.is_within(project, None, None) for row in rows.values()):
        return Hits([]), [f"no session is in the project {project!r:.200}"]
    stores = [store for store, row in rows.items() if row.is_within(project, scope.since, scope.until)]
    stores.sort(key=lambda store: -rows[store].last_active)
    last_active = {row.name: row.last_active for row in rows.values()}

    def time_of(hit: Hit) -> float:
        return 0 if hit.node else hit.time.timestamp() if hit.time else last_active[hit.session]

    def attempt(among: Sequence[SessionStore], scan_until: float) -> tuple[list[Hit], list[str], int]:
        found: list[Hit] = []
        problems, unscanned = [], 0
        for store in among:
            if newest and sum(hit.exact and time_of(hit) > rows[store].last_active for hit in found) >= limit:
                break
            try:
                if query is None:
                    hits = find(store, None, scope, limit, newest=True, reader=reader)
                else:
                    hits = search(
                        store, query, scope, limit, newest=newest, scan_until=scan_until, pool=pool, reader=reader
                    )
            except NotFound as error:
                problems.append(str(error))
                continue
            found += hits
            unscanned += hits.scan_stopped_at is not None
        return found, problems, unscanned

    parsed = Query.parse(query or "")
    is_narrowed = len(stores) > _FEW_SESSIONS and scope == Scope() and not (newest or project)
    # The shortlist is of whole stores, in which other owners' sessions would crowd these out.
    is_narrowed = is_narrowed and len(stores) >= sum(map(Sessions.count, {store.sessions for store in stores}))
    likeliest = _likeliest(stores, parsed, limit, reader.semantic_model) if is_narrowed else []
    pool = Pool(stores, likeliest) if len(stores) > 1 else None
    found, problems, unscanned = attempt(likeliest if is_narrowed else stores, 0)
    if not any(hit.exact for hit in found) and (unscanned or not found):
        found, problems, unscanned = attempt(stores, time.monotonic() + 2 * SCAN_SECONDS)
        if unscanned:
            problems.append(f"the scan inside words stopped early in {unscanned} sessions; name one to go on")
    if newest:
        found.sort(key=lambda hit: (not hit.exact, -time_of(hit)))
    else:
        found.sort(key=lambda hit: (not hit.exact, parsed.literal not in hit.snippet, -hit.score))
    return Hits(found[:limit]), problems


def _likeliest(stores: Sequence[SessionStore], query: Query, limit: int, model: str | None) -> list[SessionStore]:
    """One look at the indexes spares a search of every session."""
    chosen = set(nearest_sessions(stores, model, query, limit) if model else ())
    for phrases in filter(None, {(query.whole,) if query.whole else (), tuple(query.words)}):
        chosen.update(with_best_entries(stores, phrases, 20 * limit, max(limit, _FEW_SESSIONS)))
    return [store for store in stores if store in chosen]
