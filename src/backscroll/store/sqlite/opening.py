"""Opening a SQLite file, on storage that may be read-only."""

import functools
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from backscroll.errors import StoreError
from backscroll.sqlite_uri import sqlite_uri
from backscroll.store.location import is_write_protected

LOCK_SECONDS = 60
_OLDEST_SQLITE = (3, 35, 0)  # for RETURNING
_EXTENSIONS = {"FTS5": "CREATE VIRTUAL TABLE probe USING fts5 (text)", "JSON": "SELECT * FROM json_each('[]')"}

Stamp = tuple[int, int, int] | None


@functools.cache
def check_sqlite() -> None:
    oldest = ".".join(map(str, _OLDEST_SQLITE))
    needed = f"Backscroll needs SQLite {oldest} or later, with FTS5 and JSON; this Python has {sqlite3.sqlite_version}"
    advice = "Upgrade the system's SQLite, or use a Python that brings its own"
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(f"{needed}. {advice}")
    with closing(sqlite3.connect(":memory:")) as probe:
        for name, statement in _EXTENSIONS.items():
            try:
                probe.execute(statement)
            except sqlite3.DatabaseError:
                raise StoreError(f"{needed}, built without {name}. {advice}") from None


def can_lock(path: Path) -> bool:
    """A reader takes its locks in the -shm file, which must exist already or be ours to make."""
    return not is_write_protected(path) or (_beside(path, "-shm").exists() and _beside(path, "-wal").exists())


def stamps(path: Path) -> tuple[Stamp, Stamp]:
    """The identity, size and time of the file and of its WAL. A write changes one of the two."""
    return _stamp(path), _stamp(_beside(path, "-wal"))


def create_private(path: Path) -> None:
    """An existing file is never opened here: closing it would drop this process's SQLite locks."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    if path.is_file() and path.stat().st_size == 0:
        path.chmod(0o600)


def open_to_write(path: Path) -> sqlite3.Connection:
    return _connect(sqlite_uri(path, "mode=rw"))


def open_to_read(path: Path) -> sqlite3.Connection:
    if can_lock(path):
        return _connect(sqlite_uri(path, "mode=ro"))
    if not _beside(path, "-wal").exists():
        return _connect(sqlite_uri(path, "immutable=1"))
    # `immutable` would pass over the commits in the WAL. In exclusive mode, SQLite reads them with no -shm file.
    db = _connect(sqlite_uri(path, f"mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none"))
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


def temporary_copy(db: sqlite3.Connection) -> sqlite3.Connection:
    """Copy the database into a private file, which SQLite deletes when the copy is closed."""
    copy = _connect("")
    db.backup(copy)
    return copy


def configure_writing(db: sqlite3.Connection, *, is_new: bool) -> None:
    if is_new:
        db.execute("PRAGMA auto_vacuum = FULL")  # the index frees many pages as it merges
    _use_wal(db)
    # A killed process loses nothing. A power cut can lose the last commits, and never corrupts.
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA secure_delete = ON")
    db.execute("PRAGMA cache_size = -16384")
    db.execute("PRAGMA journal_size_limit = 8388608")


def _use_wal(db: sqlite3.Connection) -> None:
    # Two first opens can collide here, and SQLite's own wait does not cover a change of journal mode.
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, uri=True, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
