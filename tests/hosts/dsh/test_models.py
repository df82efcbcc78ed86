"""Budgets follow the model in use, and the ways of its adapter."""

import pytest

from tests.support.talk import prose


def talk(host, turns):
    for turn in range(turns):
        host.say(prose(turn, 600))


@pytest.mark.slow
def test_compact_straight_after_a_resume_goes_by_the_new_model(host, server):
    talk(host.install().start("large"), 12)
    assert "of 32,000" in host.start("small", resume=["s"]).status()
    assert "Compacted" in host.command("/compact")["text"]
    assert {request.model for request in server.summaries} == {"small"}


@pytest.mark.slow
def test_summaries_through_pi_ai_get_the_models_whole_output_cap_and_no_more(host, server):
    host.install(summary_model="other/sum", leaf_tokens="auto").start(rows=[host.pi_ai("sum", 10_000, 600)])
    talk(host, 14)
    assert "Compacted" in host.command("/compact")["text"]
    assert {request.max_tokens for request in server.summaries} == {600}


@pytest.mark.slow
def test_turns_through_pi_ai_keep_room_for_their_reply(host, server):
    host.install(threshold_ratio=1).start("work", provider="other", rows=[host.pi_ai("work", 32_000, 2000)])
    talk(host, 24)
    assert host.checkpoints()
    assert {request.max_tokens for request in server.requests if not request.is_summary} == {2000}


@pytest.mark.slow
def test_output_cap_above_the_window_is_explained_and_costs_no_history(host, server):
    server.windows["unlisted"] = 1_000_000
    talk(host.install().start("unlisted"), 8)
    server.windows["unlisted"] = 64_000  # and the host asks for 256,000 tokens of output
    assert host.attempt("Hello.").finish_reason == "error"
    assert "maxTokens" in host.status()
    assert not server.summaries
    assert not host.checkpoints()
