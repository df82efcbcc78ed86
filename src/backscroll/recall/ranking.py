"""Ranking a session's events and summaries for a query, from the index alone."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from backscroll.history.events import Origin
from backscroll.limits import SEQ_LIMIT
from backscroll.recall.passages import ScopedIndex
from backscroll.recall.pool import Pool
from backscroll.recall.query import Query, Word, phrase_of
from backscroll.store.events import EventRow
from backscroll.store.index import Phrase, Scope
from backscroll.store.session import SessionStore

_PER_CLAUSE = 1000
_WEIGHED = 200  # of the best by their words
_NAME_TERMS = 8  # a longer phrase is a sentence, and its last word is whole
_OTHER_FORM = 0.8
_IN_CONTEXT = 60
_LENT = {1: 0.8, 2: 0.55, -1: 0.55, -2: 0.4}  # how much of its score an event lends, by distance; more to what follows
_NEIGHBOUR_TOKENS = 150  # an event of this length takes half as much
_BEHIND = 0.99
_TOPIC = 0.3  # of the best score nearby: a passage on the subject beats a stray match

Scores = dict[int, float]  # by seq or node number
_TOOL = 0.8
_SUMMARY = 0.35  # below any event but an acknowledgement: the original outranks a summary that repeats it
_ACKNOWLEDGEMENT = 0.12
_ACKNOWLEDGEMENT_TOKENS = 100
_REPEATS = 3
_CHANGES_SOMETHING = re.compile("todo|plan|write|edit|patch|replace|update", re.IGNORECASE)
_USUAL_TOKENS = 200
_LONGEST = 0.45


class Weights:
    """How much each event counts, whatever the query: what was said outranks what a tool printed."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self.rows: dict[int, EventRow] = {}
        self._short_results: Counter[tuple[str, int]] = Counter()

    def load(self, numbers: Iterable[int]) -> None:
        wanted = [number for number in numbers if 0 <= number < SEQ_LIMIT and number not in self.rows]
        for row in self._store.events.among(wanted).values():
            self.rows[row.seq] = row
            if _is_short_result(row):
                self._short_results[row.tools, row.chars] += 1

    def is_acknowledgement(self, row: EventRow) -> bool:
        """Whether a short result only confirms a call: its tool changes something, or keeps saying the same."""
        return _is_short_result(row) and (
            self._short_results[row.tools, row.chars] >= _REPEATS or bool(_CHANGES_SOMETHING.search(row.tools))
        )

    def of(self, number: int, *, is_exact: bool = False) -> float:
        if (row := self.rows.get(number)) is None:
            return _SUMMARY
        if self.is_acknowledgement(row):
            return _ACKNOWLEDGEMENT
        return (_TOOL if row.origin == Origin.TOOL else 1) * (1 if is_exact else _for_length(row))


def _for_length(row: EventRow) -> float:
    """A long event holds several of a question's words by chance, more often than BM25 allows for."""
    steepness = 0.25 if row.origin == Origin.USER else 0.35
    return max(_LONGEST, math.pow(1 + row.tokens / _USUAL_TOKENS, -steepness))


def _is_short_result(row: EventRow) -> bool:
    return row.tokens <= _ACKNOWLEDGEMENT_TOKENS and row.origin == Origin.TOOL and Origin.USER not in row.origins


class Ranking(NamedTuple):
    """The scores of a session's entries, best first."""

    exact: Scores  # holds the terms of the whole query, as a phrase
    loose: Scores
    neighbours: frozenset[int] = frozenset()  # among `loose`, found only through the events around them


