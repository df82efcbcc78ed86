"""Events and nodes as lines of a list, and lists as pages."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from backscroll.history.fold import one_line
from backscroll.history.nodes import Node
from backscroll.recall.masks import Mask, preview
from backscroll.store.events import EventRow, State
from backscroll.store.session import SessionStore

Json = dict[str, Any]
T = TypeVar("T")

PAGE_ROWS = 50
_PREVIEW_CHARS = 200


def paged(items: Sequence[T], offset: int, describe: Callable[[T], Json]) -> Json:
    return page_of([describe(item) for item in items[offset : offset + PAGE_ROWS]], offset, len(items))


def page_of(rows: list[Json], offset: int, total: int) -> Json:
    return {"rows": rows, "offset": offset, "size": PAGE_ROWS, "total": total}


def event_line(store: SessionStore, row: EventRow, start: int = 0) -> Json:
    return {
        "seq": row.seq, "origin": row.origin, "tools": row.tools[:_PREVIEW_CHARS], "state": row.state,
        "cleared": row.clearing is not None and row.state == State.LIVE,
        "tokens": row.tokens, "start": start, "preview": preview(store, row, _PREVIEW_CHARS, start),
    }  # fmt: skip


def node_line(mask: Mask, node: Node) -> Json:
    return {
        "id": node.id, "kind": node.kind, "level": node.level, "first": node.first_seq, "last": node.last_seq,
        "preview": one_line(mask.text(node.text), _PREVIEW_CHARS),
    }  # fmt: skip
