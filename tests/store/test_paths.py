import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from backscroll.store.sqlite import opening
from tests.support.systems import needs_posix


@needs_posix("backslashes in a file's name, by which it shows the path that SQLite asks for")
@pytest.mark.parametrize("name", [r"\\files\ann\b.db", r"\\?\C:\long\b.db", r"C:\100% 我的 #1\b.db"])
def test_windows_path_reaches_the_system_as_it_is(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect(Path(name))) as db:
        db.execute("PRAGMA user_version = 7")
    with closing(opening.open_to_write(PureWindowsPath(name))) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (7,)
