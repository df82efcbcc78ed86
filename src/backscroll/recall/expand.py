"""Reads the exact text under a summary or of an event, in pages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from backscroll.errors import InvalidInput, NotFound
from backscroll.history.events import Origin, Passage
from backscroll.history.nodes import Node, Source
from backscroll.history.times import day, moment
from backscroll.limits import SEQ_LIMIT
from backscroll.masking import OWN_READER, Reader, Reading
from backscroll.recall.search import find, listed_events
from backscroll.store.events import EventRow
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore

PAGE_CHARS = 8000
_NEIGHBOUR_CHARS = 1000
_EVERYTHING = Scope()


@dataclass(frozen=True, kw_only=True)
class Page:
    """A stretch of an event's or a node's text. Offsets count code points. `next_offset` is None at the end.

    An event's page has `origins`: each offset from which the text has another origin, with that origin.
    If there are several, `origin` is "mixed".
    `before` and `after` hold the starts of the events around it, oldest first.
    """

    text: str
    offset: int
    next_offset: int | None
    total: int
    seq: int | None = None
    node: str | None = None
    origin: str | None = None
    origins: tuple[tuple[int, str], ...] = ()
    retracted: bool = False
    earlier: bool = False  # it is from a conversation that the session held before its present one
    time: datetime | None = None  # of the first event on the page
    before: tuple["Page", ...] = ()
    after: tuple["Page", ...] = ()


class _PagePiece(NamedTuple):
    row: EventRow
    header: str
    stretch: slice  # of the event's text
    on_page: slice  # of the header and the stretch


def expand(
    store: SessionStore,
    *,
    seq: int | None = None,
    node: str | None = None,
    query: str | None = None,
    offset: int | None = None,
    around: int = 0,
    chars: int = PAGE_CHARS,
    scope: Scope = _EVERYTHING,
    newest: bool = False,
    reader: Reader = OWN_READER,
) -> Page:
    """`scope` narrows a node's events or a query's matches. Alone, it picks the first event in it, or the newest."""
    named = 3 - [seq, node, query].count(None)
    if named > 1 or not (named or newest or scope != _EVERYTHING):
        raise InvalidInput("expand takes exactly one of seq, node and query, or else a filter")
    if not isinstance(around, int) or around < 0 or (around and node is not None):
        raise InvalidInput("around is a number of events on each side of a seq or a match, and does not go with a node")
    if seq is None and node is None:
        hits = find(store, query, scope, 5, newest=newest, reader=reader)
        if not hits:
            wanted = [repr(query[:80])] if query is not None else []
            wanted += ["those filters"] if scope != _EVERYTHING or not wanted else []
            raise NotFound(f"nothing in session {store.name!r} matches {' with '.join(wanted)}")
        best = next((hit for hit in hits if not hit.node and hit.exact == hits[0].exact), hits[0])
        if best.node:
            node = best.node
        else:
            seq = best.seq
            if offset is None and best.offset > chars // 2:
                offset = best.offset
    reading = Reading(store, reader)
    if node is not None:
        return _node_page(reading, store.node(node), offset or 0, chars, scope)
    assert seq is not None
    (row,) = store.events.originals([store.event_row(seq)])
    page = _event_page(reading, row, offset or 0, chars)
    if not around:
        return page
    before = _neighbours(reading, Scope(last_seq=row.seq - 1), around, newest=True)
    after = _neighbours(reading, Scope(first_seq=row.seq + 1), around, newest=False)
    return replace(page, before=before[::-1], after=after)


def _neighbours(reading: Reading, scope: Scope, count: int, *, newest: bool) -> tuple[Page, ...]:
    hits = listed_events(reading.store, scope, count, newest=newest, reader=reading.reader)
    rows = reading.store.event_rows([hit.seq for hit in islice(hits, min(count, SEQ_LIMIT))])
    return tuple(_event_page(reading, row, 0, _NEIGHBOUR_CHARS) for row in rows)


def _event_page(reading: Reading, row: EventRow, offset: int, chars: int) -> Page:
    passages = reading.store.passages_of(row)
    text = reading.whole_text(passages)
    next_offset = _next_offset(offset, chars, len(text))
    origins = tuple((p.offset, p.origin.value) for p in _between(passages, offset, offset + chars))
    return Page(
        text=text[offset : offset + chars], offset=offset, next_offset=next_offset, total=len(text),
        seq=row.seq, origin=origins[0][1] if len(origins) == 1 else "mixed", origins=origins,
        retracted=row.is_dropped, earlier=row.conversation is not None, time=moment(row.time),
    )  # fmt: skip


def sources_under(store: SessionStore, node: Node) -> Iterator[Source]:
    under: dict[str, Node] = {}
    level = [node]
    while level := store.nodes([child for above in level for child in above.children if child not in under]):
        under |= {child.id: child for child in level}
    waiting: list[Node | tuple[Source, ...]] = [node]  # a host's checkpoints can nest deeper than the stack
    while waiting:
        item = waiting.pop()
        if isinstance(item, Node):
            waiting += [item.sources, *(under[child] for child in reversed(item.children))]
        else:
            yield from item


def _node_page(reading: Reading, node: Node, offset: int, chars: int, scope: Scope) -> Page:
    """Only the events on the page are read, and the user's, where others' text needs a heading of its own."""
    store = reading.store
    sources = list(sources_under(store, node))
    rows = store.events.originals(store.event_rows([source.seq for source in sources]))
    held = [(row, source) for row, source in zip(rows, sources, strict=True) if scope.holds(row)]
    pieces: list[_PagePiece] = []
    at, last_day = 0, ""
    users = store.passages([row for row, _ in held if row.origin == Origin.USER])
    for row, source in held:
        for origin, start, end in _stretches(row, source, next(users) if row.origin == Origin.USER else None):
            if scope.origin not in (None, origin):
                continue
            this_day = last_day if row.time is None else day(row.time)
            date, last_day = f"--- {this_day} ---\n" * (last_day not in ("", this_day)), this_day
            header = "\n" * bool(at) + f"{date}--- #{row.seq} {origin}{' (continued)' * bool(start)} ---\n"
            length = len(header) + max(0, end - start)
            if at < offset + chars and at + length > offset:
                pieces.append(
                    _PagePiece(row, header, slice(start, end), slice(max(0, offset - at), offset + chars - at))
                )
            at += length
    text = "".join(
        (piece.header + reading.whole_text(passages)[piece.stretch])[piece.on_page]
        for piece, passages in zip(pieces, store.passages([piece.row for piece in pieces]), strict=True)
    )
    return Page(
        text=text, offset=offset, next_offset=_next_offset(offset, chars, at), total=at, node=node.id,
        time=moment(pieces[0].row.time if pieces else None),
    )  # fmt: skip


def _stretches(row: EventRow, source: Source, passages: Sequence[Passage] | None) -> list[tuple[str, int, int]]:
    """The origin, start and end of each stretch of a source."""
    start, end, _ = slice(source.start, source.end).indices(row.chars)
    if passages is None:
        return [(row.origin, start, end)]
    return [(p.origin, p.offset, p.offset + len(p.text)) for p in _between(passages, start, end)]


def _between(passages: Sequence[Passage], start: int, end: int) -> list[Passage]:
    """The passages cut to a range of offsets. An empty range gives one empty passage."""
    cut = (
        Passage(origin, max(offset, start), text[max(0, start - offset) : max(0, end - offset)])
        for origin, offset, text in passages
    )
    return [passage for passage in cut if passage.text] or [Passage(passages[-1].origin, start, "")]


def _next_offset(offset: int, chars: int, total: int) -> int | None:
    if not 0 <= offset <= total:
        raise InvalidInput(f"offset {offset} is outside the text, which has {total} characters")
    return offset + chars if offset + chars < total else None
