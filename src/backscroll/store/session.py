"""All that is stored for one session."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from backscroll.errors import InvalidInput, NotFound
from backscroll.formats import format_named
from backscroll.formats.logs.frames import read_frames
from backscroll.history.events import Event, Message, Origin
from backscroll.history.nodes import Node
from backscroll.history.view import View
from backscroll.limits import SEQ_LIMIT
from backscroll.redaction import mask_shapes, redact
from backscroll.store import blobs, sessions
from backscroll.store.cache import SummaryCache
from backscroll.store.clearings import Clearings
from backscroll.store.connection import Connection
from backscroll.store.events import EVENT_LOOKUPS, EventRow, Events, State
from backscroll.store.graph import STANDING_NODE, Graph
from backscroll.store.pins import Pins
from backscroll.store.read_ahead import Item, batches, holding
from backscroll.store.state import StateKey, T
from backscroll.store.vectors import Vectors

LATER_PROMPT = "later prompt"  # a fact


class SessionStore:
    def __init__(self, db: Connection, row: sessions.SessionRow) -> None:
        self.db = db
        self.semantic_model: str | None = None  # set by a front door whose searches go by meaning too
        self.is_foreign = False  # it is read on behalf of another session
        self.reader_redact: bool | None = None  # False if that reader has turned masking off
        self.point_at(row)

    def point_at(self, row: sessions.SessionRow) -> None:
        db, self.id, self.name = self.db, row.id, row.name
        self.format = format_named(row.format)
        self.events = Events(db, row.id)
        self.graph = Graph(db, row.id)
        self.clearings = Clearings(db, row.id)
        self.index = db.dialect.search_index(db, row.id)
        self.vectors = Vectors(db, row.id)
        self.cache = SummaryCache(db, row.id)
        self.facts = sessions.Facts(db, row.id)
        self.pins = Pins(self.facts)
        self._frame: tuple[int, dict[int, Message]] = (-1, {})  # the last one read from a host's log

    def row(self) -> sessions.SessionRow:
        row = sessions.find(self.db, self.name)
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

    def get(self, key: StateKey[T]) -> T:
        return key.parse(self.facts.get(key.name))

    def put(self, key: StateKey[T], value: T) -> None:
        self.facts.set(key.name, key.dump(value))

    def exists(self) -> bool:
        row = sessions.find(self.db, self.name)
        return row is not None and row.id == self.id

    def change(self, **columns: Any) -> None:
        """Set fields of its row."""
        sessions.change(self.db, self.row(), **columns)

    def advance(self, next_seq: int) -> None:
        """After any change to the view, so that other handles read it again."""
        self.change(next_seq=next_seq, revision=self.row().revision + 1, updated=time.time())

    def event_row(self, seq: int) -> EventRow:
        row = self.events.get(seq)
        if row is None:
            last = self.row().next_seq - 1
            known = f"its seqs end at {last}" if last >= 0 else "it is empty"
            cause = f"session {self.name!r} has no event with seq {seq}; {known}"
            raise NotFound(cause).worded_as("error.no_event", seq=str(seq))
        return row

    def ahead(self, items: Iterable[Item], number_of: Callable[[Item], int | None], first: int) -> Iterator[Item]:
        """The items, for a loop that reads the event or node with each one's number, and changes none.

        From a server those come in batches. `first` is how many the loop is likely to need.
        """
        if not self.db.dialect.is_remote:
            yield from items
            return
        base, _ = sessions.id_range(self.id)
        for batch in batches(items, first):
            numbers = {number for number in map(number_of, batch) if number is not None}
            events = [base + number for number in numbers if number < SEQ_LIMIT]
            nodes = [base + number for number in numbers if number >= SEQ_LIMIT]
            with holding(self.db, {**dict.fromkeys(EVENT_LOOKUPS, events), STANDING_NODE: nodes}):
                yield from batch

    def message(self, row: EventRow) -> Message:
        return self._unpacked(row, self.events.body(row.seq))

    def messages_of(self, rows: Sequence[EventRow]) -> list[Message]:
        bodies = self.events.bodies(row.seq for row in rows) if rows else {}
        return [self._unpacked(row, bodies.get(row.seq)) for row in rows]

    def _unpacked(self, row: EventRow, body: bytes | None) -> Message:
        if body is None and row.frame is not None:
            return self._logged(row.seq, row.frame)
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
        """Each under its own seq, but with the text of its original if it is a host's shortened copy."""
        pairs = zip(rows, self.events.originals(rows), strict=True)
        for row, original in self.ahead(pairs, lambda pair: pair[1].seq, len(rows)):
            event = self.event(original)
            yield event if event.seq == row.seq else replace(event, seq=row.seq)

    def text(self, row: EventRow) -> str:
        spill = self.events.spill(row.seq) if row.origin == Origin.TOOL else None
        return self.format.read(self.message(row)).text if spill is None else spill

    def node(self, name: str) -> Node:
        node = self.graph.node(name) if name.isascii() else None
        if node is None:
            raise NotFound(f"session {self.name!r} has no node {name[:40]!r}; `describe` lists its nodes")
        return node

    def nodes(self, names: Sequence[str]) -> list[Node]:
        found = self.graph.named(names)
        return [found.get(name) or self.node(name) for name in names]

    def view(self, known: Sequence[Event] = ()) -> View:
        """Those of the `known` events that it still holds are not read again."""
        rows, later = self.events.in_view(), self.later_prompt()
        pinned = [self.event(row) for row in rows if row.state == State.PINNED] if later is None else later
        return View.of(
            pinned, self.graph.current(), self.shown([row for row in rows if row.state == State.LIVE], known)
        )

    def shown(self, rows: Sequence[EventRow], known: Sequence[Event] = ()) -> list[Event]:
        """The events as a view has them: with their stubs, if they are cleared."""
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

    def later_prompt(self) -> list[Event] | None:
        """The system prompt that has taken the place of the pinned events, if one has. It has no seqs."""
        if (stored := self.facts.get(LATER_PROMPT)) is None:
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
    def tool_tokens(self) -> int:
        """The estimate for the tools' definitions in a host's last request. Its figures count them."""
        return int(self.facts.get("header", {}).get("tools", 0))

    @property
    def is_redacted(self) -> bool:
        return bool(self.facts.get("redact"))

    def as_foreign(self) -> Self:
        """The session as another one may read it."""
        foreign = copy.copy(self)
        foreign.is_foreign = True
        return foreign

    def masking(self, *, for_new_party: bool = False) -> Callable[[str], str]:
        """What hides credentials in text that is derived from the session."""
        if (setting := self.facts.get("redact")) is None:
            return mask_shapes if for_new_party or (self.is_foreign and self.reader_redact is not False) else str
        return redact if setting else str

    @property
    def is_log_gone(self) -> bool:
        return (log := self.row().log) is not None and not Path(log).is_file()

    def check_log(self) -> None:
        if self.is_log_gone:
            raise NotFound(f"the log of session {self.name!r} is gone ({self.row().log}), and only it held the text")

    def forget_frame(self) -> None:
        """For when the host's log may hold other rows at the same offset."""
        self._frame = -1, {}

    def _logged(self, seq: int, offset: int) -> Message:
        self.check_log()
        log = Path(self.row().log or "")
        if self._frame[0] != offset or seq not in self._frame[1]:
            try:
                rows = next((frame.rows for frame in read_frames(log, offset)), [])
            except InvalidInput:
                rows = []
            self._frame = offset, {row["seq"]: row for row in rows if "seq" in row}
        if seq not in self._frame[1]:
            raise NotFound(f"event {seq} is no longer where it was in {log}: the log was cut or replaced")
        return self._frame[1][seq]
