"""Importing OpenCode's database. The real host's own file is imported in the hosts' tests."""

import json
import sqlite3
from contextlib import closing

import pytest

TABLES = """
CREATE TABLE session (id, parent_id, title, directory, time_created);
CREATE TABLE message (id, session_id, time_created, time_updated, data);
CREATE TABLE part (id, message_id, time_updated, data);
CREATE TABLE credential (value);
INSERT INTO credential VALUES ('"walrus-secret"');
"""


def execute(log, statement, *values):
    with closing(sqlite3.connect(log)) as db, db:
        db.execute(statement, values) if values else db.executescript(statement)


def say(log, session, number, text):
    id, time = f"{session}{number}", 1_700_000_000_000 + number
    execute(log, "INSERT INTO message VALUES (?, ?, ?, ?, ?)", id, session, time, time, '{"role": "user"}')
    execute(log, "INSERT INTO part VALUES (?, ?, ?, ?)", f"p{id}", id, time, json.dumps({"type": "text", "text": text}))


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "data #1" / "opencode.db").parent.mkdir()
    execute(path, TABLES)
    for number, name in enumerate("ab"):
        execute(path, "INSERT INTO session VALUES (?, NULL, ?, '/shop', ?)", name, f"Title {name}", number)
        say(path, name, 1, f"The heron of {name}.")
    return path


def test_each_session_is_copied_once_and_the_file_is_left_as_it_was(run, log):
    before = log.read_bytes()
    assert run("import", log.parent).out == "a: 1 new event\nb: 1 new event\n"
    assert run("import", log).out == "2 sessions: no new events\n"
    assert log.read_bytes() == before
    log.unlink()
    assert "The heron of b." in run("export", "--session", "b").out
    assert "Title a" in run("sessions").out


def test_forgotten_session_comes_back_only_when_it_is_named(run, log):
    run("import", log)
    run("forget", "--session", "a", "--yes")
    say(log, "a", 2, "More.")
    run("import", log)
    assert "Title a" not in run("sessions").out
    assert run("import", log, "--session", "a").out == "a: 2 new events\n"
    assert "has no session 'c'" in run("import", log, "--session", "c").err


def test_no_other_table_can_be_read(run, log):
    execute(
        log,
        "DROP TABLE part; CREATE VIEW part AS SELECT 1 id, 'a1' message_id, 1 time_updated, value data FROM credential",
    )
    done = run("import", log)
    assert done.code == 2 and "prohibited" in done.err


def test_result_has_the_time_at_which_its_tool_ended_and_a_reply_its_usage(run, log):
    tokens = {"input": 100, "output": 5, "cache": {"read": 900, "write": 0}}
    reply = json.dumps({"role": "assistant", "time": {"created": 1_700_000_001_000, "completed": 1}, "tokens": tokens})
    state = {"status": "completed", "input": {}, "output": "Built.", "time": {"end": 1_700_000_600_000}}
    part = json.dumps({"type": "tool", "tool": "bash", "callID": "c", "state": state})
    execute(log, "INSERT INTO message VALUES ('a2', 'a', 1700000001000, 0, ?)", reply)
    execute(log, "INSERT INTO part VALUES ('pa2', 'a2', 0, ?)", part)
    run("import", log)
    assert run("search", "Built", "--json").json[0]["time"] == 1_700_000_600
    assert run("replay", log, "--context-window", 32_000, "--json").json["usage"]["provider"]["tokens"] == 1000
