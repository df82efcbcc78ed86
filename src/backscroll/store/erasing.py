"""Deletes events and whole sessions from every table that holds a part of them."""

from collections.abc import Sequence

from backscroll.limits import SEQ_LIMIT
from backscroll.store.connection import Connection
from backscroll.store.sessions import id_range
from backscroll.store.vectors import Vectors


def erase_from(db: Connection, session: int, seq: int) -> None:
    """Remove the events from a seq on, and the checkpoints that no longer stand, with their nodes."""
    first, _ = id_range(session)
    events = first + seq, first + SEQ_LIMIT - 1
    dropped = "session = ?1 AND checkpoint IN (SELECT id FROM checkpoints WHERE session = ?1 AND standing = 0)"
    query = f"SELECT id FROM nodes WHERE {dropped} UNION ALL SELECT id FROM events WHERE id BETWEEN ?2 AND ?3"
    db.dialect.search_index(db, session).erase([id - first for (id,) in db.execute(query, (session, *events))])
    for table in ("events", "bodies", "spills"):
        db.execute(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", events)
    Vectors(db, session).erase()  # all: the seqs will be used again, and searches keep vectors in memory
    db.execute("DELETE FROM clearings WHERE session = ? AND last_seq >= ?", (session, seq))
    db.execute(f"DELETE FROM nodes WHERE {dropped}", (session,))
    db.execute("DELETE FROM checkpoints WHERE session = ? AND standing = 0", (session,))


def erase_sessions(db: Connection, sessions: Sequence[int]) -> None:
    db.dialect.search_index.erase_sessions(db, sessions)
    for session in sessions:
        Vectors(db, session).erase()
        for table in ("events", "bodies", "spills"):
            db.execute(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", id_range(session))
        for table in ("nodes", "checkpoints", "clearings", "offers", "cache", "facts", "imports"):
            db.execute(f"DELETE FROM {table} WHERE session = ?", (session,))
        db.execute("DELETE FROM sessions WHERE id = ?", (session,))
    db.memo.clear()
