"""Listing a session's events, for a recall with no query."""

from itertools import islice

from backscroll.history.times import moment
from backscroll.recall.passages import passages_of
from backscroll.recall.search import Hit, Hits, is_searched, rows_in_range, search, tool_of
from backscroll.store.events import EventRow
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore

_SNIPPET_CHARS = 300
_MASKED_CHARS = 8000  # a credential that the snippet cuts is known only whole


class Listing(Hits):
    """In the order of their seqs, or its reverse. `next_seq` is the first event that the limit left out."""

    next_seq: int | None = None


def find(store: SessionStore, query: str | None, scope: Scope, limit: int, *, newest: bool = False) -> Hits:
    if query is None:
        return browse(store, scope, limit, newest=newest)
    return search(store, query, scope, limit, newest=newest)


def browse(store: SessionStore, scope: Scope, limit: int, *, newest: bool = False) -> Listing:
    store.check_log()
    rows = rows_in_range(store, scope, newest_first=newest)
    taken = list(islice((row for row in rows if scope.holds(row) and is_searched(row)), limit + 1))
    listing = Listing(_line(store, row, scope) for row in store.ahead(taken[:limit], lambda row: row.seq, limit))
    listing.next_seq = taken[limit].seq if len(taken) > limit else None
    return listing


def _line(store: SessionStore, row: EventRow, scope: Scope) -> Hit:
    passages = passages_of(store, row)
    passage = next((one for one in passages if one.origin == (scope.origin or row.origin)), passages[0])
    text = store.masking()(passage.text[:_MASKED_CHARS])
    return Hit(
        session=store.name, seq=row.seq, snippet=text[:_SNIPPET_CHARS] + "…" * (len(text) > _SNIPPET_CHARS),
        offset=passage.offset, origin=passage.origin.value, tool=tool_of(row, passage), exact=True,
        time=moment(row.time), earlier=row.conversation is not None,
    )  # fmt: skip
