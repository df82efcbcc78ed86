"""SQLite's own checks."""

import sqlite3
from collections.abc import Iterator

from backscroll.store.connection import Connection
from backscroll.store.sessions import id_range


def file_faults(db: Connection) -> Iterator[str]:
    yield from (fault for (fault,) in db.execute("PRAGMA integrity_check(5)") if fault != "ok")


def is_index_sound(db: Connection) -> bool:
    try:
        db.execute("INSERT INTO terms (terms) VALUES ('integrity-check')")
    except sqlite3.DatabaseError:
        return False
    return True


def indexed_numbers(db: Connection, session: int) -> set[int]:
    first, last = id_range(session)
    return {id - first for (id,) in db.execute("SELECT rowid FROM terms WHERE rowid BETWEEN ? AND ?", (first, last))}
