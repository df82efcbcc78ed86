"""The database's formats. Format N is the first N migrations, and a released one is never changed.

A migration uses its own SQL, as the rest of the store knows only the newest format.
"""

import sqlite3
from contextlib import suppress

from backscroll.errors import StoreError
from backscroll.store import blobs
from backscroll.store.connection import Connection, Upgrade, check_may_upgrade
from backscroll.store.mending import mend_rows
from backscroll.store.sqlite.index import SqliteIndex, read_back

APPLICATION_ID = 0x42534352  # "BSCR"


def migrate(db: Connection, version: int, upgrade: Upgrade | None) -> None:
    """Bring the file from this format to the newest, inside the caller's transaction."""
    if version == len(MIGRATIONS):
        return
    check_may_upgrade(db.location, version, upgrade)
    for migration in MIGRATIONS[version:]:
        migration(db)
    if version and upgrade:
        upgrade(db, version)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _run_script(db: Connection, script: str) -> None:
    """Run it statement by statement, because sqlite3's `executescript` would commit first."""
    for statement in script.split(";\n"):
        db.execute(statement)


def _format_1(db: Connection) -> None:
    script = """
    CREATE TABLE sessions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE,
        format TEXT NOT NULL,
        log TEXT,                              -- the host's file, for a linked session
        next_seq INTEGER NOT NULL DEFAULT 0,
        revision INTEGER NOT NULL DEFAULT 0,   -- raised by every change to the view
        created REAL NOT NULL,
        updated REAL NOT NULL
    );
    CREATE TABLE facts (
        session INTEGER NOT NULL,              -- 0 for the database itself
        name TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (session, name)
    ) WITHOUT ROWID;
    -- The files that were imported, so that an unchanged one is not read again.
    CREATE TABLE imports (path BLOB PRIMARY KEY, session INTEGER NOT NULL, stamp TEXT NOT NULL) WITHOUT ROWID;

    -- In these tables an id is session << 32 | seq, so that a range confines a query to one session.
    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        position INTEGER NOT NULL,             -- the view's order, which a host's edits part from seq order
        state TEXT NOT NULL,
        origin TEXT NOT NULL,
        tools TEXT NOT NULL,
        tokens INTEGER NOT NULL,
        chars INTEGER NOT NULL,
        hash BLOB NOT NULL,
        original INTEGER,                      -- the seq of which this is a shortened copy
        frame INTEGER,                         -- its byte offset in the host's log
        checkpoint INTEGER                     -- the one that first covered it
    );
    CREATE INDEX events_in_view ON events (id) WHERE state IN ('pinned', 'live');
    CREATE TABLE bodies (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    -- Whole texts, of which a host logged only a part.
    CREATE TABLE spills (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE VIRTUAL TABLE terms USING fts5 (text, content = '', tokenize = 'ascii');
    INSERT INTO terms (terms, rank) VALUES ('hashsize', 67108864);

    CREATE TABLE nodes (
        id INTEGER PRIMARY KEY,                -- numbered from 1 << 31, above every seq
        session INTEGER NOT NULL,
        name TEXT NOT NULL,
        checkpoint INTEGER NOT NULL,
        body BLOB NOT NULL,
        UNIQUE (session, name)
    );
    CREATE TABLE checkpoints (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        session INTEGER NOT NULL,
        standing INTEGER NOT NULL DEFAULT 1,
        last_seq INTEGER NOT NULL,             -- a retraction at or before this seq drops it
        hash BLOB NOT NULL,
        created REAL NOT NULL,
        report TEXT NOT NULL,
        body BLOB NOT NULL,
        notes BLOB NOT NULL
    );
    CREATE INDEX checkpoints_of_session ON checkpoints (session, standing, id);
    -- Checkpoints offered to a host. Its log decides which are committed, in this session or a fork.
    CREATE TABLE offers (
        key BLOB NOT NULL,
        session INTEGER NOT NULL,
        taken INTEGER NOT NULL,
        body BLOB NOT NULL,
        PRIMARY KEY (key, session)
    );

    CREATE TABLE cache (
        session INTEGER NOT NULL,
        key TEXT NOT NULL,
        text TEXT NOT NULL,
        created REAL NOT NULL,
        held_until REAL NOT NULL,
        PRIMARY KEY (session, key)
    );
    """
    _run_script(db, script)


