"""Making checkpoints live: our own, and those that a host wrote."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, overload

from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.draft import Draft, Report
from backscroll.history.events import Entry, Event
from backscroll.history.nodes import Node, NodeKind, Source
from backscroll.history.quoting import well_formed
from backscroll.history.tokens import MESSAGE_TOKENS, estimate
from backscroll.history.view import Checkpoint
from backscroll.masking import Mask
from backscroll.record.indexing import Indexer
from backscroll.store.events import EventRow, State
from backscroll.store.graph import node_from_json
from backscroll.store.session import SessionStore
from backscroll.store.state import TOOL_TOKENS


class _StoredSpan(Sequence[Event]):
    """Events as the notes may see them, each read when it is asked for: a host's span can be most of a long log."""

    def __init__(self, store: SessionStore, rows: Sequence[EventRow]) -> None:
        self._store, self._rows, self._mask = store, rows, Mask(store)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, at: int) -> Event: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Event]: ...
    def __getitem__(self, at: int | slice) -> Event | Sequence[Event]:
        if isinstance(at, slice):
            return _StoredSpan(self._store, self._rows[at])
        return next(self._events([self._rows[at]]))

    def __iter__(self) -> Iterator[Event]:
        return self._events(self._rows)

    def __reversed__(self) -> Iterator[Event]:
        return self._events(self._rows[::-1])

    def _events(self, rows: Sequence[EventRow]) -> Iterator[Event]:
        return iter(self._mask.events(self._store.whole_events(rows)))


class _Adopted(NamedTuple):
    """What a checkpoint in a host's log stands for."""

    summary: str
    roots: tuple[Node, ...]
    nodes: tuple[Node, ...]
    report: Report


def notes_of(store: SessionStore, checkpoint: Checkpoint | None) -> Notes:
    """Few checkpoints keep their notes. The others' are worked out again, span by span, as they were at first."""
    if checkpoint is None:
        return Notes()
    kept, later = store.graph.nearest_notes(checkpoint.id)
    notes = Notes.from_json(kept) if kept else Notes()
    notes = Mask(store).notes(notes)
    for id, rows in store.events.covered_by(later).items():
        notes = notes_after(store, notes, rows, store.graph.made_by(id))
    return notes


def notes_after(store: SessionStore, notes: Notes, span: Sequence[EventRow], made: Iterable[Node]) -> Notes:
    return notes.after(_StoredSpan(store, span)).with_marks(map(Mask(store).marks, made))


def save(store: SessionStore, draft: Draft) -> Checkpoint:
    return _save(store, draft.checkpoint, draft.span, draft.nodes, draft.notes, draft.report)


def _save(
    store: SessionStore,
    checkpoint: Checkpoint,
    span: Sequence[int],
    nodes: Iterable[Node],
    notes: Notes | None,
    report: Report,
) -> Checkpoint:
    last_seq = max(checkpoint.seq or 0, *(root.last_seq for root in checkpoint.roots))
    id = store.graph.add_checkpoint(checkpoint, last_seq, notes and vars(notes), asdict(report))
    indexer = Indexer(store)
    for node in nodes:
        if number := store.graph.add_node(node, id):
            store.index.add(number, indexer.terms_of_node(node))
    store.events.leave_view(span, State.COVERED, id)
    return replace(checkpoint, id=id)


def keep(store: SessionStore, key: bytes, draft: Draft, sources: str) -> None:
    """Keep a committed draft under a key, so that any session that comes to hold the same `sources` can reuse it."""
    checkpoint = draft.checkpoint
    more = {"text": checkpoint.text, "tokens": checkpoint.tokens, "sources": sources}
    store.graph.offer(key, _fields(draft) | more, taken=True)


def reuse(store: SessionStore, key: bytes, fields: dict[str, Any], span: Sequence[int]) -> bool:
    """Commit what `keep` stored. False if the session lacks a node that it builds on."""
    if not (found := _taken(store, key, fields)):
        return False
    checkpoint = Checkpoint(fields["text"], fields["tokens"], found.roots, found.summary)
    report = replace(found.report, reused=found.report.reused + found.report.calls, calls=0)
    _save(store, checkpoint, span, found.nodes, None, replace(report, input_tokens=0, output_tokens=0))
    return True


def offer(store: SessionStore, draft: Draft, span: Sequence[Event]) -> None:
    """Keep a draft until a host's log shows whether it was committed."""
    store.graph.offer(_key(draft.checkpoint.text, span), _fields(draft))


