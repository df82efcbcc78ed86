"""A session as its model sees it, worked out only as far as one request needs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from backscroll.engine.calibration import Calibration
from backscroll.engine.sizing import LastShape, Sized, sized
from backscroll.errors import ContextTooSmall
from backscroll.explorer.kept import Kept
from backscroll.history.events import Event
from backscroll.history.view import View, weigh
from backscroll.recall.masks import Mask
from backscroll.record import pins
from backscroll.record.record import Record
from backscroll.store.clearings import Stubbed
from backscroll.store.events import EventRow, State
from backscroll.store.overview import Overview
from backscroll.store.session import SessionStore
from backscroll.view.rendering import with_pins


class Shortened(NamedTuple):
    how: Literal["cleared", "cut"]  # to a stub; or folded to its head and tail
    text: str
    tokens: int


class Seen:
    """Use it within one transaction."""

    def __init__(self, store: SessionStore) -> None:
        self.store, self.mask = store, Mask(store)

    @property
    def tokens(self) -> int:
        if self._sized:
            return self._sized.tokens
        # No view was written here, so nothing is folded, and the rows tell the size without their text.
        store, rows = self.store, self.store.events.in_view()
        opening = View.of(store.system_prompt(), store.graph.current(), ())
        if store.row().log is None:  # a host's log holds the pins as an event
            opening = with_pins(opening, pins.shown(store, None).text, store.format)
        live = sum(self._stubs.get(row.seq, row).tokens for row in rows if row.state == State.LIVE)
        return weigh(opening.pinned) + opening.checkpoint_tokens + live + store.tool_tokens

    @cached_property
    def kept(self) -> Kept:
        current = self.store.graph.current()
        return Kept(self.store, self.mask.checkpoint(current).text if current else "")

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
        return Overview(self.store.db, self.store.id).copies()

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
