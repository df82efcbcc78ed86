"""The host contract, between a real sidecar and a fake host."""

import time
from unittest import mock

import pytest

from backscroll.engine.policy import MOST_REFUSALS
from tests.support.fake_host import Refused, fake_host
from tests.support.talk import prose, turns, user

CHECKPOINT = "<backscroll-checkpoint>"
HELD_BACK = {"failure": {"message": "held back"}, "heldBack": True}
TOO_LONG = {"failure": {"message": "prompt is too long", "status": 400}}


@pytest.fixture
async def host(tmp_path):
    async with fake_host(tmp_path) as host:
        host.say([user("The heron table lives in Oslo."), *turns(2)[1:]])
        await host.call("open")
        yield host


async def test_bundle_of_an_earlier_release_is_told_to_install_again(tmp_path):
    with pytest.raises(Refused, match="backscroll dsh install"):
        async with fake_host(tmp_path, "backscroll.dsh.sidecar", protocol=1):
            pass


async def test_due_session_is_compacted_while_idle_and_can_be_recalled(host):
    assert await host.call("beforeRequest") == {"holdBack": False}
    host.say(turns(18, start=5))
    assert await host.call("beforeRequest") == {"holdBack": False}
    assert not host.asked("complete")
    await host.call("idle")
    status = await host.settled()
    assert status["last"]["report"]["calls"] == len(host.asked("complete")) > 0
    assert CHECKPOINT in host.text
    assert "Step 6:" in (await host.call("recall", arguments={"query": "Step 6"}))["text"]


async def test_request_that_cannot_fit_is_held_back_and_made_to(host):
    host.facts["idle"] = False
    host.say(turns(60, start=5))
    assert await host.call("beforeRequest") == {"holdBack": True}
    assert (await host.call("afterReply", **HELD_BACK))["retry"]
    assert await host.call("beforeRequest") == {"holdBack": False}


@pytest.mark.parametrize("edits", [True, False])
async def test_output_is_cleared_only_where_the_host_can_edit(host, edits):
    host.facts |= {"idle": False, "capabilities": {"edits": edits}}
    for step in range(12):
        host.use_tool(prose(step, 700))
    await host.call("afterReply", **HELD_BACK)
    assert (bool(host.asked("edit")), bool(host.asked("commit"))) == (edits, not edits)
    assert await host.call("beforeRequest") == {"holdBack": False}


@pytest.mark.parametrize("has_engine", [True, False])
async def test_hosts_own_engine_comes_before_a_digest(host, has_engine):
    host.settings = {"mode": "rescue"}
    host.facts |= {"idle": False, "capabilities": {"ownEngine": has_engine}}
    host.say(turns(60, start=5))
    assert (await host.call("afterReply", **TOO_LONG))["retry"]
    assert len(host.asked("ownCompact")) == has_engine
    assert [commit["model"] for commit in host.asked("commit")] == ["digest"]


async def test_refusals_of_one_request_are_answered_only_so_often(host):
    host.facts["idle"], retries = False, []
    for attempt in range(MOST_REFUSALS + 1):
        host.say([user(prose(100 * attempt + number, 100)) for number in range(60)])
        retries.append((await host.call("afterReply", **TOO_LONG))["retry"])
    assert retries == [True] * MOST_REFUSALS + [False]
    assert not (await host.call("afterReply", failure={"message": "bad key", "status": 401}))["retry"]


async def test_with_automatic_off_only_a_person_compacts(host):
    host.settings["automatic"] = False
    host.say(turns(60, start=5))
    await host.call("idle")
    assert await host.call("beforeRequest") == {"holdBack": False}
    assert not (await host.call("afterReply", **TOO_LONG))["retry"]
    assert not host.asked("complete")
    assert (await host.call("compact", focus="herons"))["kind"] == "success"
    assert "herons" in host.asked("complete")[-1]["prompt"]
    assert CHECKPOINT in host.text


async def test_truncated_summary_is_reported_and_never_committed(host):
    host.completion = {"text": "- Many st", "finish": {"kind": "max-tokens"}}
    host.say(turns(18, start=5))
    assert (await host.call("compact"))["kind"] == "error"
    assert (await host.settled())["error"]["code"] == "truncated"
    assert not host.asked("commit")


async def test_preview_commits_nothing_until_it_is_applied_as_shown(host):
    host.say(turns(18, start=5))
    await host.call("preview", focus="")
    state = await host.settled()
    calls = len(host.asked("complete"))
    assert not host.asked("commit")
    await host.call("compactAsPreviewed", focus="")
    await host.settled()
    assert [commit["text"] for commit in host.asked("commit")] == [state["preview"]["text"]]
    assert len(host.asked("complete")) == calls


async def test_disabled_session_says_why_and_still_recalls(host):
    host.settings["enabled"] = False
    assert (await host.call("beforeRequest"))["off"]["message"] == "it is disabled"
    assert "Oslo" in (await host.call("recall", arguments={"query": "heron"}))["text"]
    await host.call("close")


async def test_request_after_a_pause_is_held_for_a_clearing_and_for_no_summary(host):
    host.settings["cache_seconds"] = 300
    for step in range(6):
        host.use_tool(prose(step, 500))
    host.say([{"role": "assistant", "content": "Done."}])
    with mock.patch("time.time", return_value=time.time() + 900):
        host.say([user("Go on.")])
    assert (await host.call("beforeRequest"))["holdBack"]
    assert (await host.call("afterReply", failure={"message": "held back"}, heldBack=True))["retry"]
    assert "[Cleared" in host.text and not host.asked("complete")
    assert not (await host.call("beforeRequest"))["holdBack"]


async def test_working_size_is_kept_between_turns_even_beside_the_hosts_own_engine(host):
    host.window, host.settings = 1_000_000, {"mode": "rescue", "summary_model": "fake/aux", "working_tokens": 4000}
    host.say(turns(20))
    assert not (await host.call("beforeRequest"))["holdBack"]
    await host.call("idle")
    await host.settled()
    assert len(host.asked("commit")) == 1


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_job_that_its_host_did_not_outlive_is_reported_by_the_next_sidecar(tmp_path, is_cancelled):
    async with fake_host(tmp_path) as host:
        host.facts["idle"] = False
        assert (await host.call("compactInBackground", once=False))["job"]["queued"]
        await host.call("cancelJob" if is_cancelled else "status")
    async with fake_host(tmp_path) as host:
        assert bool((await host.call("status"))["error"]) != is_cancelled


async def test_output_reserve_that_leaves_no_room_gives_way_to_the_hosts_own(host):
    host.settings["max_output_tokens"] = host.window - 1
    host.say(turns(60, start=5))
    assert (await host.call("compact"))["kind"] == "success"
    assert CHECKPOINT in host.text


async def test_failure_of_a_summary_model_is_no_news_once_another_is_chosen(host):
    host.say(turns(12, start=5))
    host.settings["summary_model"], host.completion = "fake/wrong", {"failure": {"message": "no", "status": 402}}
    assert (await host.call("compact"))["kind"] == "error"
    assert not (await host.call("status"))["error"]["dismissed"]
    host.settings["summary_model"] = "fake/right"
    assert (await host.call("status"))["error"]["dismissed"]
