import threading

import pytest

from tests.support import cases
from tests.support.host import obedient, wait_until
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assert_covered, prose


def assert_all_complete(turns):
    assert {turn.finish_reason for turn in turns} == {"completed"}


@pytest.mark.slow
@pytest.mark.parametrize("per_character", [0.6, 1])
@pytest.mark.parametrize(("model", "tokens"), [("small", 1000), ("large", 3600)])
def test_sixty_chinese_turns(host, server, model, tokens, per_character):
    assert_all_complete(cases.chinese_session(host.install(), model=model, tokens=tokens, per_character=per_character))
    assert 0 < len(server.summaries) <= 30
    assert not server.refused
    assert not any("DIGEST" in checkpoint for checkpoint in host.checkpoints())
    assert_covered(host.database, "s")


@pytest.mark.slow
def test_message_larger_than_the_window_is_summarised_and_recalled(host, server):
    assert_all_complete(cases.oversized_message(host.install()))
    assert len(server.summaries) <= 30
    assert not server.refused
    assert cases.FACT in host.call("lcm_recall", query="vault code", origin="user", last_seq=20)


@pytest.mark.slow
def test_switch_to_a_smaller_model(host, server):
    assert_all_complete(cases.switch_to_smaller_model(host.install()))
    assert max(request.input_tokens for request in server.requests) > 300_000
    assert 0 < len(server.summaries) <= 45
    assert not server.refused


@pytest.mark.slow
@pytest.mark.parametrize("reply", [cases.TRUNCATED, cases.SERVER_ERROR], ids=["truncated", "500"])
def test_digests_stand_in_until_the_model_is_back(host, server, reply):
    assert_all_complete(cases.failing_summaries(host.install(), reply=reply))
    assert len(server.summaries) <= 45
    digests = host.checkpoints()
    assert digests
    assert all("DIGEST" in checkpoint for checkpoint in digests)
    assert "s left" in host.status()

    server.on_summary = plausible_summary
    for turn in range(25):
        host.say(prose(100 + turn, 600))
    assert "digest" not in host.checkpoints()[len(digests)].lower()
    assert_covered(host.database, "s")


def test_no_turn_waits_for_a_summary_and_commits_come_between_turns(host, server):
    release = threading.Event()
    server.on_summary = lambda request: Reply(plausible_summary(request).text, hold=release)
    host.install().start()
    for turn in range(18):
        host.say(prose(turn, 600))
    server.wait_until(lambda: server.summaries)
    assert host.say("While the summary is held.") == "ok"
    assert not host.checkpoints()
    release.set()
    wait_until(host.checkpoints)
    assert [start["turn"] for start in host.rows("compaction/start")] == [None]
    assert len(server.summaries) == 1
    assert "usage" not in host.rows("compaction/summary")[0]
    assert server.summaries[0].headers["x-deepseek-harness-compact"] == "1"


@pytest.mark.slow
def test_leaves_are_written_ahead_and_nothing_is_committed_early(host, server):
    host.install(leaf_tokens=3000, summary_model="deepseek-official/aux").start()
    for turn in range(14):
        host.say(prose(turn, 600))
    server.wait_until(lambda: len(server.summaries) >= 3)
    assert not host.checkpoints()
    assert "Compacted" in host.command("/compact")["text"]
    assert {request.model for request in server.summaries} == {"aux"}
    assert len({request.text for request in server.summaries}) == len(server.summaries)


@pytest.mark.slow
@pytest.mark.parametrize("refusal", [Reply(status=413, raw=""), Reply(status=400, error="prompt is too long")])
def test_real_overflow_is_recovered(host, server, refusal):
    server.on_turn = lambda request: refusal if request.input_tokens > 15_000 else obedient(request)
    host.install().start()
    for turn in range(16):
        host.say(prose(turn, 600))
    assert host.checkpoints()


@pytest.mark.slow
def test_window_of_an_unlisted_model_is_not_trusted_but_learnt_from_an_overflow(host, server):
    server.windows["unlisted"] = 280_000  # the host asks such a model for 256,000 tokens of output
    host.install().start("unlisted")
    host.say("Hello.")
    assert "context_window" in host.status()
    for turn in range(24):
        host.say(prose(turn, 600))
    assert len(server.refused) == 1
    assert "of 280,000" in host.status()


@pytest.mark.slow
def test_implausible_usage_is_ignored(host, server):
    server.on_turn = lambda request: Reply("ok", input_tokens=90_000)
    host.install().start()
    for turn in range(8):
        host.say(prose(turn, 600))
    assert "implausible" in host.status()
    assert not server.summaries


@pytest.mark.slow
def test_with_automatic_off_we_do_nothing_by_ourselves(host, server):
    host.install(automatic=False).start()
    for turn in range(20):
        host.say(prose(turn, 600))
    host.settle()
    assert not server.summaries
    assert host.command("/compact")["kind"] == "success"
    assert len(host.checkpoints()) == 1
