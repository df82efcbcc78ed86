"""Events and nodes as lines of a list, and lists as pages."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from backscroll.explorer.seen import Seen
from backscroll.history.events import Origin
from backscroll.history.fold import one_line
from backscroll.history.nodes import Node
from backscroll.recall.masks import Mask, preview
from backscroll.store.events import EventRow, State

Json = dict[str, Any]
T = TypeVar("T")

PAGE_ROWS = 50
_PREVIEW_CHARS = 200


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
        "preview": preview(seen.store, row, _PREVIEW_CHARS, start),
    }  # fmt: skip


def node_line(mask: Mask, node: Node) -> Json:
    return {
        "id": node.id, "kind": node.kind, "level": node.level, "first": node.first_seq, "last": node.last_seq,
        "preview": one_line(mask.text(node.text), _PREVIEW_CHARS),
    }  # fmt: skip
