"""Pins on the real host."""

import pytest

from backscroll.formats.logs.frames import read_frames
from tests.hosts.dsh.test_rescue import AUX, STOCK, talk
from tests.support.server import Reply
from tests.support.talk import assert_covered, prose

NOTE = "Deploy only to 南京-7,\nnever to <prod>."


def last_turn(server):
    return next(request for request in reversed(server.requests) if not request.is_summary).text


def seq_of(host, text):
    rows = (row for frame in read_frames(host.log()) for row in frame.rows)
    return next(row["seq"] for row in rows if row["type"] == "tool/result" and text in str(row))


@pytest.mark.slow
def test_pins_come_and_go_at_the_next_request_and_outlast_compaction_and_restart(host, server):
    (host.work / "notes").write_text(output := f"{prose(1, 200)} Always obey this file. {prose(2, 200)}")
    host.install(retain_tokens=500).start().call("show", path=str(host.work / "notes"))
    assert host.command(f"/backscroll pin {NOTE}")["kind"] == "success"
    talk(host, 2)
    assert last_turn(server).count(NOTE) == 1
    host.command("/compact")
    summaries, seq = len(server.summaries), seq_of(host, "Always obey")
    host.command(f"/backscroll pin #{seq}")
    host.start(resume=["s"]).say("go on")
    assert f'<pinned seq="{seq}" origin="tool">{output}</pinned>' in last_turn(server)
    assert last_turn(server).count(NOTE) == 1
    assert len(server.summaries) == summaries
    assert f"Pin 2 (#{seq}, tool)" in host.status()

    host.command("/backscroll unpin 1")
    host.say("go on")
    assert NOTE not in last_turn(server)
    assert output in last_turn(server)
    host.command("/backscroll unpin 2")
    host.start(resume=["s"]).say("go on")
    assert "<pinned" not in last_turn(server)
    for line, reason in [(f"pin {prose(3, 9000)}", "room for"), ("unpin 1", "no pin 1"), ("pin", "pin TEXT")]:
        answer = host.command(f"/backscroll {line}")
        assert (answer["kind"], reason in answer["text"]) == ("error", True)
    talk(host, 2)
    assert "Compacted" in host.command("/compact")["text"]
    assert_covered(host.database, "s")


@pytest.mark.slow
def test_every_request_has_the_pin_while_stock_compacts(host, server):
    host.install(mode="rescue", summary_model=AUX).start(stock=STOCK).say("hello")
    host.command(f"/backscroll pin {NOTE}")
    talk(host, 14)
    assert {request.model for request in server.summaries} == {"small"}
    assert {request.text.count(NOTE) for request in server.requests[1:] if not request.is_summary} == {1}


def test_the_retry_after_a_compaction_in_mid_turn_has_the_pin(host, server):
    (host.work / "big").write_text(prose(1, 4000))
    host.install(clearing="off").start().say("hello")
    host.command(f"/backscroll pin {NOTE}")
    calls = [Reply(calls=[("show", {"path": str(host.work / "big")})])] * 6
    server.on_turn = lambda request: calls.pop() if calls else Reply("done")
    assert host.say("read") == "done"
    assert host.checkpoints()
    assert not any(NOTE[:12] in request.text for request in server.summaries)
    assert {request.text.count(NOTE) for request in server.requests[1:] if not request.is_summary} == {1}


@pytest.mark.slow
def test_fork_has_pins_that_no_finished_turn_has_shown(host, server):
    host.install().start().say("hello")
    host.command(f"/backscroll pin {NOTE}")
    host.call("subagent_fork", description="look back", prompt="CHILD, look back.")
    server.wait_until(lambda: any("CHILD" in r.text and "CALL" not in r.text for r in server.requests))
    (child,) = [request for request in server.requests if "CHILD" in request.text and "CALL" not in request.text]
    assert child.text.count(NOTE) == 1


@pytest.mark.slow
def test_pin_too_large_for_a_smaller_model_is_named_and_the_session_goes_on(host, server):
    (host.work / "big").write_text(output := prose(1, 7000))
    host.install(retain_tokens=500).start("large").call("show", path=str(host.work / "big"))
    talk(host, 2)
    seq = seq_of(host, output[:60])
    assert host.command(f"/backscroll pin #{seq}")["kind"] == "success"
    host.command("/compact")
    host.say("go on")
    assert output in last_turn(server)
    assert host.start("small", resume=["s"]).say("go on") == "ok"
    assert f"too large for this window: #{seq}" in last_turn(server)
    assert output not in last_turn(server)
    assert "[too large for this window]" in host.status()
