"""The only code that removes anything."""

import json
from collections.abc import Sequence

from backscroll.store.connection import Connection
from backscroll.store.sessions import id_range


def erase_terms(db: Connection, sessions: Sequence[int]) -> None:
    """A contentless index deletes an entry only if given its terms, so they are read back out of the index.

    That needs neither the text, which a host may have deleted, nor the stemmer that cut it.
    """
    db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.postings USING fts5vocab (main, terms, instance)")
    db.execute(
        """CREATE TEMP TABLE erased AS SELECT doc, group_concat(term, ' ') AS text FROM postings
           WHERE doc >> 32 IN (SELECT value FROM json_each(?)) GROUP BY doc""",
        (json.dumps(sessions),),
    )
    db.execute("INSERT INTO terms (terms, rowid, text) SELECT 'delete', doc, text FROM erased")
    db.execute("DROP TABLE erased")
    db.execute("INSERT INTO terms (terms) VALUES ('optimize')")  # until then, a deleted term is only marked


def erase_all_terms(db: Connection) -> None:
    db.execute("INSERT INTO terms (terms) VALUES ('delete-all')")


def erase_sessions(db: Connection, sessions: Sequence[int]) -> None:
    erase_terms(db, sessions)
    for session in sessions:
        for table in ("events", "bodies", "spills"):
            db.execute(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", id_range(session))
        for table in ("nodes", "checkpoints", "offers", "cache", "facts", "imports"):
            db.execute(f"DELETE FROM {table} WHERE session = ?", (session,))
        db.execute("DELETE FROM sessions WHERE id = ?", (session,))
