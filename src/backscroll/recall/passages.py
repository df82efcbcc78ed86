"""Reading events by origin. A message may hold the text of several."""

from collections.abc import Iterable, Iterator
from itertools import islice

from backscroll.history.events import Origin, Passage
from backscroll.recall import terms
from backscroll.recall.escapes import meant
from backscroll.recall.pool import Pool
from backscroll.store.events import EventRow
from backscroll.store.index import Phrase, Scope
from backscroll.store.read_ahead import batches
from backscroll.store.session import SessionStore

_MOST_CANDIDATES = 20_000


def passages_of(store: SessionStore, row: EventRow) -> tuple[Passage, ...]:
    """The event's exact text, as `expand` counts it, cut where its origin changes."""
    if row.origin == Origin.TOOL and (spill := store.events.spill(row.seq)) is not None:
        return (Passage(Origin.TOOL, 0, spill),)
    return store.format.read(store.message(row)).passages


def origins_in(passages: Iterable[Passage]) -> str:
    """As an event's row holds them."""
    return " ".join(dict.fromkeys(passage.origin for passage in passages))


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
        """Each seq, once its terms are known."""
        for batch in batches(seqs, wanted):
            unknown = [seq for seq in batch if seq not in self._terms]
            mixed = [row for row in self._store.event_rows(unknown) if row.origins != self._scope.origin]
            self._terms |= dict.fromkeys(unknown)
            for row in self._store.ahead(mixed, lambda row: row.seq, len(mixed)):
                self._terms[row.seq] = self._terms_in_scope(row)
            yield from batch

    def _holds(self, seq: int, phrases: list[Phrase]) -> bool:
        cut = self._terms[seq]
        return cut is None or all(f" {' '.join(p.terms)}{'' if p.is_prefix else ' '}" in cut for p in phrases)

    def _terms_in_scope(self, row: EventRow) -> str | None:
        """None if the whole event is in scope, so that the index's answer stands."""
        passages = passages_of(self._store, row)
        texts = [passage.text for passage in passages if passage.origin == self._scope.origin]
        if len(texts) == len(passages):
            return None
        return f" {terms.cut(meant(' '.join(texts)))} "
