"""Ranking a session's events and summaries for a query, from the index alone."""

import heapq
from collections import defaultdict
from typing import NamedTuple

from backscroll.recall.passages import ScopedIndex
from backscroll.recall.query import Query
from backscroll.store.index import Phrase, Scope
from backscroll.store.session import SessionStore
from backscroll.store.sessions import NODE_BIT

_PER_CLAUSE = 1000
_NAME_TERMS = 8  # a longer phrase is a sentence, and its last word is whole
_IN_CONTEXT = 60
_LENT = {1: 0.8, 2: 0.55, -1: 0.55, -2: 0.4}  # how much of its score an event lends, by distance; more to what follows
_BORROWER_TOKENS = 150  # an event of this length takes half as much
_TOPIC = 0.3  # of the best score nearby: a passage on the subject beats a stray match
_SUMMARY_WEIGHT = 0.6  # the original outranks a summary that repeats it


class Ranking(NamedTuple):
    """Scores by seq or node number."""

    exact: dict[int, float]  # holds the whole query, as a phrase
    loose: dict[int, float]


def rank(store: SessionStore, query: Query, scope: Scope, limit: int, *, newest: bool) -> Ranking:
    if query.whole is None:
        return Ranking({}, {})
    index = ScopedIndex(store, scope)

    def scores(phrase: Phrase, most: int = _PER_CLAUSE) -> dict[int, float]:
        found = index.scores([phrase], most, newest=newest)
        if not found and not phrase.is_prefix and len(phrase.terms[-1]) >= 3 and len(phrase.terms) <= _NAME_TERMS:
            found = index.scores([phrase._replace(is_prefix=True)], most, newest=newest)
        return found

    exact = _weighted(scores(query.whole, max(4 * limit, 40) if query.has_punctuation else limit + 10))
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
            for number, score in index.scores(query.words, _IN_CONTEXT).items():
                totals[number] = max(totals[number], score)
        if scope == Scope() and not query.is_one_name:
            _read_in_context(store, clauses, totals)
    for phrase in query.phrases:
        for number, score in scores(phrase).items():
            totals[number] += 2 * score
    return Ranking(exact, _weighted({number: score for number, score in totals.items() if number not in exact}))


def _read_in_context(store: SessionStore, clauses: list[dict[int, float]], totals: dict[int, float]) -> None:
    """A short answer leaves its subject to the question before it, so it borrows the words of events nearby."""
    best = [number for number in heapq.nlargest(_IN_CONTEXT, totals, key=totals.__getitem__) if number < NODE_BIT]
    stride = store.format.seq_stride
    tokens = store.events.tokens_of({seq + step for seq in best for step in range(-2 * stride, 2 * stride + 1)})
    seqs = sorted(tokens)
    scores = dict.fromkeys(seqs, 0.0)
    for clause in clauses:
        taken: dict[int, float] = {}
        for at, seq in enumerate(seqs):
            if own := clause.get(seq):
                taken[seq] = max(taken.get(seq, 0), own)
                for step, share in _LENT.items():
                    if 0 <= at + step < len(seqs) and abs((other := seqs[at + step]) - seq) <= 2 * stride:
                        lent = own * share * _BORROWER_TOKENS / (_BORROWER_TOKENS + tokens[other])
                        taken[other] = max(taken.get(other, 0), lent)
        for seq, score in taken.items():
            scores[seq] += score
    for at, seq in enumerate(seqs):
        around = [scores[s] for s in seqs[max(0, at - 6) : at + 7] if 0 < abs(s - seq) <= 6 * stride]
        totals[seq] = max(totals.get(seq, 0), scores[seq]) + _TOPIC * max(around, default=0)


def _weighted(scores: dict[int, float]) -> dict[int, float]:
    weighted = ((score * (_SUMMARY_WEIGHT if number >= NODE_BIT else 1), number) for number, score in scores.items())
    return {number: score for score, number in heapq.nlargest(_PER_CLAUSE, weighted)}
