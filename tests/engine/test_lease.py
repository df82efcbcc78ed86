"""Of all who share a session, one summarises."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import backscroll
from backscroll.engine import lease
from backscroll.engine.lease import Lease
from backscroll.store.state import LEASE, Holding
from backscroll.store.worker import run_here
from tests.support import replica
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assert_covered, checkpoint_of, turns

AHEAD, DUE, TOO_LONG = 15, 18, 40  # turns


def payers(server):
    return [request.headers["authorization"].removeprefix("Bearer ") for request in server.summaries]


def assert_paid_once(requests):
    assert len({request.text for request in requests}) == len(requests) > 0


@pytest.fixture
def release(server):
    """No summary is answered until this is set."""
    event = threading.Event()
    server.on_summary = lambda request: replace(plausible_summary(request), hold=event)
    yield event
    event.set()


@pytest.fixture
def pool(release):
    with ThreadPoolExecutor(3) as threads:
        yield threads
        release.set()


@pytest.fixture
def join(location, server):
    """The session through a connection of its own, which shares no memory with the others."""
    with ExitStack() as stack:

        def joined(name, **settings):
            db = stack.enter_context(backscroll.connect(location))
            return replica.open_session(db, server.url, name, **settings)

        yield joined


@pytest.mark.slow
def test_three_processes_pay_once_and_outlive_the_one_that_is_killed(location, server, join, release, pool):
    (session := join("test")).extend(turns(TOO_LONG))
    with ExitStack() as stack:
        processes = {}
        for name in "abc":
            command = [sys.executable, "-m", replica.__name__, location, server.url, name]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes[name] = stack.enter_context(subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes))
            stack.callback(processes[name].kill)
        assert [json.loads(process.stdout.readline()) for process in processes.values()] == ["ready"] * 3
        for process in processes.values():
            print("context", file=process.stdin, flush=True)
        server.wait_until(lambda: server.in_flight == 2, 30)
        time.sleep(1.5 * replica.LEASE_SECONDS)  # only a lease that is renewed lasts this long
        (holder,) = set(payers(server))
        (killed := processes.pop(holder)).kill()
        killed.wait()
        lost = len(server.summaries)
        release.set()
        first, second = (json.loads(process.stdout.readline()) for process in processes.values())
    assert first == second
    assert "Goal: finish change" in checkpoint_of(first)
    assert len(set(payers(server)[lost:])) == 1
    assert_paid_once(server.summaries[lost:])
    assert session.usage().calls == len(server.summaries)
    assert session.usage().input_tokens == sum(request.input_tokens for request in server.summaries[lost:])
    assert_covered(location, "s")


@pytest.mark.parametrize(("size", "method"), [(DUE, "context"), (AHEAD, "prepare"), (DUE, "compact")])
def test_a_view_that_fits_goes_on_while_another_summarises(server, join, release, pool, size, method):
    holder, other = join("holder"), join("other")
    holder.extend(turns(size))
    working = pool.submit(getattr(holder, method))
    server.wait_until(lambda: server.in_flight)
    assert pool.submit(other.context).result(10) == turns(size)
    assert other.context(background=True) == turns(size)
    pool.submit(other.prepare).result(10)
    release.set()
    working.result()
    assert set(payers(server)) == {"holder"}


@pytest.mark.parametrize("first", ["context", "prepare", "compact", "preview"])
@pytest.mark.parametrize("second", ["context", "compact", "preview"])
def test_whoever_needs_the_summary_waits_and_reuses_it(server, join, release, pool, first, second):
    holder, other = join("holder"), join("other")
    holder.extend(turns(TOO_LONG))
    working = pool.submit(getattr(holder, first))
    server.wait_until(lambda: server.in_flight)
    waiting = pool.submit(getattr(other, second))
    assert not wait([waiting], 0.3).done
    release.set()
    working.result(), waiting.result()
    assert_paid_once(server.summaries)
    assert other.usage().calls == len(server.summaries)


def test_a_process_without_a_model_waits_rather_than_write_a_digest(db, server, join, release, pool):
    (holder := join("holder")).extend(turns(TOO_LONG))
    working = pool.submit(holder.compact)
    server.wait_until(lambda: server.in_flight)
    waiting = pool.submit(db.session("s", context_window=replica.WINDOW).context)
    assert not wait([waiting], 0.3).done
    release.set()
    assert working.result().calls
    assert "Goal: finish change" in checkpoint_of(waiting.result())


def test_a_failure_frees_the_lease_and_is_not_repeated(server, join, release, pool, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 600)
    server.on_summary = lambda request: Reply(status=401, hold=release)
    holder, other = join("holder"), join("other")
    holder.extend(turns(TOO_LONG))
    working = pool.submit(holder.context)
    server.wait_until(lambda: server.in_flight)
    waiting = pool.submit(other.context)
    release.set()
    assert checkpoint_of(working.result(20)) == checkpoint_of(waiting.result(20))
    assert set(payers(server)) == {"holder"}


def test_closing_frees_the_lease(location, server, join, release):
    with backscroll.connect(location) as db:
        (holder := replica.open_session(db, server.url, "holder")).extend(turns(DUE))
        holder.context(background=True)
        server.wait_until(lambda: server.in_flight)
    release.set()
    assert checkpoint_of(join("other").context())


def test_a_holder_that_stalled_makes_no_more_calls(server, join, release, pool, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 600)
    holder, other = join("holder", concurrency=1), join("other", concurrency=1)
    holder.extend(turns(TOO_LONG))
    stalled = pool.submit(holder.context)
    server.wait_until(lambda: server.in_flight)
    with monkeypatch.context() as later:
        later.setattr(lease, "time", SimpleNamespace(time=lambda: time.time() + 700, monotonic=time.monotonic))
        taking_over = pool.submit(other.context)
        server.wait_until(lambda: server.in_flight == 2)
    release.set()
    assert stalled.result() == taking_over.result()
    assert payers(server).count("holder") == 1


def test_the_lease_is_renewed_during_long_work_on_the_store(server, join, release, pool, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.0)
    holder, other = join("holder"), join("other")
    holder.extend(turns(TOO_LONG))
    working = pool.submit(holder.context)
    server.wait_until(lambda: server.in_flight == 2)
    waiting = pool.submit(other.context)
    run_here(holder._async._session.read(lambda: time.sleep(2)))
    release.set()
    assert working.result() == waiting.result()
    assert set(payers(server)) == {"holder"}


@pytest.mark.parametrize("skew", [-45, 45, 86_400])
def test_a_holder_with_another_clock_keeps_its_lease_and_still_loses_it(server, join, monkeypatch, skew):
    (session := join("other")).extend(turns(DUE))
    store = session._async._store
    with store.db.writing():
        store.put(LEASE, Holding("elsewhere", time.time() + skew))
    assert session.context() == turns(DUE)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.2)
    assert session.compact().calls


def test_a_job_left_on_a_stopped_loop_holds_nobody_up(location, server, model, release, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 600)

    async def begin():
        db = await backscroll.connect_async(location)
        session = await db.session("s", context_window=replica.WINDOW, summary_model=model)
        await session.extend(turns(DUE))
        await session.context(background=True)
        await asyncio.to_thread(server.wait_until, lambda: server.in_flight)
        return db, session

    with asyncio.Runner() as stopped:
        db, session = stopped.run(begin())
        release.set()
        assert asyncio.run(asyncio.wait_for(session.compact(), 20)).events
        stopped.run(db.close())


def test_a_turn_with_nothing_to_write_never_looks_at_the_lease(server, join, monkeypatch):
    (session := join("only")).extend(turns(AHEAD))
    session.prepare()
    assert server.summaries
    monkeypatch.delattr(Lease, "held")
    session.prepare()
    assert session.context() == turns(AHEAD)
