"""The list of a database's sessions, and the table that holds their state."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from backscroll.store.connection import Connection
from backscroll.store.state import StateKey, T

_LAST_ACTIVE = "coalesce(last_time, updated)"
HAS_RETRACTIONS = "has retractions"  # a fact
NOBODY = ""  # as a filter, the owner of the sessions that have none
_ABSOLUTE = re.compile(r"[/\\]|(?:[A-Za-z]:|~)(?:[/\\]|\Z)")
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
    owner: str | None

    @property
    def started(self) -> float:
        return self.created if self.first_time is None else self.first_time

    @property
    def last_active(self) -> float:
        return self.updated if self.last_time is None else self.last_time

    def is_within(self, project: str | None, since: float | None, until: float | None) -> bool:
        if project is not None and not _is_known_as(self.project or "", project):
            return False
        return (since is None or self.last_active >= since) and (until is None or self.started < until)


_COLUMNS = ", ".join(SessionRow._fields)


def _is_known_as(project: str, name: str) -> bool:
    """A project that is an absolute path is also known by its folder's name, and by any folder above it."""
    if not (name and _ABSOLUTE.match(project)):
        return project == name
    path, part = _as_folder(project), _as_folder(name)
    return path.startswith(part) if _ABSOLUTE.match(name) else part in path


def _as_folder(project: str) -> str:
    return re.sub(r"[/\\]+", "/", f"/{project}/")


def id_range(session: int) -> tuple[int, int]:
    """The first and last id of a session's events and nodes."""
    return session << 32, (session + 1 << 32) - 1


