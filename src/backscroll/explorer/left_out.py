"""What left the view in one compaction, and whether its checkpoint still shows it."""

from collections.abc import Sequence

from backscroll.compaction.checkpoint import ledger, names
from backscroll.compaction.masking import masked_events
from backscroll.explorer.kept import Kept
from backscroll.explorer.rows import Json, event_line, paged
from backscroll.explorer.seen import Seen
from backscroll.history.events import Event, Origin
from backscroll.history.quoting import inert
from backscroll.store.events import EventRow
from backscroll.store.session import SessionStore

_MOST_EVENTS = 1500
_MOST_CHARS = 3_000_000
_MOST_NAMES = 80


def left_out(seen: Seen, span: Sequence[EventRow], checkpoint: str, offset: int) -> Json:
    def message(row: EventRow) -> Json:
        return {**event_line(seen, row), "kept": kept.holds(row)}

    def link(name: str, seq: int) -> Json:
        return {"name": name, "seq": seq, "kept": inert(name) in shown}

    store, kept = seen.store, Kept(seen.store, checkpoint)
    shown = ledger.with_whole_paths(checkpoint)
    events = _newest(store, span)
    files = {deed.subject: deed.seq for deed in ledger.collect([], events) if deed.action in ledger.FILE_ACTIONS}
    mentions = {name: event.seq for event in events for part in event.parts for name in names.names_of(part)}
    best = list(names.collect({}, events))[:_MOST_NAMES]
    return {
        "messages": paged([row for row in span if row.origin == Origin.USER], offset, message),
        "files": [link(path, seq) for path, seq in sorted(files.items())],
        "names": [link(name, mentions[name]) for name in best],
        "unread": len(span) - len(events),
    }


def _newest(store: SessionStore, span: Sequence[EventRow]) -> Sequence[Event]:
    """As many as can be read while someone waits."""
    events, chars = [], 0
    for row in reversed(span[-_MOST_EVENTS:]):
        events.append(store.event(row))
        if (chars := chars + row.chars) > _MOST_CHARS:
            break
    return masked_events(events[::-1]) if store.is_redacted else events[::-1]
