"""Searches one session's events and summaries, or lists its events."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from backscroll.history.events import RECALL_TOOL, Origin, Passage
from backscroll.history.nodes import Node
from backscroll.history.times import moment
from backscroll.limits import SEQ_LIMIT
from backscroll.masking import OWN_READER, Reader, Reading
from backscroll.recall import terms
from backscroll.recall.escapes import meant
from backscroll.recall.pool import Pool
from backscroll.recall.query import Query
from backscroll.recall.ranking import Scores, rank
from backscroll.recall.semantic.fusion import with_meaning
from backscroll.recall.snippets import holds, locate, snippet, stretch
from backscroll.store.events import EventRow, State, batches
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore

SCAN_CHARS = 16_000_000
SCAN_SECONDS = 2.0
_CHECKED_FOR_SPELLING = 40
_FIRST_SCANNED = 256
_LISTED_CHARS = 300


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
    title: str | None = None  # of its session, as are the project and the parent
    project: str | None = None
    parent: str | None = None
    copies: tuple[str, ...] = ()  # the other sessions in which a search across sessions found this very message


class Hits(list[Hit]):
    """Matches, best first. `scan_stopped_at` is the seq at which a scan gave up, with older events unread."""

    scan_stopped_at: int | None = None
    next_offset: int | None = None  # where a list across sessions goes on, if the limit cut it


class Listing(Hits):
    """Events in the order of their seqs, or its reverse. `next_seq` is the first that the limit left out."""

    next_seq: int | None = None


def find(
    store: SessionStore,
    query: str | None,
    scope: Scope,
    limit: int,
    *,
    newest: bool = False,
    reader: Reader = OWN_READER,
) -> Hits:
    """Search for a query, or with none list the events in scope."""
    if query is not None:
        return search(store, query, scope, limit, newest=newest, reader=reader)
    taken = list(islice(listed_events(store, scope, limit + 1, newest=newest, reader=reader), limit + 1))
    listing = Listing(taken[:limit])
    listing.next_seq = taken[limit].seq if len(taken) > limit else None
    return listing


def listed_events(store: SessionStore, scope: Scope, wanted: int, *, newest: bool, reader: Reader) -> Iterator[Hit]:
    """Give the start of each event in scope that is not blank. `wanted` is how many are likely to be needed."""
    store.check_log()
    reading, rows = Reading(store, reader), _rows_in_range(store, scope, newest_first=newest)
    for batch in batches((row for row in rows if scope.holds(row) and is_searched(row)), wanted):
        for row, passages in zip(batch, reading.passages(batch, chars=_LISTED_CHARS + 1), strict=True):
            shown = [one for one in _in_scope(passages, scope) if one.text.strip() or len(one.text) > _LISTED_CHARS]
            if shown:
                passage = next((one for one in shown if one.origin == row.origin), shown[0])
                text = passage.text[:_LISTED_CHARS] + "…" * (len(passage.text) > _LISTED_CHARS)
                yield _hit(reading, row, passage, text, 0, exact=True)


def search(
    store: SessionStore,
    text: str,
    scope: Scope,
    limit: int,
    *,
    newest: bool = False,
    scan_until: float | None = None,
    pool: Pool | None = None,
    reader: Reader = OWN_READER,
) -> Hits:
    """Find a text. `scan_until` is on the monotonic clock. With a `pool`, scores compare across its sessions."""
    query = Query.parse(text)
    deadline = time.monotonic() + SCAN_SECONDS if scan_until is None else scan_until
    store.check_log()
    reading, hits = Reading(store, reader), Hits()
    if not query.literal:
        return hits
    exact, loose, neighbours = rank(store, query, scope, limit, newest=newest, pool=pool)
    candidates = len(exact)
    if newest:
        exact = dict(sorted(exact.items(), key=_age))
    if query.is_quoted:
        exact, alike = _verbatim_and_alike(reading, query, scope, exact, limit)
        loose = alike | loose
    if newest:
        loose = {} if exact else dict(sorted(loose.items(), key=_age))
    found = _hits(reading, query, scope, exact, max(limit, _CHECKED_FOR_SPELLING * query.has_punctuation), exact=True)
    if newest or not query.has_punctuation:
        hits += islice(found, limit)
    else:
        checked = list(islice(found, max(limit, _CHECKED_FOR_SPELLING)))
        hits += sorted(checked, key=lambda hit: not holds(hit.snippet, query, same_case=True))[:limit]
    may_be_unindexed = query.is_one_name or not loose or (query.is_quoted and candidates >= _CHECKED_FOR_SPELLING)
    if not hits and may_be_unindexed and not all(map(terms.is_unspaced, query.literal)):
        _scan(reading, query, scope, limit, deadline, hits)
    elif hits and _is_drowned(query, hits, len(exact)):
        spelt = Hits()
        _scan(reading, query, scope, limit, deadline, spelt)
        hits[:] = [*spelt, *hits][:limit]
        hits.scan_stopped_at = spelt.scan_stopped_at
    seen = {hit.seq for hit in hits if not hit.node}
    is_settled = newest or len(hits) == limit or (hits and query.is_one_name)
    model = None if is_settled else reader.semantic_model
    loose, starts = with_meaning(store, model, query, scope, loose, limit) if model else (loose, {})
    others = {number: score for number, score in loose.items() if number not in seen}
    for hit in islice(_hits(reading, query, scope, others, limit, exact=False), limit - len(hits)):
        is_neighbour = not hit.node and hit.seq in neighbours and not _has_a_word(reading, query, hit.seq)
        hit = hit if hit.node or hit.seq not in starts else _opened_at(reading, hit, starts[hit.seq])
        hits.append(replace(hit, neighbour=True) if is_neighbour else hit)
    return hits


def _entries(
    reading: Reading, scope: Scope, scores: Scores, wanted: int
) -> Iterator[tuple[int, EventRow | Node, list[Passage]]]:
    """Read what was scored, in order, with its passages in scope. `wanted` is how many are likely to be needed."""
    for batch in batches(scores, wanted):
        found, nodes = reading.store.events.among(batch), reading.numbered_nodes(batch)
        rows = {seq: found[seq] for seq in batch if seq in found and is_searched(found[seq])}
        texts = reading.passages(list(rows.values()))
        for number in batch:
            if number in rows:
                yield number, rows[number], _in_scope(next(texts), scope)
            elif number in nodes:
                yield number, nodes[number], []


def _verbatim_and_alike(
    reading: Reading, query: Query, scope: Scope, scores: Scores, limit: int
) -> tuple[Scores, Scores]:
    """Part the entries that hold a quoted phrase from those with its words in other forms, which terms cannot do."""
    verbatim: Scores = {}
    alike: Scores = {}
    for number, entry, passages in _entries(reading, scope, scores, limit + _CHECKED_FOR_SPELLING):
        text = entry.text if isinstance(entry, Node) else "".join(passage.text for passage in passages)
        (verbatim if holds(text, query) else alike)[number] = scores[number]
        if len(verbatim) == limit + _CHECKED_FOR_SPELLING:
            break
    return verbatim, alike


def _has_a_word(reading: Reading, query: Query, seq: int) -> bool:
    """The ranking saw only the best events for each word, so it cannot say that this one has none."""
    text = "".join(passage.text for passage in reading.passages_of(reading.store.event_row(seq)))
    held = set(terms.cut(meant(text)).split())
    return any(held.intersection((*word.phrase.terms, *word.forms)) for word in query.telling)


def _is_drowned(query: Query, hits: Hits, matches: int) -> bool:
    """Whether a symbol such as `--all` may be lost among the many events that hold its bare word."""
    is_symbol = query.is_one_name and not query.literal.isalnum() and query.literal[-1] not in "?.,"
    return is_symbol and matches >= _CHECKED_FOR_SPELLING and not holds(hits[0].snippet, query)


def _age(item: tuple[int, float]) -> tuple[bool, int]:
    return item[0] >= SEQ_LIMIT, -item[0]


def _hits(reading: Reading, query: Query, scope: Scope, scores: Scores, wanted: int, *, exact: bool) -> Iterator[Hit]:
    for number, entry, passages in _entries(reading, scope, scores, wanted):
        if isinstance(entry, Node):
            text, offset = snippet(entry.text, query)
            hit = _hit_in(reading, entry.first_seq, text, offset, "summary")
            yield replace(hit, node=entry.id, exact=exact, score=scores[number])
        else:
            yield _match(reading, entry, passages, query, exact, scores[number])


def _in_scope(passages: list[Passage], scope: Scope) -> list[Passage]:
    return [passage for passage in passages if scope.origin in (None, passage.origin)]


def _match(reading: Reading, row: EventRow, passages: list[Passage], query: Query, exact: bool, score: float) -> Hit:
    passage = _best(passages, query)
    text, offset = snippet(passage.text, query)
    return _hit(reading, row, passage, text, offset, exact=exact, score=score)


def _hit(
    reading: Reading, row: EventRow, passage: Passage, text: str, start: int, *, exact: bool, score: float = 0.0
) -> Hit:
    # A message's tools are not those of the user's or the host's words in it.
    tool = (row.tools or None) if passage.origin in (Origin.TOOL, Origin.ASSISTANT) else None
    hit = _hit_in(reading, row.seq, text, passage.offset + start, passage.origin.value)
    return replace(
        hit, tool=tool, exact=exact, score=score, time=moment(row.time), earlier=row.conversation is not None
    )


def _hit_in(reading: Reading, seq: int, text: str, offset: int, origin: str) -> Hit:
    session = reading.store.row()
    return Hit(
        session=session.name, seq=seq, snippet=text, offset=offset, origin=origin,
        title=reading.title, project=session.project, parent=session.parent,
    )  # fmt: skip


def _opened_at(reading: Reading, hit: Hit, start: int) -> Hit:
    """Move the snippet of a hit by meaning alone, which has no word to centre on, to an offset."""
    row = reading.store.event_row(hit.seq)
    passage = [passage for passage in reading.passages_of(row) if passage.offset <= start][-1]
    start -= passage.offset
    return _hit(reading, row, passage, stretch(passage.text, start), start, exact=hit.exact, score=hit.score)


def _best(passages: list[Passage], query: Query) -> Passage:
    """The passage in which the best match starts."""
    at = locate("".join(passage.text for passage in passages), query)[0] if len(passages) > 1 else 0
    for passage in passages:
        if (at := at - len(passage.text)) < 0:
            return passage
    return passages[-1]


def _scan(reading: Reading, query: Query, scope: Scope, limit: int, deadline: float, hits: Hits) -> None:
    """Read the text itself, newest first, for what no term starts with: a piece from inside a word."""
    chars = 0
    first = _FIRST_SCANNED if time.monotonic() < deadline else 1
    for batch in batches(_rows_in_range(reading.store, scope, newest_first=True), first):
        rows = {row.seq: row for row in batch if scope.holds(row) and is_searched(row)}
        texts = reading.passages_that(lambda text: holds(text, query), list(rows.values()))
        for row in batch:
            if chars > SCAN_CHARS or time.monotonic() > deadline:
                hits.scan_stopped_at = row.seq
                return
            if row.seq in rows:
                chars += row.chars
                if found := _in_scope(next(texts), scope):
                    hits.append(_match(reading, row, found, query, True, 0))
                    if len(hits) == limit:
                        return


def _rows_in_range(store: SessionStore, scope: Scope, *, newest_first: bool) -> Iterator[EventRow]:
    last = SEQ_LIMIT if scope.last_seq is None else scope.last_seq
    return store.events.between(min(scope.first_seq or 0, SEQ_LIMIT), last, newest_first=newest_first)


def is_searched(row: EventRow) -> bool:
    is_recall = bool(row.tools) and all(tool.endswith(RECALL_TOOL) for tool in row.tools.split())
    return not (row.is_dropped or row.state == State.CHECKPOINT or is_recall) and row.original is None
