"""Rotation and diagnostics, with stand-ins for the plugins that they serve."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.host import wait_until
from tests.support.server import Reply
from tests.support.talk import prose

STAND_INS = [{"insert": [{"id": "neighbours", "name": str(Path(__file__).parents[2] / "support/neighbours.mjs")}]}]


def direct_message(host, setup="", **settings):
    host.install(**{"rotation": "auto", "rotation_events": 5, **settings}).start(rows=STAND_INS)
    host.inside(f"world.bind('s', 'dm', true); {setup}")
    return host


def calls(host):
    return host.inside("return world.calls")


def attempts(host, count):
    """Wait until so many rotations have ended."""
    wait_until(lambda: host.inside("return world.records.filter((record) => record[2] === 'rotation').length") == count)


def let_the_back_off_expire(host):
    with closing(sqlite3.connect(host.database)) as db, db:
        db.execute("UPDATE facts SET value = json_set(value, '$.until', 0) WHERE name = 'rotation'")


def test_long_direct_message_moves_after_the_handoff_and_stays_searchable(host, server, run):
    # The first turn is also past the threshold, so an idle compaction is due.
    direct_message(host, threshold_ratio=0.3, retain_tokens=0).say(f"The code is PELICAN-42. {prose(1, 3000)}")
    attempts(host, 1)
    assert calls(host) == ["dream", "create", "rotate"]
    assert re.fullmatch("session-[0-9a-f]{32}", host.inside("return world.bound()[0]"))
    assert not server.summaries
    host.say("A last word to the old session.")
    assert "has moved" in host.status()
    assert len(calls(host)) == 3
    assert "PELICAN-42" in run("--db", host.database, "search", "pelican", "--session", "s").out


@pytest.mark.slow
def test_other_sessions_never_move_and_only_their_size_is_noted(host):
    direct_message(host, "world.bind('group', 'group', true); world.bind('stranger', 'dm', false)")
    host.inside("world.trusted.add('archived')")
    for session in ("desktop", "group", "stranger", "archived"):
        host.say("Hello.", session)
        assert "This session is long" in host.status(session)
    assert calls(host) == []


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"rotation": "off"}, {"rotation_events": 10_000}])
def test_nothing_moves_when_off_or_short(host, settings):
    direct_message(host, **settings).say("Hello.")
    host.settle()
    assert calls(host) == []


@pytest.mark.slow
def test_new_input_ends_the_handoff_and_is_not_held_up(host):
    direct_message(host, "world.hold = new Promise(() => {})").say("Hello.")
    wait_until(lambda: calls(host))
    host.say("One more thing.")
    assert calls(host)[:2] == ["dream", "aborted"]
    assert host.inside("return world.bound()") == ["s"]


@pytest.mark.slow
def test_bad_evidence_backs_off_across_restarts_and_a_retry_is_idempotent(host):
    direct_message(host, "world.run = { staged: 2 }").say("Hello.")
    attempts(host, 1)  # a command before then would count as new input
    wait_until(lambda: "waits for 3 min" in host.status())
    host.start(rows=STAND_INS, resume=["s"]).inside("world.bind('s', 'dm', true)")
    host.say("Again.")
    host.settle()
    assert calls(host) == []

    faults = [
        "world.run = { artifacts: [{ path: 'DREAMS.md', hash: 'f00' }] }",
        "world.run = {}; world.refusal = 'down'",
    ]
    for count, (fault, wait) in enumerate(zip(faults, ("10 min", "30 min"), strict=True), 1):
        let_the_back_off_expire(host)
        host.inside(fault)
        host.say("Again.")
        attempts(host, count)
        wait_until(lambda wait=wait: wait in host.status())
        assert host.inside("return world.bound()") == ["s"]

    let_the_back_off_expire(host)
    host.inside("world.refusal = null")
    host.say("Again.")
    attempts(host, 3)
    assert calls(host) == ["dream", "dream", "create", "rotate", "dream", "rotate"]
    assert host.inside("return world.bound()") != ["s"]


@pytest.mark.slow
def test_nothing_moves_until_the_handoff_has_read_this_session(host):
    direct_message(host)
    only_diaries, another_session = "world.run = { sessionCount: 0 }", "world.run = {}; world.reads = 'others'"
    (host.work / "MEMORY.md").write_text("- A fact. others#3, other-s#4")
    for count, fault in enumerate((only_diaries, another_session), 1):
        host.inside(fault)
        host.say("Hello.")
        attempts(host, count)
        assert host.inside("return world.bound()") == ["s"]
        wait_until(lambda count=count: f"waits for {(3, 10)[count - 1]} min" in host.status())
        assert "read this session" in host.status()
        let_the_back_off_expire(host)
    (host.work / "MEMORY.md").write_text("- A fact. others#3, s#4")
    host.say("Again.")
    attempts(host, 3)
    assert calls(host) == ["dream", "dream", "dream", "create", "rotate"]


@pytest.mark.slow
def test_configuration_fault_waits_for_a_change_of_settings(host):
    direct_message(host, "world.dream.autoPromote = false").say("Hello.")
    wait_until(lambda: "a change of settings" in host.status())
    host.say("Again.")
    host.settle()
    attempts(host, 1)
    host.inside("world.dream.autoPromote = true")
    host.say("Again.")
    attempts(host, 2)
    assert calls(host) == ["dream", "create", "rotate"]


@pytest.mark.slow
def test_diagnostics_hold_no_text_path_or_credential(host, server):
    secret = f"PELICAN-42 {host.work}/keys.txt sk-test-0123456789abcdef"
    direct_message(host, f"world.refusal = {secret!r}", retain_tokens=0).say(f"{secret} {prose(1, 2000)}")
    attempts(host, 1)
    working, server.on_summary = server.on_summary, lambda request: Reply(status=402, error=secret)
    host.command(f"/compact {secret}")
    server.on_summary = working
    host.command("/compact")
    records = host.inside("return world.records")
    assert all(isinstance(details.pop("durationMs"), int) for *_, details in records)
    assert records == [
        ["dsh-backscroll", "error", "rotation", {"state": "failed", "code": "HANDOFF"}],
        ["dsh-backscroll", "error", "compaction.summary", {"state": "failed", "code": "QUOTA"}],
        ["dsh-backscroll", "info", "compaction.summary", {"state": "completed"}],
    ]
