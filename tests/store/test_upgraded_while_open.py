"""A newer Backscroll migrates the store while this one has it open."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

import backscroll
from tests.support.host import wait_until
from tests.support.talk import turns, user

NEWER = r"newer Backscroll \(format 99;.*start this program again"


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """Its location, a way to run SQL on it, and the statement that raises its format."""
    if request.param == "postgres":
        url = (postgres := request.getfixturevalue("postgres")).new_store()
        return url, lambda statement: postgres.sql(statement, url), "UPDATE backscroll_format SET version = 99"

    def sql(statement):
        with closing(sqlite3.connect(tmp_path / "test.db", isolation_level=None)) as raw:
            return raw.execute(statement).fetchall()

    return tmp_path / "test.db", sql, "PRAGMA user_version = 99"


@pytest.mark.parametrize("change", ["ADD COLUMN novelty text", "RENAME COLUMN title TO heading"])
def test_every_call_says_so_and_nothing_is_written(store, change):
    where, sql, raise_format = store
    with backscroll.connect(where) as db:
        session = db.session("s", context_window=8000)
        session.extend(turns(1))
        session.context()
        sql(f"ALTER TABLE sessions {change}")
        sql(raise_format)
        for call in (
            lambda: session.append(user("late")),
            lambda: db.session("new"),
            lambda: db.forget("s"),
            lambda: session.search("late"),
            session.context,
            session.messages,
            db.sessions,
        ):
            with pytest.raises(backscroll.StoreError, match=NEWER):
                call()
    assert sql("SELECT name, next_seq FROM sessions") == [("s", 2)]


def test_a_write_that_begins_during_a_migration_waits_and_is_refused(postgres):
    url = postgres.new_store()
    options = f"-c search_path={url.partition('schema=')[2]}"
    with backscroll.connect(url) as db, ThreadPoolExecutor(1) as thread:
        session = db.session("s")
        with psycopg.connect(postgres.url, options=options) as newer:
            newer.execute(
                "SELECT pg_advisory_xact_lock(hashtext(current_setting('search_path')), hashtext('migration'))"
            )
            newer.execute("UPDATE backscroll_format SET version = 99")
            append = thread.submit(session.append, user("late"))
            wait_until(lambda: append.done() or postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        with pytest.raises(backscroll.StoreError, match=NEWER):
            append.result()
    assert postgres.sql("SELECT next_seq FROM sessions", url) == [(0,)]
