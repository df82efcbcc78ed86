"""Answers the page's questions about one session, or all. A request names one in `ask`, and every answer is bounded."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import cache

from backscroll.compaction.checkpoint import ledger, names
from backscroll.errors import InvalidInput, NotFound
from backscroll.explorer.found import event_named, found, text_page
from backscroll.explorer.rows import (
    PAGE_ROWS,
    Json,
    event_line,
    node_line,
    nodes_over,
    number,
    page_of,
    paged,
    path_to,
    string,
)
from backscroll.explorer.seen import Kept, Seen
from backscroll.history.events import Origin
from backscroll.history.fold import one_line
from backscroll.history.nodes import Source
from backscroll.history.quoting import inert
from backscroll.history.tokens import estimate
from backscroll.history.view import Checkpoint
from backscroll.masking import OWN_READER, Reader, Reading
from backscroll.recall.across import search_across
from backscroll.recall.expand import expand
from backscroll.recall.search import Hits, search
from backscroll.recall.terms import plain
from backscroll.record import pins
from backscroll.store.events import EventRow, State
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow
from backscroll.store.state import TOOL_TOKENS

_MOST_BARS = 240
_MOST_ANCESTORS = 8
_PIN_CHARS = 400
_PINNED = re.compile(r"<pinned [^<>]*+>((?>(?:[^<]++|<(?!/?pinned[ >]))*))</pinned>")
_MOST_EVENTS = 1500
_MOST_CHARS = 3_000_000
_MOST_NAMES = 80


def answer(store: SessionStore, request: Json, reader: Reader = OWN_READER) -> Json:
    """Answer a question about one session, within the caller's reading transaction."""
    try:
        if not isinstance(request, dict) or (ask := string(request, "ask")) not in _ANSWERS:
            raise InvalidInput(f"a request is an object whose `ask` is one of {', '.join(_ANSWERS)}")
        store.check_log()
        return _ANSWERS[ask](Seen(store, reader), request)
    except (InvalidInput, NotFound) as error:
        return {"error": str(error)}


