"""Bringing back retracted events and dropped checkpoints, for a saved view or a return to a branch."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby, takewhile

from backscroll.compaction.draft import Draft, Report
from backscroll.history.events import Origin
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.view import Checkpoint
from backscroll.recall.expand import sources_under
from backscroll.record.checkpoints import notes_after, notes_of
from backscroll.record.reconcile.alignment import TELLING_MESSAGES, match_lengths
from backscroll.record.reconcile.reconciler import History
from backscroll.record.record import LEFT_BRANCHES, Record
from backscroll.store.events import State
from backscroll.store.session import SessionStore

_KEPT_BRANCHES = 16


def restore(record: Record, checkpoint: Checkpoint, prompt: Sequence[bytes], after: Sequence[bytes]) -> None:
    """Put the session back as a saved view shows it. The checkpoint names seqs, so the same events return.

    `prompt` and `after` are the hashes of the view's other messages.
    """
    covered = _covered(record.store, checkpoint)
    tail = _following(record.store.events.hashes(), covered[-1], after)
    # An app may put the same notice before any trimmed list, so its text alone proves nothing.
    goes_on = bool(tail) and record.store.event_row(tail[0]).state == State.RETRACTED
    if record.store.graph.was_rejected(checkpoint.id):
        if record.store.event_row(covered[-1]).state == State.RETRACTED:
            _show(record, prompt, covered + tail)
    elif goes_on or checkpoint.roots[-1].kind is not NodeKind.EXTERNAL:
        _stand(record, prompt, checkpoint, covered, tail)


def reuse(record: Record, kept: History, new: Sequence[bytes], prompt: Sequence[bytes]) -> bool:
    """Bring back the retracted events that go on from the history as `new` does, and their summaries. False if none."""
    store = record.store
    if not new or not store.events.is_retracted(new[0]):
        return False
    stored, wanted = store.events.hashes(), [*(hash for _, hash in kept), *new]
    seqs = [seq for seq, _ in kept]
    # Branches can begin with equal messages, so the wanted one may part from the present one before they differ.
    onward = seqs + _following(stored, seqs[-1] if seqs else -1, wanted[len(seqs) :])
    seqs = max(onward, _following(stored, -1, wanted), key=len)
    if checkpoint := _best_dropped(store, stored, wanted, beyond=len(kept) if record.was_undone else 0):
        covered, current = _covered(store, checkpoint), store.graph.current()
        tail = _following(stored, covered[-1], wanted[len(covered) :])
        is_further = not current or len(covered) > bisect_right(onward, current.roots[-1].last_seq)
        if is_further and len(covered) + len(tail) >= len(seqs):
            _stand(record, prompt, checkpoint, covered, tail)
            return True
    if len(seqs) > len(kept):
        _show(record, prompt, seqs)
    return len(seqs) > len(kept)


def _best_dropped(
    store: SessionStore, stored: Mapping[int, bytes], wanted: Sequence[bytes], *, beyond: int
) -> Checkpoint | None:
    """The dropped checkpoint that covers the most of the wanted history's start, past a position, and nothing else."""
    ends: dict[tuple[str, int], int | None] = {}  # checkpoints share most of their roots

    def end_of(root: Node, at: int) -> int | None:
        if (root.id, at) not in ends:
            hashes = [stored[source.seq] for source in sources_under(store, root) if not source.start]
            ends[root.id, at] = at + len(hashes) if hashes == wanted[at : at + len(hashes)] else None
        return ends[root.id, at]

    last_places = {hash: at for at, hash in enumerate(wanted)}
    best, most = None, beyond
    for id, last_seq in store.graph.dropped():
        if last_places.get(stored[last_seq], -1) >= most and (checkpoint := store.graph.checkpoint(id)):
            end: int | None = 0
            for root in checkpoint.roots:
                end = None if end is None else end_of(root, end)
            if end and end > most and checkpoint.seq is None:
                best, most = checkpoint, end
    return best


def _stand(
    record: Record, prompt: Sequence[bytes], checkpoint: Checkpoint, covered: list[int], tail: list[int]
) -> None:
    _show(record, prompt, covered)
    record.reinstate([], tail)
    record.commit(_draft(record, checkpoint, covered[-1]))
    record.store.graph.erase_dropped(checkpoint.id)


