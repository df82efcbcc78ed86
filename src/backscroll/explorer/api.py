"""The page's questions about one session. A request names one in `ask`, and every answer is bounded."""

import sys
from collections.abc import Callable

from backscroll.errors import InvalidInput, NotFound
from backscroll.explorer.arguments import number, string
from backscroll.explorer.dag import nodes_over, path_to
from backscroll.explorer.found import found
from backscroll.explorer.left_out import left_out
from backscroll.explorer.marks import text_page
from backscroll.explorer.rows import PAGE_ROWS, Json, event_line, node_line, page_of, paged
from backscroll.explorer.seen import Seen
from backscroll.explorer.sessions import session_line
from backscroll.history.fold import one_line
from backscroll.history.nodes import Source
from backscroll.history.view import Checkpoint
from backscroll.recall.expand import expand
from backscroll.recall.masks import Mask
from backscroll.recall.search import Hits, search
from backscroll.record import pins
from backscroll.store.events import EventRow, State
from backscroll.store.index import Scope
from backscroll.store.overview import Overview
from backscroll.store.session import SessionStore

_MOST_BARS = 240
_MOST_ANCESTORS = 8
_PIN_CHARS = 400


def answer(store: SessionStore, request: Json) -> Json:
    """Reads only. The caller holds the transaction."""
    try:
        if not isinstance(request, dict) or (ask := string(request, "ask")) not in _ANSWERS:
            raise InvalidInput(f"a request is an object whose `ask` is one of {', '.join(_ANSWERS)}")
        store.check_log()
        return _ANSWERS[ask](Seen(store), request)
    except (InvalidInput, NotFound) as error:
        return {"error": str(error)}


def _overview(seen: Seen, request: Json) -> Json:
    store = seen.store
    checkpoint = store.graph.current()
    return {
        **session_line(store),
        "last": max(0, store.row().next_seq - 1),
        "viewTokens": seen.tokens,
        "toolTokens": store.tool_tokens,
        "clearedTokens": sum(clearing.saved for clearing in store.clearings.history()),
        "checkpoint": checkpoint and checkpoint.id,
        "compactions": len(store.graph.history()),
        "pins": [{**vars(pin), "text": one_line(pin.text, _PIN_CHARS)} for pin in pins.listed(store)],
    }


def _timeline(seen: Seen, request: Json) -> Json:
    store = seen.store
    first, last = number(request, "first"), number(request, "last")
    if last < first:
        raise InvalidInput("`last` is before `first`")
    step = (last - first) // _MOST_BARS + 1
    bars = [bar._asdict() for bar in Overview(store.db, store.id).bars(first, last, step)]
    for original, copy in seen.shortened_by_host(first, last):
        if copy.state in (State.LIVE, State.COVERED):
            bar = next(bar for bar in bars if bar["last"] >= original.seq)
            bar["other"] -= original.tokens
            bar[copy.state] += original.tokens
    return {"first": first, "last": last, "step": step, "bars": bars, "nodes": nodes_over(store, first, last)}


def _view(seen: Seen, request: Json) -> Json:
    """In the order in which the model reads it."""
    store = seen.store
    rows, current = store.events.in_view(), store.graph.current()
    checkpoint = current and seen.mask.checkpoint(current)
    pinned, live = ([row for row in rows if row.state == state] for state in (State.PINNED, State.LIVE))
    items: list[EventRow | Checkpoint] = [*pinned, checkpoint, *live] if checkpoint else [*rows]
    return paged(
        items,
        number(request, "offset", 0),
        lambda item: _checkpoint_line(item) if isinstance(item, Checkpoint) else event_line(seen, item),
    )


