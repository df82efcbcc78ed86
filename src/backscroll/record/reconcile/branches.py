"""The branches that `sync` has left, so that a trimmed list can lead back to the whole of one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from backscroll.record.reconcile.alignment import TELLING_MESSAGES, match_lengths
from backscroll.record.record import LEFT_BRANCHES
from backscroll.store.events import Standing
from backscroll.store.session import SessionStore

_KEPT_BRANCHES = 16


@contextmanager
def leaving_branch(store: SessionStore, history: Standing) -> Iterator[None]:
    """Remember this history, as runs of seqs, across retractions that were not asked for."""
    left = store.facts.get(LEFT_BRANCHES, [])
    yield
    runs = [list(run) for _, run in groupby(enumerate(seq for seq, _ in history), key=lambda pair: pair[1] - pair[0])]
    branch = [[run[0][1], run[-1][1]] for run in runs]
    store.facts.set(LEFT_BRANCHES, [branch, *(other for other in left if other != branch)][:_KEPT_BRANCHES])


def trimmed_from(store: SessionStore, hashes: Sequence[bytes]) -> list[bytes]:
    """The hashes of what came before these messages, if they are from the midst of a branch that was left."""
    if not hashes or not store.events.is_retracted(hashes[0]):
        return []
    stored, before, longest = store.events.hashes(), [], TELLING_MESSAGES - 1
    for runs in store.facts.get(LEFT_BRANCHES, []):
        branch = [stored[seq] for first, last in runs for seq in range(first, last + 1) if seq in stored]
        lengths = match_lengths(hashes, branch)
        if (length := max(lengths, default=0)) > longest:
            before, longest = branch[: lengths.index(length)], length
    return before
