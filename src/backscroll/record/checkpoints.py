"""Making checkpoints live: our own, and those that a host wrote."""

from dataclasses import asdict, replace

from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.notes import Notes
from backscroll.history.events import Entry, Event
from backscroll.history.nodes import Node, NodeKind, Source
from backscroll.history.quoting import well_formed
from backscroll.history.view import Checkpoint, View, weigh
from backscroll.record.indexing import index_node
from backscroll.store.events import State
from backscroll.store.session import SessionStore


def notes_of(store: SessionStore, checkpoint: Checkpoint | None) -> Notes:
    return Notes.from_json(store.graph.notes(checkpoint.id)) if checkpoint else Notes()


def save(store: SessionStore, draft: Draft) -> Checkpoint:
    checkpoint = draft.checkpoint
    last_seq = max(checkpoint.seq or 0, *(root.last_seq for root in checkpoint.roots))
    id = store.graph.add_checkpoint(checkpoint, last_seq, vars(draft.notes), asdict(draft.report))
    for node in draft.nodes:
        if number := store.graph.add_node(node, id):
            index_node(store, number, node)
    store.events.leave_view(draft.span, State.COVERED, id)
    return replace(checkpoint, id=id)


def adopt(store: SessionStore, entry: Entry, event: Event) -> bool:
    """Take a host's checkpoint as an external node. False if it does not replace the view's oldest history."""
    view = store.view()
    span = _replaced(view, entry)
    if span is None or not (span or view.roots):
        return False
    summary = well_formed(entry.summary or "")
    node = Node.of(NodeKind.EXTERNAL, summary, children=view.roots, sources=[Source(e.seq) for e in span])
    checkpoint = Checkpoint(event.content.text, event.tokens, (node,), summary, seq=event.seq)
    after = view.tokens - view.checkpoint_tokens - weigh(span) + event.tokens
    draft = Draft(
        checkpoint=checkpoint,
        base=view.checkpoint.id if view.checkpoint else 0,
        span=tuple(e.seq for e in span),
        nodes=(node,),
        notes=notes_of(store, view.checkpoint).after(span),
        report=Report(tokens_before=view.tokens, tokens_after=after, events=len(span), external=True),
    )
    save(store, draft)
    return True


def _replaced(view: View, entry: Entry) -> tuple[Event, ...] | None:
    if entry.replaces is None:
        return view.live[: max(0, len(view.live) - entry.keeps)]
    seqs = [event.seq for event in view.live]
    head = view.checkpoint.seq if view.checkpoint else None
    first, last = entry.replaces
    if first not in (head, *seqs[:1]) or last not in (head, *seqs):
        return None
    return () if last == head else view.live[: seqs.index(last) + 1]
