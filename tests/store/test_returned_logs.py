"""A linked log that is away during a migration. The released versions' own code, out of git, writes the database."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import backscroll
from tests.record.test_released_imports import LINK, RELEASE
from tests.support.logs import TIME, write

FORMAT_2_RELEASE = "c14f380"
HEADER = {"type": "session", "version": 4, "id": "linked", "createdAt": 1, "cwd": "/srv/shop"}
ROWS = [
    {"seq": seq, "time": (TIME + seq) * 1000, "surfaceOp": "append", "data": {"role": role, "content": text}}
    for seq, (role, text) in enumerate([("user", "a painted zebra"), ("assistant", "noted"), ("user", "an okapi")])
]


def run_release(commit, folder, *arguments):
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    (folder := folder / commit).mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    subprocess.run([sys.executable, *arguments], env={**os.environ, "PYTHONPATH": str(folder / "src")}, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("migrated_by", ["this version", "format 2", "format 2, which saw it return"])
def test_times_and_labels_are_filled_in_when_the_log_returns(location, tmp_path, run, migrated_by):
    old, log = tmp_path / "old.db", tmp_path / "session.v4.jsonl"
    run_release(RELEASE, tmp_path, "-c", LINK, old, write(log, [HEADER, *ROWS[:2]]))
    log.unlink()
    if migrated_by == "this version":
        assert run("copy", old, os.fspath(location)).code == 0
    else:
        format_2 = FORMAT_2_RELEASE, tmp_path, "-m", "backscroll"
        run_release(*format_2, "copy", old, location)
        if "return" in migrated_by:
            write(log, [HEADER, *ROWS])
            run_release(*format_2, "--db", location, "search", "zebra")
            log.unlink()
    assert "is gone" in run("doctor").out

    rows = ROWS if "return" in migrated_by else ROWS[:2]
    write(log, [HEADER, *rows])
    assert [hit["time"] for hit in run("search", "zebra", "--since", "2026-03-01", "--json").json] == [TIME]
    with backscroll.connect(location) as db:
        (info,) = db.sessions()
    assert (info.title, info.project) == ("a painted zebra", "/srv/shop")
    assert (info.started.timestamp(), info.updated.timestamp()) == (TIME, TIME + len(rows) - 1)
    assert run("doctor").code == 0