def rank(
    store: SessionStore, query: Query, scope: Scope, limit: int, *, newest: bool, pool: Pool | None = None
) -> Ranking:
    if query.whole is None:
        return Ranking({}, {})
    lookup, weights = _Lookup(ScopedIndex(store, scope, pool), newest), Weights(store)
    most = max(4 * limit, _WEIGHED)
    few = max(4 * limit, 40) if query.has_punctuation else limit + 10
    exact = _exact(lookup, query, weights, most if query.is_quoted else few)
    if (
        len(exact) >= few
        and not (newest or query.is_quoted)
        and any(map(weights.is_acknowledgement, weights.rows.values()))
    ):
        exact = _exact(lookup, query, weights, max(most, _PER_CLAUSE))  # they may have crowded out the rest
    if exact and not query.is_quoted and len(exact) >= limit:
        return Ranking(exact, {})
    if exact and query.is_one_name:
        if len(query.telling) != 1:
            return Ranking(exact, {})
        lookup.expect(query.telling, [])
        forms = lookup.other_forms(query.telling[0])
        return Ranking(exact, _weighted(_without(forms, exact), weights, most))

    lookup.expect(query.telling, [*query.words, *query.phrases])
    clauses = [lookup.word(word) for word in query.telling]
    totals: Scores = defaultdict(float)
    for clause in clauses:
        for number, score in clause.items():
            totals[number] += score
    neighbours: frozenset[int] = frozenset()
    if len(clauses) > 1 and not newest:
        if any(len(clause) >= _PER_CLAUSE for clause in clauses):
            # An event that has every word need not be among the best for any one of them.
            for number, score in lookup.scoped.scores(query.words, _IN_CONTEXT).items():
                totals[number] = max(totals[number], score)
        if scope == Scope() and not query.is_one_name:
            in_context = _read_in_context(clauses, totals, weights, store.format.seq_stride)
            neighbours = frozenset(in_context.keys() - totals.keys())
            totals.update(in_context)
    for phrase in query.phrases:
        for number, score in lookup.phrase(phrase).items():
            totals[number] += 2 * score
    loose = _weighted(_without(totals, exact), weights, len(totals) if newest else most)
    if neighbours:
        loose = _with_whole_matches_ahead(loose, neighbours, clauses, weights)
    if not newest and (nearly := _without(_nearly(lookup, query, weights, limit), exact)):
        best = max(loose.values(), default=0)
        lifted = {number: best + score for number, score in nearly.items()}
        loose = lifted | _without(loose, lifted)
    return Ranking(exact, loose, neighbours)


class _Lookup(NamedTuple):
    scoped: ScopedIndex
    newest: bool

    def expect(self, words: list[Word], phrases: list[Phrase]) -> None:
        """Tell the index that these phrases, and the other forms of these words, will be looked up next."""
        forms = (Phrase((form,)) for word in words for form in word.forms)
        self.scoped.expect(chain(forms, phrases), _PER_CLAUSE, newest=self.newest)

    def phrase(self, phrase: Phrase, most: int = _PER_CLAUSE) -> Scores:
        """Score the entries that hold a phrase, or if none does, those in which its last term starts a word."""
        found = self._scores(phrase, most)
        if not found and not phrase.is_prefix and len(phrase.terms[-1]) >= 3 and len(phrase.terms) <= _NAME_TERMS:
            found = self._scores(phrase._replace(is_prefix=True), most)
        return found

    def word(self, word: Word) -> Scores:
        found = self.other_forms(word) | self.phrase(word.phrase)
        if not found and word.root:  # a text of a few words may not have shown its language
            found = {number: _OTHER_FORM * score for number, score in self._scores(Phrase((word.root,), True)).items()}
        return found

    def other_forms(self, word: Word) -> Scores:
        found: Scores = {}
        for form in word.forms:
            for number, score in self._scores(Phrase((form,))).items():
                found[number] = max(found.get(number, 0), _OTHER_FORM * score)
        return found

    def _scores(self, phrase: Phrase, most: int = _PER_CLAUSE) -> Scores:
        return self.scoped.scores([phrase], most, newest=self.newest)


