"""The parts of the page's requests and answers: arguments, pages, and the lines for events and for the DAG's nodes."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from backscroll.errors import InvalidInput
from backscroll.explorer.seen import Seen
from backscroll.history.events import Origin
from backscroll.history.fold import one_line
from backscroll.history.nodes import Node
from backscroll.limits import SEQ_LIMIT
from backscroll.masking import Reading
from backscroll.store.events import EventRow, State

Json = dict[str, Any]
T = TypeVar("T")

PAGE_ROWS = 50
_PREVIEW_CHARS = 200
_MOST_NODES = 400
_MOST_LEVELS = 6
_FINEST_SHARE = 1 / 120  # of the stretch shown; a narrower node could not be clicked


def paged(items: Sequence[T], offset: int, describe: Callable[[T], Json]) -> Json:
    return page_of([describe(item) for item in items[offset : offset + PAGE_ROWS]], offset, len(items))


def page_of(rows: list[Json], offset: int, total: int) -> Json:
    return {"rows": rows, "offset": offset, "size": PAGE_ROWS, "total": total}


def event_line(seen: Seen, row: EventRow, start: int = 0) -> Json:
    """An event that a host has shortened stands where its copy does."""
    copy, short = seen.copy_of(row), seen.shortened(row)
    return {
        "seq": row.seq, "origin": row.origin, "tools": row.tools[:_PREVIEW_CHARS], "state": copy.state,
        "time": row.time, "tokens": row.tokens, "start": start,
        "shortened": short and {"how": short.how, "tokens": short.tokens},
        "kept": row.state == State.COVERED and row.origin == Origin.USER and seen.kept.holds(row),
        "preview": seen.reading.preview(row, _PREVIEW_CHARS, start),
    }  # fmt: skip


def node_line(node: Node) -> Json:
    return {
        "id": node.id, "kind": node.kind, "level": node.level, "first": node.first_seq, "last": node.last_seq,
        "preview": one_line(node.text, _PREVIEW_CHARS),
    }  # fmt: skip


def number(request: Json, name: str, default: int | None = None) -> int:
    value = request.get(name, default)
    if type(value) is not int or not 0 <= value < SEQ_LIMIT:
        raise InvalidInput(f"`{name}` must be a whole number from 0 to {SEQ_LIMIT - 1:,}")
    return value


def string(request: Json, name: str, default: str | None = None) -> str:
    if not isinstance(value := request.get(name, default), str):
        raise InvalidInput(f"`{name}` must be text")
    return value


def nodes_over(reading: Reading, first: int, last: int) -> list[Json]:
    """The roots over a stretch, and what lies under them as far down as can be seen."""
    finest = (last - first + 1) * _FINEST_SHARE
    waiting: deque[tuple[Node, str | None]] = deque((root, None) for root in _roots(reading))
    lines: list[Json] = []
    while waiting and len(lines) < _MOST_NODES:
        node, parent = waiting.popleft()
        if node.first_seq <= last and node.last_seq >= first:
            lines.append({**node_line(node), "parent": parent})
            if node.last_seq - node.first_seq + 1 >= finest * len(node.children):
                waiting += ((reading.node(child), node.id) for child in node.children)
    # A host's checkpoints nest one level deeper each time, so the levels just below the roots give way.
    levels = sorted({line["level"] for line in lines})[:_MOST_LEVELS]
    return [line for line in lines if line["level"] in levels or line["parent"] is None]


def path_to(reading: Reading, target: Node | int) -> list[Node]:
    """The nodes above a node or a seq, from its root down. Empty if the checkpoint does not stand on it."""
    first, last = (target, target) if isinstance(target, int) else (target.first_seq, target.last_seq)
    # Seq ranges can overlap, since a host's edits part view order from seq order.
    waiting: list[tuple[Node, list[Node]]] = [(root, []) for root in reversed(_roots(reading))]
    while waiting:
        node, above = waiting.pop()
        if node == target:
            return above
        if node.first_seq <= first and last <= node.last_seq:
            if any(source.seq == target for source in node.sources):
                return [*above, node]
            waiting += ((reading.node(child), [*above, node]) for child in reversed(node.children))
    return []


def _roots(reading: Reading) -> Sequence[Node]:
    checkpoint = reading.current
    return checkpoint.roots if checkpoint else ()
