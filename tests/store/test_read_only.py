"""On a real read-only mount, which each command gets in a mount namespace of its own."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import backscroll
from backscroll.record.opening import reading_sessions
from backscroll.store.sqlite import opening
from tests.support.talk import turns, user

FROZEN = Path(__file__).with_name("formats")
HELD = json.loads((FROZEN / "1.json").read_text())["summarised"]
MOUNT = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
MAIN = "from backscroll.cli import main; main()"
LIBRARY = """
import json, sys, backscroll
with backscroll.connect(sys.argv[1]) as db:
    session = db.session("summarised", context_window=3000)
    found = {"messages": session.messages(), "view": session.context(), "refusals": []}
    page = session.expand(seq=session.search("订单")[0].seq)
    found["recalled"] = [page.text, session.recall({"action": "search", "query": "订单"})]
    for write in (session.pop, session.clear, lambda: db.session("new"), lambda: db.forget("summarised")):
        try:
            write()
        except backscroll.StoreError as error:
            found["refusals"].append(str(error))
print(json.dumps(found))
"""
COUNTER = """
import sys, backscroll
session = backscroll.connect(sys.argv[1]).session("summarised")
for _ in sys.stdin:
    print(len(session.messages()), flush=True)
"""


@pytest.fixture
def mounted(tmp_path):
    """The start of a command that runs Python with `tmp_path` read-only."""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], check=False).returncode:
        pytest.skip("this system gives no private mount namespace")
    return [*command, sys.executable, "-c"]


@pytest.fixture
def old(tmp_path):
    path = Path(shutil.copy(FROZEN / "1.sqlite", tmp_path / "test.db"))
    path.chmod(0o600)
    return path


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("state", ["old format", "closed", "open elsewhere", "copied with its WAL"])
def test_library_reads_and_refuses_to_write(state, mounted, old, tmp_path):
    path = old
    if state != "old format":
        db = backscroll.connect(old)
        db.session("summarised").append(user("late"))
    if state == "closed":
        db.close()
    if state == "copied with its WAL":
        path = shutil.copy(old, tmp_path / "copy.db")
        shutil.copy(f"{old}-wal", f"{path}-wal")
    found = json.loads(output_of(*mounted, LIBRARY, path))
    late = [] if state == "old format" else [user("late")]
    assert found["messages"] == HELD["messages"] + late
    assert found["view"] == HELD["view"] + late
    assert ["订单" in text for text in found["recalled"]] == [True, True]
    assert ["read-only" in refusal for refusal in found["refusals"]] == [True] * 4


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [(["sessions"], "summarised"), (["search", "订单", "--session", "summarised"], "订单"), (["doctor"], "ok")],
)
@pytest.mark.sqlite_only
def test_commands_read(arguments, shown, mounted, old, run):
    assert shown in output_of(*mounted, MAIN, *arguments)


async def test_mcp_server_reads(mounted, old):
    command, *arguments = map(str, [*mounted, MAIN, "--db", old, "mcp", "--session", "summarised"])
    async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as mcp:
        result = await mcp.call_tool("lcm_recall", {"action": "expand", "seq": 1})
    assert "订单" in result.content[0].text


def test_reader_sees_what_is_written_through_another_mount(mounted, old):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*mounted, COUNTER, old], text=True, **pipes) as reader:
        for added in range(0, 6, 2):
            print(file=reader.stdin, flush=True)
            assert int(reader.stdout.readline()) == len(HELD["messages"]) + added
            with backscroll.connect(old) as db:
                db.session("summarised").extend(turns(1))


def test_read_only_door_reads_an_old_format_and_leaves_it_as_it_is(old):
    before = old.read_bytes()
    with reading_sessions([old], read_only=True) as stores:
        assert "summarised" in [store.name for store in stores]
    assert old.read_bytes() == before


def test_old_sqlite_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    opening.check_sqlite.cache_clear()
    with pytest.raises(backscroll.StoreError, match=r"needs SQLite 3\.35"):
        backscroll.connect(tmp_path / "test.db")
    assert not list(tmp_path.iterdir())


def test_sqlite_without_fts5_is_refused(tmp_path, monkeypatch):
    with closing(sqlite3.connect(":memory:")) as lacking:
        lacking.set_authorizer(lambda action, *names: action == sqlite3.SQLITE_CREATE_VTABLE)
        monkeypatch.setattr(sqlite3, "connect", lambda address: lacking)
        opening.check_sqlite.cache_clear()
        with pytest.raises(backscroll.StoreError, match="without FTS5"):
            backscroll.connect(tmp_path / "test.db")
