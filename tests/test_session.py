import asyncio
import threading
import time

import pytest

import backscroll
from backscroll.store import blobs
from tests.support.checker import split
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assert_covered, assistant, checkpoint_of, prose, tokens_of, tool_step, turns, user


def test_first_message_has_seq_zero_and_seqs_are_never_reused(db):
    session = db.session("s")
    assert session.extend([user("a"), assistant("b")]) == [0, 1]
    assert session.sync([user("a"), assistant("edited")]) == [2]
    assert session.expand(seq=1).text == "b"
    assert session.expand(seq=1).retracted


def test_unknown_window_is_an_error_that_names_the_setting(db):
    with pytest.raises(backscroll.InvalidInput, match="context_window"):
        db.session("s").context()


def test_system_prompt_that_cannot_fit_says_so(db):
    session = db.session("s", context_window=2000)
    with pytest.raises(backscroll.ContextTooSmall, match="system prompt and tools"):
        session.context(system=prose(0, 2500))


def test_bad_message_adds_nothing(db):
    session = db.session("s", context_window=8000)
    assert session.context() == []
    with pytest.raises(backscroll.InvalidInput, match="message 1"):
        session.extend([user("fine"), {"content": "no role"}])
    assert session.context() == []
    assert session.append(user("next")) == 0


def test_format_is_stored(db):
    db.session("s", format="anthropic")
    assert "input_schema" in db.session("s").tool
    with pytest.raises(backscroll.InvalidInput, match="anthropic"):
        db.session("s", format="openai-chat")


def test_changing_a_message_or_a_view_afterwards_changes_nothing(db):
    session = db.session("s", context_window=8000)
    session.context()
    message = user([{"type": "text", "text": "one"}])
    session.append(message)
    message["content"][0]["text"] = "two"
    session.context()[0]["content"][0]["text"] = "three"
    assert session.context() == [user([{"type": "text", "text": "one"}])]


def test_view_keeps_the_system_prompt_and_is_stable_between_compactions(db, model, server):
    session = db.session("s", context_window=8000, summary_model=model)
    session.extend([{"role": "system", "content": "Be brief."}, *turns(40)])
    view = session.context()
    calls = len(server.summaries)
    assert view[0] == {"role": "system", "content": "Be brief."}
    assert view[-1] == turns(40)[-1]
    session.extend(turns(3, start=40))
    assert session.context()[: len(view)] == view
    assert len(server.summaries) == calls


@pytest.mark.parametrize("threshold", [0.5, 0.9])
def test_tail_is_the_retained_share_whatever_the_threshold(db, model, threshold):
    options = {"retain_ratio": 0.3, "threshold_ratio": threshold, "max_output_tokens": 0}
    session = db.session("s", context_window=10_000, summary_model=model, **options)
    session.extend(turns(50))
    assert 2800 < tokens_of(session.context()[1:]) <= 3000


def test_huge_newest_event_is_folded_in_the_view_with_no_digest(db):
    session = db.session("s", context_window=4000)
    output = f"{prose(1, 9000)}\nerror: disk is full\n{prose(2, 9000)}"
    session.extend([user("Show the log."), *tool_step("c1", "bash", {"command": "cat log"}, output)])
    view = session.context()
    assert view[0] == user("Show the log.")
    assert "lcm_recall expand seq=2" in view[2]["content"]
    assert "error: disk is full" in view[2]["content"]
    assert session.messages()[2]["content"] == output


def test_a_view_handed_back_to_sync_adds_only_what_is_new(db, model):
    session = db.session("s", context_window=6000, summary_model=model)
    session.extend([*turns(40), *tool_step("c1", "bash", {}, prose(0, 9000))])
    assert session.sync([*session.context(), assistant("done")]) == [82]
    assert len(session.messages()) == 83


def test_real_repeats_stay(db):
    session = db.session("s")
    session.sync([user("again")])
    assert session.sync([user("again"), user("again")]) == [1]


def test_retraction_into_a_covered_span_falls_back_to_the_earlier_checkpoint(db, model, location):
    session = db.session("s", context_window=6000, summary_model=model)
    session.extend(turns(30))
    first = session.context()
    session.extend(turns(30, start=30))
    assert checkpoint_of(session.context()) != checkpoint_of(first)
    session.sync(turns(30))
    assert session.context() == first
    assert_covered(location, "s")


def test_orphans_are_quoted_and_abandoned_calls_answered(db):
    session = db.session("s", context_window=8000)
    call, result = tool_step("c1", "bash", {}, "late")
    session.extend([{**result, "tool_call_id": "gone"}, call, user("Never mind.")])
    view = session.context()
    assert [message["role"] for message in view] == ["user", "assistant", "tool", "user"]
    assert "late" in view[0]["content"]
    assert session.sync(view) == []


