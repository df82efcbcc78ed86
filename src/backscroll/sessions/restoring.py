"""Making a dropped checkpoint stand again, when a saved view brings it back."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.masking import masked_events
from backscroll.history.events import Origin
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.view import Checkpoint
from backscroll.recall.expand import sources_under
from backscroll.sessions.checkpoints import notes_of
from backscroll.sessions.record import Record
from backscroll.store.events import EventRow
from backscroll.store.session import SessionStore


def restore(record: Record, checkpoint: Checkpoint, before: Sequence[bytes], after: Iterable[bytes]) -> bool:
    """Put the session back as the view shows it. The checkpoint names seqs, so the same events return.

    `before` and `after` are the hashes of the view's other messages. Returns False, with nothing changed,
    unless those before it are a system prompt that is older than the events it covers.
    """
    store = record.store
    covered = sorted({source.seq for root in checkpoint.roots for source in sources_under(store, root)})
    earlier = (row for row in store.events.between(last=covered[0] - 1, newest_first=True))
    pinned = _matching((row for row in earlier if row.origin == Origin.SYSTEM), reversed(before))[::-1]
    if len(pinned) < len(before):
        return False
    wanted = [*pinned, *covered]
    standing = [seq for seq, _ in store.events.standing()]
    kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(standing, wanted, strict=False)))
    if kept < len(standing):
        record.retract(standing[kept])
    tail = _matching(store.events.between(covered[-1] + 1), after)
    record.reinstate(pinned[kept:], [*wanted[max(kept, len(pinned)) :], *tail])
    record.commit(_draft(record, checkpoint, covered[-1]))
    return True


def _matching(rows: Iterator[EventRow], hashes: Iterable[bytes]) -> list[int]:
    """The seqs of the rows that have these hashes, in order, up to the first hash that none has."""
    seqs = []
    for hash in hashes:
        if (row := next((row for row in rows if row.hash == hash), None)) is None:
            break
        seqs.append(row.seq)
    return seqs


def _draft(record: Record, checkpoint: Checkpoint, last_seq: int) -> Draft:
    """The checkpoint as a compaction of whatever an earlier one, which still stands, does not cover."""
    store, view = record.store, record.view()
    span = [event for event in view.live if event.seq <= last_seq]
    standing = {node.id for node in _nodes_under(store, view.roots)}
    nodes = [node for node in _nodes_under(store, checkpoint.roots) if node.id not in standing]
    notes = notes_of(store, view.checkpoint).after(masked_events(span) if store.is_redacted else span)
    is_digest = any(root.kind is NodeKind.DIGEST for root in checkpoint.roots)
    return Draft.of(view, span, checkpoint, nodes, notes, Report.of(view, span, checkpoint, digest=is_digest))


def _nodes_under(store: SessionStore, roots: Sequence[Node]) -> Iterator[Node]:
    waiting = list(roots)
    while waiting:
        yield (node := waiting.pop())
        waiting += map(store.node, node.children)
