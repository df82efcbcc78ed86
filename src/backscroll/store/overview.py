"""Sums and pages over a session's events, for drawing it without reading their text."""

from typing import NamedTuple

from backscroll.limits import SEQ_LIMIT
from backscroll.store.connection import Connection

_IN_VIEW = "state IN ('pinned', 'live')"


class Bar(NamedTuple):
    """Neighbouring events, and their estimated tokens by where they are now."""

    first: int
    last: int
    live: int
    covered: int
    other: int
    has_user: bool


class Overview:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._base = db, session << 32
        self._ids = self._base, self._base + SEQ_LIMIT - 1

    def totals(self) -> tuple[int, int]:
        """The number of events, and their estimated tokens."""
        query = "SELECT count(*), sum(tokens) FROM events WHERE id BETWEEN ? AND ?"
        events, tokens = self._db.execute(query, self._ids).fetchone()
        return events, tokens or 0

    def bars(self, first: int, last: int, step: int) -> list[Bar]:
        """One for each `step` seqs that hold any event."""
        query = f"""SELECT min(id) - ?1, max(id) - ?1, sum(CASE WHEN {_IN_VIEW} THEN tokens ELSE 0 END),
                           sum(CASE WHEN state = 'covered' THEN tokens ELSE 0 END),
                           sum(CASE WHEN {_IN_VIEW} OR state = 'covered' THEN 0 ELSE tokens END),
                           max(CASE WHEN origin = 'user' THEN 1 ELSE 0 END)
                    FROM events WHERE id BETWEEN ?2 AND ?3 GROUP BY (id - ?2) / ?4 ORDER BY 1"""
        rows = self._db.execute(query, (self._base, self._base + first, self._base + last, step))
        return list(map(Bar._make, rows))

    def seqs(self, offset: int, limit: int) -> list[int]:
        query = "SELECT id - ?1 FROM events WHERE id BETWEEN ?1 AND ?2 ORDER BY id LIMIT ?3 OFFSET ?4"
        return [seq for (seq,) in self._db.execute(query, (*self._ids, limit, offset))]

    def count_before(self, seq: int) -> int:
        query = "SELECT count(*) FROM events WHERE id >= ? AND id < ?"
        count: int = self._db.execute(query, (self._base, self._base + seq)).fetchone()[0]
        return count

    def copies(self) -> dict[int, int]:
        """The seq of a host's shortened copy, by that of the event that it replaced."""
        query = "SELECT original, id - ?1 FROM events WHERE id BETWEEN ?1 AND ?2 AND original < id - ?1"
        return dict(self._db.execute(query, self._ids))

    def covered_by(self, checkpoint: int) -> list[int]:
        """The seqs that left the view with this checkpoint, in view order."""
        query = "SELECT id - ?1 FROM events WHERE id BETWEEN ?1 AND ?2 AND checkpoint = ?3 ORDER BY position"
        return [seq for (seq,) in self._db.execute(query, (*self._ids, checkpoint))]
