"""Picking the sessions that are worth searching, without reading the terms of them all."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence

from backscroll.store.connection import Connection
from backscroll.store.index import Phrase, Scope, rarity, shared_rarity
from backscroll.store.sqlite import sieve
from backscroll.store.sqlite.large_index import LargeIndex
from backscroll.store.sqlite.small_index import SIEVE, SmallIndex, Totals, marks_of

_PER_PHRASE = 1000


def shortlist(db: Connection, phrases: Sequence[Phrase], most: int) -> list[int]:
    """The sessions that hold the most of the phrases, the rare ones above all, in the order of their best entries."""
    candidates, sessions = _candidates(db, phrases)
    holders = Counter(at for _, _, held in candidates for at in held)
    weights = [shared_rarity(holders[at], sessions) for at in range(len(phrases))]
    promised = {session: sum(weights[at] for at in held) for session, _, held in candidates}
    best: dict[int, float] = {}
    kept: list[float] = []  # a heap, of what the sessions that held the most turned out to hold
    for session, totals, held in sorted(candidates, key=lambda each: (promised[each[0]], each[0]), reverse=True):
        if len(kept) == most and kept[0] >= promised[session]:
            break
        index = LargeIndex(db, session) if totals.is_large else SmallIndex(db, session, totals)
        found = {at: strengths for at in held if (strengths := _strengths(index, phrases[at]))}
        scores: dict[int, float] = defaultdict(float)
        for at, strengths in found.items():
            for number, strength in strengths.items():
                scores[number] += weights[at] * strength
        if scores:
            best[session] = max(scores.values())
            (heapq.heappush if len(kept) < most else heapq.heappushpop)(kept, sum(weights[at] for at in found))
    return sorted(best, key=best.__getitem__, reverse=True)


def _candidates(db: Connection, phrases: Sequence[Phrase]) -> tuple[list[tuple[int, Totals, list[int]]], int]:
    """The sessions that may hold any of the phrases, with the places of those; and how many sessions there are."""
    marks = list(enumerate(map(marks_of, phrases)))
    query = """SELECT session, text, entries, term_totals.terms, bytes, is_large
               FROM term_totals LEFT JOIN terms ON id = (session << 32) + ?"""
    candidates, sessions = [], 0
    for row in db.execute(query, (SIEVE,)):
        sessions += 1
        session, bits = row[:2]
        if row[-1]:
            held = [at for at, phrase in enumerate(phrases) if LargeIndex(db, session).holds(phrase)]
        else:
            held = [at for at, wanted in marks if bits and sieve.has_marks(bits, wanted)]
        if held:
            candidates.append((session, Totals(*row[2:]), held))
    return candidates, sessions


def _strengths(index: SmallIndex | LargeIndex, phrase: Phrase) -> dict[int, float]:
    """BM25 by number, without the weight that the session itself gives the phrase."""
    scores = index.scores([phrase], Scope(), _PER_PHRASE, newest=False)
    holders = len(scores) if len(scores) < _PER_PHRASE else index.count(phrase)
    own = rarity(holders, index.count(None)) if scores else 1
    return {number: score / own for number, score in scores.items()}
