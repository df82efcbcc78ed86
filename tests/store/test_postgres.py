"""What only a server can get wrong. The rest of the suite runs on it too."""

import asyncio
import logging
import multiprocessing
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import backscroll
from backscroll.store.postgres import server as pool
from backscroll.store.postgres.migrations import MIGRATIONS
from tests.support.postgres import running_postgres
from tests.support.proxy import proxy_to
from tests.support.server import Reply
from tests.support.systems import needs_posix
from tests.support.talk import checkpoint_of, tool_step, turns, user

PASSWORD = "hunter2secret"


def by_port(postgres, port):
    return postgres.new_store().replace(str(postgres.port), str(port))


@pytest.fixture
def proxied(postgres):
    with proxy_to(postgres.port) as proxy, backscroll.connect(by_port(postgres, proxy.port)) as db:
        session = db.session("s", context_window=32_000)
        session.extend(turns(3))
        session.context()
        yield proxy, session


def test_an_ordinary_turn_takes_three_round_trips(proxied):
    proxy, session = proxied
    before = proxy.round_trips
    for message in [*turns(2), *tool_step("c", "bash", {}, "ok")]:
        session.append(message)
        assert session.context()[-1] == message
    assert proxy.round_trips - before == 3 * 6


def test_a_turn_by_a_process_that_must_open_the_session_first_takes_few_more(postgres):
    with proxy_to(postgres.port) as proxy:
        url = by_port(postgres, proxy.port)
        for message in turns(1):
            with backscroll.connect(url) as db:
                before, session = proxy.round_trips, db.session("s", context_window=32_000)
                session.append(message)
                session.context()
                trips = proxy.round_trips - before
    assert trips <= 10


def test_opening_the_session_for_each_turn_adds_two(postgres):
    with proxy_to(postgres.port) as proxy, backscroll.connect(by_port(postgres, proxy.port)) as db:
        for message in turns(2):
            before = proxy.round_trips
            db.session("s", context_window=8000).append(message)
            assert db.session("s", context_window=8000).context()[-1] == message
        assert proxy.round_trips - before == 3 + 2 * 2


@pytest.mark.sqlite_only
def test_a_command_that_only_reads_makes_no_schema(postgres, run, tmp_path):
    url = postgres.new_store()
    assert "nothing has been stored" in run("copy", url, tmp_path / "copy.db").err
    assert not postgres.sql(f"SELECT 1 FROM pg_namespace WHERE nspname = '{url.partition('schema=')[2]}'")


@pytest.mark.parametrize("drop", [(b"BEGIN", False), (b"BEGIN", True), (b"COMMIT\0", True)])
def test_a_drop_before_any_change_or_after_the_commit_goes_unnoticed(proxied, drop):
    proxy, session = proxied
    proxy.drop = drop
    assert session.append(user("once")) == 6
    assert proxy.drop is None
    assert session.messages() == [*turns(3), user("once")]


def test_a_commit_that_was_lost_is_an_error_and_can_be_repeated(proxied):
    proxy, session = proxied
    proxy.drop = (b"COMMIT\0", False)
    with pytest.raises(backscroll.StoreError, match="nothing was changed"):
        session.append(user("once"))
    assert session.context() == turns(3)
    assert session.append(user("once")) == 6
    assert session.messages() == [*turns(3), user("once")]


def test_a_stopped_server_is_an_error_and_a_restarted_one_goes_unnoticed(monkeypatch):
    monkeypatch.setattr(pool, "WAIT_SECONDS", 0.5)
    with running_postgres("fsync=off") as postgres, backscroll.connect(postgres.url) as db:
        session = db.session("s")
        session.append(user("before"))
        postgres.stop()
        with pytest.raises(backscroll.StoreError, match="refused"):
            session.append(user("lost"))
        postgres.start()
        session.append(user("after"))
        postgres.stop()
        postgres.start()
        assert session.messages() == [user("before"), user("after")]


def test_it_works_behind_a_transaction_pooler(postgres, model):
    def talk(name):
        with backscroll.connect(url) as db:
            session = db.session(name, context_window=4000, summary_model=model)
            for message in [user(f"The code is {name}42."), *turns(14)]:
                session.append(message)
                view = session.context()
            return bool(checkpoint_of(view)), session.search(f"{name}42")[0].seq, len(session.messages())

    with postgres.pooler() as port, ThreadPoolExecutor(4) as threads:
        url = by_port(postgres, port)
        assert set(threads.map(talk, "abcd")) == {(True, 0, 29)}


def append_many(url, name, start):
    start.wait()
    with backscroll.connect(url) as db:
        session = db.session("s", context_window=100_000)
        for n in range(25):
            seq = session.append(user(f"{name} {n}"))
            assert session.context()[seq] == user(f"{name} {n}")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@needs_posix("fork")
