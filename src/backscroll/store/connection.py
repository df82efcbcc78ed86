"""Opening the database, and transactions on it."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from backscroll.errors import InvalidInput, StoreError
from backscroll.store.migrations import APPLICATION_ID, MIGRATIONS, migrate

_LOCK_SECONDS = 60


class WrongDatabase(StoreError, InvalidInput):
    """The path does not lead to a database that this version can use."""


class Connection:
    """Used from one thread at a time. Every statement runs inside `reading` or `writing`."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self._undo: set[Callable[[], None]] = set()
        with self._explained():
            if not read_only:
                _create_private(path)
            address = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rw'}"
            self._db = sqlite3.connect(
                address, uri=True, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
        self.execute, self.executemany = self._db.execute, self._db.executemany
        try:
            self._prepare(read_only)
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN IMMEDIATE")

    def on_rollback(self, undo: Callable[[], None]) -> None:
        """For what is kept in memory beside the open transaction."""
        self._undo.add(undo)

    def scrub(self) -> None:
        """Rewrite the file and empty the WAL, so that no deleted row is left in their bytes."""
        with self._explained():
            self.execute("VACUUM")
            busy, _, _ = self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise StoreError(f"{self.path}: another process is reading, so old bytes remain; run this again")

    def _prepare(self, read_only: bool) -> None:
        with self.reading():
            is_current = self._version() == len(MIGRATIONS)
        if read_only:
            if not is_current:
                raise StoreError(f"{self.path}: needs upgrading first; run `backscroll doctor`")
            return
        with self._explained():
            if not is_current:
                self.execute("PRAGMA auto_vacuum = FULL")  # the index frees many pages as it merges
            self._use_wal()
            # A killed process loses nothing. A power cut can lose the last commits, and never corrupts.
            self.execute("PRAGMA synchronous = NORMAL")
            self.execute("PRAGMA cache_size = -16384")
            self.execute("PRAGMA journal_size_limit = 8388608")
        if not is_current:
            self._migrate()

    def _use_wal(self) -> None:
        # Two first opens can collide here, and SQLite's own wait does not cover a change of journal mode.
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _migrate(self) -> None:
        with self.writing():
            migrate(self, self._version())  # read again, now under the lock

    def _version(self) -> int:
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
        with self._explained():
            if self._db.in_transaction:
                yield
                return
            self.execute(begin)
            try:
                with self._db:
                    yield
            except BaseException:
                for undo in self._undo:
                    undo()
                raise
            finally:
                self._undo.clear()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            is_wrong = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CANTOPEN"))
            raise (WrongDatabase if is_wrong else StoreError)(f"{self.path}: {error}") from error


def _create_private(path: Path) -> None:
    """An existing file is never opened here: closing it would drop this process's SQLite locks."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    if path.is_file() and path.stat().st_size == 0:
        path.chmod(0o600)
