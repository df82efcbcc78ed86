"""The page's questions about one session. A request names one in `ask`, and every answer is bounded."""

import sys
from collections.abc import Callable

from backscroll.errors import InvalidInput, NotFound
from backscroll.explorer.arguments import number, string
from backscroll.explorer.dag import nodes_over, path_to
from backscroll.explorer.left_out import left_out
from backscroll.explorer.marks import marked
from backscroll.explorer.rows import PAGE_ROWS, Json, event_line, node_line, page_of, paged
from backscroll.history.fold import one_line
from backscroll.history.nodes import Source
from backscroll.history.view import Checkpoint
from backscroll.recall.expand import PAGE_CHARS, expand
from backscroll.recall.masks import Mask
from backscroll.recall.query import Query
from backscroll.recall.search import search
from backscroll.recall.snippets import locate
from backscroll.sessions import pins
from backscroll.store.events import EventRow, State
from backscroll.store.index import Scope
from backscroll.store.overview import Overview
from backscroll.store.session import SessionStore

_MOST_BARS = 240
_MOST_HITS = 100
_MOST_ANCESTORS = 8
_PIN_CHARS = 400


def answer(store: SessionStore, request: Json) -> Json:
    """Reads only. The caller holds the transaction."""
    try:
        if not isinstance(request, dict) or (ask := string(request, "ask")) not in _ANSWERS:
            raise InvalidInput(f"a request is an object whose `ask` is one of {', '.join(_ANSWERS)}")
        store.check_log()
        return _ANSWERS[ask](store, request)
    except (InvalidInput, NotFound) as error:
        return {"error": str(error)}


def _overview(store: SessionStore, request: Json) -> Json:
    events, tokens = Overview(store.db, store.id).totals()
    checkpoint, in_view = store.graph.current(), store.events.in_view()
    stubbed = store.clearings.stubbed({row.clearing for row in in_view if row.clearing})
    shown = sum(stubbed.get(row.seq, row).tokens for row in in_view)
    return {
        "session": store.name,
        "events": events,
        "tokens": tokens,
        "last": max(0, store.row().next_seq - 1),
        "viewTokens": shown + (checkpoint.tokens if checkpoint else 0),
        "clearedTokens": sum(clearing.saved for clearing in store.clearings.history()),
        "checkpoint": checkpoint and checkpoint.id,
        "compactions": len(store.graph.history()),
        "pins": [{**vars(pin), "text": one_line(pin.text, _PIN_CHARS)} for pin in pins.listed(store)],
    }


def _timeline(store: SessionStore, request: Json) -> Json:
    first, last = number(request, "first"), number(request, "last")
    if last < first:
        raise InvalidInput("`last` is before `first`")
    step = (last - first) // _MOST_BARS + 1
    bars = [bar._asdict() for bar in Overview(store.db, store.id).bars(first, last, step)]
    return {"first": first, "last": last, "step": step, "bars": bars, "nodes": nodes_over(store, first, last)}


def _view(store: SessionStore, request: Json) -> Json:
    """In the order in which the model reads it."""
    rows, current = store.events.in_view(), store.graph.current()
    checkpoint = current and Mask(store).checkpoint(current)
    pinned, live = ([row for row in rows if row.state == state] for state in (State.PINNED, State.LIVE))
    items: list[EventRow | Checkpoint] = [*pinned, checkpoint, *live] if checkpoint else [*rows]
    return paged(
        items,
        number(request, "offset", 0),
        lambda item: _checkpoint_line(item) if isinstance(item, Checkpoint) else event_line(store, item),
    )


