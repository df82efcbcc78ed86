"""Programs that fork, each run in a process of its own: python -m tests.store.forking NAME DATABASE MODEL_URL."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time

import backscroll
from tests.support.talk import checkpoint_of, turns, user


def fork(child):
    """The child leaves through `sys.exit`, as a gunicorn worker does, and is ended if it hangs."""
    if pid := os.fork():
        return pid
    signal.alarm(40)
    child()
    sys.exit()


def join(pid):
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0


def blocking(path, model):
    with backscroll.connect(path) as db:
        session = db.session("s", context_window=8000, summary_model=model)
        session.extend(turns(30))
        session.compact()

        def child():
            session.extend(turns(30, start=30))
            assert session.compact().calls
            db.session("new").append(user("from the child"))

        join(fork(child))
        assert session.messages() == turns(60)
        assert db.session("new").search("child")


def awaited(path, model):
    async def opened():
        db = await backscroll.connect_async(path)
        return db, await db.session("s", context_window=8000, summary_model=model)

    async def child():
        await session.extend(turns(30))
        assert (await session.compact()).calls
        await db.close()

    db, session = asyncio.run(opened())
    join(fork(lambda: asyncio.run(child())))
    assert asyncio.run(session.messages()) == turns(30)


def beside_a_writer(path, model):
    def write():
        while not stop.is_set():
            written.extend(session.extend(turns(2)))

    db, stop, written = backscroll.connect(path), threading.Event(), []
    session = db.session("s")
    (writer := threading.Thread(target=write, daemon=True)).start()
    for _ in range(5):
        time.sleep(0.01)
        join(fork(lambda: db.session("s").append(user("from a child"))))
    stop.set()
    writer.join()
    assert len(session.messages()) == len(written) + 5


def during_a_compaction(path, model):
    """The forks are spread over the first model call: its imports, its request and its wait."""
    db = backscroll.connect(path)
    session = db.session("s", context_window=8000, summary_model=model)
    session.extend(turns(30))
    reports = []
    (job := threading.Thread(target=lambda: reports.append(session.compact()), daemon=True)).start()

    def child():
        own = db.session(str(os.getpid()), context_window=8000, summary_model=model)
        own.extend(turns(30))
        assert own.compact().calls
        assert session.messages() == turns(30)
        db.close()

    children = []
    for pause in (0.05, 0.02, 0.3):
        time.sleep(pause)
        children.append(fork(child))
    for pid in children:
        join(pid)
    job.join()
    assert reports[0].calls


def same_session_in_both(path, model):
    """The child replaces the job that it inherited, which must not disturb the parent's open request."""
    session = backscroll.connect(path).session("s", context_window=8000, summary_model=model)
    session.extend(turns(30))
    started, outcomes = threading.Event(), []

    def compact():
        try:
            outcomes.append(session.compact(on_progress=lambda progress: progress.done and started.set()))
        except backscroll.CompactionError as error:
            outcomes.append(error.code)

    def child():
        compact()
        gc.collect()

    (job := threading.Thread(target=compact, daemon=True)).start()
    started.wait()
    time.sleep(0.1)
    join(fork(child))
    job.join()
    assert outcomes == ["stale"] or outcomes[0].calls
    assert checkpoint_of(session.context())


def parent_closes_first(path, model):
    """A child that held no lock of its own would go on writing to a WAL that its parent has deleted."""
    db = backscroll.connect(path)
    session = db.session("s")
    (child_wrote, tell_parent), (parent_closed, tell_child) = os.pipe(), os.pipe()

    def child():
        session.append(user("one"))
        os.write(tell_parent, b".")
        os.read(parent_closed, 1)
        session.append(user("two"))
        os._exit(0)

    pid = fork(child)
    os.read(child_wrote, 1)
    db.close()
    os.write(tell_child, b".")
    join(pid)
    assert backscroll.connect(path).session("s").messages() == [user("one"), user("two")]


if __name__ == "__main__":
    name, path, url = sys.argv[1:]
    globals()[name](path, backscroll.OpenAIChatModel("summariser", base_url=url, context_window=8000))
