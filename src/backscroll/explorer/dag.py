"""Walking only as much of the DAG as is drawn."""

from collections import deque
from collections.abc import Sequence

from backscroll.explorer.rows import Json, node_line
from backscroll.history.nodes import Node
from backscroll.recall.masks import Mask
from backscroll.store.session import SessionStore

_MOST_NODES = 400
_MOST_LEVELS = 6
_FINEST_SHARE = 1 / 120  # of the stretch shown; a narrower node could not be clicked


def nodes_over(store: SessionStore, first: int, last: int) -> list[Json]:
    """The roots over a stretch, and what lies under them as far down as can be seen."""
    finest = (last - first + 1) * _FINEST_SHARE
    waiting: deque[tuple[Node, str | None]] = deque((root, None) for root in _roots(store))
    lines: list[Json] = []
    mask = Mask(store)
    while waiting and len(lines) < _MOST_NODES:
        node, parent = waiting.popleft()
        if node.first_seq <= last and node.last_seq >= first:
            lines.append({**node_line(mask, node), "parent": parent})
            if node.last_seq - node.first_seq + 1 >= finest * len(node.children):
                waiting += ((store.node(child), node.id) for child in node.children)
    # A host's checkpoints nest one level deeper each time, so the levels just below the roots give way.
    levels = sorted({line["level"] for line in lines})[:_MOST_LEVELS]
    return [line for line in lines if line["level"] in levels or line["parent"] is None]


def path_to(store: SessionStore, target: Node | int) -> list[Node]:
    """The nodes above a node or a seq, from its root down. Empty if the checkpoint does not stand on it."""
    first, last = (target, target) if isinstance(target, int) else (target.first_seq, target.last_seq)
    # Seq ranges can overlap, since a host's edits part view order from seq order.
    waiting: list[tuple[Node, list[Node]]] = [(root, []) for root in reversed(_roots(store))]
    while waiting:
        node, above = waiting.pop()
        if node == target:
            return above
        if node.first_seq <= first and last <= node.last_seq:
            if any(source.seq == target for source in node.sources):
                return [*above, node]
            waiting += ((store.node(child), [*above, node]) for child in reversed(node.children))
    return []


def _roots(store: SessionStore) -> Sequence[Node]:
    checkpoint = store.graph.current()
    return checkpoint.roots if checkpoint else ()
