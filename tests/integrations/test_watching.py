"""`mcp --watch` keeps up with logs that are being written."""

import threading
import time

from backscroll.record.brief import KEPT_NOTES
from backscroll.record.logs import watching
from backscroll.record.logs.watching import Watcher
from backscroll.record.opening import reading_sessions
from tests.integrations.test_mcp import call, client
from tests.support import logs
from tests.support.logs import claude, write


async def test_an_agent_recalls_its_own_session_just_after_a_compaction(tmp_path, location):
    for name in ("codex", "claude"):
        (tmp_path / name).mkdir()
    (tmp_path / "codex/broken.jsonl").write_text("{oops\n")
    rows = [claude("user", "first: the vault code is 4471", None), claude("assistant", "ok", "first")]
    async with client(location, "--watch", str(tmp_path / "codex"), str(tmp_path / "claude")) as mcp:
        assert "4471" not in await call(mcp, query="vault code")
        write(tmp_path / "claude/project/s.jsonl", rows)
        assert "4471" in await call(mcp, query="vault code")
        rows += [
            claude("user", "door: the door code is 9902", "ok"),
            claude("user", "sum", "door", isCompactSummary=True),
        ]
        write(tmp_path / "claude/project/s.jsonl", rows)
        assert "9902" in await call(mcp, query="door code", session="s")


def test_it_imports_unasked_warns_once_and_leaves_the_forgotten(db, run, tmp_path, location, monkeypatch):
    monkeypatch.setattr(watching, "_LEAST_PAUSE_SECONDS", 0.01)
    (folder := tmp_path / "logs").mkdir()
    (folder / "broken.jsonl").write_text("{oops\n")
    warnings, deadline = [], time.monotonic() + 30
    with Watcher(location, [folder], redact=False, warn=warnings.append) as watcher:
        watcher.catch_up()
        write(folder / "s.jsonl", logs.REWOUND["codex"][:3])
        while not run("sessions", "--json").json:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        db.forget("s")
        write(folder / "s.jsonl", logs.REWOUND["codex"])
        assert (watcher.catch_up(), run("sessions", "--json").json) == ([], [])
    assert ["broken.jsonl: line 1" in warning for warning in warnings] == [True]


def test_a_long_log_is_made_ready_for_its_first_brief(tmp_path, location):
    write(tmp_path / "logs/s.jsonl", [claude("user", f"{n}: go on", str(n - 1) if n else None) for n in range(300)])
    with Watcher(location, [tmp_path / "logs"], redact=False, warn=print) as watcher:
        watcher.catch_up()
    with reading_sessions([location]) as (store,):
        assert store.get(KEPT_NOTES).events >= 128


def test_a_call_says_so_when_the_import_is_behind(tmp_path, location, monkeypatch):
    monkeypatch.setattr(watching, "_WAIT_SECONDS", 0.05)
    (tmp_path / "broken.jsonl").write_text("{oops\n")
    released = threading.Event()
    with Watcher(location, [tmp_path], redact=False, warn=lambda text: released.wait()) as watcher:
        assert "still being imported" in watcher.catch_up()[0]
        released.set()


def test_what_cannot_be_watched_is_refused(run, tmp_path):
    (tmp_path / "file").touch()
    assert "is not a folder" in run("mcp", "--watch", tmp_path / "file").err
    assert "put --watch before it" in run("mcp", "--all-sessions", tmp_path).err
