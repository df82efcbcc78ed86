"""What is derived from the events stays in proportion to them."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import backscroll
from backscroll.record.catalogue import find_session
from backscroll.record.checkpoints import notes_of
from backscroll.store import blobs, connect_to
from tests.support.slow import slow_after
from tests.support.talk import prose, tool_step, user


def step(number):
    return [
        user(f"Never touch table_{number}. {prose(number, 150)}"),
        *tool_step(f"c{number}", "bash", {"command": f"cat src/part_{number}.py"}, prose(-number, 150)),
    ]


def query(path, statement, *values):
    with closing(sqlite3.connect(path)) as raw, raw:
        return raw.execute(statement, values).fetchall()


def current_notes(path, name="s"):
    with closing(connect_to(path)) as db, db.reading():
        store = find_session(db, name)
        return notes_of(store, store.graph.current())


@pytest.mark.parametrize("redact", slow_after(1, [False, True]))
@pytest.mark.sqlite_only
def test_few_checkpoints_keep_notes_and_a_retraction_finds_them_as_they_were(db, tmp_path, redact):
    path, session = tmp_path / "test.db", db.session("s", context_window=4000, redact=redact)
    states = []
    for number in range(36):
        seqs = session.extend([*step(2 * number), user(f"my password is Xq7{number}hunter9Z"), *step(2 * number + 1)])
        assert session.compact().events
        states.append((seqs[-1] + 1, session.context(), current_notes(path)))
    assert query(path, "SELECT count(*) FROM checkpoints WHERE length(notes)") == [(4,)]

    for number in (34, 33, 20, 15, 7, 0):
        next_seq, view, notes = states[number]
        session.retract(next_seq)
        assert session.context() == view
        assert current_notes(path) == notes


def test_upgrade_drops_old_notes_and_shrinks_the_file(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("formats") / "1.sqlite", tmp_path / "test.db"))
    path.chmod(0o600)
    bulk = {"summary": "kept", "notes": prose(0, 200_000)}
    query(path, "INSERT INTO offers VALUES (x'01', 1, 1, ?)", blobs.pack(bulk))
    query(path, "INSERT INTO checkpoints VALUES (-1, 1, 1, 0, x'', 0, '{}', x'', ?)", blobs.pack(bulk))
    size = path.stat().st_size
    backscroll.connect(path).close()
    assert path.stat().st_size < size - 1.6 * len(blobs.pack(bulk))
    assert query(path, "SELECT DISTINCT notes FROM checkpoints") == [(b"",)]  # the events give them again
    assert blobs.unpack(query(path, "SELECT body FROM offers WHERE key = x'01'")[0][0]) == {"summary": "kept"}
