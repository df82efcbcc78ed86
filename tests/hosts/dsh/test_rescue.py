import pytest

from tests.support.cases import TRUNCATED
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assert_covered, prose

STOCK = {"headroomTokens": 1000, "thresholdRatio": 0.5, "maxTokens": 1000}
AUX = "deepseek-official/aux"


def talk(host, turns):
    for turn in range(turns):
        host.say(prose(turn, 600))


def test_stock_tries_twice_then_the_chosen_model(host, server):
    server.on_summary = lambda request: plausible_summary(request) if request.model == "aux" else TRUNCATED
    talk(host.install(mode="rescue", summary_model=AUX).start(stock=STOCK), 14)
    assert [request.model for request in server.summaries] == ["small", "small", "aux"]
    assert "<backscroll-checkpoint>" in host.checkpoints()[0]


@pytest.mark.slow
def test_working_stock_is_left_alone_and_its_checkpoints_are_recalled(host, server):
    host.install(mode="rescue", summary_model=AUX).start(stock=STOCK).say("The code is PELICAN-42.")
    talk(host, 14)
    assert {request.model for request in server.summaries} == {"small"}
    assert "external" in host.call("lcm_recall", action="describe")
    assert "PELICAN-42" in host.call("lcm_recall", query="the code is")
    host.command("/compact")
    assert "PELICAN-42" in host.checkpoints()[-1]
    assert_covered(host.database, "s")


@pytest.mark.slow
def test_we_step_in_where_stock_cannot_run_on_the_window(host, server):
    talk(host.install(mode="rescue", summary_model=AUX).start(), 26)
    assert {request.model for request in server.summaries} == {"aux"}
    assert not server.refused


@pytest.mark.slow
def test_with_no_summary_model_stock_tries_before_any_digest(host, server):
    host.install(mode="rescue").start("large")
    for turn in range(4):
        host.say(prose(turn, 5000))
    assert host.say(prose(9, 48_000)) == "ok"
    (checkpoint,) = host.checkpoints()
    assert "<backscroll-checkpoint>" not in checkpoint
    assert prose(9, 48_000) in server.requests[-1].text


@pytest.mark.slow
def test_request_that_only_our_estimate_refuses_is_not_digested(host, server):
    server.count = lambda text: len(text) // 8
    host.install(mode="rescue").start().say(prose(9, 20_000))
    assert not host.checkpoints()


@pytest.mark.slow
def test_digest_comes_once_stock_has_failed_too(host, server):
    server.on_summary = lambda request: TRUNCATED
    talk(host.install(mode="rescue").start(), 26)
    assert server.summaries
    assert "DIGEST" in host.checkpoints()[0]
    answer = host.command("/compact")
    assert answer["kind"] == "error"
    assert "summary_model=" in answer["text"]


@pytest.mark.slow
def test_failed_rescue_is_recorded_and_does_not_repeat(host, server):
    server.on_summary = lambda request: Reply(status=402, error="Insufficient Balance")
    talk(host.install(mode="rescue", summary_model=AUX).start(stock=STOCK), 26)
    assert [request.model for request in server.summaries].count("aux") == 1
    assert "Rescue failed" in host.status()
    assert "Insufficient Balance" in host.status()
