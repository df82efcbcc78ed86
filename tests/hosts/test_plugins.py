"""The hook and the server that the plugins run, with no host. `test_real_agents.py` has the hosts."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from io import BytesIO, TextIOWrapper

import pytest

from backscroll.cli import hook
from tests.cli.test_start import LIST_MODULES, ONLY_FOR_COMPACTING
from tests.integrations.test_mcp import client
from tests.support.logs import claude, write
from tests.support.systems import needs_posix
from tests.support.talk import user

pytestmark = pytest.mark.sqlite_only

RULE = "Never touch the billing tables."
TOKEN = "ghp_" + "a1B2" * 9
ROWS = [claude("user", f"a: {RULE}", None), claude("assistant", "ok", "a")]


@pytest.fixture
def fire(run, monkeypatch):
    monkeypatch.delenv("CLAUDE_PID", raising=False)

    def fired(log, *flags, **fields):
        event = {"session_id": "s", "transcript_path": str(log), "source": "compact", **fields}
        monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(json.dumps(event).encode())))
        outcome = run("hook", "claude-code", *flags)
        assert outcome.code == 0
        return outcome.out and outcome.json["hookSpecificOutput"]["additionalContext"]

    return fired


def test_the_brief_comes_only_after_a_compaction_and_has_the_newest_request(fire, tmp_path):
    assert fire(log := write(tmp_path / "s.jsonl", ROWS), source="startup") == ""
    assert RULE in fire(log)
    assert "rename the module" in fire(write(log, [*ROWS, claude("user", "b: rename the module", "ok")]))


def test_the_brief_fits_as_the_host_counts(fire, tmp_path):
    text = fire(write(tmp_path / "s.jsonl", [claude("user", "a: " + "🚀 go " * 9000, None)]), "--chars", "3000")
    assert "🚀" in text and len(text.encode("utf-16-le")) // 2 <= 3000


def test_a_subagent_is_briefed_on_its_own_work(fire, tmp_path):
    task = claude("user", "t: count the lamps", None, isSidechain=True, agentId="a1")
    write(tmp_path / "s/subagents/agent-a1.jsonl", [task])
    text = fire(write(tmp_path / "s.jsonl", ROWS), agent_id="a1")
    assert "s-a1" in text and RULE not in text


def test_the_hook_fails_no_turn(fire, run, tmp_path, location):
    assert fire(tmp_path / "absent.jsonl") == fire(None, transcript_path=None) == ""
    assert fire(log := write(tmp_path / "s.jsonl", ROWS))
    assert run("forget", "--session", "s", "--yes").code == 0
    assert fire(log) == "" and run("sessions", "--json").json == []
    location.write_text("not a database")
    assert fire(log) == ""


def test_a_locked_database_gives_what_it_has_and_says_so(fire, tmp_path, location, monkeypatch):
    fire(log := write(tmp_path / "s.jsonl", ROWS))
    write(log, [*ROWS, claude("user", "b: rename the module", "ok")])
    monkeypatch.setattr(hook, "_IMPORT_SECONDS", 0.1)
    with closing(sqlite3.connect(location)) as other:
        other.execute("BEGIN IMMEDIATE")
        text = fire(log)
    assert RULE in text and "may lack" in text


@pytest.mark.parametrize(("source", "spared"), [("startup", "backscroll.store"), ("compact", "mcp")])
def test_the_hook_loads_little(run, tmp_path, source, spared):
    event = json.dumps({"transcript_path": str(write(tmp_path / "s.jsonl", ROWS)), "source": source})
    command = [sys.executable, "-c", LIST_MODULES, "hook", "codex"]
    done = subprocess.run(command, input=event, capture_output=True, text=True, check=True)
    assert (RULE in done.stdout) == (source == "compact")
    assert not set(done.stdout.splitlines()[-1].split()) & {spared, *ONLY_FOR_COMPACTING}


@needs_posix("scripts that pass for programs")
def test_install_with_no_host_or_a_failing_one_leaves_no_plugin(run, tmp_path, location, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "`codex`, is not on the PATH" in run("install", "codex").err and not location.exists()
    (tmp_path / "codex").write_text("#!/bin/sh\necho too old >&2; exit 1")
    (tmp_path / "codex").chmod(0o700)
    assert "failed: too old" in run("install", "codex").err
    assert "not installed" in run("uninstall", "codex").err
    assert run("install", "claude-code", "--brief-chars", "10001").code == 2
    assert "--profile" in run("install", "dsh", "--help").out


async def test_a_call_reads_its_own_conversation_then_its_project_and_no_further_unasked(db, location):
    places = {"mine": "/work/shop", "older": "/work/shop", "inner": "/work/shop/blog"}
    for day, (name, project) in enumerate(places.items(), 1):
        said = user(f"Ship {name} with {TOKEN}.")
        db.session(name, project=project).append(said, time=datetime(2026, 3, day, 12).astimezone())

    async with client(location, "--all-sessions", "--host", "codex") as mcp:

        async def ask(name="lcm_recall", **arguments):
            result = await mcp.call_tool(name, arguments, meta={"threadId": "mine"})
            text = result.content[0].text
            return sorted((name for name in places if f"Ship {name}" in text), key=text.rindex), TOKEN in text

        assert await ask(query="ship") == (["mine", "older"], True)
        assert await ask(query="ship", project="blog") == (["inner"], False)
        assert (await ask(query="ship", project="*"))[0][0] == "mine"
        assert await ask(seq=0) == await ask(seq=0, session="mine") == await ask(action="outline") == (["mine"], True)
        assert await ask(seq=0, session="older") == await ask(action="outline", session="old") == (["older"], False)
        assert await ask(action="outline", since="2026-03-02") == (["older"], False)
        assert (await ask("lcm_sessions"))[0] == ["older", "mine"]
        assert (await ask("lcm_sessions", project="*"))[0] == ["inner", "older", "mine"]
        # A caller that has no log yet is in the folder where the server was started.
        unknown = await mcp.call_tool("lcm_recall", {"query": "ship"}, meta={"threadId": "new"})
        assert "Ship" not in unknown.content[0].text
