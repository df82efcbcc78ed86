"""Looks phrases up in a session's index, within a scope."""

from collections.abc import Iterable, Iterator
from itertools import islice

from backscroll.history.events import Passage
from backscroll.recall import terms
from backscroll.recall.escapes import meant
from backscroll.recall.pool import Pool
from backscroll.store.events import batches
from backscroll.store.index import Phrase, Scope
from backscroll.store.session import SessionStore

_MOST_CANDIDATES = 20_000


class ScopedIndex:
    """The index, narrowed to a scope. It knows only whole events, so one of several origins is checked in its text."""

    def __init__(self, store: SessionStore, scope: Scope, pool: Pool | None = None) -> None:
        self._store, self._scope, self._pool = store, scope, pool
        self._terms: dict[int, str | None] = {}

    def expect(self, phrases: Iterable[Phrase], limit: int, *, newest: bool = False) -> None:
        self._store.index.expect(phrases, self._scope, limit, newest=newest)

    def scores(self, phrases: list[Phrase], limit: int, *, newest: bool = False) -> dict[int, float]:
        found = self._own_scores(phrases, limit, newest)
        return self._pool.rescaled(found, self._store, phrases) if self._pool and found else found

    def _own_scores(self, phrases: list[Phrase], limit: int, newest: bool) -> dict[int, float]:
        index, scope = self._store.index, self._scope
        if scope.origin is None:
            return index.scores(phrases, scope, limit, newest=newest)
        for most in (limit, limit + _MOST_CANDIDATES):  # more, only if some turn out to match in another origin
            found = index.scores(phrases, scope, most, newest=newest)
            held = list(islice((seq for seq in self._read(found, limit) if self._holds(seq, phrases)), limit))
            if len(held) == limit or len(found) < most:
                break
        return {seq: found[seq] for seq in held}

    def _read(self, seqs: Iterable[int], wanted: int) -> Iterator[int]:
        """Yield each seq once its terms are known."""
        for batch in batches(seqs, wanted):
            unknown = [seq for seq in batch if seq not in self._terms]
            mixed = [row for row in self._store.event_rows(unknown) if row.origins != self._scope.origin]
            self._terms |= dict.fromkeys(unknown)
            for row, passages in zip(mixed, self._store.passages(mixed), strict=True):
                self._terms[row.seq] = self._terms_in_scope(passages)
            yield from batch

    def _holds(self, seq: int, phrases: list[Phrase]) -> bool:
        cut = self._terms[seq]
        return cut is None or all(f" {' '.join(p.terms)}{'' if p.is_prefix else ' '}" in cut for p in phrases)

    def _terms_in_scope(self, passages: tuple[Passage, ...]) -> str | None:
        """Cut the passages in scope into terms. Return None if all are, since the index's answer then holds."""
        texts = [passage.text for passage in passages if passage.origin == self._scope.origin]
        if len(texts) == len(passages):
            return None
        return f" {terms.cut(meant(' '.join(texts)))} "
