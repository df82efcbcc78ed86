"""Adding what a query means to the scores for its words."""

import math
from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from operator import mul
from typing import NamedTuple

from backscroll.recall.query import Query
from backscroll.recall.ranking import Weights
from backscroll.recall.semantic import loading
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore
from backscroll.store.vectors import Nearness, VectorSet

_CANDIDATES = 200
_BEST_MATCHES = 10
_WEIGHT = 10.0  # of a similarity of 1, in points of BM25
_UNRELATED = 0.2  # a cosine that any two texts may reach


class Fused(NamedTuple):
    scores: dict[int, float]  # by seq or node number, best first
    starts: dict[int, int]  # where the nearest piece starts, in events that no word matched


class _Meaning(NamedTuple):
    """A query's vector, with the set that it can be compared with."""

    vector: list[float]  # at a length of 1
    among: VectorSet


def with_meaning(
    store: SessionStore, model: str, query: Query, scope: Scope, by_words: dict[int, float], limit: int
) -> Fused:
    """Similarity is added as it is, and not scaled to this session's best, so that sessions' scores compare."""
    meaning, most = _meaning(store, model, query), max(_CANDIDATES, limit)
    if meaning is None or not (near := store.vectors.nearest(meaning.among, meaning.vector, scope, most)):
        return Fused(by_words, {})
    mean = store.vectors.mean(meaning.among)
    similarity = {seq: _telling(piece, mean) for seq, piece in near.items()}
    nearest, farthest = max(similarity.values()), min(similarity.values())
    # A summary, or an event that is not embedded yet, is taken to be as near as the best matches that are.
    matches = islice((number for number in by_words if number < meaning.among.next_seq), _BEST_MATCHES)
    assumed = max((similarity.get(seq, farthest) for seq in matches), default=nearest)
    similarity |= {number: assumed for number in by_words if number >= meaning.among.next_seq}
    for name in query.phrases:  # what holds a path or an identifier of the query must not be overtaken
        similarity |= dict.fromkeys(store.index.scores([name], scope, _CANDIDATES), nearest)
    unmatched = [seq for seq, piece in near.items() if seq not in by_words and piece.similarity > _UNRELATED]
    weights = Weights(store)
    weights.load(numbers := [*by_words, *unmatched])
    scores = {
        number: by_words.get(number, 0)
        + _WEIGHT * similarity.get(number, farthest) * math.sqrt(weights.of(number, is_exact=False))
        for number in numbers
    }
    return Fused(dict(sorted(scores.items(), key=lambda item: -item[1])), {seq: near[seq].start for seq in unmatched})


def nearest_sessions(stores: Sequence[SessionStore], model: str, query: Query, limit: int) -> list[SessionStore]:
    """The sessions that hold the events nearest to the query."""
    best = {
        store: piece.similarity
        for store in stores
        if (meaning := _meaning(store, model, query))
        for piece in store.vectors.nearest(meaning.among, meaning.vector, Scope(), 1).values()
    }
    return sorted(best, key=best.__getitem__, reverse=True)[:limit]


def _telling(piece: Nearness, mean: list[float]) -> float:
    """Its similarity, less how much more than usual it is like the whole session: that makes it near to any query."""
    vector = array("b", piece.vector)
    typicality: float = sum(map(mul, mean, vector)) / math.hypot(*vector)
    return piece.similarity - max(0, typicality - math.hypot(*mean) ** 2)


def _meaning(store: SessionStore, model: str, query: Query) -> _Meaning | None:
    is_name = query.is_one_name and not (query.literal.isalpha() and query.literal[1:] == query.literal[1:].lower())
    if is_name:  # a hash or a path means nothing but itself
        return None
    encoder = loading.if_loaded(model)
    if encoder is None or (vector_set := store.vectors.set_of(encoder.id)) is None:
        return None
    vector = _vector_of(model, query.literal)
    return _Meaning(vector, vector_set) if vector else None


@lru_cache(maxsize=1)  # a search across sessions asks for each of them
def _vector_of(model: str, text: str) -> list[float]:
    """The text's vector at a length of 1, which is empty if the model knows nothing in the text."""
    vector = array("b", loading.load(model).encode(text) or b"")
    length = math.hypot(*vector)
    return [value / length for value in vector]
