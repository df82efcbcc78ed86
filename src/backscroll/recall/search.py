"""Search over one session's events and summaries."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from operator import itemgetter

from backscroll.history.events import RECALL_TOOL, Origin, Passage
from backscroll.history.times import moment
from backscroll.limits import SEQ_LIMIT
from backscroll.recall import terms
from backscroll.recall.escapes import meant
from backscroll.recall.masks import Mask
from backscroll.recall.passages import passages_of
from backscroll.recall.pool import Pool
from backscroll.recall.query import Query
from backscroll.recall.ranking import Scores, rank
from backscroll.recall.semantic.fusion import with_meaning
from backscroll.recall.snippets import holds, locate, snippet, stretch
from backscroll.store.events import EventRow, State
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore

SCAN_CHARS = 16_000_000
SCAN_SECONDS = 2.0
_CHECKED_FOR_SPELLING = 40
_FIRST_SCANNED = 256


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A match in an event; or in a summary, when it has a `node`, and `seq` is the first that it covers."""

    session: str
    seq: int
    snippet: str
    offset: int  # of the snippet, for `expand`
    origin: str  # of the snippet, which never runs into text of another origin
    tool: str | None = None
    node: str | None = None
    exact: bool = False  # it holds the whole query, and not just some of its words
    score: float = 0.0
    time: datetime | None = None  # None for a summary, or if the log gave none
    neighbour: bool = False  # it holds none of the query's words, and stands near an event that does
    earlier: bool = False  # it is from a conversation that the session held before its present one


class Hits(list[Hit]):
    """Best first. `scan_stopped_at` is the seq at which a scan gave up, with older events unread."""

    scan_stopped_at: int | None = None


def search(
    store: SessionStore,
    text: str,
    scope: Scope,
    limit: int,
    *,
    newest: bool = False,
    scan_until: float | None = None,
    pool: Pool | None = None,
) -> Hits:
    """`scan_until` is a time on the monotonic clock. With a `pool`, scores compare across its sessions."""
    query = Query.parse(text)
    deadline = time.monotonic() + SCAN_SECONDS if scan_until is None else scan_until
    store.check_log()
    hits = Hits()
    if not query.literal:
        return hits
    exact, loose, borrowers = rank(store, query, scope, limit, newest=newest, pool=pool)
    candidates = len(exact)
    if newest:
        exact = dict(sorted(exact.items(), key=_age))
    if query.is_quoted:
        exact, alike = _verbatim_and_alike(store, query, scope, exact, limit)
        loose = alike | loose
    if newest:
        loose = {} if exact else dict(sorted(loose.items(), key=_age))
    found = _hits(store, query, scope, exact, max(limit, _CHECKED_FOR_SPELLING * query.has_punctuation), exact=True)
    if newest or not query.has_punctuation:
        hits += islice(found, limit)
    else:
        checked = list(islice(found, max(limit, _CHECKED_FOR_SPELLING)))
        hits += sorted(checked, key=lambda hit: not holds(hit.snippet, query, same_case=True))[:limit]
    may_be_unindexed = query.is_one_name or not loose or (query.is_quoted and candidates >= _CHECKED_FOR_SPELLING)
    if not hits and may_be_unindexed and not all(map(terms.is_unspaced, query.literal)):
        _scan(store, query, scope, limit, deadline, hits)
    elif hits and _is_drowned(query, hits, len(exact)):
        spelt = Hits()
        _scan(store, query, scope, limit, deadline, spelt)
        hits[:] = [*spelt, *hits][:limit]
        hits.scan_stopped_at = spelt.scan_stopped_at
    seen = {hit.seq for hit in hits if not hit.node}
    is_settled = newest or len(hits) == limit or (hits and query.is_one_name)
    loose, starts = (loose, {}) if is_settled else with_meaning(store, query, scope, loose, limit)
    others = {number: score for number, score in loose.items() if number not in seen}
    for hit in islice(_hits(store, query, scope, others, limit, exact=False), limit - len(hits)):
        is_neighbour = not hit.node and hit.seq in borrowers and not _has_a_word(store, query, hit.seq)
        hit = hit if hit.node or hit.seq not in starts else _opened_at(store, hit, starts[hit.seq])
        hits.append(replace(hit, neighbour=True) if is_neighbour else hit)
    return hits


def _verbatim_and_alike(
    store: SessionStore, query: Query, scope: Scope, scores: Scores, limit: int
) -> tuple[Scores, Scores]:
    """Terms cannot tell a quoted phrase from its words in other forms, or with other punctuation."""
    verbatim: Scores = {}
    alike: Scores = {}
    for number, score in store.ahead(scores.items(), itemgetter(0), limit + _CHECKED_FOR_SPELLING):
        if number < SEQ_LIMIT:
            text = "".join(passage.text for passage in _in_scope(store, store.event_row(number), scope))
        else:
            text = node.text if (node := store.graph.standing_node(number)) else ""
        (verbatim if holds(store.masking()(text), query) else alike)[number] = score
        if len(verbatim) == limit + _CHECKED_FOR_SPELLING:
            break
    return verbatim, alike


