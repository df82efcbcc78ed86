"""A session as its model sees it, worked out only as far as one request needs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from backscroll.engine.calibration import Calibration
from backscroll.engine.sizing import LastShape, Sized, sized
from backscroll.errors import ContextTooSmall
from backscroll.history.events import Event, Origin
from backscroll.history.view import View, weigh
from backscroll.masking import OWN_READER, Reader, Reading
from backscroll.record import pins
from backscroll.record.record import Record
from backscroll.store.clearings import Stubbed
from backscroll.store.events import EventRow, State
from backscroll.store.session import SessionStore
from backscroll.store.state import TOOL_TOKENS
from backscroll.view.rendering import with_pins

_TELLING_CHARS = 30  # a shorter message, such as "yes", can stand in any text by chance


class Kept:
    """Tells which of the user's messages a checkpoint shows. Ours names their seqs; a host's is searched for words."""

    def __init__(self, reading: Reading, checkpoint: str) -> None:
        self._reading, self._checkpoint = reading, checkpoint

    def holds(self, row: EventRow) -> bool:
        if f'<said seq="{row.seq}"' in self._checkpoint:
            return True
        said = "".join(passage.text for passage in self._reading.passages_of(row) if passage.origin is Origin.USER)
        words = said.split()
        if len(line := " ".join(words)) >= _TELLING_CHARS:
            return line in self._one_line
        spelt = r"\s+".join(map(re.escape, words))
        as_a_quote = rf'^(?:user: |[ \t]*[-*>] )?{spelt}[ \t\r]*$|["“「]{spelt}["”」]'
        return bool(words and re.search(as_a_quote, self._checkpoint, re.MULTILINE))

    @cached_property
    def _one_line(self) -> str:
        return " ".join(self._checkpoint.split())


class Shortened(NamedTuple):
    how: Literal["cleared", "cut"]  # to a stub; or folded to its head and tail
    text: str
    tokens: int


class Seen:
    """A session as its model sees it. Use it within one transaction."""

    def __init__(self, store: SessionStore, reader: Reader = OWN_READER) -> None:
        self.store, self.reading = store, Reading(store, reader)

    @property
    def tokens(self) -> int:
        if self._sized:
            return self._sized.tokens
        # No view was written here, so nothing is folded, and the rows tell the size without their text.
        store, rows = self.store, self.store.events.in_view()
        opening = View.of(store.system_prompt(), store.graph.current(), ())
        if not self.host_logs_pins:
            opening = with_pins(opening, pins.shown(store, None).text, store.format)
        live = sum(self._stubs.get(row.seq, row).tokens for row in rows if row.state == State.LIVE)
        return weigh(opening.pinned) + opening.checkpoint_tokens + live + store.get(TOOL_TOKENS)

    @cached_property
    def host_logs_pins(self) -> bool:
        """Whether the pins' message is an event of a host's log. A host with a follower has us write its requests."""
        log = self.store.row().log
        return log is not None and self.store.format.follower(Path(log), self.store.name) is None

    @cached_property
    def pins_message(self) -> str:
        """The message of pins that the next request has, unless an event in the view is that very message."""
        if self._sized:
            text = "".join(event.parts[0].text for event in self._sized.view.pinned if event.seq < 0)
        else:
            text = pins.shown(self.store, None).text
        if text and self.host_logs_pins:
            hosts = (row for row in self.store.events.in_view() if row.origin == Origin.HOST)
            if any(self.store.text(row).startswith(text) for row in hosts):
                return ""
        return self.reading.derived(text)

    @cached_property
    def kept(self) -> Kept:
        current = self.reading.current
        return Kept(self.reading, current.text if current else "")

    def shortened(self, row: EventRow) -> Shortened | None:
        """What stands for the event in the view, if that is not the event itself."""
        if (row := self.copy_of(row)).state != State.LIVE:
            return None
        if cut := self._cuts.get(row.seq):
            return Shortened("cut", cut.content.text, cut.tokens)
        if stub := self._stubs.get(row.seq) if row.clearing else None:
            return Shortened("cleared", self.store.format.read(stub.message).text, stub.tokens)
        if row.original is not None:
            return Shortened("cleared", self.store.event(row).content.text, row.tokens)
        return None

    def copy_of(self, row: EventRow) -> EventRow:
        """A host's latest shortened copy of the event, or else the event itself."""
        while row.state == State.REPLACED and row.seq in self._copies:
            row = self.store.event_row(self._copies[row.seq])
        return row

    def shortened_by_host(self, first: int, last: int) -> Iterator[tuple[EventRow, EventRow]]:
        """Each such event in a stretch, with its latest copy."""
        rows = self.store.events.among(seq for seq in self._copies if first <= seq <= last)
        return ((row, self.copy_of(row)) for row in rows.values() if row.state == State.REPLACED)

    @cached_property
    def _copies(self) -> dict[int, int]:
        return self.store.events.copies()

    @cached_property
    def _stubs(self) -> dict[int, Stubbed]:
        return self.store.clearings.stubbed({row.clearing for row in self.store.events.in_view() if row.clearing})

    @cached_property
    def _sized(self) -> Sized | None:
        if terms := LastShape(self.store).load():
            with suppress(ContextTooSmall):  # the system prompt has grown since
                return sized(self.store, Record(self.store).view(), Calibration(self.store), terms)
        return None

    @cached_property
    def _cuts(self) -> dict[int, Event]:
        if not (self._sized and self._sized.sendable):
            return {}
        pairs = zip(self._sized.view.live, self._sized.sendable.live, strict=True)
        return {sent.seq: sent for whole, sent in pairs if sent is not whole and sent.parts != whole.parts}