def _events(store: SessionStore, request: Json) -> Json:
    """A page of the whole log: at `offset`, or else the one that holds `seq`."""
    overview = Overview(store.db, store.id)
    offset = number(request, "offset", overview.count_before(number(request, "seq", 0)) // PAGE_ROWS * PAGE_ROWS)
    rows = [event_line(store, store.event_row(seq)) for seq in overview.seqs(offset, PAGE_ROWS)]
    return page_of(rows, offset, overview.totals()[0])


def _event(store: SessionStore, request: Json) -> Json:
    row = store.event_row(number(request, "seq"))
    whole = expand(store, seq=row.seq, chars=sys.maxsize)
    before = next(store.events.between(last=row.seq - 1, newest_first=True), None)
    after = next(store.events.between(row.seq + 1), None)
    path = path_to(store, row.seq) if row.state == State.COVERED else []
    mask = Mask(store)
    return {
        **event_line(store, row),
        "text": _text_page(whole.text, request),
        "path": [node_line(mask, node) for node in path[-_MOST_ANCESTORS:]],
        "original": whole.seq,
        "shown": mask.text(store.shown([row])[0].content.text)[:PAGE_CHARS] if row.clearing else None,
        "before": before and before.seq,
        "after": after and after.seq,
    }


def _node(store: SessionStore, request: Json) -> Json:
    node, mask = store.node(string(request, "id")), Mask(store)

    def line(part: str | Source) -> Json:
        if isinstance(part, str):
            return node_line(mask, store.node(part))
        return event_line(store, store.event_row(part.seq), part.start)

    parts: list[str | Source] = [*node.children, *node.sources]
    return {
        **node_line(mask, node),
        "text": _text_page(mask.text(node.text), request),
        "path": [node_line(mask, above) for above in path_to(store, node)[-_MOST_ANCESTORS:]],
        "sources": paged(parts, number(request, "offset", 0), line),
    }


def _checkpoint(store: SessionStore, request: Json) -> Json:
    checkpoint, mask = _checkpoint_named(store, request), Mask(store)
    return {
        **_checkpoint_line(checkpoint),
        "text": _text_page(checkpoint.text, request),
        "sources": paged(checkpoint.roots, number(request, "offset", 0), lambda root: node_line(mask, root)),
    }


def _search(store: SessionStore, request: Json) -> Json:
    query = Query.parse(text := string(request, "query"))
    hits = search(store, text, Scope(), _MOST_HITS)
    rows, mask = [], Mask(store)
    for hit in hits:
        # A list shows only the start of a snippet, so the match is moved there.
        start = max(0, locate(hit.snippet, query)[0] - 40)
        line = node_line(mask, store.node(hit.node)) if hit.node else event_line(store, store.event_row(hit.seq))
        rows.append({**line, "pieces": marked("…" * bool(start) + hit.snippet[start:], query)})
    return {"rows": rows, "more": len(hits) == _MOST_HITS, "stoppedAt": hits.scan_stopped_at}


def _compactions(store: SessionStore, request: Json) -> Json:
    clearings = [{**row.report, "created": row.created} for row in store.clearings.history()]
    reports = sorted([*_reports(store), *clearings], key=lambda report: report["created"])
    return paged(reports[::-1], number(request, "offset", 0), dict)


def _compaction(store: SessionStore, request: Json) -> Json:
    checkpoint = _checkpoint_named(store, request)
    report = next((report for report in _reports(store) if report["compaction"] == checkpoint.id), None)
    if report is None:
        raise NotFound("that compaction was undone when its events were retracted")
    seqs = Overview(store.db, store.id).covered_by(checkpoint.id)
    rows = store.events.among(seqs)
    left = left_out(store, [rows[seq] for seq in seqs], checkpoint.text, number(request, "offset", 0))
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


def _text_page(text: str, request: Json) -> Json:
    """The page that holds the character `at`, or else the best match of `query`."""
    query = Query.parse(string(request, "query", ""))
    at = number(request, "at", locate(text, query)[0] if query.literal else 0)
    if at > len(text):
        raise InvalidInput(f"`at` is outside the text, which has {len(text):,} characters")
    offset = at - at % PAGE_CHARS
    pieces = marked(text, query, offset, offset + PAGE_CHARS)
    return {"pieces": pieces, "offset": offset, "size": PAGE_CHARS, "total": len(text)}


_ANSWERS: dict[str, Callable[[SessionStore, Json], Json]] = {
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