def _has_a_word(store: SessionStore, query: Query, seq: int) -> bool:
    """The ranking saw only the best events for each word, so it cannot say that this one has none."""
    text = "".join(passage.text for passage in passages_of(store, store.event_row(seq)))
    held = set(terms.cut(meant(store.masking()(text))).split())
    return any(held.intersection((*word.phrase.terms, *word.forms)) for word in query.telling)


def _is_drowned(query: Query, hits: Hits, matches: int) -> bool:
    """Whether a symbol such as `--all` may be lost among the many events that hold its bare word."""
    is_symbol = query.is_one_name and not query.literal.isalnum() and query.literal[-1] not in "?.,"
    return is_symbol and matches >= _CHECKED_FOR_SPELLING and not holds(hits[0].snippet, query)


def _age(item: tuple[int, float]) -> tuple[bool, int]:
    return item[0] >= SEQ_LIMIT, -item[0]


def _hits(
    store: SessionStore, query: Query, scope: Scope, scores: Scores, wanted: int, *, exact: bool
) -> Iterator[Hit]:
    if not scores:
        return
    mask = Mask(store)
    for number, score in store.ahead(scores.items(), itemgetter(0), wanted):
        if number < SEQ_LIMIT:
            if (row := store.events.get(number)) and is_searched(row):
                yield _event_hit(store, row, _in_scope(store, row, scope), query, exact, score)
        elif node := store.graph.standing_node(number):
            text, offset = snippet(mask.text(node.text), query)
            yield Hit(
                session=store.name, seq=node.first_seq, snippet=text, offset=offset, origin="summary",
                node=node.id, exact=exact, score=score,
            )  # fmt: skip


def _in_scope(store: SessionStore, row: EventRow, scope: Scope) -> list[Passage]:
    return [passage for passage in passages_of(store, row) if scope.origin in (None, passage.origin)]


def _event_hit(
    store: SessionStore, row: EventRow, passages: list[Passage], query: Query, exact: bool, score: float
) -> Hit:
    shown = store.masking()
    passage = _best([passage._replace(text=shown(passage.text)) for passage in passages], query)
    text, offset = snippet(passage.text, query)
    return Hit(
        session=store.name, seq=row.seq, snippet=text, offset=passage.offset + offset, origin=passage.origin.value,
        tool=tool_of(row, passage), exact=exact, score=score, time=moment(row.time),
        earlier=row.conversation is not None,
    )  # fmt: skip


def _opened_at(store: SessionStore, hit: Hit, start: int) -> Hit:
    """For a hit by meaning alone, which has no word to centre on."""
    row = store.event_row(hit.seq)
    passage = [passage for passage in passages_of(store, row) if passage.offset <= start][-1]
    text = stretch(store.masking()(passage.text), start - passage.offset)
    return replace(hit, snippet=text, offset=start, origin=passage.origin.value, tool=tool_of(row, passage))


def _best(passages: list[Passage], query: Query) -> Passage:
    """The passage in which the best match starts."""
    at = locate("".join(passage.text for passage in passages), query)[0] if len(passages) > 1 else 0
    for passage in passages:
        if (at := at - len(passage.text)) < 0:
            return passage
    return passages[-1]


def _scan(store: SessionStore, query: Query, scope: Scope, limit: int, deadline: float, hits: Hits) -> None:
    """Read the text itself, newest first, for what no term starts with: a piece from inside a word."""
    chars = 0
    rows = rows_in_range(store, scope, newest_first=True)
    first = _FIRST_SCANNED if time.monotonic() < deadline else 1
    for row in store.ahead(rows, lambda row: row.seq if scope.holds(row) else None, first):
        if chars > SCAN_CHARS or time.monotonic() > deadline:
            hits.scan_stopped_at = row.seq
            return
        if scope.holds(row) and is_searched(row):
            chars += row.chars
            found = [passage for passage in _in_scope(store, row, scope) if holds(passage.text, query)]
            if found := [passage for passage in found if holds(store.masking()(passage.text), query)]:
                hits.append(_event_hit(store, row, found, query, True, 0))
                if len(hits) == limit:
                    return


def rows_in_range(store: SessionStore, scope: Scope, *, newest_first: bool) -> Iterator[EventRow]:
    last = SEQ_LIMIT if scope.last_seq is None else scope.last_seq
    return store.events.between(min(scope.first_seq or 0, SEQ_LIMIT), last, newest_first=newest_first)


def tool_of(row: EventRow, passage: Passage) -> str | None:
    """A message's tools are not those of the user's or the host's words in it."""
    return (row.tools or None) if passage.origin in (Origin.TOOL, Origin.ASSISTANT) else None


def is_searched(row: EventRow) -> bool:
    is_recall = bool(row.tools) and all(tool.endswith(RECALL_TOOL) for tool in row.tools.split())
    return not (row.is_dropped or row.state == State.CHECKPOINT or is_recall) and row.original is None
