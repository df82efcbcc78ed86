import json
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

import backscroll
from backscroll.sessions.catalogue import every_session
from backscroll.sessions.host_log import catch_up, link
from backscroll.sessions.importing import import_file
from backscroll.store import connect_to
from backscroll.store.sqlite import opening
from tests.support.talk import user

READER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("BEGIN")
print(db.execute("SELECT count(*) FROM events").fetchone(), flush=True)
sys.stdin.read()
"""
CRASH = """
import os, sys, backscroll
from backscroll.store import connect_to
from backscroll.store.connection import Connection
Connection.scrub = lambda db: os._exit(9)
backscroll.connect(sys.argv[1]).forget("xqname")
"""


@contextmanager
def another_process_reading(path):
    with subprocess.Popen(
        [sys.executable, "-c", READER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as reader:
        reader.stdout.readline()
        yield


def is_in_the_files(folder):
    """Asked of another process: closing the file in this one would drop its locks."""
    return subprocess.run(["grep", "-rqaE", "xqname|keventword", folder], check=False).returncode == 0


@pytest.mark.parametrize("door", ["library", "command line"])
@pytest.mark.parametrize("interruption", ["reader", "crash"])
def test_second_forget_finishes_an_interrupted_one(door, interruption, tmp_path, run, monkeypatch):
    monkeypatch.setattr(opening, "LOCK_SECONDS", 0.05)
    with backscroll.connect(path := tmp_path / "test.db") as db:
        db.session("xqname").append(user("vvkeventword"))
        if interruption == "crash":
            assert subprocess.run([sys.executable, "-c", CRASH, path], check=False).returncode == 9
        else:
            with another_process_reading(path):
                for _ in range(2):
                    with pytest.raises(backscroll.StoreError, match="run this again"):
                        db.forget("xqname")
        assert is_in_the_files(tmp_path)
        assert "`forget` was interrupted" in run("doctor").out
        with pytest.raises(backscroll.NotFound):
            db.forget("another")

        if door == "library":
            db.forget("xqname")
        else:
            assert run("forget", "--session", "xqname", "--yes")[:2] == (0, "Forgot 1 session.\n")
        assert not is_in_the_files(tmp_path)
        assert run("doctor").code == 0
        with pytest.raises(backscroll.NotFound):
            db.forget("xqname")


def test_children_go_with_their_parent(db, tmp_path):
    for name, parent in [("grandchild", "child"), ("child", "xqname"), ("xqname", None)]:
        db.session(name, parent=parent).append(user("vvkeventword"))
    db.session("other", parent="another").append(user("kept"))
    db.forget("xqname")
    assert not is_in_the_files(tmp_path)
    assert db.session("other").messages() == [user("kept")]
    db.forget("another")  # which never had a session of its own
    assert db.session("other").messages() == []


def test_session_has_one_parent(db):
    db.session("child")
    db.session("child", parent="a")
    db.session("child")
    with pytest.raises(backscroll.InvalidInput, match="'a'"):
        db.session("child", parent="b")
    with pytest.raises(backscroll.InvalidInput, match="own parent"):
        db.session("a", parent="a")


@pytest.mark.parametrize("first", ["context", "messages", "compact", "pins"])
def test_forgotten_session_that_is_held_starts_empty_on_the_same_terms(db, tmp_path, first):
    secret = "ghp_" + "aB3dE5fG7h" * 3 + "J9kL1m"
    session = db.session("child", parent="thread", context_window=4000, redact=True)
    session.append(user("vvkeventword"))
    session.context()
    with backscroll.connect(tmp_path / "test.db") as other:
        other.forget("child")
        getattr(session, first)()
        assert session.context() == []
        assert session.sync([user(f"The token is {secret}")]) == [0]
        assert secret not in session.search("token")[0].snippet
        other.forget("thread")
    assert session.messages() == []


def claude_log(id, parent):
    fields = {"sessionId": parent, "isSidechain": True, "agentId": id} if parent else {"sessionId": id}
    return [{"type": "user", "uuid": id, "message": user("hi")} | fields]


def codex_log(id, parent):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}} if parent else "cli"
    header = {"id": id, "source": source, "forked_from_id": "main"}
    return [{"type": "session_meta", "payload": header}, {"type": "response_item", "payload": user("hi")}]


def dsh_log(id, parent):
    header = {"type": "session", "version": 4, "id": id, "createdAt": 1, "parentSession": "main"}
    event = {"type": "user/message", "seq": 0, "data": user("hi"), "surfaceOp": "append"}
    return [header | ({"origin": "subagent"} if parent else {}), event]


@pytest.mark.parametrize(
    ("log", "is_linked"), [(claude_log, False), (codex_log, False), (dsh_log, False), (dsh_log, True)]
)
def test_subagents_log_goes_with_its_parent_and_a_forks_does_not(run, tmp_path, log, is_linked):
    with closing(connect_to(tmp_path / "test.db")) as db:
        for id, parent in [("child", "main"), ("main", None), ("fork", None)]:
            (path := tmp_path / f"{id}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in log(id, parent)))
            if is_linked:
                catch_up(link(db, id, path))
            else:
                import_file(db, path)
        assert run("forget", "--session", "main", "--yes").out == "Forgot 2 sessions.\n"
        assert [store.name for store in every_session(db)] == ["fork"]
