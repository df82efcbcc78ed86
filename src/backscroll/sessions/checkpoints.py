"""Making checkpoints live: our own, and those that a host wrote."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace

from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.masking import masked_events, masked_notes
from backscroll.history.events import Entry, Event
from backscroll.history.nodes import Node, NodeKind, Source
from backscroll.history.quoting import well_formed
from backscroll.history.view import Checkpoint, View
from backscroll.recall.masks import Mask
from backscroll.sessions.indexing import Indexer
from backscroll.store.events import State
from backscroll.store.graph import node_from_json
from backscroll.store.session import SessionStore


def notes_of(store: SessionStore, checkpoint: Checkpoint | None) -> Notes:
    """Few checkpoints keep their notes. The others' are worked out again, span by span, as they were at first."""
    if checkpoint is None:
        return Notes()
    kept, later = store.graph.nearest_notes(checkpoint.id)
    notes = Notes.from_json(kept) if kept else Notes()
    if store.is_redacted:
        notes = masked_notes(notes, Mask(store).text)
    for rows in store.events.covered_by(later).values():
        notes = _notes_after(store, notes, [store.event(row) for row in rows])
    return notes


def _notes_after(store: SessionStore, notes: Notes, span: Sequence[Event]) -> Notes:
    return notes.after(masked_events(span) if store.is_redacted else span)


def save(store: SessionStore, draft: Draft) -> Checkpoint:
    checkpoint = draft.checkpoint
    last_seq = max(checkpoint.seq or 0, *(root.last_seq for root in checkpoint.roots))
    id = store.graph.add_checkpoint(checkpoint, last_seq, vars(draft.notes), asdict(draft.report))
    indexer = Indexer(store)
    for node in draft.nodes:
        if number := store.graph.add_node(node, id):
            store.index.add(number, indexer.terms_of_node(node))
    store.events.leave_view(draft.span, State.COVERED, id)
    return replace(checkpoint, id=id)


def offer(store: SessionStore, draft: Draft, span: Sequence[Event]) -> None:
    """Keep a draft until a host's log shows whether it was committed."""
    fields = {
        "summary": draft.checkpoint.summary,
        "roots": [root.id for root in draft.checkpoint.roots],
        "nodes": [asdict(node) for node in draft.nodes],
        "report": asdict(draft.report),
    }
    store.graph.offer(_key(draft.checkpoint.text, span), fields)


def adopt(store: SessionStore, entry: Entry, event: Event) -> bool:
    """Follow a checkpoint in a host's log. False if it does not replace the view's oldest history."""
    view = store.view()
    span = _replaced(view, entry)
    if span is None or not (span or view.roots):
        return False
    summary = well_formed(entry.summary or "")
    save(store, _offered(store, view, span, summary, event) or _external(store, view, span, summary, event))
    return True


def _offered(store: SessionStore, view: View, span: Sequence[Event], text: str, event: Event) -> Draft | None:
    fields = store.graph.offered(key := _key(text, span))
    if fields is None:
        return None
    nodes = {node.id: node for node in map(node_from_json, fields["nodes"])}
    named = {*fields["roots"], *(child for node in nodes.values() for child in node.children)}
    if any(name not in nodes and store.graph.node(name) is None for name in named):
        return None  # a fork, whose earlier checkpoints were not known as ours
    store.graph.offer(key, fields, taken=True)
    roots = tuple(nodes.get(name) or store.node(name) for name in fields["roots"])
    checkpoint = Checkpoint(event.content.text, event.tokens, roots, fields["summary"], seq=event.seq)
    notes = _notes_after(store, notes_of(store, view.checkpoint), span)
    return Draft.of(view, span, checkpoint, nodes.values(), notes, Report(**fields["report"]))


def _external(store: SessionStore, view: View, span: Sequence[Event], summary: str, event: Event) -> Draft:
    node = Node.of(NodeKind.EXTERNAL, summary, children=view.roots, sources=[Source(e.seq) for e in span])
    checkpoint = Checkpoint(event.content.text, event.tokens, (node,), summary, seq=event.seq)
    notes = _notes_after(store, notes_of(store, view.checkpoint), span)
    return Draft.of(view, span, checkpoint, [node], notes, Report.of(view, span, checkpoint, external=True))


def _key(text: str, span: Sequence[Event]) -> bytes:
    return hashlib.sha256(b"".join([text.strip().encode(), *(event.hash for event in span)])).digest()


def _replaced(view: View, entry: Entry) -> tuple[Event, ...] | None:
    if entry.replaces is None:
        return view.live[: max(0, len(view.live) - entry.keeps)]
    seqs = [event.seq for event in view.live]
    head = view.checkpoint.seq if view.checkpoint else None
    first, last = entry.replaces
    if first not in (head, *seqs[:1]) or last not in (head, *seqs):
        return None
    return () if last == head else view.live[: seqs.index(last) + 1]
