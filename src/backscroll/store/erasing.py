"""The only code that removes anything."""

import json
from collections.abc import Iterable, Sequence

from backscroll.store.connection import Connection
from backscroll.store.sessions import NODE_BIT, id_range
from backscroll.store.vectors import Vectors


def erase_terms(db: Connection, sessions: Sequence[int]) -> None:
    _erase_entries(db, "doc >> 32", sessions)
    db.execute("INSERT INTO terms (terms) VALUES ('optimize')")  # until then, a deleted term is only marked


def erase_event_terms(db: Connection, session: int, seqs: Iterable[int]) -> None:
    """For events that are about to be indexed again."""
    _erase_entries(db, "doc", [id_range(session)[0] + seq for seq in seqs])


def erase_from(db: Connection, session: int, seq: int) -> None:
    """Remove the events from a seq on, and the checkpoints that no longer stand, with their nodes."""
    first, _ = id_range(session)
    events = first + seq, first + NODE_BIT - 1
    dropped = "session = ?1 AND checkpoint IN (SELECT id FROM checkpoints WHERE session = ?1 AND NOT standing)"
    query = f"SELECT id FROM nodes WHERE {dropped} UNION ALL SELECT id FROM events WHERE id BETWEEN ?2 AND ?3"
    _erase_entries(db, "doc", [id for (id,) in db.execute(query, (session, *events))])
    for table in ("events", "bodies", "spills"):
        db.execute(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", events)
    Vectors(db, session).erase()  # all: the seqs will be used again, and searches keep vectors in memory
    db.execute("DELETE FROM clearings WHERE session = ? AND last_seq >= ?", (session, seq))
    db.execute(f"DELETE FROM nodes WHERE {dropped}", (session,))
    db.execute("DELETE FROM checkpoints WHERE session = ? AND NOT standing", (session,))


def erase_dropped_checkpoint(db: Connection, checkpoint: int) -> None:
    """For one that has been committed again, with its nodes."""
    db.execute("DELETE FROM checkpoints WHERE id = ? AND NOT standing", (checkpoint,))


def _erase_entries(db: Connection, key: str, values: Sequence[int]) -> None:
    """A contentless index deletes an entry only if given its terms, so they are read back out of the index.

    That needs neither the text, which a host may have deleted, nor the stemmer that cut it.
    """
    db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.postings USING fts5vocab (main, terms, instance)")
    db.execute(
        f"""CREATE TEMP TABLE erased AS SELECT doc, group_concat(term, ' ') AS text FROM postings
            WHERE {key} IN (SELECT value FROM json_each(?)) GROUP BY doc""",
        (json.dumps(values),),
    )
    db.execute("INSERT INTO terms (terms, rowid, text) SELECT 'delete', doc, text FROM erased")
    db.execute("DROP TABLE erased")


def erase_all_terms(db: Connection) -> None:
    db.execute("INSERT INTO terms (terms) VALUES ('delete-all')")


def erase_sessions(db: Connection, sessions: Sequence[int]) -> None:
    erase_terms(db, sessions)
    for session in sessions:
        Vectors(db, session).erase()
        for table in ("events", "bodies", "spills"):
            db.execute(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", id_range(session))
        for table in ("nodes", "checkpoints", "clearings", "offers", "cache", "facts", "imports"):
            db.execute(f"DELETE FROM {table} WHERE session = ?", (session,))
        db.execute("DELETE FROM sessions WHERE id = ?", (session,))
