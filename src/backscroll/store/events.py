"""A session's events: their rows, their bodies, and sums over them.

An event's text never changes. Its row also says where it is now: in the view, under a checkpoint, or retracted.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import islice, takewhile
from typing import NamedTuple, TypeVar

from backscroll.history.events import Passage
from backscroll.limits import SEQ_LIMIT
from backscroll.store import blobs
from backscroll.store.connection import Connection
from backscroll.store.sessions import HAS_RETRACTIONS, Facts


class State(StrEnum):
    PINNED = "pinned"  # the system prompt, which is never compacted
    LIVE = "live"
    COVERED = "covered"
    RETRACTED = "retracted"
    REPLACED = "replaced"  # by a later event of the host's, such as a pruned copy
    CHECKPOINT = "checkpoint"  # a checkpoint, as a host's log holds it


class EventRow(NamedTuple):
    seq: int
    position: int
    state: str
    origin: str
    tools: str  # the names of those called or answered, between spaces
    tokens: int
    chars: int
    hash: bytes
    original: int | None = None
    frame: int | None = None
    checkpoint: int | None = None
    origins: str = ""  # of its passages, between spaces; every origin, if its text could not be read
    clearing: int | None = None  # the batch that put stubs into it
    time: float | None = None
    conversation: int | None = None  # on a retracted event: the earlier conversation that it belongs to

    @property
    def is_dropped(self) -> bool:
        """Whether someone took it back. An earlier conversation has only left the view, and is still searched."""
        return self.state == State.RETRACTED and self.conversation is None


class Bar(NamedTuple):
    """Neighbouring events, and their estimated tokens by where they are now."""

    first: int
    last: int
    live: int
    covered: int
    other: int
    has_user: bool


Standing = list[tuple[int, bytes]]  # the seq and hash of each event that is not retracted

_COLUMNS = f"id & {SEQ_LIMIT - 1}, {', '.join(EventRow._fields[1:])}"
_SELECT = f"SELECT {_COLUMNS} FROM events"
_INSERT = (
    f"INSERT INTO events (id, {', '.join(EventRow._fields[1:])}) VALUES ({', '.join('?' * len(EventRow._fields))})"
)
NOT_DROPPED = "(state != 'retracted' OR conversation IS NOT NULL)"
_IN_VIEW = "state IN ('pinned', 'live')"
_LARGEST_BATCH = 512
_LARGEST_BATCHED_BODY = 65_536  # keeps a batch small; a larger one takes longer to fetch than a round trip does

Item = TypeVar("Item")


def batches(items: Iterable[Item], first: int) -> Iterator[list[Item]]:
    """Group items for reading. The batches start at the size `first` and grow, since many loops stop early."""
    rest, size = iter(items), max(first, 1)
    while batch := list(islice(rest, min(size, _LARGEST_BATCH))):
        yield batch
        size *= 4


def origins_in(passages: Iterable[Passage]) -> str:
    """List the passages' origins as `EventRow.origins` holds them."""
    return " ".join(dict.fromkeys(passage.origin for passage in passages))


