"""Search over many sessions."""

import heapq
import math
import time
from collections.abc import Iterator, Sequence

from backscroll.errors import InvalidInput, NotFound
from backscroll.masking import OWN_READER, Reader
from backscroll.recall.copies import Copies, Held, without_copies
from backscroll.recall.pool import Pool
from backscroll.recall.query import Query
from backscroll.recall.search import SCAN_SECONDS, Hit, Hits, listed_events, search
from backscroll.recall.semantic.fusion import nearest_sessions
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore, with_best_entries
from backscroll.store.sessions import Sessions

_FEW_SESSIONS = 20
_FIRST_LISTED = 16


def search_across(
    stores: Sequence[SessionStore],
    query: str | None,
    scope: Scope,
    limit: int,
    *,
    newest: bool = False,
    project: str | None = None,
    subagents: bool = True,
    offset: int = 0,
    reader: Reader = OWN_READER,
) -> tuple[Hits, list[str]]:
    """Return the best hits, or with no query the newest events from `offset` on, and what could not be searched."""
    if offset and query is not None:
        raise InvalidInput("an offset goes on with a list, which has no query; for more matches, raise the limit")
    reader = reader._replace(is_foreign=True)
    rows = {store: store.row() for store in stores}
    if project and not any(row.is_within(project, None, None) for row in rows.values()):
        return Hits([]), [f"no session is in the project {project!r:.200}"]
    stores = [store for store, row in rows.items() if row.is_within(project, scope.since, scope.until)]
    stores = [store for store in stores if subagents or rows[store].parent is None]
    stores.sort(key=lambda store: -rows[store].last_active)
    if query is None:
        return _newest_events(stores, scope, offset, limit, reader)
    parsed, last_active = Query.parse(query), {row.name: row.last_active for row in rows.values()}

    def time_of(hit: Hit) -> float:
        return 0 if hit.node else hit.time.timestamp() if hit.time else last_active[hit.session]

    def order(hit: Hit) -> tuple[float, ...]:
        return (
            (not hit.exact, -time_of(hit)) if newest else (not hit.exact, parsed.literal not in hit.snippet, -hit.score)
        )

    def attempt(among: Sequence[SessionStore], scan_until: float) -> tuple[list[Hit], list[str], int]:
        found: list[Held] = []
        problems, unscanned = [], 0
        for store in among:
            newer = (hit.snippet for _, hit in found if hit.exact and time_of(hit) > rows[store].last_active)
            if newest and len(set(newer)) >= limit:
                break
            try:
                hits = search(
                    store, query, scope, limit, newest=newest, scan_until=scan_until, pool=pool, reader=reader
                )
            except NotFound as error:
                problems.append(str(error))
                continue
            found += ((store, hit) for hit in hits)
            unscanned += hits.scan_stopped_at is not None
        joined = without_copies(sorted(found, key=lambda held: order(held[1])), len(found) if newest else limit)
        # What each fork went on to say would otherwise fill the list, on the strength of the one message before it.
        forks = {name for hit in joined for name in hit.copies}
        joined.sort(key=lambda hit: (hit.neighbour and hit.session in forks, order(hit)))
        return joined[:limit], problems, unscanned

    is_narrowed = len(stores) > _FEW_SESSIONS and scope == Scope() and not (newest or project)
    # The shortlist is of whole stores, in which other owners' sessions would crowd these out.
    is_narrowed = is_narrowed and len(stores) >= sum(map(Sessions.count, {store.sessions for store in stores}))
    spare = 0  # more places on the shortlist, for the sessions that hold copies
    while True:
        likeliest = _likeliest(stores, parsed, limit, spare, reader.semantic_model) if is_narrowed else []
        pool = Pool(stores, likeliest) if len(stores) > 1 else None
        found, problems, unscanned = attempt(likeliest if is_narrowed else stores, 0)
        copying = len({name for hit in found for name in hit.copies})
        if not is_narrowed or copying <= spare or len(likeliest) == len(stores):
            break
        spare = 2 * copying
    if not any(hit.exact for hit in found) and (unscanned or not found):
        found, problems, unscanned = attempt(stores, time.monotonic() + 2 * SCAN_SECONDS)
        if unscanned:
            problems.append(f"the scan inside words stopped early in {unscanned} sessions; name one to go on")
    return Hits(found), problems


def _newest_events(
    stores: Sequence[SessionStore], scope: Scope, offset: int, limit: int, reader: Reader
) -> tuple[Hits, list[str]]:
    """Merge the sessions' lists. Each keeps its own order whatever its times say, so that pages never overlap."""
    problems: list[str] = []

    def events(store: SessionStore) -> Iterator[tuple[tuple[float, float], SessionStore, Hit | None]]:
        last_active = store.row().last_active
        yield (last_active, math.inf), store, None  # so that a session is not read until the list gets to it
        try:
            for hit in listed_events(store, scope, _FIRST_LISTED, newest=True, reader=reader):
                yield (hit.time.timestamp() if hit.time else last_active, hit.seq), store, hit
        except NotFound as error:
            problems.append(str(error))

    copies, end = Copies(), offset + limit
    for _, store, hit in heapq.merge(*map(events, stores), key=lambda item: item[0], reverse=True):
        if hit:
            copies.add(store, hit)
        if len(copies) > end:
            break
    hits = Hits(copies.originals()[offset:end])
    hits.next_offset = end if len(copies) > end else None
    return hits, problems


def _likeliest(
    stores: Sequence[SessionStore], query: Query, limit: int, spare: int, model: str | None
) -> list[SessionStore]:
    """One look at the indexes spares a search of every session."""
    chosen = set(nearest_sessions(stores, model, query, limit + spare) if model else ())
    for phrases in filter(None, {(query.whole,) if query.whole else (), tuple(query.words)}):
        chosen.update(with_best_entries(stores, phrases, (20 + spare) * limit, max(limit, _FEW_SESSIONS) + spare))
    return [store for store in stores if store in chosen]