def _overview(seen: Seen, request: Json) -> Json:
    store = seen.store
    checkpoint = store.graph.current()
    return {
        **_session_line(store),
        "last": max(0, store.row().next_seq - 1),
        "viewTokens": seen.tokens,
        "toolTokens": store.get(TOOL_TOKENS),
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
    bars = [bar._asdict() for bar in store.events.bars(first, last, step)]
    for original, copy in seen.shortened_by_host(first, last):
        if copy.state in (State.LIVE, State.COVERED):
            bar = next(bar for bar in bars if bar["last"] >= original.seq)
            bar["other"] -= original.tokens
            bar[copy.state] += original.tokens
    return {"first": first, "last": last, "step": step, "bars": bars, "nodes": nodes_over(seen.reading, first, last)}


def _view(seen: Seen, request: Json) -> Json:
    """List the view in the order in which the model reads it."""
    store = seen.store
    rows, checkpoint = store.events.in_view(), seen.reading.current
    pinned, live = ([row for row in rows if row.state == state] for state in (State.PINNED, State.LIVE))
    items: list[EventRow | Json] = [*pinned, _checkpoint_line(checkpoint), *live] if checkpoint else [*rows]
    if seen.pins_message:
        items.insert(len(items) if seen.host_logs_pins else len(pinned), _pins_line(seen))
    offset = number(request, "offset", 0)
    return paged(items, offset, lambda item: event_line(seen, item) if isinstance(item, EventRow) else item)


def _pins(seen: Seen, request: Json) -> Json:
    return {**_pins_line(seen), "text": text_page(seen.pins_message, request)}


def _pins_line(seen: Seen) -> Json:
    text, when = seen.pins_message, "due" if seen.host_logs_pins else "sent"
    return {"pins": when, "tokens": estimate(text), "preview": one_line(" · ".join(_PINNED.findall(text)), 200)}


def _events(seen: Seen, request: Json) -> Json:
    """A page of the whole log: at `offset`, or else the one that holds `seq`."""
    store = seen.store
    offset = number(request, "offset", store.events.count_before(number(request, "seq", 0)) // PAGE_ROWS * PAGE_ROWS)
    rows = [event_line(seen, store.event_row(seq)) for seq in store.events.seqs(offset, PAGE_ROWS)]
    return page_of(rows, offset, store.events.totals()[0])


def _event(seen: Seen, request: Json) -> Json:
    store = seen.store
    row = store.event_row(number(request, "seq"))
    whole = expand(store, seq=row.seq, chars=sys.maxsize)
    before = next(store.events.between(last=row.seq - 1, newest_first=True), None)
    after = next(store.events.between(row.seq + 1), None)
    copy, short = seen.copy_of(row), seen.shortened(row)
    path = path_to(seen.reading, copy.seq) if copy.state == State.COVERED else []
    return {
        **event_line(seen, row),
        "text": text_page(whole.text, request),
        "path": [node_line(node) for node in path[-_MOST_ANCESTORS:]],
        "original": whole.seq,
        "shown": short and text_page(seen.reading.derived(short.text), {"at": number(request, "shownAt", 0)}),
        "before": before and before.seq,
        "after": after and after.seq,
    }


def _node(seen: Seen, request: Json) -> Json:
    store = seen.store
    node = seen.reading.node(string(request, "id"))

    def line(part: str | Source) -> Json:
        if isinstance(part, str):
            return node_line(seen.reading.node(part))
        return event_line(seen, store.event_row(part.seq), part.start)

    parts: list[str | Source] = [*node.children, *node.sources]
    return {
        **node_line(node),
        "text": text_page(node.text, request),
        "path": [node_line(above) for above in path_to(seen.reading, node)[-_MOST_ANCESTORS:]],
        "sources": paged(parts, number(request, "offset", 0), line),
    }


def _checkpoint(seen: Seen, request: Json) -> Json:
    checkpoint = _checkpoint_named(seen, request)
    return {
        **_checkpoint_line(checkpoint),
        "status": _status_of(seen, checkpoint),
        "text": text_page(checkpoint.text, request),
        "sources": paged(checkpoint.roots, number(request, "offset", 0), node_line),
    }


def _status_of(seen: Seen, checkpoint: Checkpoint) -> str:
    standing = [row.id for row in seen.store.graph.history()]
    return "undone" if checkpoint.id not in standing else "current" if checkpoint.id == standing[-1] else "superseded"


def _search(seen: Seen, request: Json) -> Json:
    def find(query: str, limit: int) -> Hits:
        return search(seen.store, query, Scope(), limit, reader=seen.reading.reader)

    query = string(request, "query")
    return {**found(query, find, lambda session: seen), "named": event_named(seen, query)}


def _compactions(seen: Seen, request: Json) -> Json:
    store = seen.store
    clearings = [{**row.report, "created": row.created} for row in store.clearings.history()]
    reports = sorted([*_reports(store), *clearings], key=lambda report: report["created"])
    return paged(reports[::-1], number(request, "offset", 0), dict)


def _compaction(seen: Seen, request: Json) -> Json:
    store = seen.store
    checkpoint = _checkpoint_named(seen, request)
    report = next((report for report in _reports(store) if report["compaction"] == checkpoint.id), None)
    if report is None:
        return {"undone": True}
    span = store.events.covered_by([checkpoint.id])[checkpoint.id]
    seqs = [row.seq for row in span]
    left = _left_out(seen, span, checkpoint.text, number(request, "offset", 0))
    return {**report, **left, "seq": checkpoint.seq, "first": min(seqs, default=None), "last": max(seqs, default=None)}


def _reports(store: SessionStore) -> list[Json]:
    history = enumerate(store.graph.history(), 1)
    return [{**row.report, "compaction": row.id, "number": nth, "created": row.created} for nth, row in history]


def _checkpoint_named(seen: Seen, request: Json) -> Checkpoint:
    if checkpoint := seen.reading.checkpoint(id := number(request, "id")):
        return checkpoint
    raise NotFound(f"session {seen.store.name!r} has no checkpoint {id}")


def _checkpoint_line(checkpoint: Checkpoint) -> Json:
    return {
        "checkpoint": checkpoint.id,
        "tokens": checkpoint.tokens,
        "first": min(root.first_seq for root in checkpoint.roots),
        "last": max(root.last_seq for root in checkpoint.roots),
        "preview": (checkpoint.summary or checkpoint.roots[-1].text or checkpoint.text)[:200],
    }


def _left_out(seen: Seen, span: Sequence[EventRow], checkpoint: str, offset: int) -> Json:
    """List what left the view in one compaction, and whether its checkpoint still shows it."""

    def message(row: EventRow) -> Json:
        return {**event_line(seen, row), "kept": kept.holds(row)}

    def link(name: str, seq: int) -> Json:
        return {"name": name, "seq": seq, "kept": inert(name) in shown}

    kept = Kept(seen.reading, checkpoint)
    shown = ledger.with_whole_paths(checkpoint)
    events = list(seen.reading.events(_newest(span)))
    files = {deed.subject: deed.seq for deed in ledger.collect([], events) if deed.action in ledger.FILE_ACTIONS}
    mentions = {name: event.seq for event in events for part in event.parts for name in names.names_of(part)}
    best = list(names.collect({}, events))[:_MOST_NAMES]
    return {
        "messages": paged([row for row in span if row.origin == Origin.USER], offset, message),
        "files": [link(path, seq) for path, seq in sorted(files.items())],
        "names": [link(name, mentions[name]) for name in best],
        "unread": len(span) - len(events),
    }


def _newest(span: Sequence[EventRow]) -> Sequence[EventRow]:
    """Pick the end of a span: as many events as can be read while someone waits."""
    rows, chars = [], 0
    for row in reversed(span[-_MOST_EVENTS:]):
        rows.append(row)
        if (chars := chars + row.chars) > _MOST_CHARS:
            break
    return rows[::-1]


def answer_about_all(stores: Sequence[SessionStore], request: Json, reader: Reader = OWN_READER) -> Json:
    """List the sessions, or search across them, within the caller's reading transactions."""
    rows = {store: store.row() for store in stores}
    words, project = plain(string(request, "filter", "")).split(), string(request, "project", "")
    chosen = [store for store, row in rows.items() if project in ("", row.project) and _has_all(row, words)]
    chosen.sort(key=lambda store: -rows[store].last_active)
    match string(request, "ask", "sessions"):
        case "sessions":
            projects = sorted({row.project for row in rows.values() if row.project})
            return {**paged(chosen, number(request, "offset", 0), _session_line), "projects": projects}
        case "searchAll":
            return _search_all(chosen, string(request, "query"), reader)
    raise InvalidInput("with no session in the address, `ask` is sessions or searchAll")


def _session_line(store: SessionStore) -> Json:
    events, tokens = store.events.totals()
    return {**_labels(store), "format": store.format.name, "events": events, "tokens": tokens}


def _labels(store: SessionStore) -> Json:
    row = store.row()
    return {
        "session": row.name, "title": Reading(store).title, "project": row.project, "parent": row.parent,
        "started": row.started, "updated": row.last_active,
    }  # fmt: skip


def _has_all(row: SessionRow, words: list[str]) -> bool:
    labels = plain(" ".join(filter(None, [row.title, row.project, row.name, row.format]))) if words else ""
    return all(word in labels for word in words)


def _search_all(stores: Sequence[SessionStore], query: str, reader: Reader) -> Json:
    # Where two databases have a session of one name, the page can open only one of them.
    named = {store.name: store for store in reversed(stores)}
    openable = [store for store in stores if named[store.name] is store]
    problems: set[str] = set()

    def find(text: str, limit: int) -> Hits:
        hits, failures = search_across(openable, text, Scope(), limit, reader=reader)
        problems.update(failures)
        return hits

    answer = found(query, find, cache(lambda name: Seen(named[name])))
    labels = {row["session"]: _labels(named[row["session"]]) for row in answer["rows"]}
    return {**answer, "sessions": list(labels.values()), "problems": sorted(problems)[:5]}


_ANSWERS: dict[str, Callable[[Seen, Json], Json]] = {
    "overview": _overview,
    "timeline": _timeline,
    "view": _view,
    "pins": _pins,
    "events": _events,
    "event": _event,
    "node": _node,
    "checkpoint": _checkpoint,
    "search": _search,
    "compactions": _compactions,
    "compaction": _compaction,
}