class Events:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._base = db, session << 32
        self._ids = self._base, self._base + SEQ_LIMIT - 1

    def add(self, row: EventRow, encoded: bytes | None) -> None:
        self._db.execute(
            _INSERT,
            (self._base + row.seq, *row._replace(state=str(row.state), origin=str(row.origin))[1:]),
        )
        if encoded is not None:
            self._db.execute("INSERT INTO bodies VALUES (?, ?)", (self._base + row.seq, blobs.compress(encoded)))

    def get(self, seq: int) -> EventRow | None:
        if not 0 <= seq < SEQ_LIMIT:
            return None
        row = self._db.execute(f"{_SELECT} WHERE id = ?", (self._base + seq,)).fetchone()
        return EventRow(*row) if row else None

    def among(self, seqs: Iterable[int]) -> dict[int, EventRow]:
        if not (wanted := list(seqs)):
            return {}
        query = f"{_SELECT} WHERE id IN ({self._db.dialect.numbers})"
        return {row[0]: EventRow(*row) for row in self._db.execute(query, (self._listed(wanted),))}

    def originals(self, rows: Iterable[EventRow]) -> list[EventRow]:
        """Replace the row of each shortened copy that a host made by that of its original."""
        found = list(rows)
        while copied := {row.original for row in found if row.original is not None and row.original < row.seq}:
            if not (earlier := self.among(copied)):
                break
            found = [row if row.original is None else earlier.get(row.original, row) for row in found]
        return found

    def between(self, first: int = 0, last: int = SEQ_LIMIT - 1, *, newest_first: bool = False) -> Iterator[EventRow]:
        return self._paged(f"{_SELECT} WHERE", max(first, 0), min(last, SEQ_LIMIT - 1), newest_first)

    def unretracted(self, limit: int | None = None) -> list[EventRow]:
        """List the events that are not retracted, or the newest `limit` of them, oldest first."""
        query = f"{_SELECT} WHERE id BETWEEN ? AND ? AND state != 'retracted' ORDER BY id DESC LIMIT ?"
        rows = self._db.execute(query, (*self._ids, SEQ_LIMIT if limit is None else max(limit, 0))).fetchall()
        return [EventRow(*row) for row in reversed(rows)]

    def earlier(self) -> list[EventRow]:
        """The events of the conversations that the session held before its present one, by conversation."""
        if not Facts(self._db, self._base >> 32).get(HAS_RETRACTIONS):
            return []
        query = f"{_SELECT} WHERE id BETWEEN ? AND ? AND conversation IS NOT NULL ORDER BY conversation, id"
        return [EventRow(*row) for row in self._db.execute(query, self._ids)]

    def keep_as_earlier(self, seqs: Sequence[int]) -> None:
        """Make these retracted events one more earlier conversation."""
        query = "SELECT max(conversation) FROM events WHERE id BETWEEN ? AND ?"
        (last,) = self._db.execute(query, self._ids).fetchone()
        query = f"UPDATE events SET conversation = ? WHERE id IN ({self._db.dialect.numbers})"
        self._db.execute(query, ((last or 0) + 1, self._listed(seqs)))

    def drop_earlier(self, from_seq: int) -> None:
        query = "UPDATE events SET conversation = NULL WHERE id BETWEEN ? AND ? AND conversation IS NOT NULL"
        self._db.execute(query, (self._base + from_seq, self._ids[1]))

    def in_view(self) -> list[EventRow]:
        query = f"{self._in_view} id BETWEEN ? AND ? ORDER BY position"
        return [EventRow(*row) for row in self._db.execute(query, self._ids)]

    def pinned(self) -> list[EventRow]:
        return list(takewhile(lambda row: row.state == State.PINNED, self._paged(self._in_view, 0, SEQ_LIMIT - 1)))

    def is_retracted(self, hash: bytes) -> bool:
        """Whether some retracted event has this hash."""
        if not Facts(self._db, self._base >> 32).get(HAS_RETRACTIONS):
            return False
        query = "SELECT 1 FROM events WHERE id BETWEEN ? AND ? AND state = 'retracted' AND hash = ? LIMIT 1"
        return bool(self._db.execute(query, (*self._ids, hash)).fetchone())

    def hashes(self) -> dict[int, bytes]:
        """Map every seq, retracted or not, to its event's hash, in order."""
        return dict(
            self._db.execute("SELECT id - ?1, hash FROM events WHERE id BETWEEN ?1 AND ?2 ORDER BY id", self._ids)
        )

    def covered_by(self, checkpoints: Sequence[int]) -> dict[int, list[EventRow]]:
        """What left the view with each checkpoint, in view order."""
        query = f"""{_SELECT} WHERE id BETWEEN ? AND ? AND checkpoint IN ({self._db.dialect.numbers})
                    ORDER BY position"""
        spans: dict[int, list[EventRow]] = {id: [] for id in checkpoints}
        if checkpoints:
            for row in map(EventRow._make, self._db.execute(query, (*self._ids, json.dumps(checkpoints)))):
                spans[row.checkpoint or 0].append(row)
        return spans

    def has_history(self) -> bool:
        """Whether the conversation holds anything but a system prompt."""
        query = """SELECT 1 FROM events WHERE id BETWEEN ? AND ? AND state IN ('live', 'covered')
                   ORDER BY id DESC LIMIT 1"""
        return bool(self._db.execute(query, self._ids).fetchone())

    def standing(self) -> Standing:
        query = """SELECT id - ?1, hash FROM events
                   WHERE id BETWEEN ?1 AND ?2 AND state != 'retracted' ORDER BY id"""
        return self._db.execute(query, self._ids).fetchall()

    def body(self, seq: int) -> bytes | None:
        return self._blob("bodies", seq)

    def bodies(self, seqs: Iterable[int]) -> dict[int, bytes]:
        query = f"SELECT id - ?, body FROM bodies WHERE id IN ({self._db.dialect.numbers})"
        return dict(self._db.execute(query, (self._base, self._listed(seqs))))

    def add_spill(self, seq: int, text: str) -> None:
        self._db.execute("INSERT INTO spills VALUES (?, ?)", (self._base + seq, blobs.pack(text)))

    def spill(self, seq: int) -> str | None:
        blob = self._blob("spills", seq)
        return None if blob is None else str(blobs.unpack(blob))

    def with_blobs(self, rows: Sequence[EventRow]) -> Iterator[tuple[EventRow, bytes | None, bytes | None]]:
        """Pair each row with its packed body and spill. A batch of them takes one round trip to a server."""
        small = f"SELECT id - ?, CASE WHEN length(body) <= {_LARGEST_BATCHED_BODY} THEN body END"
        among = f"WHERE id IN ({self._db.dialect.numbers})"
        for batch in batches(rows, _LARGEST_BATCH):
            seqs = self._base, self._listed(row.seq for row in batch)
            results = [self._db.execute(f"{small} FROM {table} {among}", seqs) for table in ("bodies", "spills")]
            bodies, spills = map(dict, results)
            for row in batch:
                body = (bodies[row.seq] or self.body(row.seq)) if row.seq in bodies else None
                spill = (spills[row.seq] or self._blob("spills", row.seq)) if row.seq in spills else None
                yield row, body, spill

    def move(self, seq: int, frame: int) -> None:
        self._db.execute("UPDATE events SET frame = ? WHERE id = ?", (frame, self._base + seq))

    def drop_body(self, seq: int) -> None:
        """Delete our copy of a message, now that the host's log holds it."""
        self._db.execute("DELETE FROM bodies WHERE id = ?", (self._base + seq,))

    def rewrite(self, seq: int, encoded: bytes, hash: bytes) -> None:
        """Store another encoding of the same text. Only a migration may do so."""
        self._db.execute("UPDATE events SET hash = ? WHERE id = ?", (hash, self._base + seq))
        self._db.execute("UPDATE bodies SET body = ? WHERE id = ?", (blobs.compress(encoded), self._base + seq))

    def set_origins(self, origins: Mapping[int, str]) -> None:
        query = "UPDATE events SET origins = ? WHERE id = ?"
        self._db.executemany(query, ((names, self._base + seq) for seq, names in origins.items()))

    def set_times(self, times: Mapping[int, float]) -> None:
        query = "UPDATE events SET time = ? WHERE id = ?"
        self._db.executemany(query, ((time, self._base + seq) for seq, time in times.items()))

    def set_sizes(self, sizes: Mapping[int, tuple[int, int]]) -> None:
        """Set the tokens and the characters of each seq."""
        query = "UPDATE events SET tokens = ?, chars = ? WHERE id = ?"
        self._db.executemany(query, ((*size, self._base + seq) for seq, size in sizes.items()))

    def leave_view(self, seqs: Sequence[int], state: State, checkpoint: int | None = None) -> None:
        query = f"""UPDATE events SET state = ?, checkpoint = ?, conversation = NULL
                    WHERE id IN ({self._db.dialect.numbers})"""
        self._db.execute(query, (state.value, checkpoint, self._listed(seqs)))

    def return_to_view(self, seq: int, state: State) -> None:
        self._db.execute("UPDATE events SET state = ? WHERE id = ?", (state.value, self._base + seq))

    def uncover(self, checkpoint: int) -> None:
        """Return to the view what this checkpoint, or a later one, took from it."""
        self._db.execute(
            """UPDATE events SET state = 'live', checkpoint = NULL
               WHERE id BETWEEN ? AND ? AND state = 'covered' AND checkpoint >= ?""",
            (*self._ids, checkpoint),
        )

    def retract(self, from_seq: int, dropped: Sequence[int]) -> None:
        """Retract all from a seq on, and return to the view what only the dropped checkpoints covered."""
        Facts(self._db, self._base >> 32).set(HAS_RETRACTIONS, True)
        if dropped:
            self.uncover(min(dropped))
        query = "UPDATE events SET state = 'retracted', checkpoint = NULL WHERE id BETWEEN ? AND ?"
        self._db.execute(query, (self._base + from_seq, self._ids[1]))

    def totals(self) -> tuple[int, int]:
        """The number of events, and their estimated tokens."""
        query = "SELECT count(*), sum(tokens) FROM events WHERE id BETWEEN ? AND ?"
        events, tokens = self._db.execute(query, self._ids).fetchone()
        return events, tokens or 0

    def bars(self, first: int, last: int, step: int) -> list[Bar]:
        """Sum the events of a range into one bar for each `step` seqs that hold any."""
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

    @property
    def _in_view(self) -> str:
        return f"{_SELECT} {self._db.dialect.by_view_index} WHERE {_IN_VIEW} AND"

    def _blob(self, table: str, seq: int) -> bytes | None:
        row = self._db.execute(f"SELECT body FROM {table} WHERE id = ?", (self._base + seq,)).fetchone()
        return row[0] if row else None

    def _listed(self, seqs: Iterable[int]) -> str:
        return json.dumps([self._base + seq for seq in seqs if 0 <= seq < SEQ_LIMIT])

    def _paged(self, select: str, first: int, last: int, newest_first: bool = False) -> Iterator[EventRow]:
        """Read rows in pages that grow, since most callers stop after a few."""
        query, size = f"{select} id BETWEEN ? AND ? ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT ?", 4
        while first <= last:
            rows = self._db.execute(query, (self._base + first, self._base + last, size)).fetchall()
            yield from map(EventRow._make, rows)
            if len(rows) < size:
                return
            first, last = (first, rows[-1][0] - 1) if newest_first else (rows[-1][0] + 1, last)
            size = min(size * 8, 4096)
