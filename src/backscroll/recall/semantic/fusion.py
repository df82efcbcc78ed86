"""Adding what a query means to the scores for its words."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from backscroll.recall.query import Query
from backscroll.recall.semantic import loading
from backscroll.recall.weights import Weights
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore
from backscroll.store.vectors import Nearness

_CANDIDATES = 200
_BEST_MATCHES = 10
_WEIGHT = 10.0  # of a similarity of 1, in points of BM25
_UNRELATED = 0.2  # a similarity that any two texts may reach


class Fused(NamedTuple):
    scores: dict[int, float]  # by seq or node number, best first
    starts: dict[int, int]  # where the nearest piece starts, in events that no word matched


def search_by(model: str | None, *stores: SessionStore) -> None:
    """From now on, searches of these go by this model too, or with None by words alone."""
    for store in stores:
        store.semantic_model = model


def with_meaning(store: SessionStore, query: Query, scope: Scope, by_words: dict[int, float], limit: int) -> Fused:
    """Similarity is added as it is, and not scaled to this session's best, so that sessions' scores compare."""
    near, embedded_to = _nearest(store, query, scope, max(_CANDIDATES, limit))
    if not near:
        return Fused(by_words, {})
    similarity = {seq: nearness.similarity for seq, nearness in near.items()}
    nearest, farthest = max(similarity.values()), min(similarity.values())
    # A summary, or an event that is not embedded yet, is taken to be as near as the best matches that are.
    matches = islice((number for number in by_words if number < embedded_to), _BEST_MATCHES)
    assumed = max((similarity.get(seq, farthest) for seq in matches), default=nearest)
    similarity |= {number: assumed for number in by_words if number >= embedded_to}
    for name in query.phrases:  # what holds a path or an identifier of the query must not be overtaken
        similarity |= dict.fromkeys(store.index.scores([name], scope, _CANDIDATES), nearest)
    unmatched = [seq for seq in near if seq not in by_words and near[seq].similarity > _UNRELATED]
    weights = Weights(store)
    weights.load(numbers := [*by_words, *unmatched])
    scores = {
        number: by_words.get(number, 0)
        + _WEIGHT * similarity.get(number, farthest) * math.sqrt(weights.of(number, is_exact=False))
        for number in numbers
    }
    return Fused(dict(sorted(scores.items(), key=lambda item: -item[1])), {seq: near[seq].start for seq in unmatched})


def nearest_sessions(stores: Sequence[SessionStore], query: Query, limit: int) -> list[SessionStore]:
    """Those that hold the events nearest to the query."""
    best = {
        store: nearness.similarity for store in stores for nearness in _nearest(store, query, Scope(), 1)[0].values()
    }
    return sorted(best, key=best.__getitem__, reverse=True)[:limit]


def _nearest(store: SessionStore, query: Query, scope: Scope, limit: int) -> tuple[dict[int, Nearness], int]:
    """With the first seq that is not embedded."""
    is_name = query.is_one_name and not (query.literal.isalpha() and query.literal[1:] == query.literal[1:].lower())
    if store.semantic_model is None or is_name:  # a hash or a path means nothing but itself
        return {}, 0
    encoder = loading.try_to_load(store.semantic_model, may_download=False)
    vector_set = encoder and store.vectors.set_of(encoder.id)
    vector = vector_set and _vector_of(store.semantic_model, query.literal)
    if not vector_set or not vector:
        return {}, 0
    return store.vectors.nearest(vector_set, vector, scope, limit), vector_set.next_seq


@lru_cache(maxsize=1)  # a search across sessions asks for each of them
def _vector_of(model: str, text: str) -> bytes | None:
    return loading.load(model).encode(text)