def _fields(draft: Draft) -> dict[str, Any]:
    return {
        "summary": draft.checkpoint.summary,
        "roots": [root.id for root in draft.checkpoint.roots],
        "nodes": [asdict(node) for node in draft.nodes],
        "report": asdict(draft.report),
    }


def adopt(store: SessionStore, entry: Entry, event: Event) -> bool:
    """Follow a checkpoint in a host's log. False if it does not replace the view's oldest history."""
    rows, old = store.events.in_view(), store.graph.current()
    span = _replaced([row for row in rows if row.state == State.LIVE], old, entry)
    if span is None or not (span or (old and old.roots)):
        return False
    text, tools = well_formed(entry.summary or ""), store.get(TOOL_TOKENS)
    adopted = _offered(store, span, text) or _external(rows, old, span, text, event.tokens, tools)
    # A draft could only guess at what the host puts around its checkpoint.
    after = sum(row.tokens for row in rows) - sum(row.tokens for row in span) + event.tokens + tools
    adopted = adopted._replace(report=replace(adopted.report, tokens_after=after))
    checkpoint = Checkpoint(event.content.text, event.tokens, adopted.roots, adopted.summary, seq=event.seq)
    # An imported log is seldom compacted again, so its notes are left for `notes_of` to work out.
    notes = None if entry.frame is None else notes_after(store, notes_of(store, old), span, adopted.nodes)
    _save(store, checkpoint, [row.seq for row in span], adopted.nodes, notes, adopted.report)
    return True


def adopt_summary(store: SessionStore, summary: str, last_seq: int) -> None:
    """Follow an app that has put a summary in the place of the events up to a seq. It is a node, and no event."""
    rows, old = store.events.in_view(), store.graph.current()
    if span := [row for row in rows if row.state == State.LIVE and row.seq <= last_seq]:
        text = well_formed(summary)
        tokens = MESSAGE_TOKENS + estimate(text)
        adopted = _external(rows, old, span, text, tokens)
        notes = notes_after(store, notes_of(store, old), span, adopted.nodes)
        checkpoint = Checkpoint(text, tokens, adopted.roots, text)
        _save(store, checkpoint, [row.seq for row in span], adopted.nodes, notes, adopted.report)


def _offered(store: SessionStore, span: Sequence[EventRow], text: str) -> _Adopted | None:
    fields = store.graph.offered(key := _key(text, span))
    return None if fields is None else _taken(store, key, fields)


def _taken(store: SessionStore, key: bytes, fields: dict[str, Any]) -> _Adopted | None:
    nodes = {node.id: node for node in map(node_from_json, fields["nodes"])}
    named = {*fields["roots"], *(child for node in nodes.values() for child in node.children)}
    if any(name not in nodes and store.graph.node(name) is None for name in named):
        return None  # a fork, whose earlier checkpoints were not known as ours
    store.graph.offer(key, fields, taken=True)
    roots = tuple(nodes.get(name) or store.node(name) for name in fields["roots"])
    return _Adopted(fields["summary"], roots, tuple(nodes.values()), Report(**fields["report"]))


def _external(
    in_view: Sequence[EventRow],
    old: Checkpoint | None,
    span: Sequence[EventRow],
    summary: str,
    size: int,
    tools: int = 0,
) -> _Adopted:
    sources = [Source(row.seq) for row in span]
    node = Node.of(NodeKind.EXTERNAL, summary, children=old.roots if old else (), sources=sources)
    tokens = sum(row.tokens for row in in_view) + tools
    before, after = tokens + (old.tokens if old else 0), tokens - sum(row.tokens for row in span) + size
    report = Report(tokens_before=before, tokens_after=after, events=len(span), external=True)
    return _Adopted(summary, (node,), (node,), report)


def _key(text: str, span: Iterable[Event | EventRow]) -> bytes:
    return hashlib.sha256(b"".join([text.strip().encode(), *(event.hash for event in span)])).digest()


def _replaced(live: list[EventRow], old: Checkpoint | None, entry: Entry) -> list[EventRow] | None:
    if entry.replaces is None:
        return live[: max(0, len(live) - entry.keeps)]
    seqs = [row.seq for row in live]
    head = old.seq if old else None
    first, last = entry.replaces
    if first not in (head, *seqs[:1]) or last not in (head, *seqs):
        return None
    return [] if last == head else live[: seqs.index(last) + 1]