def _events(seen: Seen, request: Json) -> Json:
    """A page of the whole log: at `offset`, or else the one that holds `seq`."""
    store = seen.store
    overview = Overview(store.db, store.id)
    offset = number(request, "offset", overview.count_before(number(request, "seq", 0)) // PAGE_ROWS * PAGE_ROWS)
    rows = [event_line(seen, store.event_row(seq)) for seq in overview.seqs(offset, PAGE_ROWS)]
    return page_of(rows, offset, overview.totals()[0])


def _event(seen: Seen, request: Json) -> Json:
    store, mask = seen.store, seen.mask
    row = store.event_row(number(request, "seq"))
    whole = expand(store, seq=row.seq, chars=sys.maxsize)
    before = next(store.events.between(last=row.seq - 1, newest_first=True), None)
    after = next(store.events.between(row.seq + 1), None)
    copy, short = seen.copy_of(row), seen.shortened(row)
    path = path_to(store, copy.seq) if copy.state == State.COVERED else []
    return {
        **event_line(seen, row),
        "text": text_page(whole.text, request),
        "path": [node_line(mask, node) for node in path[-_MOST_ANCESTORS:]],
        "original": whole.seq,
        "shown": short and text_page(mask.text(short.text), {"at": number(request, "shownAt", 0)}),
        "before": before and before.seq,
        "after": after and after.seq,
    }


def _node(seen: Seen, request: Json) -> Json:
    store = seen.store
    node, mask = store.node(string(request, "id")), seen.mask

    def line(part: str | Source) -> Json:
        if isinstance(part, str):
            return node_line(mask, store.node(part))
        return event_line(seen, store.event_row(part.seq), part.start)

    parts: list[str | Source] = [*node.children, *node.sources]
    return {
        **node_line(mask, node),
        "text": text_page(mask.text(node.text), request),
        "path": [node_line(mask, above) for above in path_to(store, node)[-_MOST_ANCESTORS:]],
        "sources": paged(parts, number(request, "offset", 0), line),
    }


def _checkpoint(seen: Seen, request: Json) -> Json:
    store = seen.store
    checkpoint, mask = _checkpoint_named(store, request), seen.mask
    return {
        **_checkpoint_line(checkpoint),
        "text": text_page(checkpoint.text, request),
        "sources": paged(checkpoint.roots, number(request, "offset", 0), lambda root: node_line(mask, root)),
    }


def _search(seen: Seen, request: Json) -> Json:
    def find(query: str, limit: int) -> Hits:
        return search(seen.store, query, Scope(), limit)

    return found(string(request, "query"), find, lambda session: seen)


def _compactions(seen: Seen, request: Json) -> Json:
    store = seen.store
    clearings = [{**row.report, "created": row.created} for row in store.clearings.history()]
    reports = sorted([*_reports(store), *clearings], key=lambda report: report["created"])
    return paged(reports[::-1], number(request, "offset", 0), dict)


def _compaction(seen: Seen, request: Json) -> Json:
    store = seen.store
    checkpoint = _checkpoint_named(store, request)
    report = next((report for report in _reports(store) if report["compaction"] == checkpoint.id), None)
    if report is None:
        raise NotFound("that compaction was undone when its events were retracted")
    seqs = Overview(store.db, store.id).covered_by(checkpoint.id)
    rows = store.events.among(seqs)
    left = left_out(seen, [rows[seq] for seq in seqs], checkpoint.text, number(request, "offset", 0))
    return {**report, **left, "seq": checkpoint.seq, "first": min(seqs, default=None), "last": max(seqs, default=None)}


def _reports(store: SessionStore) -> list[Json]:
    history = enumerate(store.graph.history(), 1)
    return [{**row.report, "compaction": row.id, "number": nth, "created": row.created} for nth, row in history]


def _checkpoint_named(store: SessionStore, request: Json) -> Checkpoint:
    if checkpoint := store.graph.checkpoint(id := number(request, "id")):
        return Mask(store).checkpoint(checkpoint)
    raise NotFound(f"session {store.name!r} has no checkpoint {id}")


def _checkpoint_line(checkpoint: Checkpoint) -> Json:
    return {
        "checkpoint": checkpoint.id,
        "tokens": checkpoint.tokens,
        "first": min(root.first_seq for root in checkpoint.roots),
        "last": max(root.last_seq for root in checkpoint.roots),
        "preview": (checkpoint.summary or checkpoint.roots[-1].text)[:200],
    }


_ANSWERS: dict[str, Callable[[Seen, Json], Json]] = {
    "overview": _overview,
    "timeline": _timeline,
    "view": _view,
    "events": _events,
    "event": _event,
    "node": _node,
    "checkpoint": _checkpoint,
    "search": _search,
    "compactions": _compactions,
    "compaction": _compaction,
}
