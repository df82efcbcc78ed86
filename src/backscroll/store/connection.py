"""One connection to the database, and transactions on it."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from backscroll import forks
from backscroll.errors import InvalidInput, StoreError
from backscroll.store import opening
from backscroll.store.migrations import APPLICATION_ID, MIGRATIONS, migrate


class WrongDatabase(StoreError, InvalidInput):
    """The path does not lead to a database that this version can use."""


class Connection:
    """Used from one thread at a time. Every statement runs inside `reading` or `writing`.

    A file that cannot be written is opened read-only. If its format is old, an upgraded temporary copy is read.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self._undo: set[Callable[[], None]] = set()
        self._db: sqlite3.Connection | None = None
        self._is_closed = False
        self._stamps: tuple[opening.Stamp, opening.Stamp] | None = None  # kept where SQLite would miss a change
        self._is_locking = True
        self._process = os.getpid()  # the one that opened `_db`
        with forks.postponed, self._explained():
            opening.check_sqlite()
            self._file = path.resolve()
            self.is_read_only = read_only or opening.is_write_protected(self._file)
            if not self.is_read_only:
                opening.create_private(path)
            self._opened()
            _connections.add(self)

    def execute(self, statement: str, parameters: Any = ()) -> sqlite3.Cursor:
        return (self._db or self._opened()).execute(statement, parameters)

    def executemany(self, statement: str, rows: Iterable[Any]) -> sqlite3.Cursor:
        return (self._db or self._opened()).executemany(statement, rows)

    def close(self) -> None:
        self._is_closed = True
        self._disconnect()

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[None]:
        if self.is_read_only:
            raise StoreError(f"{self.path}: the database is read-only here, so nothing was changed")
        return self._transaction("BEGIN IMMEDIATE")

    def on_rollback(self, undo: Callable[[], None]) -> None:
        """For what is kept in memory beside the open transaction."""
        self._undo.add(undo)

    def scrub(self) -> None:
        """Rewrite the file and empty the WAL, so that no deleted row is left in their bytes."""
        with forks.postponed, self._explained():
            self.execute("VACUUM")
            busy, _, _ = self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise StoreError(f"{self.path}: another process is reading, so old bytes remain; run this again")

    def _opened(self) -> sqlite3.Connection:
        if self._is_closed:
            raise StoreError(f"{self.path}: the database is closed")
        if self._db is None:
            self._process = os.getpid()
            try:
                self._db = self._open_to_read() if self.is_read_only else self._open_to_write()
            except BaseException:
                self._disconnect()
                raise
        elif self._process != os.getpid():  # forked by C code that skips Python's hooks, or inside a transaction
            raise StoreError(f"{self.path}: this connection was open during a fork; connect only after forking")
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
            migrate(self, self._version())  # read again, now under the lock

    def _version(self) -> int:
        with self.reading():
            (application,) = self.execute("PRAGMA application_id").fetchone()
            if application != APPLICATION_ID and self.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise WrongDatabase(f"{self.path}: this is some other program's database")
            version: int = self.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise WrongDatabase(
                f"{self.path}: written by a newer Backscroll (format {version}; this one reads up to "
                f"{len(MIGRATIONS)}). Upgrade Backscroll"
            )
        return version

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        """All or nothing. One begun inside another is part of it."""
        with forks.postponed, self._explained():
            if self._opened().in_transaction:
                yield
                return
            if self._stamps and self._stamps != opening.stamps(self._file):
                self._disconnect()
            db = self._opened()
            db.execute(begin)
            try:
                with db:
                    yield
            except BaseException:
                for undo in self._undo:
                    undo()
                raise
            finally:
                self._undo.clear()
            if self._stamps and not self._is_locking and self._stamps[0] != opening.stamps(self._file)[0]:
                raise StoreError(f"{self.path}: it changed while it was read without a lock; try again")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            is_wrong = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CANTOPEN"))
            raise (WrongDatabase if is_wrong else StoreError)(f"{self.path}: {error}") from error


_connections: WeakSet[Connection] = WeakSet()


def _disconnect_all() -> None:
    """No SQLite connection may cross a fork, even unused: the child would count on file locks that it does not hold.

    Each opens again when it is next used.
    """
    for connection in list(_connections):
        if connection._db and not connection._db.in_transaction:
            connection._disconnect()


forks.postponed.before_fork.append(_disconnect_all)
