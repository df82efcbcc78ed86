"""The brief: what an agent must still know after its host has compacted, written with no model.

It is made from notes on the whole conversation. Those on all but the newest events are kept, so few are read again.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from backscroll.compaction.checkpoint import state
from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.phrases import phrases_for
from backscroll.compaction.checkpoint.writer import write_brief
from backscroll.errors import InvalidInput
from backscroll.history.events import Event, Origin
from backscroll.history.nodes import Node
from backscroll.history.quoting import inert
from backscroll.history.working_state import Topic
from backscroll.masking import Mask
from backscroll.recall.outline import conversation_of
from backscroll.record import pins
from backscroll.store.events import EventRow
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey

BRIEF_CHARS = 10_000
_TOPICS = (Topic.REQUEST, Topic.GOAL, Topic.PLAN, Topic.TODOS)  # a host sends its instructions and skills again itself
_RUN_EVENTS = 128
_UNSETTLED_EVENTS = 64  # the newest are left out of the kept notes, which therefore outlast a short rewind


@dataclass(frozen=True)
class KeptNotes:
    """The notes on the first events of a conversation. They hold for as long as those events have this fingerprint."""

    events: int
    fingerprint: str
    notes: str  # as JSON, which can hold the lone surrogates that a validated string cannot


KEPT_NOTES: StateKey[KeptNotes | None] = StateKey("brief notes", KeptNotes, None)


def brief(store: SessionStore, max_chars: int = BRIEF_CHARS) -> str:
    """Write the brief, or "" for a session with no conversation. Needs a transaction, and changes nothing."""
    if type(max_chars) is not int or max_chars < 1:
        raise InvalidInput(f"max_chars must be a whole number above 0, not {max_chars!r:.40}")
    rows, mask = conversation_of(store), Mask(store)
    pinned = pins.shown(store, None).fitting
    if not (rows or pinned):
        return ""
    count, notes = _kept(store, rows)
    for run in _runs(store, rows[count:]):
        notes = notes.for_brief_after(run)
    notes = notes.with_marks(map(mask.marks, _nodes(store)))

    def original(seq: int) -> Event:
        return next(iter(mask.events(map(store.event, store.events.originals([store.event_row(seq)])))))

    in_hand = state.texts_of(notes.state, lambda value: value.topic in _TOPICS, original)
    say, seqs = phrases_for(notes.language), [row.seq for row in rows] or [0]
    date = say.up_to.format(day=notes.last_day) if notes.last_day else ""
    name = inert(json.dumps(store.name, ensure_ascii=False))
    opening = say.brief.format(session=name, first=min(seqs), last=max(seqs), date=date)
    if _length(opening) > max_chars:
        raise InvalidInput(f"max_chars is too small: the opening of this brief alone takes {_length(opening)}")
    size = max_chars // 3  # the sections count tokens
    while (length := _length(text := write_brief(opening, notes, in_hand, pinned, size))) > max_chars:
        size = int(size * min(max_chars / length, 0.97))
    return text


def keep_notes(store: SessionStore) -> None:
    """Bring the kept notes up to date, so that `brief` is quick. It opens its own transactions."""
    with store.reading():
        newer = newer_notes(store)
    if newer:
        with store.writing():
            store.put(KEPT_NOTES, newer)


def newer_notes(store: SessionStore) -> KeptNotes | None:
    """The notes to keep in the place of those that are kept, if any. Needs a transaction."""
    if store.is_read_only:
        return None
    rows = conversation_of(store)
    known, notes = _kept(store, rows)
    count, settled = known, len(rows) - _UNSETTLED_EVENTS
    for run in _runs(store, rows[known:] if settled - known >= _RUN_EVENTS else ()):
        if count + len(run) > settled:
            break
        count, notes = count + len(run), notes.for_brief_after(run)
    return KeptNotes(count, _fingerprint(store, rows[:count]), json.dumps(vars(notes))) if count > known else None


def _kept(store: SessionStore, rows: Sequence[EventRow]) -> tuple[int, Notes]:
    kept = store.get(KEPT_NOTES)
    if kept and kept.fingerprint == _fingerprint(store, rows[: kept.events]):
        return kept.events, Notes.from_json(json.loads(kept.notes))
    return 0, Notes()


def _fingerprint(store: SessionStore, rows: Sequence[EventRow]) -> str:
    events = (b"%d %b %b" % (row.seq, row.origin.encode(), row.hash) for row in rows)
    return hashlib.sha256(b"".join([bytes([store.is_redacted]), *events])).hexdigest()


def _runs(store: SessionStore, rows: Sequence[EventRow]) -> Iterator[list[Event]]:
    """Cut events into runs that part no call from its result. The cuts are the same whenever the notes are taken."""
    run: list[Event] = []
    waiting: set[str] = set()
    for event in Mask(store).events(store.whole_events(rows)):
        run.append(event)
        waiting = waiting.union(event.calls).difference(event.results)
        # A call that was interrupted is never answered.
        if len(run) >= _RUN_EVENTS and (not waiting or (event.origin is Origin.USER and len(run) >= 2 * _RUN_EVENTS)):
            yield run
            run, waiting = [], set()
    if run:
        yield run


def _nodes(store: SessionStore) -> Iterator[Node]:
    checkpoint = store.graph.current()
    level = list(checkpoint.roots) if checkpoint else []
    while level:
        yield from level
        level = store.nodes([child for node in level for child in node.children])


def _length(text: str) -> int:
    """The length as JavaScript counts it, which is never less than Python's."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
