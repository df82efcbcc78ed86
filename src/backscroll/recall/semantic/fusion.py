"""Adding what a query means to the scores for its words."""

import statistics
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from backscroll.recall.query import Query
from backscroll.recall.semantic import loading
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore
from backscroll.store.sessions import NODE_BIT
from backscroll.store.vectors import Nearness

_CANDIDATES = 200
_WEIGHT = 10.0
_UNRELATED = 0.2  # a similarity that any two texts may reach


class Fused(NamedTuple):
    scores: dict[int, float]  # by seq or node number, best first
    starts: dict[int, int]  # where the nearest piece starts, in events that no word matched


def with_meaning(store: SessionStore, query: Query, scope: Scope, by_words: dict[int, float], limit: int) -> Fused:
    """Similarity is added as it is, and not scaled to this session's best, so that sessions' scores compare."""
    near, embedded_to = _nearest(store, query, scope, max(_CANDIDATES, limit))
    if not near:
        return Fused(by_words, {})
    similarity = {seq: nearness.similarity for seq, nearness in near.items()}
    farthest = min(similarity.values())
    # A summary, or an event that is not embedded yet, is taken to be as near as the best matches that are.
    known = [similarity.get(seq, farthest) for seq in islice((n for n in by_words if n < embedded_to), 10)]
    usual = statistics.fmean(known or [max(similarity.values())])
    unmatched = [seq for seq in near if seq not in by_words and similarity[seq] > _UNRELATED]
    scores = {
        number: by_words.get(number, 0)
        + _WEIGHT * similarity.get(number, farthest if number < min(embedded_to, NODE_BIT) else usual)
        for number in [*by_words, *unmatched]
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
