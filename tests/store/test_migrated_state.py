"""The migration puts older state into today's shape."""

import sqlite3
from contextlib import closing

import pytest

from backscroll.explorer.api import answer
from backscroll.record.catalogue import find_session
from backscroll.record.opening import connect_to
from backscroll.store import blobs
from tests.store.test_migrations import RELEASED, thaw

pytestmark = pytest.mark.sqlite_only


@pytest.mark.parametrize("number", RELEASED)
def test_tokens_of_the_tools_are_still_counted(number, tmp_path):
    with closing(sqlite3.connect(path := thaw(number, tmp_path))) as raw, raw:
        raw.execute("""INSERT OR REPLACE INTO facts SELECT id, 'header', '{"tools": 321}' FROM sessions""")
    with closing(connect_to(path)) as db, db.reading():
        assert answer(find_session(db, "summarised"), {"ask": "overview"})["toolTokens"] == 321


def test_notes_that_lack_the_working_state_are_dropped(tmp_path):
    def count():
        with closing(sqlite3.connect(path)) as raw:
            return sum("state" not in blobs.unpack(n) for (n,) in raw.execute("SELECT notes FROM checkpoints") if n)

    path = thaw(1, tmp_path)
    assert count()
    connect_to(path).close()
    assert not count()
