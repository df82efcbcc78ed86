import os
import signal
import threading
from pathlib import Path

import pytest

from tests.support.host import wait_until
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assert_covered, prose

STOCK = {"headroomTokens": 1000, "thresholdRatio": 0.5, "maxTokens": 1000}


def talk(host, turns):
    for turn in range(turns):
        host.say(prose(turn, 600))


def into_a_held_summary(host, server):
    server.on_summary = lambda request: Reply("never sent", hold=threading.Event())
    host.install().start().say("The code is PELICAN-42.")
    talk(host, 18)
    server.wait_until(lambda: server.summaries)
    server.on_summary = plausible_summary


def test_sidecar_killed_in_mid_summary_restarts_and_catches_up(host, server):
    into_a_held_summary(host, server)
    assert b"test-key" not in Path(f"/proc/{host.sidecar_pid()}/environ").read_bytes()
    os.kill(host.sidecar_pid(), signal.SIGKILL)
    wait_until(host.checkpoints)
    assert server.summaries[0].disconnected
    assert "PELICAN-42" in host.call("lcm_recall", query="the code is")


@pytest.mark.slow
def test_host_killed_and_resumed(host, server):
    into_a_held_summary(host, server)
    sidecar = Path(f"/proc/{host.sidecar_pid()}/stat")
    host.kill()
    wait_until(lambda: not sidecar.exists() or " Z " in sidecar.read_text())
    talk(host.start(resume=["s"]), 12)
    assert host.checkpoints()
    assert "PELICAN-42" in host.call("lcm_recall", query="the code is")
    assert_covered(host.database, "s")


@pytest.mark.slow
def test_shutdown_in_mid_summary_is_quiet_and_leaves_no_process(host, server):
    into_a_held_summary(host, server)
    sidecar, stderr = Path(f"/proc/{host.sidecar_pid()}/stat"), host.harness.client._stderr_lines
    host.say("The host stops while it is still telling us of this turn's end.")
    host.stop()
    wait_until(lambda: not sidecar.exists() or " Z " in sidecar.read_text())
    assert not stderr


@pytest.mark.slow
def test_lost_database_is_made_again_from_the_log(host):
    talk(host.install().start(), 10)
    host.command("/compact")
    host.stop()
    for file in host.database.parent.iterdir():
        file.unlink()
    assert "external" in host.start(resume=["s"]).call("lcm_recall", action="describe")


@pytest.mark.slow
def test_after_uninstall_the_session_carries_on_under_stock(host):
    talk(host.install().start(), 10)
    host.command("/compact")
    host.stop()
    host.uninstall()
    talk(host.start(stock=STOCK, resume=["s"]), 10)
    assert "<backscroll-checkpoint>" not in host.checkpoints()[-1]


@pytest.mark.slow
def test_sidecar_that_cannot_start_hands_over_and_says_why(host):
    talk(host.install(python="/no/such/python").start(stock=STOCK), 12)
    assert "<backscroll-checkpoint>" not in host.checkpoints()[0]
    assert "/no/such/python" in host.status()
    assert "stock compaction takes over" in host.stderr
    assert "stock engine" in host.command("/compact")["text"]


@pytest.mark.slow
def test_unloading_restores_the_engine_and_the_stock_command(host):
    talk(host.install().start(stock=STOCK), 1)
    host.inside("globalThis.engine = ctx.get('compaction')[Symbol.for('cordis.original')]")
    is_wrapped = "return Object.hasOwn(engine, 'compactIfNeeded')"
    assert host.inside(is_wrapped)
    host.unload("backscroll")
    wait_until(lambda: not host.inside(is_wrapped))
    host.say("The host outlives a call that was in flight.")
    assert "Usage" in host.command("/compact with a focus")["text"]


@pytest.mark.slow
def test_forgotten_session_is_not_indexed_again_and_carries_on_under_stock(host, run):
    host.install().start(stock=STOCK).say("The code is PELICAN-42.")
    host.settle()
    assert run("--db", host.database, "forget", "--session", "s", "--yes").code == 0
    talk(host, 12)
    assert "<backscroll-checkpoint>" not in host.checkpoints()[0]
    host.start(resume=["s"]).say("Again.")
    assert "forgotten" in host.status()
    assert run("--db", host.database, "sessions", "--json").json == []
