"""The interface to all that is stored for one session."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from backscroll.errors import NotFound
from backscroll.formats import format_named
from backscroll.history.events import Event, Message, Origin, Passage
from backscroll.history.nodes import Node
from backscroll.history.view import View
from backscroll.store import blobs, erasing
from backscroll.store.clearings import Clearings
from backscroll.store.connection import Connection
from backscroll.store.events import EventRow, Events, State
from backscroll.store.graph import Graph, SummaryCache
from backscroll.store.index import Phrase
from backscroll.store.location import Location
from backscroll.store.sessions import Facts, SessionRow, Sessions
from backscroll.store.state import REDACT, StateKey, T
from backscroll.store.vectors import Vectors

_LATER_PROMPT = "later prompt"  # not a `StateKey`, whose validation refuses the lone surrogates that a message may hold


class PinRow(NamedTuple):
    id: int
    created: float
    seq: int | None = None
    hash: str = ""  # the event's: a host whose log was cut gives its seq to another
    note: str = ""


@dataclass(frozen=True)
class _PinList:
    last_id: int = 0
    rows: tuple[PinRow, ...] = ()


_PINS = StateKey("pins", _PinList, _PinList())


class Pins:
    """A session's pins. They are few and are read together, so they are one value of its state."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def all(self) -> list[PinRow]:
        """List the pins, oldest first."""
        return list(self._facts.read(_PINS).rows)

    def last_id(self) -> int:
        """Return the newest id, or 0 if nothing was ever pinned. An id is never used again."""
        return self._facts.read(_PINS).last_id

    def add(self, row: PinRow) -> None:
        self._facts.write(_PINS, _PinList(row.id, (*self.all(), row)))

    def remove(self, id: int) -> None:
        self._facts.write(_PINS, _PinList(self.last_id(), tuple(row for row in self.all() if row.id != id)))


