"""Makes one hit of a message that several sessions hold, as a fork holds all that came before it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from backscroll.recall.search import Hit
from backscroll.store.session import SessionStore

_STRETCH = 3  # so many equal events in a row are no coincidence

Held = tuple[SessionStore, Hit]


class Copies:
    """Groups hits by the message that they show, in the order in which they are added.

    Equal words alone are no copy, since people repeat themselves. A copy also has its original's time.
    Some hosts give a copy a new time, so with `by_stretch` it is enough that it stands among the same messages.
    """

    def __init__(self) -> None:
        self._groups: list[dict[SessionStore, Hit]] = []
        self._by_sign: dict[object, list[dict[SessionStore, Hit]]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._groups)

    def add(self, store: SessionStore, hit: Hit, *, by_stretch: bool = False) -> None:
        occasions: list[object] = [hit.time] if hit.time else []
        if by_stretch and len(stretch := _stretch(store, hit.seq)) == _STRETCH:
            occasions.append((hit.project, stretch))
        signs = [(_wording(store, hit), occasion) for occasion in occasions]
        group = next((group for sign in signs for group in self._by_sign[sign] if store not in group), {})
        if not group:
            self._groups.append(group)
        group[store] = hit
        for sign in signs:
            if not any(known is group for known in self._by_sign[sign]):
                self._by_sign[sign].append(group)

    def originals(self) -> list[Hit]:
        """Give each message as the session that had it first holds it, with its best score."""
        hits = []
        for group in self._groups:
            (_, first), *others = sorted(group.items(), key=_seniority)
            score = max(hit.score for hit in group.values())
            hits.append(replace(first, score=score, copies=tuple(copy.session for _, copy in others)))
        return hits


def without_copies(found: Sequence[Held], wanted: int) -> list[Hit]:
    """Join the copies among a search's hits, which come best first. It stops at `wanted` texts, neighbours aside."""
    alike: dict[object, list[Held]] = defaultdict(list)
    for held in found:
        alike[_wording(*held)].append(held)
    copies = Copies()
    for group in alike.values():
        times, stores = {hit.time for _, hit in group}, {store for store, _ in group}
        for store, hit in group:
            copies.add(store, hit, by_stretch=len(stores) > 1 and (len(times) > 1 or None in times))
        if not (wanted := wanted - (not group[0][1].neighbour)):
            break
    return copies.originals()


def _wording(store: SessionStore, hit: Hit) -> object:
    return store.row().owner, hit.origin, hit.tool, hit.offset, hit.snippet


def _stretch(store: SessionStore, seq: int) -> tuple[int, ...]:
    """Hash the texts of the events that end at a seq, or of the session's first few if it is among those."""
    rows = list(islice(store.events.between(0, seq, newest_first=True), _STRETCH))
    rows += islice(store.events.between(seq + 1), _STRETCH - len(rows))
    return tuple(map(hash, store.passages(rows)))


def _seniority(held: Held) -> tuple[float, bool, float]:
    """Order copies by their time, then main sessions before subagents, then by when they were stored."""
    row, time = held[0].row(), held[1].time
    return time.timestamp() if time else row.started, row.parent is not None, row.created
