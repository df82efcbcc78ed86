"""Makes one hit of a message that several sessions hold, as a fork holds all that came before it."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import islice

from backscroll.recall.search import Hit
from backscroll.store.session import SessionStore

_STRETCH = 3  # so many equal events in a row are no coincidence


class Copies:
    """Groups hits by the message that they show, in the order in which they are added.

    Equal words alone are no copy, since people repeat themselves. A copy also has its original's time.
    Some hosts give a copy a new time, so with `by_stretch` it is enough that it stands among the same messages.
    """

    def __init__(self, *, by_stretch: bool) -> None:
        self._by_stretch = by_stretch
        self._groups: list[dict[SessionStore, Hit]] = []
        self._alike: dict[object, list[dict[SessionStore, Hit]]] = defaultdict(list)
        self._stretch = cache(_stretch)

    def __len__(self) -> int:
        return len(self._groups)

    def has_alike(self, store: SessionStore, hit: Hit) -> bool:
        return _wording(store, hit) in self._alike

    def add(self, store: SessionStore, hit: Hit) -> None:
        alike = self._alike[_wording(store, hit)]
        for group in alike:
            if store not in group and self._is_copy(store, hit, *next(iter(group.items()))):
                group[store] = hit
                return
        alike.append({store: hit})
        self._groups.append(alike[-1])

    def originals(self) -> list[Hit]:
        """Give each message as the session that had it first holds it, with its best score."""
        hits = []
        for group in self._groups:
            (_, first), *others = sorted(group.items(), key=_seniority)
            score = max(hit.score for hit in group.values())
            hits.append(replace(first, score=score, copies=tuple(copy.session for _, copy in others)))
        return hits

    def _is_copy(self, store: SessionStore, hit: Hit, other_store: SessionStore, other: Hit) -> bool:
        if hit.time is not None and hit.time == other.time:
            return True
        if not self._by_stretch or store.row().project != other_store.row().project:
            return False
        stretch = self._stretch(store, hit.seq)
        return len(stretch) == _STRETCH and stretch == self._stretch(other_store, other.seq)


def _wording(store: SessionStore, hit: Hit) -> object:
    return store.row().owner, hit.origin, hit.tool, hit.offset, hit.snippet


def _stretch(store: SessionStore, seq: int) -> list[int]:
    """Hash the texts of the events that end at a seq, or of the session's first few if it is among those."""
    rows = list(islice(store.events.between(0, seq, newest_first=True), _STRETCH))
    rows += islice(store.events.between(seq + 1), _STRETCH - len(rows))
    return list(map(hash, store.passages(rows)))


def _seniority(held: tuple[SessionStore, Hit]) -> tuple[float, bool, float]:
    """Order copies by their time, then main sessions before subagents, then by when they were stored."""
    store, hit = held
    row = store.row()
    return hit.time.timestamp() if hit.time else row.started, row.parent is not None, row.created
