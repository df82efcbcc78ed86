"""The events that wait under digests, opened a part at a time so that a model can catch up on them."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from backscroll.compaction.chunks import Piece, Unit, within
from backscroll.compaction.summary_tree import TreeWriter
from backscroll.history.events import Event
from backscroll.history.nodes import Node, Source


class Backlog(NamedTuple):
    stretches: list[Node | list[Unit]]  # the roots in order, with the opened digests as what they stood for
    events: list[Event]


def open_backlog(
    roots: Sequence[Node],
    nodes_of: Callable[[Sequence[str]], list[Node]],
    events_of: Callable[[Sequence[int]], list[Event]],
    tree: TreeWriter,
    leaves: int,
) -> Backlog:
    """Open digests until they hold about so many leaves.

    The oldest come first, so that a job that failed cuts the same chunks again, and finds them in the cache.
    """
    stretches: list[Node | list[Source]] = []
    events: dict[int, Event] = {}
    waiting, left = deque(roots), leaves * tree.leaf_tokens
    while waiting:
        root = waiting.popleft()
        if left <= 0 or not root.awaits_summary:
            stretches.append(root)
        elif root.children:
            waiting.extendleft(reversed(nodes_of(root.children)))
        else:
            unread = [source.seq for source in root.sources if source.seq not in events]
            events |= {event.seq: event for event in events_of(list(dict.fromkeys(unread)))}
            left -= sum(piece.tokens for unit in _units(root.sources, events, tree) for piece in unit)
            if stretches and isinstance(stretches[-1], list):
                stretches[-1] += root.sources
            else:
                stretches.append(list(root.sources))
    opened = [one if isinstance(one, Node) else list(_units(one, events, tree)) for one in stretches]
    return Backlog(opened, list(events.values()))


def _units(sources: Sequence[Source], events: Mapping[int, Event], tree: TreeWriter) -> Iterator[Unit]:
    """A digest may begin or end inside a large event, whose other parts lie under other nodes."""
    by_event = (list(parts) for _, parts in groupby(sources, key=lambda source: source.seq))
    joined = (parts[0]._replace(end=parts[-1].end) for parts in by_event)
    for is_whole, run in groupby(joined, key=lambda source: source == Source(source.seq)):
        if is_whole:
            yield from tree.units_of([events[source.seq] for source in run])
        else:
            pieces = (_piece(events[source.seq], source) for source in run)
            yield from ((part,) for piece in pieces for part in within(piece, tree.leaf_tokens))


def _piece(event: Event, source: Source) -> Piece:
    piece = Piece.of_event(event)
    if source.end is not None:
        piece = piece.cut(source.end)[0]
    return piece.cut(source.start)[1] if source.start else piece