class SessionStore:
    """One session's rows, text and state. The text is exact: `backscroll.masking` gives it as it may be shown."""

    def __init__(self, db: Connection, row: SessionRow) -> None:
        self.db, self.sessions = db, Sessions(db)
        self.point_at(row)

    def point_at(self, row: SessionRow) -> None:
        db, self.id, self.name = self.db, row.id, row.name
        self.format = format_named(row.format)
        self.events = Events(db, row.id)
        self.graph = Graph(db, row.id)
        self.clearings = Clearings(db, row.id)
        self.index = db.dialect.search_index(db, row.id)
        self.vectors = Vectors(db, row.id)
        self.cache = SummaryCache(db, row.id)
        self._facts = Facts(db, row.id)
        self.pins = Pins(self._facts)
        self._frame: tuple[int, dict[int, Message]] = (-1, {})  # the last one read from a host's log

    def row(self) -> SessionRow:
        row = self.sessions.find(self.name)
        if row is None or row.id != self.id:
            raise NotFound(f"session {self.name!r} has been forgotten").worded_as("error.forgotten")
        return row

    def reading(self) -> AbstractContextManager[None]:
        return self.db.reading()

    def writing(self) -> AbstractContextManager[None]:
        return self.db.writing()

    @property
    def is_read_only(self) -> bool:
        return self.db.is_read_only

    @property
    def location(self) -> Location:
        return self.db.location

    def on_rollback(self, undo: Callable[[], None]) -> None:
        self.db.on_rollback(undo)

    def get(self, key: StateKey[T]) -> T:
        return self._facts.read(key)

    def put(self, key: StateKey[T], value: T) -> None:
        self._facts.write(key, value)

    def relative(self, name: str) -> "SessionStore | None":
        """Open another session of the same database, if there is one of that name."""
        row = self.sessions.find(name)
        return row and SessionStore(self.db, row)

    def exists(self) -> bool:
        row = self.sessions.find(self.name)
        return row is not None and row.id == self.id

    def change(self, **columns: Any) -> None:
        """Set fields of the session's row."""
        self.sessions.change(self.row(), **columns)

    def advance(self, next_seq: int) -> None:
        """Note a change to the view, so that other handles read it again."""
        self.change(next_seq=next_seq, revision=self.row().revision + 1, updated=time.time())

    def erase_from(self, seq: int) -> None:
        """Delete the events from a seq on, and the dropped checkpoints with their nodes."""
        erasing.erase_from(self.db, self.id, seq)

    def erase_index(self) -> None:
        self.index.erase_sessions(self.db, [self.id])

    def event_row(self, seq: int) -> EventRow:
        row = self.events.get(seq)
        if row is None:
            last = self.row().next_seq - 1
            known = f"its seqs end at {last}" if last >= 0 else "it is empty"
            cause = f"session {self.name!r} has no event with seq {seq}; {known}"
            raise NotFound(cause).worded_as("error.no_event", seq=str(seq))
        return row

    def message(self, row: EventRow) -> Message:
        return self._unpacked(row, self.events.body(row.seq))

    def messages_of(self, rows: Sequence[EventRow]) -> list[Message]:
        bodies = self.events.bodies(row.seq for row in rows) if rows else {}
        return [self._unpacked(row, bodies.get(row.seq)) for row in rows]

    def each_message(self, rows: Sequence[EventRow]) -> Iterator[Message]:
        """Read the messages of any number of rows, a batch at a time."""
        return (self._unpacked(row, body) for row, body, _ in self.events.with_blobs(rows))

    def passages(self, rows: Sequence[EventRow]) -> Iterator[tuple[Passage, ...]]:
        """Read each event's whole text, cut where its origin changes, a batch at a time."""
        for row, body, spill in self.events.with_blobs(rows):
            if spill is not None and row.origin == Origin.TOOL:
                yield (Passage(Origin.TOOL, 0, blobs.unpack(spill)),)
            else:
                yield self.format.read(self._unpacked(row, body)).followed_by(blobs.unpack(spill) if spill else "")

    def passages_of(self, row: EventRow) -> tuple[Passage, ...]:
        """A tool's spill is its whole text. Any other event's is the text of its documents, which follows its own."""
        spill = None if row.origin == Origin.ASSISTANT else self.events.spill(row.seq)
        if row.origin == Origin.TOOL and spill is not None:
            return (Passage(Origin.TOOL, 0, spill),)
        return self.format.read(self.message(row)).followed_by(spill or "")

    def _unpacked(self, row: EventRow, body: bytes | None) -> Message:
        if body is None and row.frame is not None:
            return self._logged(row, row.frame)
        if body is None:
            raise NotFound(f"the text of event {row.seq} is missing; run `backscroll doctor`")
        message: Message = blobs.unpack(body)
        return message

    def event(self, row: EventRow) -> Event:
        return self._event(row, self.message(row))

    def _event(self, row: EventRow, message: Message) -> Event:
        return Event(row.seq, message, self.format.read(message), row.tokens, row.hash, time=row.time)

    def event_rows(self, seqs: Sequence[int]) -> list[EventRow]:
        rows = self.events.among(seqs)
        return [rows.get(seq) or self.event_row(seq) for seq in seqs]

    def whole_events(self, rows: Sequence[EventRow]) -> Iterator[Event]:
        """Read events, each under its own seq, but with the text of its original if it is a host's shortened copy."""
        originals = self.events.originals(rows)
        for row, original, message in zip(rows, originals, self.each_message(originals), strict=True):
            event = self._event(original, message)
            yield event if event.seq == row.seq else replace(event, seq=row.seq)

    def text(self, row: EventRow) -> str:
        return "".join(passage.text for passage in self.passages_of(row))

    def node(self, name: str) -> Node:
        node = self.graph.node(name) if name.isascii() else None
        if node is None:
            raise NotFound(f"session {self.name!r} has no node {name[:40]!r}; `describe` lists its nodes")
        return node

    def nodes(self, names: Sequence[str]) -> list[Node]:
        found = self.graph.named(names)
        return [found.get(name) or self.node(name) for name in names]

    def view(self, known: Sequence[Event] = ()) -> View:
        """Read the view. Those of the `known` events that it still holds are not read again."""
        rows, later = self.events.in_view(), self.later_prompt()
        pinned = [self.event(row) for row in rows if row.state == State.PINNED] if later is None else later
        return View.of(
            pinned, self.graph.current(), self.shown([row for row in rows if row.state == State.LIVE], known)
        )

    def shown(self, rows: Sequence[EventRow], known: Sequence[Event] = ()) -> list[Event]:
        """Read events as a view has them: with their stubs, if they are cleared."""
        stubbed = self.clearings.stubbed({row.clearing for row in rows if row.clearing})
        held = {(event.seq, event.hash, event.time): event for event in known if not event.is_cleared}
        events = {row.seq: held.get((row.seq, row.hash, row.time)) for row in rows}
        for row in rows:
            if row.clearing and (short := stubbed.get(row.seq)):
                content = self.format.read(short.message)
                events[row.seq] = Event(row.seq, short.message, content, short.tokens, short.hash, is_cleared=True)
        unread = [row for row in rows if events[row.seq] is None]
        events.update((row.seq, self._event(row, m)) for row, m in zip(unread, self.messages_of(unread), strict=True))
        return list(filter(None, events.values()))

    def system_prompt(self) -> list[Event]:
        later = self.later_prompt()
        return [self.event(row) for row in self.events.pinned()] if later is None else later

    @property
    def later_prompt_rows(self) -> list[list[Any]] | None:
        """Each message of the later prompt, with its tokens and its hash in hexadecimal."""
        rows: list[list[Any]] | None = self._facts.get(_LATER_PROMPT)
        return rows

    @later_prompt_rows.setter
    def later_prompt_rows(self, rows: list[list[Any]] | None) -> None:
        self._facts.set(_LATER_PROMPT, rows)

    def later_prompt(self) -> list[Event] | None:
        """The system prompt that has taken the place of the pinned events, if one has. It has no seqs."""
        if (stored := self.later_prompt_rows) is None:
            return None
        return [
            Event(-1, message, self.format.read(message), tokens, bytes.fromhex(hash))
            for message, tokens, hash in stored
        ]

    def messages(self, limit: int | None = None) -> list[Message]:
        """The conversation as it stands, under its latest system prompt: all, or the newest `limit`."""
        rows, later = self.events.unretracted(limit), self.later_prompt()
        if later is None:
            return self.messages_of(rows)
        messages = [event.message for event in later] + self.messages_of([r for r in rows if r.state != State.PINNED])
        return messages if limit is None else messages[max(len(messages) - limit, 0) :]

    @property
    def is_redacted(self) -> bool:
        return bool(self.get(REDACT))

    @property
    def is_log_gone(self) -> bool:
        return (log := self.row().log) is not None and not Path(log).is_file()

    def check_log(self) -> None:
        if self.is_log_gone:
            raise NotFound(f"the log of session {self.name!r} is gone ({self.row().log}), and only it held the text")

    def forget_frame(self) -> None:
        """Drop the frame that was read last, since the host's log may now hold other rows at its offset."""
        self._frame = -1, {}

    def _logged(self, row: EventRow, frame: int) -> Message:
        self.check_log()
        log, seq = Path(self.row().log or ""), row.seq
        if self._frame[0] != frame or seq not in self._frame[1]:
            self._frame = frame, self.format.events_at(log, self.name, frame, seq, row.hash)
        if seq not in self._frame[1]:
            raise NotFound(f"event {seq} is no longer where it was in {log}: the log was cut or replaced")
        return self._frame[1][seq]


def with_best_entries(
    stores: Sequence[SessionStore], phrases: Sequence[Phrase], entries: int, most: int
) -> list[SessionStore]:
    """Pick the sessions of the best `entries` that hold any of the phrases: at most `most` from each database."""
    best = {
        (db, session)
        for db in {store.db for store in stores}
        for session in db.dialect.search_index.best_sessions(db, phrases, entries)[:most]
    }
    return [store for store in stores if (store.db, store.id) in best]
