"""What the commands leave on disk, and what retention takes."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.logs import claude, write
from tests.support.systems import needs_posix
from tests.support.talk import user

READERS = [
    "search kafka",
    "sessions",
    "doctor",
    "expand --session s --seq 0",
    "describe --session s",
    "export --session s",
    "pin --session s",
    "undo --session s",
    "embed",
    "explore --no-open",
    "mcp --all-sessions",
    "forget --older-than 1d --yes",
    "preview --session s --context-window 16000",
    "compact --session s --context-window 16000",
]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("command", READERS)
def test_a_mistyped_path_is_named_and_not_made(run, tmp_path, command):
    outcome = run("--db", path := tmp_path / "no" / "such.db", *command.split())
    assert (outcome.code, str(path) in outcome.err, path.parent.exists()) == (2, True, False)


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_mistyped_schema_is_named_and_not_made(run, postgres):
    for command in READERS:
        outcome = run("--db", f"{postgres.url}?schema=mistyped", *command.split())
        assert (outcome.code, "schema mistyped" in outcome.err) == (2, True)
    assert postgres.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'mistyped'") == []


@pytest.mark.sqlite_only
@pytest.mark.parametrize("command", ["search kafka", "sessions", "preview --session s --context-window 16000"])
def test_the_default_database_is_named_and_not_made(run, tmp_path, monkeypatch, command):
    monkeypatch.delenv("BACKSCROLL_DB")
    assert "backscroll.db" in run(*command.split()).err
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("command", ["export", "compact --context-window 16000"])
@needs_posix("file modes")
def test_written_text_has_the_databases_mode(db, location, run, tmp_path, command):
    def mode_after_writing():
        assert run(*command.split(), "--session", "s", "-o", output).code == 0
        return output.stat().st_mode & 0o777

    db.session("s").append(user("Hi."))
    output = tmp_path / "out.json"
    assert mode_after_writing() == 0o600
    output.chmod(0o666)
    assert mode_after_writing() == 0o600
    if isinstance(location, Path):
        location.chmod(0o640)
        assert mode_after_writing() == 0o640


def test_age_is_that_of_the_log_and_not_of_its_import(run, tmp_path):
    run("import", write(tmp_path / "old.jsonl", [claude("user", "Hi", None, timestamp="2020-03-14T09:30:00.000Z")]))
    assert run("forget", "--older-than", "30d", "--yes").out == "Forgot 1 session.\n"


def test_a_family_is_as_old_as_its_newest_member(db, run):
    kept = [("p", None, 90), ("p1", "p", 90), ("p2", "p1", 1), ("q", None, 1), ("q1", "q", 90)]
    kept += [("t1", "thread", 90), ("t2", "thread", 1), ("x", "y", 90), ("y", "x", 1)]
    for id, parent, days in [*kept, ("old", None, 90), ("old1", "old", 40)]:
        db.session(id, parent=parent).append(user("Hi."), time=datetime.now(UTC) - timedelta(days=days))
    assert run("forget", "--older-than", "30d", "--yes").out == "Forgot 2 sessions.\n"
    assert {one.id for one in db.sessions()} == {id for id, _, _ in kept}
