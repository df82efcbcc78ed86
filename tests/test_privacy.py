import json
import sqlite3
import time
from contextlib import closing

import pytest

from backscroll.redaction import redact
from tests.support.server import Reply
from tests.support.systems import needs_posix
from tests.support.talk import checkpoint_of, tool_step, turns, user

PASSWORD = "zq7xkv!w9plmtr"


def bytes_of(folder):
    return b"".join(file.read_bytes() for file in folder.glob("test.db*"))


def rows_of(path):
    with closing(sqlite3.connect(path)) as raw:
        tables = ["sessions", "events", "nodes", "checkpoints", "cache", "facts", "term_totals"]
        tables += ["bodies", "term_lengths", "sqlite_master WHERE name LIKE 'search%'"]
        return {table: raw.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables}


@pytest.mark.sqlite_only
@needs_posix("file modes")
def test_database_and_its_wal_are_the_owners_alone(db, tmp_path):
    db.session("s").append(user("private"))
    assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("test.db*")] == [0o600] * 3


@pytest.mark.sqlite_only
def test_forget_removes_a_session_from_the_bytes_and_leaves_the_others(db, model, server, tmp_path, run):
    db.session("kept").extend([user("a zeppelin"), *turns(5)])
    before = rows_of(tmp_path / "test.db")
    server.on_summary = lambda request: Reply("Goal: xqsummaryword.")
    session = db.session("xqsessionname", context_window=8000, summary_model=model)
    session.extend([user("a zeppelin, and vvkeventword"), *turns(30)])
    session.compact()
    assert b"keventword" in bytes_of(tmp_path)

    db.forget("xqsessionname")
    assert not [word for word in (b"keventword", b"summaryword", b"xqsessionname") if word in bytes_of(tmp_path)]
    assert rows_of(tmp_path / "test.db") == before
    assert db.session("kept").search("zeppelin")[0].seq == 0
    assert run("doctor").code == 0
    assert session.append(user("more")) == 0


def test_forget_asks_first_and_a_folder_import_does_not_undo_it(run, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    (logs / "chat.json").write_text(json.dumps(turns(1)))
    run("import", logs)
    assert "--yes" in run("forget", "--session", "chat").err
    assert run("sessions", "--json").json[0]["bytes"] > 0
    assert run("forget", "--session", "chat", "--yes").code == 0
    assert "1 forgotten" in run("import", logs).err
    assert run("sessions", "--json").json == []
    assert run("forget", "--session", "chat", "--yes").code == 2


def test_older_than_forgets_only_the_old(db, run, monkeypatch):
    db.session("old").append(user("one"))
    later = time.time() + 40 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    db.session("new").append(user("two"))
    assert run("forget", "--older-than", "soon", "--yes").code == 2
    assert run("forget", "--older-than", "30d", "--yes").out == "Forgot 1 session.\n"
    assert [session["id"] for session in run("sessions", "--json").json] == ["new"]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://app:{}@db.internal/shop", PASSWORD),
        ("export DB_PASSWORD={} && make", PASSWORD),
        ('{{"command": "echo \\"api_key\\": \\"{}\\""}}', PASSWORD),
        ("my password is {} for now", PASSWORD),
        ("数据库密码是{}，别外传", PASSWORD),
        ("use {} please", "AKIA" + "Q7ZX" * 4),
        ("use {} please", "ghp_" + "Qx7z" * 9),
        ("use {} please", "sk-" + "4f9a" * 8),
        ("Authorization: Bearer {}", "eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2lnbmF0dXJl"),
        ("-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----", "\nQUJD" * 20 + "\n"),
    ],
)
def test_mask_hides_the_secret_and_nothing_else(text, secret):
    assert redact(text.format(secret)) == text.format("[redacted]".ljust(len(secret), "*"))


@pytest.mark.parametrize("is_late", [False, True])
def test_redaction_keeps_a_password_out_of_requests_checkpoints_and_search(db, model, server, is_late):
    address = f"postgres://app:{PASSWORD}@db.internal/shop"
    options = {"context_window": 8000, "summary_model": model}
    messages = [user(f"Always use {address}"), *tool_step("c", "bash", {"command": f"psql {address}"}, address)]
    db.session("s", redact=not is_late).extend([*messages, *turns(30)])
    if is_late:
        db.session("s", context_window=8000).compact()
        db.session("s", redact=True)
    session = db.session("s", **options)
    session.compact()
    assert "db.internal" in checkpoint_of(session.context())
    assert "zq7xkv" not in str([request.body for request in server.requests] + session.context())
    assert session.search("zq7xkv") == session.search("w9plm") == []
    assert "zq7xkv" not in session.recall({"query": "db.internal"})
    assert PASSWORD in session.expand(seq=0).text


def test_key_that_a_provider_repeats_is_in_no_error_and_not_stored(run, server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", key := "unusual0key0format0123")
    server.on_summary = lambda request: Reply(status=401, error=f"Bad key {key}")
    (file := tmp_path / "chat.json").write_text(json.dumps(turns(30)))
    flags = "--summary-model", "m", "--summary-window", 8000, "--base-url", server.url, "--api-key-env", "MY_KEY"
    outcome = run("compact", file, "--context-window", 8000, *flags)
    assert "Bad key" in outcome.err
    assert key not in outcome.err
    assert key.encode() not in bytes_of(tmp_path)
