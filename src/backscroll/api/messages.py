"""The part of a session that adds messages to its record, takes them back and lists them."""

import time as clock
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from backscroll.engine.stored import OpenSession
from backscroll.errors import InvalidInput
from backscroll.formats.base import Format
from backscroll.formats.wire.sdk_objects import messages_in
from backscroll.history.events import Entry, Message
from backscroll.history.times import plausible, seconds_of
from backscroll.record.reconcile.sync import sync

Given = Mapping[str, Any] | BaseModel  # JSON, or an object of the OpenAI or Anthropic SDK


class SessionMessages:
    """The methods of `AsyncSession` that need no window and no model."""

    def __init__(self, session: OpenSession) -> None:
        self._session, self._record, self._store = session, session.record, session.record.store

    @property
    def id(self) -> str:
        return self._store.name

    async def append(self, message: Given, *, time: datetime | None = None) -> int:
        """Add one message, or all that a response holds, and return the newest seq. Its `time` is now, by default."""
        seqs = await self.extend([message], time=time)
        return seqs[-1] if seqs else await self._session.read(lambda: self._store.row().next_seq - 1)

    async def extend(self, messages: Iterable[Given], *, time: datetime | None = None) -> list[int]:
        """Add all of the messages, or on an error none."""
        entries = _entries(messages, self._store.format, seconds_of(time, "time"))
        return await self._session.write(lambda: self._record.add(entries))

    async def sync(self, messages: Iterable[Given]) -> list[int]:
        """Take the conversation: add what is new, and retract from any edit. Dropping its oldest messages is none."""
        entries = _entries(messages, self._store.format)
        return await self._session.write(lambda: sync(self._record, entries))

    async def retract(self, seq: int) -> None:
        """Take this event and all later ones out of the conversation. `expand` still returns them."""

        def retract() -> None:
            self._record.drop(self._store.event_row(seq).seq)

        await self._session.write(retract)

    async def pop(self) -> Message | None:
        """Retract the newest message, and return it."""

        def pop() -> Message | None:
            for row in self._store.events.unretracted(limit=1):
                self._record.retract(row.seq)
                return self._store.message(row)
            return None

        return await self._session.write(pop)

    async def clear(self) -> None:
        """Retract every message, and those of any earlier conversation."""
        await self._session.write(lambda: self._record.drop(0))

    async def messages(self, *, limit: int | None = None) -> list[Message]:
        """The original messages, compacted or not, less those retracted: all, or the newest `limit`."""
        return await self._session.read(lambda: self._store.messages(limit))


def _entries(messages: Iterable[Given], format: Format, seconds: float | None = None) -> list[Entry]:
    if isinstance(messages, str | Mapping | BaseModel):
        raise InvalidInput("expected a list of messages; `append` takes a single one, or a response")
    entries: list[Entry] = []
    if (seconds := clock.time() if seconds is None else plausible(seconds)) is None:
        raise InvalidInput("time must be after 1970 and before 2984")
    for index, given in enumerate(messages):
        try:
            entries += (Entry(message, time=seconds) for message in messages_in(given, format))
        except InvalidInput as error:
            raise InvalidInput(f"message {index}: {error}") from None
    return entries
