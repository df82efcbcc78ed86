import subprocess
import sys
from contextlib import contextmanager

import pytest

import backscroll
from backscroll.store import opening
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