def _format_2(db: Connection) -> None:
    db.execute("ALTER TABLE sessions ADD COLUMN parent TEXT")  # a name, which may have no session yet
    # Until its text is read again, an event may hold any origin's.
    db.execute("ALTER TABLE events ADD COLUMN origins TEXT NOT NULL DEFAULT 'user assistant tool system host'")
    script = """
    ALTER TABLE events ADD COLUMN clearing INTEGER;
    ALTER TABLE events ADD COLUMN time REAL;
    ALTER TABLE sessions ADD COLUMN title TEXT;
    ALTER TABLE sessions ADD COLUMN project TEXT;
    ALTER TABLE sessions ADD COLUMN first_time REAL;
    ALTER TABLE sessions ADD COLUMN last_time REAL;
    CREATE INDEX sessions_of_parent ON sessions (parent) WHERE parent IS NOT NULL;
    CREATE INDEX imports_of_session ON imports (session);
    CREATE INDEX offers_of_session ON offers (session);
    CREATE TABLE clearings (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        session INTEGER NOT NULL,
        checkpoint INTEGER NOT NULL,           -- the one in the view at the time, or 0
        last_seq INTEGER NOT NULL,             -- a retraction at or before this seq drops it
        created REAL NOT NULL,
        report TEXT NOT NULL,
        body BLOB NOT NULL                     -- the messages with their stubs
    );
    CREATE INDEX clearings_of_session ON clearings (session, id);
    CREATE TABLE vector_sets (
        id INTEGER PRIMARY KEY,
        session INTEGER NOT NULL,
        model TEXT NOT NULL,
        next_seq INTEGER NOT NULL,             -- the first that is not embedded yet
        UNIQUE (session, model)
    );
    CREATE TABLE vectors (
        vector_set INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        origin TEXT NOT NULL,
        start INTEGER NOT NULL,                -- of the piece, in the event's text
        vector BLOB NOT NULL
    );
    CREATE INDEX vectors_of_set ON vectors (vector_set, seq);

    DROP TABLE terms;
    CREATE TABLE terms (id INTEGER NOT NULL, text BLOB NOT NULL);
    CREATE INDEX terms_by_id ON terms (id);
    CREATE INDEX terms_erased ON terms (length(text)) WHERE id < 0;
    CREATE TABLE term_totals (
        session INTEGER PRIMARY KEY,
        entries INTEGER NOT NULL DEFAULT 0,
        terms INTEGER NOT NULL DEFAULT 0,
        bytes INTEGER NOT NULL DEFAULT 0,
        is_large INTEGER NOT NULL DEFAULT 0    -- then it has an FTS5 table, which keeps its own totals
    );
    """
    _run_script(db, script)
    _prepare_for_scrubbing(db)
    # Notes can be worked out from the events, so most checkpoints have empty ones, and offers have none.
    db.execute(
        """UPDATE checkpoints SET notes = x'' WHERE id NOT IN (
               SELECT max(id) FROM checkpoints WHERE standing GROUP BY session)"""
    )
    for (rowid,) in db.execute("SELECT rowid FROM offers").fetchall():
        (body,) = db.execute("SELECT body FROM offers WHERE rowid = ?", (rowid,)).fetchone()
        with suppress(StoreError):  # one damaged offer must not keep the database from opening
            offer = {name: value for name, value in blobs.unpack(body).items() if name != "notes"}
            db.execute("UPDATE offers SET body = ? WHERE rowid = ?", (blobs.pack(offer), rowid))