def _show(record: Record, prompt: Sequence[bytes], history: list[int]) -> None:
    """Make these events the whole history, under the events of their own system prompt if it is the one wanted."""
    store = record.store
    present = [seq for seq, _ in store.events.standing()]
    pinned = [row.seq for row in store.events.pinned() if row.seq < history[0]]
    if present[len(pinned) : len(pinned) + 1] != history[:1]:
        record.set_later_prompt(None)
        earlier = store.events.between(last=history[0] - 1, newest_first=True)
        found = _matching(((row.seq, row.hash) for row in earlier if row.origin == Origin.SYSTEM), reversed(prompt))
        pinned = found[::-1] if prompt and len(found) == len(prompt) else pinned
    wanted = [*pinned, *history]
    kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(present, wanted, strict=False)))
    if kept < len(present):
        record.retract(present[kept])
    record.reinstate(pinned[kept:], wanted[max(kept, len(pinned)) :])


def _covered(store: SessionStore, checkpoint: Checkpoint) -> list[int]:
    return sorted({source.seq for root in checkpoint.roots for source in sources_under(store, root)})


def _following(stored: Mapping[int, bytes], seq: int, hashes: Iterable[bytes]) -> list[int]:
    return _matching((event for event in stored.items() if event[0] > seq), hashes)


def _matching(events: Iterator[tuple[int, bytes]], hashes: Iterable[bytes]) -> list[int]:
    """The seqs of the events that have these hashes, in order, up to the first hash that none has."""
    seqs = []
    for hash in hashes:
        if (seq := next((seq for seq, stored in events if stored == hash), None)) is None:
            break
        seqs.append(seq)
    return seqs


def _draft(record: Record, checkpoint: Checkpoint, last_seq: int) -> Draft:
    """The checkpoint as a compaction of whatever an earlier one, which still stands, does not cover."""
    store, view = record.store, record.view()
    span = [event for event in view.live if event.seq <= last_seq]
    present = {node.id for node in _nodes_under(store, view.roots)}
    nodes = [node for node in _nodes_under(store, checkpoint.roots) if node.id not in present]
    rows = [row for row in store.events.in_view() if row.state == State.LIVE and row.seq <= last_seq]
    notes = notes_after(store, notes_of(store, view.checkpoint), rows, nodes)
    is_digest = any(root.kind is NodeKind.DIGEST for root in checkpoint.roots)
    is_external = checkpoint.roots[-1].kind is NodeKind.EXTERNAL
    report = Report.of(view, span, checkpoint, digest=is_digest, external=is_external)
    return Draft.of(view, span, checkpoint, nodes, notes, report)


def _nodes_under(store: SessionStore, roots: Sequence[Node]) -> Iterator[Node]:
    waiting = list(roots)
    while waiting:
        yield (node := waiting.pop())
        waiting += map(store.node, node.children)


@contextmanager
def leaving_branch(store: SessionStore, history: History) -> Iterator[None]:
    """Remember this history, as runs of seqs, across retractions that were not asked for."""
    left = store.get(LEFT_BRANCHES)
    yield
    runs = [list(run) for _, run in groupby(enumerate(seq for seq, _ in history), key=lambda pair: pair[1] - pair[0])]
    branch = [[run[0][1], run[-1][1]] for run in runs]
    store.put(LEFT_BRANCHES, [branch, *(other for other in left if other != branch)][:_KEPT_BRANCHES])


def trimmed_from(store: SessionStore, hashes: Sequence[bytes]) -> list[bytes]:
    """Return the hashes of what came before these messages, if they are from the midst of a branch that was left."""
    if not hashes or not store.events.is_retracted(hashes[0]):
        return []
    stored, before, longest = store.events.hashes(), [], TELLING_MESSAGES - 1
    for runs in store.get(LEFT_BRANCHES):
        branch = [stored[seq] for first, last in runs for seq in range(first, last + 1) if seq in stored]
        lengths = match_lengths(hashes, branch)
        if (length := max(lengths, default=0)) > longest:
            before, longest = branch[: lengths.index(length)], length
    return before
