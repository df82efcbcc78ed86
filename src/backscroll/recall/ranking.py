"""Ranking a session's events and summaries for a query, from the index alone."""

import heapq
from collections import defaultdict
from typing import NamedTuple

from backscroll.recall.query import Query
from backscroll.store.index import Phrase, Scope
from backscroll.store.session import SessionStore
from backscroll.store.sessions import NODE_BIT

_PER_CLAUSE = 1000
_SMOOTHED = 60
_BORROWED = {1: 0.7, 2: 0.45}  # how much of a neighbour's score a short event takes, by distance
_BORROWER_TOKENS = 150  # an event of this length takes half as much
_SUMMARY_WEIGHT = 0.6  # the original outranks a summary that repeats it


class Ranking(NamedTuple):
    """Scores by seq or node number."""

    exact: dict[int, float]  # holds the whole query, as a phrase
    loose: dict[int, float]


def rank(store: SessionStore, query: Query, scope: Scope, limit: int, *, newest: bool) -> Ranking:
    if query.whole is None:
        return Ranking({}, {})

    def scores(phrase: Phrase, most: int = _PER_CLAUSE) -> dict[int, float]:
        found = store.index.scores([phrase], scope, most, newest=newest)
        if not found and not phrase.is_prefix and len(phrase.terms[-1]) >= 3:
            found = store.index.scores([phrase._replace(is_prefix=True)], scope, most, newest=newest)
        return found

    exact = _weighted(scores(query.whole, max(4 * limit, 40)))
    if exact and (query.is_one_name or len(exact) >= limit):
        return Ranking(exact, {})
    clauses = [scores(word) for word in query.words]
    totals: dict[int, float] = defaultdict(float)
    for clause in clauses:
        for number, score in clause.items():
            totals[number] += score
    if len(clauses) > 1 and not newest:
        if any(len(clause) == _PER_CLAUSE for clause in clauses):
            # An event that has every word need not be among the best for any one of them.
            for number, score in store.index.scores(query.words, scope, _SMOOTHED).items():
                totals[number] = max(totals[number], score)
        if scope == Scope() and not query.is_one_name:
            _borrow_from_neighbours(store, clauses, totals)
    for phrase in query.phrases:
        for number, score in scores(phrase).items():
            totals[number] += 2 * score
    return Ranking(exact, _weighted({number: score for number, score in totals.items() if number not in exact}))


def _borrow_from_neighbours(store: SessionStore, clauses: list[dict[int, float]], totals: dict[int, float]) -> None:
    """A short answer leaves its subject to the question before it, so it shares the words of events nearby."""
    best = [number for number in heapq.nlargest(_SMOOTHED, totals, key=totals.__getitem__) if number < NODE_BIT]
    nearby = {seq + step for seq in best for step in range(-2, 3) if seq + step >= 0}
    for seq, row in store.events.among(nearby).items():
        share = _BORROWER_TOKENS / (_BORROWER_TOKENS + row.tokens)
        total = 0.0
        for clause in clauses:
            borrowed = max(
                weight * max(clause.get(seq - step, 0), clause.get(seq + step, 0)) for step, weight in _BORROWED.items()
            )
            total += max(clause.get(seq, 0), share * borrowed)
        totals[seq] = max(totals[seq], total)


def _weighted(scores: dict[int, float]) -> dict[int, float]:
    weighted = ((score * (_SUMMARY_WEIGHT if number >= NODE_BIT else 1), number) for number, score in scores.items())
    return {number: score for score, number in heapq.nlargest(_PER_CLAUSE, weighted)}
