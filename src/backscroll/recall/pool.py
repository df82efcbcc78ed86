"""Scores that compare across sessions."""

from collections.abc import Sequence

from backscroll.store.index import Phrase, rarity, shared_rarity
from backscroll.store.session import SessionStore

_SAMPLED = 20


class Pool:
    """The sessions of one search. It lasts no longer than their transactions.

    An index weighs a phrase by how rare it is in its own session, and in a session of one event nothing is rare.
    A pool puts one weight, taken over a sample of the sessions, in the place of each session's own.
    """

    def __init__(self, stores: Sequence[SessionStore], likeliest: Sequence[SessionStore] = ()) -> None:
        """The `likeliest` are all counted, since a sample would miss the few sessions that hold a rare word."""
        self._stands_for = dict.fromkeys(likeliest, 1)
        others = [store for store in stores if store not in self._stands_for]
        step = len(others) // _SAMPLED or 1
        self._stands_for |= dict.fromkeys(others[::step], step)
        self._counts: dict[tuple[SessionStore, Phrase | None], int] = {}
        self._shared: dict[Phrase, float] = {}

    def rescaled(self, scores: dict[int, float], store: SessionStore, phrases: Sequence[Phrase]) -> dict[int, float]:
        shared = sum(map(self._rarity, phrases))
        factor = shared / sum(rarity(self._count(store, phrase), self._count(store, None)) for phrase in phrases)
        return {number: score * factor for number, score in scores.items()}

    def _rarity(self, phrase: Phrase) -> float:
        if phrase not in self._shared:
            self._shared[phrase] = shared_rarity(self._estimate(phrase), self._estimate(None))
        return self._shared[phrase]

    def _estimate(self, phrase: Phrase | None) -> int:
        for store in self._stands_for:
            if (store, phrase) not in self._counts:
                store.index.expect_count(phrase)
        return sum(sessions * self._count(store, phrase) for store, sessions in self._stands_for.items())

    def _count(self, store: SessionStore, phrase: Phrase | None) -> int:
        if (store, phrase) not in self._counts:
            self._counts[store, phrase] = store.index.count(phrase)
        return self._counts[store, phrase]