@dataclass(frozen=True)
class Sessions:
    """A database's sessions, and the state that belongs to none of them. Those of one connection are equal."""

    _db: Connection

    def get(self, key: StateKey[T]) -> T:
        return Facts(self._db).read(key)

    def put(self, key: StateKey[T], value: T) -> None:
        Facts(self._db).write(key, value)

    def hold_family(self, name: str) -> None:
        """Keep other writers from this session's family. The lock goes by name, since a parent may have no row yet."""
        self._db.lock(f"family {name}")

    def find(self, name: str) -> SessionRow | None:
        """Look a session up, with its state, which most transactions need. A writer holds it from here on."""
        db = self._db
        if (row := db.memo.get(name)) is None:
            if db.dialect.session_lock and db.is_writing:
                db.execute(db.dialect.session_lock, (name,))
            session = db.execute(f"SELECT {_COLUMNS} FROM sessions WHERE name = ?", (name,))
            facts = db.execute(
                "SELECT facts.name, value FROM sessions JOIN facts ON session = id WHERE sessions.name = ?", (name,)
            )
            if (found := session.fetchone()) is None:
                return None
            row = db.memo[name] = SessionRow(*found)
            db.memo[row.id] = dict(facts.fetchall())
        return cast(SessionRow, row)

    def every(self, owner: str | None = None) -> list[SessionRow]:
        """List all sessions, or one owner's, with the most recently active first."""
        where = "" if owner is None else "WHERE owner IS NULL" if owner == NOBODY else "WHERE owner = ?"
        query = f"SELECT {_COLUMNS} FROM sessions {where} ORDER BY {_LAST_ACTIVE} DESC"
        rows = [SessionRow(*row) for row in self._db.execute(query, (owner,) if owner else ())]
        if not self._db.is_writing:
            self._db.memo.update((row.name, row) for row in rows)
        return rows

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM sessions").fetchone()[0])

    def create(self, name: str, format: str, log: str | None = None) -> None:
        # If another writer was quicker, the idle update holds that one's row, so that it cannot be forgotten meanwhile.
        query = """INSERT INTO sessions (name, format, log, created, updated) VALUES (?, ?, ?, ?4, ?4)
                   ON CONFLICT (name) DO UPDATE SET format = sessions.format"""
        self._db.execute(query, (name, format, log, time.time()))

    def owner_of(self, name: str) -> str | None:
        """Read a session's owner without holding the session, as `find` would."""
        row = self._db.execute("SELECT owner FROM sessions WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def change(self, row: SessionRow, **fields: Any) -> None:
        """Set fields of a session. `row` must be as this transaction last found it."""
        if changed := {name: value for name, value in fields.items() if value != getattr(row, name)}:
            assignments = ", ".join(f"{name} = ?" for name in changed)
            self._db.execute(f"UPDATE sessions SET {assignments} WHERE id = ?", (*changed.values(), row.id))
            self._db.memo[row.name] = row._replace(**changed)

    def rename(self, row: SessionRow, name: str) -> None:
        self.change(row, name=name)
        del self._db.memo[row.name]

    def named_after(self, name: str) -> list[SessionRow]:
        """List the sessions whose names are this one, a hyphen and six more characters."""
        query = f"SELECT {_COLUMNS} FROM sessions WHERE name LIKE ? AND substr(name, 1, ?) = ?"
        return [SessionRow(*row) for row in self._db.execute(query, ("%-______", len(name) + 1, f"{name}-"))]

    def correct_origin(self, row: SessionRow, seq: int, origin: str, origins: str) -> None:
        """Say who really wrote an event that an earlier import misread."""
        query = "UPDATE events SET origin = ?, origins = ? WHERE id = ?"
        self._db.execute(query, (origin, origins, id_range(row.id)[0] + seq))

    def descendants(self, names: Sequence[str]) -> list[SessionRow]:
        found: dict[str, SessionRow] = {}
        parents, query = list(names), f"SELECT {_COLUMNS} FROM sessions WHERE parent = ?"
        while parents:
            results = [self._db.execute(query, (name,)) for name in parents]
            children = {row[1]: SessionRow(*row) for result in results for row in result if row[1] not in found}
            found |= children
            parents = list(children)
        return list(found.values())

    def size(self, row: SessionRow) -> tuple[int, int, int]:
        """Count a session's events, their estimated tokens, and the bytes that it takes outside the index."""
        parameters = *id_range(row.id), row.id
        counts = self._db.execute(
            # An imported session counts what its file holds, however many imports it took to get there.
            """SELECT count(*), sum(tokens) FROM events WHERE id BETWEEN ? AND ?
               AND (state != 'retracted' OR NOT EXISTS (SELECT 1 FROM imports WHERE session = ?))""",
            parameters,
        )
        sizes = self._db.execute(
            """SELECT (SELECT sum(length(body)) FROM bodies WHERE id BETWEEN ?1 AND ?2),
                      (SELECT sum(length(body)) FROM spills WHERE id BETWEEN ?1 AND ?2),
                      (SELECT sum(length(body)) FROM nodes WHERE session = ?3),
                      (SELECT sum(length(body) + length(notes)) FROM checkpoints WHERE session = ?3)""",
            parameters,
        )
        events, tokens = counts.fetchone()
        return events, tokens or 0, sum(filter(None, sizes.fetchone())) + 48 * events

    def last_import(self, path: bytes) -> tuple[SessionRow, str] | None:
        """Find the session that a file was imported into, and the file's stamp at that time."""
        query = f"SELECT {_COLUMNS}, stamp FROM imports JOIN sessions ON id = session WHERE path = ?"
        row = self._db.execute(query, (path,)).fetchone()
        return (SessionRow(*row[:-1]), row[-1]) if row else None

    def imported_files(self, row: SessionRow) -> list[bytes]:
        return [path for (path,) in self._db.execute("SELECT path FROM imports WHERE session = ?", (row.id,))]

    def note_import(self, path: bytes, row: SessionRow, stamp: str) -> None:
        query = "INSERT INTO imports VALUES (?1, ?2, ?3) ON CONFLICT (path) DO UPDATE SET session = ?2, stamp = ?3"
        self._db.execute(query, (path, row.id, stamp))


class Facts:
    """The JSON values behind each `StateKey`, for one session, or with session 0 for the whole database."""

    def __init__(self, db: Connection, session: int = 0) -> None:
        self._db, self._session = db, session

    def read(self, key: StateKey[T]) -> T:
        return key.parse(self.get(key.name))

    def write(self, key: StateKey[T], value: T) -> None:
        self.set(key.name, key.dump(value))

    def get(self, name: str, default: Any = None) -> Any:
        db = self._db
        if db.dialect.is_remote and self._session and self._session not in db.memo and not db.is_writing:
            query = "SELECT name, value FROM facts WHERE session = ?"  # all, to spare a round trip for each
            db.memo[self._session] = dict(db.execute(query, (self._session,)))
        if (known := db.memo.get(self._session)) is not None:
            value = known.get(name)
        else:
            query = "SELECT value FROM facts WHERE session = ? AND name = ?"
            (value,) = self._db.execute(query, (self._session, name)).fetchone() or (None,)
        return default if value is None else json.loads(value)

    def set(self, name: str, value: Any) -> None:
        text = None if value is None else json.dumps(value)
        self._db.memo.get(self._session, {})[name] = text
        if text is None:
            self._db.execute("DELETE FROM facts WHERE session = ? AND name = ?", (self._session, name))
        else:
            query = f"""INSERT INTO facts SELECT ?1, ?2, ?3 WHERE ?1 = 0 OR {STILL_THERE}
                        ON CONFLICT (session, name) DO UPDATE SET value = excluded.value"""
            self._db.execute(query, (self._session, name, text))
