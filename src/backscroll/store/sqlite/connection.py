"""One connection to a file, and transactions on it."""

import os
import shlex
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from backscroll import forks
from backscroll.errors import StoreError
from backscroll.store.connection import Connection, Dialect, Upgrade, WrongDatabase, check_version
from backscroll.store.location import is_write_protected
from backscroll.store.sqlite import opening
from backscroll.store.sqlite.index import SqliteIndex
from backscroll.store.sqlite.migrations import APPLICATION_ID, MIGRATIONS, migrate


class SqliteConnection(Connection):
    """A file that cannot be written is opened read-only. If its format is old, an upgraded copy is read."""

    dialect = Dialect(SqliteIndex, "SELECT value FROM json_each(?)", by_view_index="INDEXED BY events_in_view")

    def __init__(self, path: Path, *, read_only: bool, upgrade: Upgrade | None) -> None:
        super().__init__(path, read_only=read_only)
        self._upgrade = upgrade
        self._db: sqlite3.Connection | None = None
        self._is_closed = False
        self._stamps: tuple[opening.Stamp, opening.Stamp] | None = None  # kept where SQLite would miss a change
        self._is_locking = True
        self._process = os.getpid()  # the one that opened `_db`
        with forks.postponed, self._explained():
            opening.check_sqlite()
            self._file = path.resolve()
            self.is_read_only = read_only or is_write_protected(self._file)
            if not self.is_read_only:
                opening.create_private(path)
            self._opened()
            _connections.add(self)

    def execute(self, statement: str, parameters: Any = ()) -> sqlite3.Cursor:
        return (self._db or self._opened()).execute(statement, parameters)

    def executemany(self, statement: str, rows: Iterable[Any]) -> None:
        (self._db or self._opened()).executemany(statement, rows)

    def close(self) -> None:
        self._is_closed = True
        self._disconnect()

    def twin(self) -> Connection:
        twin = SqliteConnection(self._file, read_only=self.is_read_only, upgrade=self._upgrade)
        twin.location = self.location
        return twin

    def faults(self) -> Iterator[str]:
        if os.name == "posix" and self._file.stat().st_mode & 0o077:
            yield f"others can read the file; run: chmod 600 {shlex.quote(str(self.location))}"
        with self.reading() if self.is_read_only else self.writing():  # FTS5 counts its check as a write
            yield from (fault for (fault,) in self.execute("PRAGMA integrity_check(5)") if fault != "ok")
            if not SqliteIndex.is_sound(self):
                yield "the index is damaged; run `backscroll doctor --rebuild-index`"

    def scrub(self) -> None:
        """Leave no row of an erased session in the bytes of the file or its WAL.

        `secure_delete` is not enough, as it misses the copies that SQLite leaves behind when it moves rows about.
        """
        with forks.postponed, self._explained():
            self.execute("VACUUM")
            busy, _, _ = self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise StoreError(f"{self.location}: another process is reading, so old bytes remain; run this again")

    def _opened(self) -> sqlite3.Connection:
        if self._is_closed:
            raise StoreError(f"{self.location}: the database is closed")
        if self._db is None:
            self._process = os.getpid()
            try:
                self._db = self._open_to_read() if self.is_read_only else self._open_to_write()
            except BaseException:
                self._disconnect()
                raise
        elif self._process != os.getpid():  # forked by C code that skips Python's hooks, or inside a transaction
            raise StoreError(f"{self.location}: this connection was open during a fork; connect only after forking")
        return self._db

    def _open_to_write(self) -> sqlite3.Connection:
        db = self._db = opening.open_to_write(self._file)
        version = self._version()
        opening.configure_writing(db, is_new=not version)
        if version < len(MIGRATIONS):
            self._migrate()
        return db

    def _open_to_read(self) -> sqlite3.Connection:
        stamps, self._is_locking = opening.stamps(self._file), opening.can_lock(self._file)
        db = self._db = opening.open_to_read(self._file)
        is_old = self._version() < len(MIGRATIONS)
        if is_old:
            with closing(db):
                db = self._db = opening.temporary_copy(db)
            self.is_read_only = False
            try:
                self._migrate()
            finally:
                self.is_read_only = True
        db.execute("PRAGMA query_only = ON")
        self._stamps = stamps if is_old or not self._is_locking else None
        return db

    def _disconnect(self) -> None:
        with forks.postponed:
            if self._db:
                self._db.close()
            self._db = self._stamps = None

    def _migrate(self) -> None:
        with self.writing():
            migrate(self, self._version(), self._upgrade)  # the version is read again, now under the lock

    def _version(self) -> int:
        with self.reading():
            (application,) = self.execute("PRAGMA application_id").fetchone()
            if application != APPLICATION_ID and self.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise WrongDatabase(f"{self.location}: this is some other program's database")
            version: int = self.execute("PRAGMA user_version").fetchone()[0]
        check_version(self.location, version, len(MIGRATIONS))
        return version

    @contextmanager
    def _begun(self, *, writes: bool) -> Iterator[None]:
        self._opened()
        if self._stamps and self._stamps != opening.stamps(self._file):
            self._disconnect()
        db = self._opened()
        db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        with db:
            (version,) = db.execute("PRAGMA user_version").fetchone()  # another process may have migrated the file
            if version > len(MIGRATIONS) and db.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,):
                check_version(self.location, version, len(MIGRATIONS))
            yield
        if self._stamps and not self._is_locking and self._stamps[0] != opening.stamps(self._file)[0]:
            raise StoreError(f"{self.location}: it changed while it was read without a lock; try again")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            is_wrong = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CANTOPEN"))
            raise (WrongDatabase if is_wrong else StoreError)(f"{self.location}: {error}") from error


_connections: WeakSet[SqliteConnection] = WeakSet()


def _disconnect_all() -> None:
    """No SQLite connection may cross a fork, even unused: the child would count on file locks that it does not hold.

    Each opens again when it is next used.
    """
    for connection in list(_connections):
        if connection._db and not connection._db.in_transaction:
            connection._disconnect()


forks.postponed.before_fork.append(_disconnect_all)
