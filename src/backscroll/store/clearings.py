"""A session's batches of stubs. They are kept as they were first sent, so that no release rewords a cached prefix."""

import json
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from backscroll.history.events import Event, Message
from backscroll.store import blobs
from backscroll.store.connection import Connection
from backscroll.store.sessions import id_range


class ClearingRow(NamedTuple):
    id: int
    checkpoint: int  # the id of the one in the view at the time, or 0
    created: float
    report: dict[str, Any]

    @property
    def saved(self) -> int:
        return int(self.report["tokens_before"] - self.report["tokens_after"])


class Stubbed(NamedTuple):
    message: Message
    tokens: int
    hash: bytes


class Clearings:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._session = db, session

    def add(self, checkpoint: int, last_seq: int, report: dict[str, Any], events: Sequence[Event] = ()) -> None:
        """A retraction at or before `last_seq` drops it. A host's log holds its own stubs, so gives no `events`."""
        body = blobs.pack([[event.seq, event.message, event.tokens, event.hash.hex()] for event in events])
        [(id,)] = self._db.execute(
            """INSERT INTO clearings (session, checkpoint, last_seq, created, report, body)
               VALUES (?, ?, ?, ?, ?, ?) RETURNING id""",
            (self._session, checkpoint, last_seq, time.time(), json.dumps(report), body),
        ).fetchall()
        ids = ((id, (self._session << 32) + event.seq) for event in events)
        self._db.executemany("UPDATE events SET clearing = ? WHERE id = ?", ids)

    def history(self) -> list[ClearingRow]:
        query = "SELECT id, checkpoint, created, report FROM clearings WHERE session = ? ORDER BY id"
        rows = self._db.execute(query, (self._session,))
        return [ClearingRow(id, checkpoint, created, json.loads(report)) for id, checkpoint, created, report in rows]

    def stubbed(self, ids: Iterable[int]) -> dict[int, Stubbed]:
        """What these batches made of their events, by seq."""
        query = "SELECT body FROM clearings WHERE id = ?"
        results = [self._db.execute(query, (id,)) for id in ids]
        rows = (row for result in results for (body,) in result for row in blobs.unpack(body))
        return {seq: Stubbed(message, tokens, bytes.fromhex(hash)) for seq, message, tokens, hash in rows}

    def drop(self, id: int) -> None:
        query = "UPDATE events SET clearing = NULL WHERE id BETWEEN ? AND ? AND clearing = ?"
        self._db.execute(query, (*id_range(self._session), id))
        self._db.execute("DELETE FROM clearings WHERE id = ?", (id,))

    def drop_from(self, seq: int) -> None:
        query = "SELECT id FROM clearings WHERE session = ? AND last_seq >= ?"
        for (id,) in self._db.execute(query, (self._session, seq)).fetchall():
            self.drop(id)