def _prepare_for_scrubbing(db: Connection) -> None:
    """Format 2 zeroed erased rows in place, by these tables and triggers."""
    script = """
    CREATE TABLE waste (bytes INTEGER NOT NULL, needs_vacuum INTEGER NOT NULL);
    INSERT INTO waste VALUES (0, 0);
    CREATE TABLE footprints (session INTEGER NOT NULL, place TEXT NOT NULL, PRIMARY KEY (session, place)) WITHOUT ROWID;
    """
    _run_script(db, script)
    for table in ("bodies", "spills"):
        script = f"""
        ALTER TABLE {table} RENAME TO former;
        CREATE TABLE {table} (id INTEGER NOT NULL, body BLOB NOT NULL);
        INSERT INTO {table} SELECT * FROM former;
        DROP TABLE former;
        CREATE INDEX {table}_by_id ON {table} (id);
        CREATE TRIGGER {table}_resized AFTER UPDATE OF body ON {table} WHEN length(new.body) != length(old.body)
        BEGIN UPDATE waste SET needs_vacuum = 1; END"""
        _run_script(db, script)
    heaps = [("bodies", "id", "body"), ("spills", "id", "body"), ("terms", "id", "text")]
    for table, key, value in (*heaps, ("vectors", "vector_set", "vector")):
        db.execute(
            f"""CREATE TRIGGER {table}_zeroed BEFORE DELETE ON {table} WHEN old.{key} >= 0 BEGIN
                    UPDATE {table} SET {key} = ~{key}, {value} = zeroblob(length({value})) WHERE rowid = old.rowid;
                    UPDATE waste SET bytes = bytes + length(old.{value});
                    SELECT RAISE(IGNORE);
                END"""
        )
    for table in ("nodes", "checkpoints", "clearings", "offers", "cache", "facts", "imports"):
        db.execute(f"INSERT INTO footprints SELECT DISTINCT session, '{table}' FROM {table} WHERE session")
        for name, change in (("entered", "INSERT"), ("changed_hands", "UPDATE OF session")):
            db.execute(
                f"""CREATE TRIGGER {table}_{name} AFTER {change} ON {table} WHEN new.session BEGIN
                        INSERT INTO footprints VALUES (new.session, '{table}') ON CONFLICT DO NOTHING;
                    END"""
            )


def _format_3(db: Connection) -> None:
    script = """
    ALTER TABLE sessions ADD COLUMN owner TEXT;
    CREATE INDEX sessions_of_owner ON sessions (owner) WHERE owner IS NOT NULL;
    ALTER TABLE events ADD COLUMN conversation INTEGER;
    DROP TABLE waste;
    DROP TABLE footprints;
    ALTER TABLE term_totals RENAME TO former_totals;
    CREATE TABLE term_lengths (id INTEGER PRIMARY KEY, length INTEGER NOT NULL);
    CREATE TABLE term_totals (
        session INTEGER PRIMARY KEY,
        part INTEGER NOT NULL,                 -- the number of the FTS5 table that has its entries
        entries INTEGER NOT NULL,
        length INTEGER NOT NULL
    );
    CREATE INDEX term_totals_of_part ON term_totals (part, entries, length);
    DELETE FROM bodies WHERE id < 0;
    DELETE FROM spills WHERE id < 0;
    DELETE FROM vectors WHERE vector_set < 0;
    """
    for (trigger,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
        db.execute(f"DROP TRIGGER {trigger}")
    _run_script(db, script)
    _move_terms(db)
    mend_rows(db)


def _move_terms(db: Connection) -> None:
    """Format 2 kept a small session's terms in rows, and gave a large one a table. No text is read to move them."""
    small = "SELECT id - ?1, text FROM terms WHERE id BETWEEN ?1 AND ?1 + 0xFFFFFFFE ORDER BY id"  # then came a filter
    for session, is_large in db.execute("SELECT session, is_large FROM former_totals").fetchall():
        index = SqliteIndex(db, session)
        for number, text in db.execute(small, (session << 32,)).fetchall():
            index.add(number, text.rstrip(b"\0").decode())
        if is_large:
            with suppress(sqlite3.DatabaseError):  # a damaged index must not keep `doctor` from rebuilding it
                read_back(db, f"terms_{session}")
                for number, text in db.execute("SELECT * FROM read_back"):
                    index.add(number, text)
            for table in ("temp.postings", "temp.read_back", f"terms_{session}"):
                db.execute(f"DROP TABLE IF EXISTS {table}")
    db.execute("DROP TABLE terms")
    db.execute("DROP TABLE former_totals")


MIGRATIONS = [_format_1, _format_2, _format_3]
