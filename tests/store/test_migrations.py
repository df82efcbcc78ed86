"""formats/ holds a frozen database of each released format, with what it held. Those files are never made again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import backscroll
from backscroll.store import blobs, connect_to
from backscroll.store.session import SessionStore
from backscroll.store.sqlite.migrations import MIGRATIONS
from tests.support.postgres import running_postgres
from tests.support.talk import tool_step, turns, user
from tests.support.upgrading import upgrade_again

FROZEN = Path(__file__).with_name("formats")
RELEASED = [1, 2]


def thaw(number, tmp_path):
    path = Path(shutil.copy(FROZEN / f"{number}.sqlite", tmp_path / "test.db"))
    path.chmod(0o600)
    return path


def schema_of(path):
    with closing(sqlite3.connect(path)) as raw:
        return {
            *raw.execute("SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'search%'"),
            *raw.execute("PRAGMA user_version"),
        }


@pytest.mark.parametrize("number", RELEASED)
@pytest.mark.sqlite_only
def test_frozen_database_opens_whole_and_carries_on(number, tmp_path, model, run):
    assert_whole(path := thaw(number, tmp_path), number, model, run)
    backscroll.connect(tmp_path / "new.db").close()
    assert schema_of(path) == schema_of(tmp_path / "new.db")


@pytest.mark.parametrize("number", RELEASED[1:])
@pytest.mark.sqlite_only
def test_frozen_schema_opens_whole_and_carries_on(number, postgres, model, run):
    postgres.sql((FROZEN / f"{number}.postgres.sql").read_text(encoding="utf-8"))
    assert_whole(url := f"{postgres.url}?schema=format_{number}", number, model, run)
    backscroll.connect(new := postgres.new_store()).close()
    columns = """SELECT table_name, column_name, data_type FROM information_schema.columns
                 WHERE table_schema = current_schema ORDER BY 1, ordinal_position"""
    assert postgres.sql(columns, url) == postgres.sql(columns, new)


@pytest.mark.slow
def test_schema_is_made_migrated_and_forgotten_from_under_a_publication():
    with running_postgres("fsync=off", "wal_level=logical") as server:
        server.sql((FROZEN / "2.postgres.sql").read_text(encoding="utf-8"))
        server.sql("CREATE PUBLICATION everything FOR ALL TABLES")
        for url in (server.new_store(), f"{server.url}?schema=format_2"):
            with backscroll.connect(url) as db:
                db.session("summarised").extend(turns(2))
                db.forget("summarised")
                assert "summarised" not in [info.id for info in db.sessions()]
        keyless = """SELECT tablename FROM pg_publication_tables WHERE NOT EXISTS (
                     SELECT FROM pg_index WHERE indisprimary
                     AND indrelid = format('%I.%I', schemaname, tablename)::regclass)"""
        assert server.sql(keyless) == []


def test_format_2_loses_the_credential_in_a_title_and_gives_a_refused_digest_another_try(tmp_path, model):
    with closing(sqlite3.connect(path := thaw(2, tmp_path))) as raw, raw:
        raw.execute("UPDATE sessions SET title = ?", ("Ship with ghp_" + "a1B2" * 9,))
        for id, body in raw.execute("SELECT id, body FROM nodes").fetchall():
            if (node := blobs.unpack(body))["kind"] == "digest":
                raw.execute("UPDATE nodes SET body = ? WHERE id = ?", (blobs.pack(node | {"refused": True}), id))
    with backscroll.connect(path) as db:
        assert all(info.title.startswith("Ship with [redacted]") for info in db.sessions())
        digested = [info.id for info in db.sessions() if " digest #" in db.session(info.id).describe()]
        session = db.session(digested[0], context_window=3000, summary_model=model)
        assert session.compact().calls
        assert " digest #" not in session.describe()


def assert_whole(location, number, model, run):
    with backscroll.connect(location) as db:
        assert [hit.seq for hit in db.session("summarised").search("订单")] == [1]
        assert [hit.seq for hit in db.session("summarised").search("invoice", origin="assistant", tool="bash")] == [2]
        for name, held in json.loads((FROZEN / f"{number}.json").read_text()).items():
            session = db.session(name, context_window=3000, summary_model=model)
            assert session.messages() == held["messages"]
            assert session.context() == held["view"]
            assert session.sync(held["messages"]) == []
            session.extend(turns(10))
            assert session.compact().events
    assert run("--db", location, "doctor").code == 0


@pytest.fixture
def messages_read(monkeypatch):
    seqs, read = [], SessionStore._unpacked
    monkeypatch.setattr(
        SessionStore, "_unpacked", lambda store, row, body: seqs.append(row.seq) or read(store, row, body)
    )
    return seqs


@pytest.mark.parametrize("is_migrated", [True, False])
def test_search_by_origin_reads_only_its_hits(tmp_path, messages_read, is_migrated):
    with backscroll.connect(thaw(1, tmp_path)) as db:
        session = db.session("summarised")
        if not is_migrated:
            session = db.session("new")
            session.extend(db.session("summarised").messages())
        assert len(session.search("step", origin="user")) > 1
        messages_read.clear()
        (hit,) = session.search("step", origin="user", limit=1)
        assert messages_read == [hit.seq]


@pytest.mark.sqlite_only
def test_migrated_session_that_redacts_is_not_scanned_at_each_showing(tmp_path, messages_read, run):
    backscroll.connect(thaw(1, tmp_path)).close()
    messages_read.clear()
    assert run("describe", "--session", "digested", "--json").code == 0
    assert len(messages_read) <= 1


def test_damaged_event_does_not_stop_a_migration(tmp_path):
    with closing(sqlite3.connect(path := thaw(1, tmp_path))) as raw, raw:
        raw.execute("UPDATE bodies SET body = x'00' WHERE id & 0xffff = 0")
    with backscroll.connect(path) as db:
        assert [hit.seq for hit in db.session("summarised").search("订单", origin="user")] == [1]


@pytest.fixture
def add_migration():
    known = len(MIGRATIONS)
    yield MIGRATIONS.append
    del MIGRATIONS[known:]


def test_migration_is_all_or_nothing(tmp_path, add_migration):
    def fail_halfway(db):
        db.execute("CREATE TABLE later (x)")
        db.execute("NOT SQL")

    before = schema_of(path := thaw(1, tmp_path))
    add_migration(fail_halfway)
    with pytest.raises(backscroll.StoreError):
        backscroll.connect(path)
    assert schema_of(path) == before


@pytest.mark.sqlite_only
def test_migration_can_fill_a_column(tmp_path, add_migration, run):
    def add_titles(db):
        db.execute("ALTER TABLE sessions ADD COLUMN shouted TEXT")
        for (name,) in db.execute("SELECT name FROM sessions").fetchall():
            db.execute("UPDATE sessions SET shouted = ? WHERE name = ?", (name.upper(), name))

    add_migration(add_titles)
    with backscroll.connect(path := thaw(1, tmp_path)) as db:
        assert [hit.seq for hit in db.session("summarised").search("订单")] == [1]
    with closing(sqlite3.connect(path)) as raw:
        assert ("SUMMARISED",) in raw.execute("SELECT shouted FROM sessions").fetchall()
    assert run("doctor").code == 0


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("PRAGMA user_version = 99", "newer Backscroll"), ("PRAGMA application_id = 0", "other program")],
)
@pytest.mark.sqlite_only
def test_newer_or_foreign_database_is_refused_untouched(tmp_path, run, statement, cause):
    with closing(sqlite3.connect(path := thaw(1, tmp_path))) as raw:
        raw.execute(statement)
    before = path.read_bytes()
    outcome = run("sessions")
    assert outcome.code == 2
    assert cause in outcome.err
    assert path.read_bytes() == before


@pytest.mark.sqlite_only
def test_a_stub_that_format_2_put_into_a_call_leaves_the_view(tmp_path):
    call, _ = tool_step("c", "write", {"text": "[Cleared argument, 900 characters; lcm_recall expand seq=1]"}, "")
    with closing(sqlite3.connect(path := thaw(2, tmp_path))) as raw, raw:
        query = """SELECT events.id FROM events JOIN sessions ON sessions.id = events.id >> 32
                   WHERE name = 'summarised' AND state = 'live' AND origin = 'assistant'"""
        (id,) = raw.execute(query).fetchone()
        session, seq = divmod(id, 1 << 32)
        body = blobs.pack([[seq, call, 30, "00"]])
        raw.execute("INSERT INTO clearings VALUES (99, ?, 0, ?, 0, '{}', ?)", (session, seq, body))
        raw.execute("UPDATE events SET clearing = 99 WHERE id = ?", (id,))
    with backscroll.connect(path) as db:
        view = db.session("summarised", context_window=3000).context()
    assert view == json.loads((FROZEN / "2.json").read_text())["summarised"]["view"]


@pytest.mark.parametrize("number", RELEASED)
def test_failure_while_events_are_read_leaves_the_old_format(tmp_path, number):
    def fail(db, version):
        raise KeyboardInterrupt

    before = schema_of(path := thaw(number, tmp_path))
    with pytest.raises(KeyboardInterrupt):
        connect_to(path, upgrade=fail)
    with pytest.raises(backscroll.StoreError, match="older format"):
        connect_to(path)
    assert schema_of(path) == before


def test_large_session_of_format_2_keeps_its_index(tmp_path):
    with closing(sqlite3.connect(path := thaw(2, tmp_path))) as raw, raw:
        (id,) = raw.execute("SELECT id FROM sessions WHERE name = 'summarised'").fetchone()
        own = f"id BETWEEN {id << 32} AND {(id + 1 << 32) - 2}"
        raw.execute(f"CREATE VIRTUAL TABLE terms_{id} USING fts5 (text, content = '', tokenize = 'ascii')")
        raw.execute(
            f"INSERT INTO terms_{id} (rowid, text) SELECT id & 0xffffffff, CAST(text AS text) FROM terms WHERE {own}"
        )
        raw.execute(f"DELETE FROM terms WHERE {own}")
        raw.execute("UPDATE term_totals SET is_large = 1 WHERE session = ?", (id,))
    (small := tmp_path / "small").mkdir()
    with backscroll.connect(path) as db, backscroll.connect(thaw(2, small)) as other:
        for query in ("订单", "invoice", "step 3"):
            assert db.session("summarised").search(query) == other.session("summarised").search(query) != []


def test_values_of_format_1_take_todays_shapes(tmp_path):
    old = {
        "header": {"tools": 7, "scale": 1.5},
        "error": {"code": "quota", "message": "No credit."},
        "scale:20000": 3.0,
        "scale:30000": 3.14159,
        "scale:40000": 212.25,
        "scale:50000": 0.01,
    }
    with closing(sqlite3.connect(path := thaw(1, tmp_path))) as raw, raw:
        raw.execute("DELETE FROM facts WHERE session = 1")
        raw.executemany("INSERT INTO facts VALUES (1, ?, ?)", [(name, json.dumps(old[name])) for name in old])
    backscroll.connect(path).close()
    with closing(sqlite3.connect(path)) as raw:
        new = {name: json.loads(text) for name, text in raw.execute("SELECT name, value FROM facts WHERE session = 1")}
        notes = [blobs.unpack(kept) for (kept,) in raw.execute("SELECT notes FROM checkpoints") if kept]
    assert new["header"] == {"tools": 7}
    assert new["error"] == old["error"] | {"wording": {"code": "failure.quota", "values": {}}}
    assert new["calibration"] == {"scales": {":20000": 3.0}}
    assert not [name for name in new if name.startswith("scale:")]
    assert all("state" in kept for kept in notes)


@pytest.mark.parametrize(
    ("format", "field", "first", "is_dropped"),
    [
        ("openai-chat", "position", 0, True),
        ("anthropic", "index", 0, True),
        ("openai-chat", "index", 0, False),
        ("openai-chat", "position", 1, False),
    ],
)
def test_only_an_adapters_numbers_leave_the_messages(tmp_path, format, field, first, is_dropped):
    bare = [user(f"Message {at}.") for at in range(3)]
    numbered = [message | {field: at} for at, message in enumerate(bare, first)]
    with backscroll.connect(path := tmp_path / "test.db") as db:
        db.session("s", format=format).extend(numbered)
    upgrade_again(path)
    with backscroll.connect(path) as db:
        assert db.session("s").messages() == (expected := bare if is_dropped else numbered)
        assert db.session("s").sync(expected) == []


@pytest.mark.sqlite_only
def test_copy_leaves_a_source_schema_of_format_2_as_it_is(postgres, tmp_path, run):
    postgres.sql((FROZEN / "2.postgres.sql").read_text(encoding="utf-8").replace("format_2", "copied_2"))
    outcome = run("copy", url := f"{postgres.url}?schema=copied_2", tmp_path / "copy.db")
    assert outcome.code == 2 and "older format" in outcome.err
    assert postgres.sql("SELECT version FROM copied_2.backscroll_format") == [(2,)]
    assert run("--db", url, "doctor").code == 0
    assert run("copy", url, tmp_path / "copy.db").code == 0
