"""Scores that compare across sessions."""

from collections.abc import Sequence
from functools import cache

from backscroll.store.index import Phrase, rarity, shared_rarity
from backscroll.store.session import SessionStore

_SAMPLED = 40


class Pool:
    """The sessions of one search. It lasts no longer than their transactions.

    An index weighs a phrase by how rare it is in its own session, and in a session of one event nothing is rare.
    A pool puts one weight, taken over a sample of the sessions, in the place of each session's own.
    """

    def __init__(self, stores: Sequence[SessionStore]) -> None:
        self._sample = stores[:: len(stores) // _SAMPLED or 1]
        self._count = cache(_count)
        self._shared: dict[Phrase, float] = {}

    def rescaled(self, scores: dict[int, float], store: SessionStore, phrases: Sequence[Phrase]) -> dict[int, float]:
        own = sum(rarity(self._count(store, phrase), self._count(store, None)) for phrase in phrases)
        factor = sum(map(self._rarity, phrases)) / own
        return {number: score * factor for number, score in scores.items()}

    def _rarity(self, phrase: Phrase) -> float:
        if phrase not in self._shared:
            holders, entries = (sum(self._count(store, of) for store in self._sample) for of in (phrase, None))
            self._shared[phrase] = shared_rarity(holders, max(entries, 1))
        return self._shared[phrase]


def _count(store: SessionStore, phrase: Phrase | None) -> int:
    return store.index.count(phrase)
