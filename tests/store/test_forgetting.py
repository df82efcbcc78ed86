import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import backscroll
from backscroll.record.catalogue import every_session, open_session
from backscroll.record.logs.host_log import catch_up, link
from backscroll.record.logs.importing import import_file
from backscroll.record.privacy import forget
from backscroll.store import connect_to
from backscroll.store.sqlite import opening
from backscroll.store.vectors import Piece
from tests.support.systems import needs_posix
from tests.support.talk import prose, user

READER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("BEGIN")
print(db.execute("SELECT count(*) FROM events").fetchone(), flush=True)
sys.stdin.read()
"""
CRASH = """
import os, sys, backscroll
from backscroll.store.sqlite.connection import SqliteConnection
SqliteConnection.scrub = lambda db: os._exit(9)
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
    if os.name != "posix":
        pytest.skip("only POSIX has grep")
    return subprocess.run(["grep", "-rqaE", "xqname|keventword", folder], check=False).returncode == 0


@pytest.mark.parametrize("way", ["library", "command line"])
@pytest.mark.parametrize("interruption", ["reader", "crash"])
@pytest.mark.sqlite_only
def test_second_forget_finishes_an_interrupted_one(way, interruption, tmp_path, run, monkeypatch):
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

        if way == "library":
            db.forget("xqname")
        else:
            assert run("forget", "--session", "xqname", "--yes")[:2] == (0, "Forgot 1 session.\n")
        assert not is_in_the_files(tmp_path)
        assert run("doctor").code == 0
        with pytest.raises(backscroll.NotFound):
            db.forget("xqname")


@needs_posix("cat")
@pytest.mark.slow
def test_no_copy_is_left_of_sessions_that_were_written_in_turns(tmp_path):
    """Rows that arrive out of order are moved between pages, which leaves copies that `secure_delete` misses."""
    rng, path = random.Random(0), tmp_path / "test.db"

    def write(store):
        def text():
            return f"{store.name} " * (1 + int(rng.expovariate(1 / 40)))

        seq = store.row().next_seq
        db.execute("INSERT INTO bodies VALUES (?, ?)", ((store.id << 32) + seq, text().encode()))  # uncompressed
        store.index.add(seq, text())
        store._facts.set(f"note {rng.randrange(4)}", text())
        store.change(next_seq=seq + 1, title=text()[:200])
        store.vectors.begin("model")
        store.vectors.add(store.vectors.set_of("model"), [Piece(seq, "user", 0, text().encode())], seq + 1)

    with closing(connect_to(path)) as db:
        stores = [open_session(db, f"xq{number:03}", None) for number in range(120)]
        for writes in (2000, *[10] * 59):
            with db.writing():
                for store in rng.choices(stores, k=writes):
                    write(store)
            forget(db, [stores.pop(rng.randrange(len(stores)))])
            held = subprocess.check_output(["cat", path, f"{path}-wal"])
            assert set(re.findall(rb"xq\d{3}", held)) == {store.name.encode() for store in stores}
        assert not list(db.faults())


@pytest.mark.sqlite_only
def test_other_sessions_are_found_as_before_after_a_forget(db, tmp_path):
    for number in range(70):
        db.session(f"other {number}").extend(user(prose(seq, 30) + " north mast, mast north") for seq in range(3))
    db.session("xqname").append(user("vvkeventword"))

    def found():
        queries = ('"north mast"', prose(1, 30)[:60])
        return [db.session(f"other {number}").search(query) for number in range(70) for query in queries]

    before = found()
    db.forget("xqname")
    assert found() == before and all(before)
    assert not is_in_the_files(tmp_path)


@pytest.mark.sqlite_only
def test_room_is_given_back_once_much_is_forgotten(db, tmp_path):
    for number in range(10):
        db.session(f"s{number}").extend(user(prose(100 * number + seq, 300)) for seq in range(40))
    db.forget("s0")
    size = (tmp_path / "test.db").stat().st_size
    for number in range(1, 9):
        db.forget(f"s{number}")
    assert (tmp_path / "test.db").stat().st_size < size / 2
    assert db.session("s9").search(prose(900, 300)[:200].rpartition(" ")[0])[0].seq == 0


def test_first_forget_clears_what_format_1_left_in_unused_space(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("formats") / "1.sqlite", tmp_path / "test.db"))
    path.chmod(0o600)
    with closing(sqlite3.connect(path)) as raw, raw:
        raw.execute("PRAGMA secure_delete = OFF")
        raw.execute("INSERT INTO imports VALUES (?, 1, '')", (b"vvkeventword",))
        raw.execute("DELETE FROM imports WHERE stamp = ''")
    with backscroll.connect(path) as db:
        db.session("new").append(user("hi"))
        assert is_in_the_files(tmp_path)
        db.forget("new")
        assert not is_in_the_files(tmp_path)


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
def test_forgotten_session_that_is_held_starts_empty_on_the_same_terms(db, location, first):
    secret = "ghp_" + "aB3dE5fG7h" * 3 + "J9kL1m"
    session = db.session("child", parent="thread", context_window=4000, redact=True)
    session.append(user("vvkeventword"))
    session.context()
    with backscroll.connect(location) as other:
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
def test_subagents_log_goes_with_its_parent_and_a_forks_does_not(run, tmp_path, location, log, is_linked):
    with closing(connect_to(location)) as db:
        for id, parent in [("child", "main"), ("main", None), ("fork", None)]:
            (path := tmp_path / f"{id}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in log(id, parent)))
            if is_linked:
                catch_up(link(db, id, path, format="dsh"))
            else:
                import_file(db, path)
        assert run("forget", "--session", "main", "--yes").out == "Forgot 2 sessions.\n"
        assert [store.name for store in every_session(db)] == ["fork"]
