"""Leaving nothing of an erased session in the file, without rewriting the file.

`secure_delete` zeroes a deleted row, but not the copies of it that SQLite left in pages' unused space as it moved
rows about. Two kinds of table deal with those:

- A heap holds the bulk: text, terms and vectors. Its rows are only added at the end and never change size, so they
  are never moved. A trigger turns DELETE into zeroing the row where it lies, under a negative key. It is then `waste`.
- Any other table with text is written afresh, if `footprints` says that the session ever had a row in it.
"""

from backscroll.store.connection import Connection

_HEAP_KEYS = {"bodies": "id", "spills": "id", "terms": "id", "vectors": "vector_set"}
_MOST_WASTE = 0.25  # of the file. So a VACUUM comes only after a like share of it has been erased


def require_vacuum(db: Connection) -> None:
    """Of the next scrub, since rows of a heap may have been moved."""
    db.execute("UPDATE waste SET needs_vacuum = 1")


def scrub(db: Connection) -> None:
    """Runs outside a transaction. The WAL is the caller's to empty."""
    with db.writing():
        of_erased = "session NOT IN (SELECT id FROM sessions)"
        places = {place for (place,) in db.execute(f"DELETE FROM footprints WHERE {of_erased} RETURNING place")}
        if is_due := _is_vacuum_due(db):
            require_vacuum(db)  # in case this one is interrupted
            for table, key in _HEAP_KEYS.items():
                db.execute(f"DELETE FROM {table} WHERE {key} < 0")
            db.execute("UPDATE waste SET bytes = 0")
        else:
            for table in ("sessions", *places):
                _write_afresh(db, table)
    if is_due:
        db.execute("VACUUM")
        with db.writing():
            db.execute("UPDATE waste SET needs_vacuum = 0")


def _is_vacuum_due(db: Connection) -> bool:
    query = "SELECT needs_vacuum OR bytes > ? * page_count * page_size FROM waste, pragma_page_count, pragma_page_size"
    return bool(db.execute(query, (_MOST_WASTE,)).fetchone()[0])


def _write_afresh(db: Connection, table: str) -> None:
    """A DELETE with no WHERE frees, and so zeroes, every page of the table and of its indexes."""
    db.execute(f"CREATE TEMP TABLE kept AS SELECT * FROM {table}")
    db.execute(f"DELETE FROM {table}")
    db.execute(f"INSERT INTO {table} SELECT * FROM kept")
    db.execute("DROP TABLE kept")
