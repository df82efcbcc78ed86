"""Servers that crash, links that go silent, and settings that differ from PostgreSQL's own."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

import backscroll
from backscroll.recall.semantic import background
from backscroll.store.postgres import server as pool
from tests.store.test_postgres import PASSWORD, by_port, proxied  # noqa: F401 (a fixture)
from tests.support.embedding import TALK, semantic  # noqa: F401 (a fixture)
from tests.support.host import wait_until
from tests.support.postgres import running_postgres
from tests.support.proxy import proxy_to
from tests.support.talk import turns, user

LAZY_LOG = ("fsync=off", "wal_writer_delay=10s", "autovacuum=off")  # a crash loses all that no commit has written


@pytest.fixture(scope="module")
def fragile():
    with running_postgres(*LAZY_LOG) as server:
        yield server


def crash_one_process(server):
    """As when memory runs out. The server recovers by itself, and keeps its time of starting."""
    with psycopg.connect(server.url, autocommit=True) as link, pytest.raises(psycopg.OperationalError):
        link.execute(f"COPY (SELECT 1) TO PROGRAM 'kill -KILL {link.info.backend_pid}'")

    def has_recovered():
        with suppress(psycopg.OperationalError):
            return not server.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'backscroll'")

    wait_until(has_recovered)


@pytest.mark.parametrize("crash", [lambda server: server.crash(), crash_one_process], ids=["server", "process"])
def test_a_lost_commit_is_an_error_though_another_transaction_takes_its_id(fragile, crash):
    def crash_and_use_ids():
        crash(fragile)
        for _ in range(5):
            fragile.sql("SELECT pg_current_xact_id()")

    with proxy_to(fragile.port) as proxy, backscroll.connect(by_port(fragile, proxy.port)) as db:
        session = db.session("s")
        session.append(user("kept"))
        proxy.drop, proxy.before_drop = (b"COMMIT\0", False), crash_and_use_ids
        with pytest.raises(backscroll.StoreError, match=r"cannot say whether|nothing was changed"):
            session.append(user("lost"))
        assert session.messages() == [user("kept")]


def test_a_commit_that_outlived_a_crash_is_not_called_lost(fragile):
    with proxy_to(fragile.port) as proxy, backscroll.connect(by_port(fragile, proxy.port)) as db:
        session = db.session("s")
        proxy.drop, proxy.before_drop = (b"COMMIT\0", True), fragile.crash
        with pytest.raises(backscroll.StoreError, match="cannot say whether"):
            session.sync([user("once")])
        session.sync([user("once")])
        assert session.messages() == [user("once")]


def test_an_append_outlives_a_crash_of_a_server_that_commits_lazily():
    with running_postgres(*LAZY_LOG, "synchronous_commit=off") as server, backscroll.connect(server.url) as db:
        db.session("s").append(user("kept"))
        server.crash()
        assert db.session("s").messages() == [user("kept")]


@pytest.mark.slow
def test_every_append_that_returned_is_stored_once_after_many_crashes(fragile):
    url, is_over, returned, unknown = fragile.new_store(), threading.Event(), [], []

    def write(session):
        for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
            text = f"{session.id} {number}"
            try:
                returned.append((session.id, session.append(user(text)), text))
            except backscroll.StoreError as error:
                if "cannot say whether" in str(error):
                    unknown.append(text)

    def wait_for_appends():
        goal = len(returned) + 20
        wait_until(lambda: len(returned) > goal)

    with backscroll.connect(url) as db, ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(write, db.session(name)) for name in "abcd"]
        try:
            for _ in range(15):
                wait_for_appends()
                fragile.crash()
            wait_for_appends()
        finally:
            is_over.set()
        for writer in writers:
            writer.result()
    with backscroll.connect(url) as db:
        stored = {name: [message["content"] for message in db.session(name).messages()] for name in "abcd"}
    assert [text for name, seq, text in returned if stored[name][seq : seq + 1] != [text]] == []
    assert Counter(itertools.chain(*stored.values())) <= Counter([*(text for *_, text in returned), *unknown])


@pytest.fixture
def silent(proxied, monkeypatch):  # noqa: F811
    """The proxy holds the connection open in place of dropping it, so TCP sees nothing wrong."""
    proxy, session = proxied
    monkeypatch.setattr(pool, "SILENCE_SECONDS", 1.0)
    is_over, has_hung_up = threading.Event(), threading.Event()
    proxy.before_drop = lambda: (is_over.wait(8), has_hung_up.set())
    yield proxy, session
    assert not has_hung_up.is_set()
    is_over.set()


def test_a_call_on_a_silent_link_ends(silent):
    proxy, session = silent
    proxy.drop = (b"SELECT", False)
    with pytest.raises(backscroll.StoreError, match="has not answered"):
        session.messages()
    assert session.messages() == turns(3)


def test_a_commit_whose_answer_never_comes_is_asked_about(silent):
    proxy, session = silent
    proxy.drop = (b"COMMIT\0", True)
    assert session.append(user("once")) == 6
    assert session.messages() == [*turns(3), user("once")]


def test_times_come_back_exactly_from_a_server_that_rounds_floats(postgres):
    url = postgres.new_store()
    with backscroll.connect(url) as db:
        db.session("s").append(user("hello"))
        postgres.sql("UPDATE sessions SET first_time = 1700000000.123456, last_time = 1700000000.654321", url)
        exact = db.sessions()
    with backscroll.connect(f"{url}&options=-c%20extra_float_digits%3D0") as db:
        assert db.sessions() == exact


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("sslmode=disable&pgbouncer=true", "option pgbouncer is unknown"),
        ("connection_limit=1&password=x", "option connection_limit is unknown"),
        ("application_name=50%", "option application_name .* %25"),
        (f"password={PASSWORD}%zz", "option password .* %25"),
        (f"password:{PASSWORD}", "option password needs one ="),
        (f"password=x&{PASSWORD}=y", "after password=.* %26"),
    ],
)
def test_an_option_that_is_refused_is_named(postgres, options, cause):
    with pytest.raises(backscroll.InvalidInput, match=cause) as raised:
        backscroll.connect(f"{postgres.new_store()}&{options}")
    assert PASSWORD not in str(raised.value)


def test_an_idle_process_that_searches_by_meaning_opens_no_connections(postgres, semantic, monkeypatch):  # noqa: F811
    monkeypatch.setattr(background, "_POLL_SECONDS", 0.02)
    url = postgres.new_store()
    with proxy_to(postgres.port) as proxy, backscroll.connect(url.replace(str(postgres.port), str(proxy.port))) as db:
        db.session("s", **semantic).extend(TALK)
        wait_until(lambda: postgres.sql("SELECT 1 FROM vectors", url))
        before = proxy.connections
        time.sleep(0.5)
        assert proxy.connections == before
        with backscroll.connect(url) as other:
            seq = other.session("s").append(TALK[0])
        wait_until(lambda: postgres.sql(f"SELECT 1 FROM vectors WHERE seq = {seq}", url))
    wait_until(lambda: not postgres.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'backscroll'"))