def test_processes_that_start_together_migrate_once_and_lose_nothing(postgres):
    url, forking = postgres.new_store(), multiprocessing.get_context("fork")
    start = forking.Barrier(5)
    processes = [forking.Process(target=append_many, args=(url, name, start)) for name in "abcde"]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 5
    assert postgres.sql("SELECT version FROM backscroll_format", url) == [(max(MIGRATIONS),)]
    with backscroll.connect(url) as db:
        said = [message["content"] for message in db.session("s").messages()]
    assert sorted(said, key=lambda text: text[0]) == [f"{name} {n}" for name in "abcde" for n in range(25)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@needs_posix("fork")
def test_a_child_of_a_fork_uses_connections_of_its_own(postgres):
    with backscroll.connect(postgres.new_store()) as db:
        session = db.session("s")
        session.append(user("parent"))
        child = multiprocessing.get_context("fork").Process(target=lambda: (session.append(user("child")), db.close()))
        child.start()
        child.join()
        assert session.messages() == [user("parent"), user("child")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [("UPDATE backscroll_format SET version = 99", "newer Backscroll"), ("DROP TABLE backscroll_format", "another")],
)
def test_a_schema_that_is_not_ours_to_use_is_refused_untouched(postgres, change, cause):
    with backscroll.connect(url := postgres.new_store()) as db:
        db.session("s").append(user("kept"))
    postgres.sql(change, url)
    with pytest.raises(backscroll.StoreError, match=cause):
        backscroll.connect(url)
    assert postgres.sql("SELECT name, next_seq FROM sessions", url) == [("s", 1)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://locked:{password}@127.0.0.1:{port}/postgres",
        "postgres://locked@127.0.0.1:{port}/postgres?password={password}",
        "postgresql+psycopg://backscroll:{password}@127.0.0.1:{port}/absent",
        "postgress://backscroll:{password}@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password={password}",
        "postgresql://backscroll:x@{password}@127.0.0.1:{port}/postgres",
        "postgresql://backscroll:{password}/x@127.0.0.1:{port}/postgres",
        "postgresql://backscroll:12/{password}@127.0.0.1:{port}/postgres",
        "postgresql://backscroll:{password}%zz@127.0.0.1:{port}/postgres",
        "postgresql://backscroll:{password}@127.0.0.1:{port}/postgres?schema=a;b",
    ],
)
@pytest.mark.sqlite_only
def test_no_error_shows_the_password_and_no_file_is_made(postgres, url, run, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    url = url.format(password=PASSWORD, port=postgres.port)
    with pytest.raises(backscroll.BackscrollError) as raised:
        backscroll.connect(url)
    outcome = run("--db", url, "doctor")
    assert outcome.code
    assert PASSWORD not in "".join([*traceback.format_exception(raised.value), outcome.out, outcome.err, caplog.text])
    assert not list(tmp_path.iterdir())


def test_a_url_that_was_made_a_path_is_refused(postgres):
    with pytest.raises(backscroll.InvalidInput, match="must be text"):
        backscroll.connect(Path(postgres.url))


@pytest.mark.sqlite_only
def test_doctor_names_a_missing_index_and_forget_leaves_no_row(postgres, run, model):
    with backscroll.connect(url := postgres.new_store().replace("@", f":{PASSWORD}@")) as db:
        session = db.session("s", context_window=4000, summary_model=model)
        session.extend(turns(20))
        session.compact()
    assert run("--db", url, "doctor").out.endswith(f"backscroll@127.0.0.1:{postgres.port}/postgres: ok\n")
    assert run("--db", url, "forget", "--session", "s", "--yes").code == 0
    tables = [
        name for (name,) in postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema", url)
    ]
    assert [name for name in tables if postgres.sql(f"SELECT 1 FROM {name}", url)] == ["backscroll_format"]
    postgres.sql("DROP INDEX events_in_view", url)
    assert "events_in_view is missing" in "".join(run("--db", url, "doctor")[1:])


def test_nul_and_lone_surrogates_come_back_unchanged(db, model, server):
    odd = "a\0b \ud83d \uffff0041 %s ? '; \\x00"
    server.on_summary = lambda request: Reply("Notes: a\0b \uffff0041 and the vault code.")
    given = [user(odd), *tool_step("c", "we\0ird", {odd: odd}, odd), *turns(20)]
    session = db.session("s'%s?", context_window=4000, summary_model=model)
    session.extend(given)
    session.pin(text=odd)
    text = session.preview().text
    assert session.compact().calls == 0
    assert "a\0b \uffff0041 and" in text == checkpoint_of(session.context())
    assert (session.messages(), session.expand(seq=0).text, session.pins()[0].text) == (given, odd, odd)
    assert [hit.seq for hit in session.search(tool="we\0ird")] == [1, 2]


async def test_one_sessions_slow_read_holds_up_no_other(location, monkeypatch):
    reading, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr("backscroll.api.session.describe", lambda *_: reading.set() or str(may_end.wait(20)))
    async with backscroll.connect_async(location) as db:
        slow = asyncio.create_task((await db.session("slow")).describe("n"))
        await asyncio.to_thread(reading.wait)
        other = await db.session("other", context_window=4000)
        await asyncio.gather(*map(other.append, turns(10, words=5)))
        assert await other.context() == turns(10, words=5)
        may_end.set()
        assert await slow == "True"