def _exact(lookup: _Lookup, query: Query, weights: Weights, most: int) -> Scores:
    found: Scores = {}
    for phrase in filter(None, (query.unescaped, query.whole)):
        found |= lookup.phrase(phrase, most)
    return _weighted(found, weights, len(found), is_exact=True)


def _nearly(lookup: _Lookup, query: Query, weights: Weights, limit: int) -> Scores:
    """What holds all the words of a phrase, two of them in a row: "pack is too large" for "pack too large"."""
    found: Scores = defaultdict(float)
    for pair in filter(None, map(phrase_of, query.pairs)):
        for number, score in lookup.scoped.scores([pair, *query.words], limit).items():
            found[number] += score
    found = _weighted(found, weights, len(found), is_exact=True)
    return {
        n: score for n, score in found.items() if n in weights.rows and not weights.is_acknowledgement(weights.rows[n])
    }


def _read_in_context(clauses: list[Scores], totals: Scores, weights: Weights, stride: int) -> Scores:
    """A short answer leaves its subject to the question before it, so it borrows the words of events nearby."""
    best = [number for number in _weighted(totals, weights, _WEIGHED) if number < SEQ_LIMIT][:_IN_CONTEXT]
    near = {seq + step for seq in best for step in range(-2 * stride, 2 * stride + 1)}
    weights.load(near)
    rows = weights.rows
    seqs = sorted(seq for seq in near if seq in rows and not weights.is_acknowledgement(rows[seq]))
    scores = dict.fromkeys(seqs, 0.0)
    for clause in clauses:
        taken: Scores = {}
        for at, seq in enumerate(seqs):
            if own := clause.get(seq):
                taken[seq] = max(taken.get(seq, 0), own)
                for step, share in _LENT.items():
                    if 0 <= at + step < len(seqs) and abs((other := seqs[at + step]) - seq) <= 2 * stride:
                        lent = own * share * _NEIGHBOUR_TOKENS / (_NEIGHBOUR_TOKENS + rows[other].tokens)
                        taken[other] = max(taken.get(other, 0), lent)
        for seq, score in taken.items():
            scores[seq] += score
    found = {}
    for at, seq in enumerate(seqs):
        around = [scores[s] for s in seqs[max(0, at - 6) : at + 7] if 0 < abs(s - seq) <= 6 * stride]
        if score := max(totals.get(seq, 0), scores[seq]) + _TOPIC * max(around, default=0):
            found[seq] = score
    for at, seq in enumerate(seqs):
        if seq in found and seq not in totals:  # with no word of its own, it follows the best event that has
            lenders = [found[s] * weights.of(s) for s in seqs[max(0, at - 2) : at + 3] if s in totals and s in found]
            found[seq] = min(found[seq], _BEHIND * max(lenders, default=math.inf) / weights.of(seq))
    return found


def _with_whole_matches_ahead(
    scores: Scores, neighbours: frozenset[int], clauses: list[Scores], weights: Weights
) -> Scores:
    """An event with every word that the session has goes before those with none, though its length sinks its score."""
    floor = max((scores[seq] for seq in neighbours & scores.keys()), default=0) / _BEHIND
    rows = (row for seq in scores if (row := weights.rows.get(seq)) and not weights.is_acknowledgement(row))
    whole = [row.seq for row in rows if all(row.seq in clause for clause in clauses if clause)]
    lifted = scores | {seq: max(scores[seq], floor) for seq in whole}
    return dict(sorted(lifted.items(), key=lambda item: -item[1]))


def _without(scores: Scores, others: Scores) -> Scores:
    return {number: score for number, score in scores.items() if number not in others}


def _weighted(scores: Scores, weights: Weights, most: int, *, is_exact: bool = False) -> Scores:
    best = heapq.nlargest(most, scores, key=scores.__getitem__)
    weights.load(best)
    weighted = sorted(
        ((scores[number] * weights.of(number, is_exact=is_exact), number) for number in best), reverse=True
    )
    return {number: score for score, number in weighted}
