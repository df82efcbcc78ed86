"""The list of sessions, and small facts about each."""

import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from backscroll.store.connection import Connection

_COLUMNS = "id, name, format, log, next_seq, revision, created, updated, parent, title, project, first_time, last_time"
_LAST_ACTIVE = "coalesce(last_time, updated)"
NODE_BIT = 1 << 31
HAS_RETRACTIONS = "has retractions"  # a fact
# For a write by a job that may outlive its session, whose id is the first parameter.
STILL_THERE = "EXISTS (SELECT 1 FROM sessions WHERE id = ?1)"


class SessionRow(NamedTuple):
    id: int
    name: str
    format: str
    log: str | None
    next_seq: int
    revision: int
    created: float
    updated: float  # when its record last changed, which for an import is not when it took place
    parent: str | None
    title: str | None
    project: str | None
    first_time: float | None  # of its events
    last_time: float | None

    @property
    def started(self) -> float:
        return self.created if self.first_time is None else self.first_time

    @property
    def last_active(self) -> float:
        return self.updated if self.last_time is None else self.last_time

    def is_within(self, project: str | None, since: float | None, until: float | None) -> bool:
        """A project that is a folder is also known by its name, and by any folder above it."""
        if project is not None and _as_folder(project) not in _as_folder(self.project or ""):
            return False
        return (since is None or self.last_active >= since) and (until is None or self.started < until)


def _as_folder(project: str) -> str:
    return "/" + project.replace("\\", "/").strip("/") + "/"


def id_range(session: int) -> tuple[int, int]:
    """The first and last id of a session's events and nodes."""
    return session << 32, (session + 1 << 32) - 1


def find(db: Connection, name: str) -> SessionRow | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM sessions WHERE name = ?", (name,)).fetchone()
    return SessionRow(*row) if row else None


def exists(db: Connection, session: int) -> bool:
    return bool(db.execute(f"SELECT {STILL_THERE}", (session,)).fetchone()[0])


def every(db: Connection) -> list[SessionRow]:
    return [SessionRow(*row) for row in db.execute(f"SELECT {_COLUMNS} FROM sessions ORDER BY {_LAST_ACTIVE} DESC")]


def create(db: Connection, name: str, format: str, log: str | None = None) -> None:
    db.execute(
        "INSERT OR IGNORE INTO sessions (name, format, log, created, updated) VALUES (?, ?, ?, ?4, ?4)",
        (name, format, log, time.time()),
    )


def link(db: Connection, session: int, log: str) -> None:
    db.execute("UPDATE sessions SET log = ? WHERE id = ?", (log, session))


def set_parent(db: Connection, session: int, parent: str) -> None:
    """Unless it has one."""
    db.execute("UPDATE sessions SET parent = ?1 WHERE id = ?2 AND parent IS NULL AND name != ?1", (parent, session))


def label(db: Connection, session: int, *, title: str | None = None, project: str | None = None) -> None:
    """None leaves one as it is."""
    query = "UPDATE sessions SET title = coalesce(?, title), project = coalesce(?, project) WHERE id = ?"
    db.execute(query, (title, project, session))


def note_times(db: Connection, session: int, first: float, last: float) -> None:
    """Widen its dates to hold these."""
    db.execute(
        """UPDATE sessions SET first_time = min(coalesce(first_time, ?1), ?1),
           last_time = max(coalesce(last_time, ?2), ?2) WHERE id = ?3""",
        (first, last, session),
    )


def descendants(db: Connection, names: Sequence[str]) -> list[SessionRow]:
    query = f"""
        WITH RECURSIVE family (member) AS (
            SELECT value FROM json_each(?) UNION SELECT name FROM sessions JOIN family ON parent = member)
        SELECT {_COLUMNS} FROM sessions WHERE parent IN family"""
    return [SessionRow(*row) for row in db.execute(query, (json.dumps(names),))]


def advance(db: Connection, session: int, next_seq: int) -> None:
    db.execute(
        "UPDATE sessions SET next_seq = ?, revision = revision + 1, updated = ? WHERE id = ?",
        (next_seq, time.time(), session),
    )


def size(db: Connection, session: int) -> tuple[int, int, int]:
    """Its events, their estimated tokens, and the bytes that it takes outside the shared index."""
    ids = id_range(session)
    events, tokens = db.execute(
        # An imported session counts what its file holds, however many imports it took to get there.
        """SELECT count(*), total(tokens) FROM events WHERE id BETWEEN ? AND ?
           AND (state != 'retracted' OR NOT EXISTS (SELECT 1 FROM imports WHERE session = ?))""",
        (*ids, session),
    ).fetchone()
    (stored,) = db.execute(
        """SELECT (SELECT total(length(body)) FROM bodies WHERE id BETWEEN ?1 AND ?2)
                + (SELECT total(length(body)) FROM spills WHERE id BETWEEN ?1 AND ?2)
                + (SELECT total(length(body)) FROM nodes WHERE session = ?3)
                + (SELECT total(length(body) + length(notes)) FROM checkpoints WHERE session = ?3)""",
        (*ids, session),
    ).fetchone()
    return events, int(tokens), int(stored) + 48 * events


def last_import(db: Connection, path: bytes) -> tuple[SessionRow, str] | None:
    """The session that a file went into, and its stamp then."""
    query = f"SELECT {_COLUMNS}, stamp FROM imports JOIN sessions ON id = session WHERE path = ?"
    row = db.execute(query, (path,)).fetchone()
    return (SessionRow(*row[:-1]), row[-1]) if row else None


def imported_files(db: Connection, session: int) -> list[bytes]:
    return [path for (path,) in db.execute("SELECT path FROM imports WHERE session = ?", (session,))]


def note_import(db: Connection, path: bytes, session: int, stamp: str) -> None:
    db.execute("REPLACE INTO imports VALUES (?, ?, ?)", (path, session, stamp))


class Facts:
    """Named JSON values, such as a session's calibration and back-off."""

    def __init__(self, db: Connection, session: int = 0) -> None:
        self._db, self._session = db, session

    def get(self, name: str, default: Any = None) -> Any:
        query = "SELECT value FROM facts WHERE session = ? AND name = ?"
        row = self._db.execute(query, (self._session, name)).fetchone()
        return json.loads(row[0]) if row else default

    def set(self, name: str, value: Any) -> None:
        if value is None:
            self._db.execute("DELETE FROM facts WHERE session = ? AND name = ?", (self._session, name))
        else:
            query = f"REPLACE INTO facts SELECT ?1, ?2, ?3 WHERE ?1 = 0 OR {STILL_THERE}"
            self._db.execute(query, (self._session, name, json.dumps(value)))
