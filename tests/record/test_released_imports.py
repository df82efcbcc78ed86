"""What the released version imported is brought up to date. Its own code writes the database, out of git."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from backscroll.record.catalogue import every_session, find_session
from backscroll.record.health import faults_of
from backscroll.record.opening import connect_to
from tests.support import logs
from tests.support.logs import claude, claude_call, claude_result, preview, queued, write

RELEASE = "1272ffa"
LINK = """
import sys, pathlib
from backscroll.record.following import catch_up, link
from backscroll.store.connection import Connection
catch_up(link(Connection(pathlib.Path(sys.argv[1])), "linked", pathlib.Path(sys.argv[2])))
"""
LATE = [
    claude("user", "start", None),
    claude_call("ls", "start"),
    claude_result("ls", preview("/home/me/late/tool-results/a.txt")),
    queued("use pnpm", "ls-result"),
    claude("assistant", "noted", "queued-use pnpm"),
    claude("user", "so far", "noted", isCompactSummary=True),
    claude("user", "ship the pelican", "so far"),
]
LINKED = [
    {"type": "session", "version": 4, "id": "linked", "createdAt": 1, "cwd": "/srv/shop"},
    {"seq": 0, "time": logs.TIME * 1000, "surfaceOp": "append", "data": {"role": "user", "content": "hi"}},
    {"type": "session/title", "seq": 1, "data": {"title": "Named"}},
]


def named(rows, name):
    header = {"session_meta": {"payload": {"id": name, "cwd": "/srv/shop"}}, "session": {"id": name}}
    return [row | header.get(row["type"], {"sessionId": name} if "sessionId" in row else {}) for row in rows]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    for name, rows in {**logs.REWOUND, "late": LATE}.items():
        write(folder / f"logs/{name}.jsonl", named(rows, name))
    (folder / "logs/late/tool-results").mkdir(parents=True)
    (folder / "logs/late/tool-results/a.txt").write_bytes(b"start\nthe heron is at the end")
    env = {**os.environ, "PYTHONPATH": str(folder / "src"), "XDG_CONFIG_HOME": str(folder)}
    for arguments in (
        ["-m", "backscroll", "--db", folder / "old.db", "import", folder / "logs"],
        ["-c", LINK, folder / "old.db", write(folder / "session.v4.jsonl", LINKED)],
    ):
        subprocess.run([sys.executable, *arguments], env=env, check=True)
    return folder


@pytest.fixture
def upgraded(released, tmp_path):
    for file in released.glob("old.db*"):
        shutil.copy(file, tmp_path / file.name.replace("old", "test"))
    with closing(connect_to(tmp_path / "test.db")) as db:
        yield db


def test_opening_fills_in_what_the_rows_hold(upgraded):
    stores = {store.name: store for store in every_session(upgraded)}
    assert {row.time for store in stores.values() for row in store.events.between()} == {logs.TIME}
    assert {store.row().started for store in stores.values()} == {logs.TIME}
    labels = {name: (store.row().title, store.row().project) for name, store in stores.items()}
    assert (labels["late"], labels["linked"]) == (("start", "/srv/shop"), ("Named", "/srv/shop"))


@pytest.mark.sqlite_only
def test_the_next_import_gives_what_a_first_one_would(released, upgraded, run, tmp_path):
    assert run("pin", "--session", "late", "--seq", 5, "--context-window", 32000).code == 0
    assert run("import", released / "logs").out == "late: 1 new event\n"
    assert run("--db", tmp_path / "fresh.db", "import", released / "logs").code == 0
    for name in (*logs.REWOUND, "late"):
        assert (
            run("export", "--session", name).json
            == run("--db", tmp_path / "fresh.db", "export", "--session", name).json
        )
        assert find_session(upgraded, name).row().project == "/srv/shop"
    counts = {session["id"]: session["events"] for session in run("sessions", "--json").json}
    assert counts == {**dict.fromkeys(logs.REWOUND, 4), "late": len(LATE), "linked": 1}
    for word in ("heron", "pnpm", "pelican"):
        assert run("search", word).out.count(word) == 1
    assert "always use tabs" not in run("search", "tabs").out
    for name in logs.REWOUND:
        assert [row.seq for row in find_session(upgraded, name).events.unretracted()] == [0, 1, 4, 5]
    late = find_session(upgraded, "late")
    assert [late.text(late.event_row(seq)) for seq in (5, late.pins.all()[0].seq)] == ["ship the pelican"] * 2
    assert late.event_row(late.pins.all()[0].seq).state == "live"
    assert list(faults_of(upgraded)) == []
    assert "4 unchanged" in run("import", released / "logs").err