def test_many_screenshots_compact_by_their_bytes(db, model, server):
    session = db.session("s", context_window=200_000, summary_model=model, max_media_bytes=100_000)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 5000}}
    session.extend(user([{"type": "text", "text": f"Screen {n}"}, image]) for n in range(10))
    assert split(session.context(), "openai-chat")[2] == session.messages(limit=1)
    assert "QUJD" not in server.summaries[0].text


def test_failing_model_is_left_alone_until_a_digest_must_stand_in(db, model, server, location, monkeypatch):
    server.on_summary = lambda request: Reply(status=401)
    session = db.session("s", context_window=8000, summary_model=model)
    session.extend(turns(18))
    assert session.context() == turns(18)
    calls = len(server.summaries)
    assert calls

    with backscroll.connect(location) as reopened:
        again = reopened.session("s", context_window=8000, summary_model=model)
        again.extend(turns(20, start=27))
        assert "DIGEST" in checkpoint_of(again.context())
        assert len(server.summaries) == calls
        assert again.backoff().code == "auth"
        assert "Backing off" in again.describe()

    server.on_summary = plausible_summary
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    session.extend(turns(20, start=47))
    assert "DIGEST" not in checkpoint_of(session.context())
    assert "digest" not in session.describe()
    assert session.backoff() is None
    assert_covered(location, "s")


def test_without_the_last_resort_the_failure_is_raised(db, model, server):
    server.on_summary = lambda request: Reply(status=402)
    session = db.session("s", context_window=4000, summary_model=model, last_resort=False)
    session.extend(turns(40))
    with pytest.raises(backscroll.CompactionError) as raised:
        session.context()
    assert raised.value.code == "quota"


def test_smaller_window_shrinks_the_checkpoint(db, model):
    db.session("s", context_window=60_000, summary_model=model).extend(turns(300))
    db.session("s", context_window=60_000, summary_model=model).compact()
    assert tokens_of(db.session("s", context_window=3000, summary_model=model).context()) < 2625


def test_policy_overrides_settings_for_its_model_only(db):
    policies = [{"provider": "local", "model": "tiny", "context_window": 3000}]
    db.session("s").extend(turns(30))
    options = {"context_window": 50_000, "model_policies": policies}
    assert len(db.session("s", model="local/big", **options).context()) == 60
    assert len(db.session("s", model="local/tiny", **options).context()) < 10


async def test_sync_api_works_inside_a_running_loop(db):
    assert db.session("s").append(user("hello")) == 0


@pytest.fixture
async def paused(tmp_path, model, server):
    """A session in mid-compaction, and the event that lets its summaries through."""
    release = threading.Event()
    server.on_summary = lambda request: Reply(plausible_summary(request).text, hold=release)
    async with backscroll.connect_async(tmp_path / "async.db") as db:
        session = await db.session("s", context_window=16_000, summary_model=model)
        await session.extend(turns(50))
        job = asyncio.create_task(session.compact())
        await asyncio.to_thread(server.wait_until, lambda: server.in_flight == 2)
        yield session, job, release


async def test_appending_during_a_compaction_keeps_both(paused):
    session, job, release = paused
    await session.append(user("meanwhile"))
    release.set()
    await job
    view = await session.context()
    assert checkpoint_of(view)
    assert view[-1] == user("meanwhile")


async def test_stale_summary_is_never_committed(paused):
    session, job, release = paused
    await session.sync([user("start again")])
    release.set()
    with pytest.raises(backscroll.CompactionError) as raised:
        await job
    assert raised.value.code == "stale"
    assert await session.context() == [user("start again")]


async def test_cancelling_closes_the_requests_and_commits_nothing(paused, server):
    session, job, _ = paused
    job.cancel()
    await asyncio.to_thread(server.wait_until, lambda: all(request.disconnected for request in server.summaries))
    assert "Nothing has been compacted" in await session.describe()


async def test_three_triggers_run_one_job(paused, server):
    session, job, release = paused
    others = asyncio.gather(session.context(), session.compact())
    release.set()
    report = await job
    await others
    assert len(server.summaries) == report.calls


def test_another_writers_message_does_not_have_the_whole_view_read_again(db, location, monkeypatch):
    session = db.session("s", context_window=100_000)
    session.extend(turns(20))
    session.context()
    with backscroll.connect(location) as other:
        other.session("s").pop()
        other.session("s").append(assistant("Said elsewhere."))
    unpacked, unpack = [], blobs.unpack
    monkeypatch.setattr(blobs, "unpack", lambda body: unpacked.append(body) or unpack(body))
    assert session.context() == [*turns(20)[:-1], assistant("Said elsewhere.")]
    assert len(unpacked) == 1
