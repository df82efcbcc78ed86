"""`working_tokens`, `cache_seconds` and `cached_price` save money, and never turn into an emergency."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.server import Reply
from tests.support.talk import prose, turns, user

START = datetime(2026, 1, 5, tzinfo=UTC)
CHECKPOINT = "<backscroll-checkpoint>"


def size(view):
    return sum(len(message["content"] or "") for message in view) // 4


def reads(count, words=600):
    yield user("Read them all.")
    for step in range(count):
        call = {"id": f"c{step}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": prose(step, words)}
    yield {"role": "assistant", "content": "Done."}


def after_a_pause(session, history, seconds, **options):
    session.extend(history, time=START)
    session.append(user("Go on."), time=START + timedelta(seconds=seconds))
    return str(session.context(**options))


def test_history_stays_near_the_working_size_on_a_huge_window(db, model):
    session = db.session("s", context_window=1_000_000, working_tokens=6000, summary_model=model)
    sizes = []
    for turn in range(60):
        session.extend(turns(1, start=turn))
        sizes.append(size(session.context()))
    assert 4000 < max(sizes) <= 6000
    assert session.usage().calls


@pytest.mark.parametrize("reply", [None, Reply(status=500), Reply("half", truncated=True)])
def test_working_size_never_causes_a_digest(db, model, server, reply):
    server.on_summary = lambda request: reply
    session = db.session("s", context_window=1_000_000, working_tokens=4000, summary_model=reply and model)
    session.extend(history := turns(40))
    assert session.context() == history
    assert bool(server.summaries) == bool(reply)


def test_working_size_leaves_no_digest_for_a_part_that_a_filter_refuses(db, model, server):
    allowed = server.on_summary
    server.on_summary = lambda request: (
        Reply(status=400, error="Flagged.") if "Step 3:" in request.text else allowed(request)
    )
    session = db.session("s", context_window=1_000_000, working_tokens=4000, summary_model=model)
    session.extend(history := turns(40))
    assert session.context() == history


def test_working_size_holds_up_no_turn_in_the_background(db, model, server):
    server.on_summary = lambda request: Reply("Notes.", hold=threading.Event())
    session = db.session("s", context_window=1_000_000, working_tokens=4000, cache_seconds=300, summary_model=model)
    assert CHECKPOINT not in after_a_pause(session, turns(40), 900, background=True)
    server.wait_until(lambda: server.summaries)
    assert CHECKPOINT not in str(session.context(background=True))


def test_compact_keeps_a_tail_that_suits_the_working_size(db, model):
    session = db.session("s", context_window=1_000_000, working_tokens=8000, summary_model=model)
    session.extend(turns(20))
    assert session.compact().tokens_after < 4000


@pytest.mark.parametrize("seconds, lifetime, is_changed", [(301, 300, True), (299, 300, False), (9000, None, False)])
@pytest.mark.parametrize("background", [False, True])
def test_what_is_soon_due_is_cleared_once_the_cache_has_expired(db, seconds, lifetime, is_changed, background):
    session = db.session("s", context_window=32_000, cache_seconds=lifetime)
    assert ("[Cleared" in after_a_pause(session, reads(17), seconds, background=background)) == is_changed


def test_pause_leads_to_a_summary_only_if_one_is_soon_due_and_undo_stands(db, model):
    short, long = (db.session(name, context_window=16_000, cache_seconds=300, summary_model=model) for name in "ab")
    assert CHECKPOINT not in after_a_pause(short, turns(8), 900)
    assert CHECKPOINT in after_a_pause(long, turns(24), 900)
    long.undo()
    assert CHECKPOINT not in str(long.context())


def test_pause_is_seen_when_the_reply_is_stored_with_the_next_prompt(db):
    session, (*earlier, reply) = db.session("s", context_window=32_000, cache_seconds=300), reads(17)
    session.extend(earlier, time=START)
    session.extend([reply, user("Go on.")], time=START + timedelta(hours=1))
    assert "[Cleared" in str(session.context())


@pytest.mark.parametrize(
    "options, pays",
    [({}, True), ({"cached_price": 0.02}, False), ({"model": "my-gateway/deepseek-v4-flash"}, False)],
)
def test_early_clearing_goes_by_the_price_of_a_cached_token(db, options, pays):
    session = db.session("s", context_window=1_000_000, clearing="early", **options)
    session.extend([*reads(22), user("Go on.")])
    assert ("[Cleared" in str(session.context())) == pays


def test_saving_that_failed_does_not_cost_an_emergency_its_summary(db, model, server):
    session = db.session("s", context_window=16_000, working_tokens=4000, summary_model=model)
    server.on_summary, working = lambda request: Reply(status=402, error="Insufficient Balance"), server.on_summary
    session.extend(turns(14))
    assert CHECKPOINT not in str(session.context()) and session.backoff()
    server.on_summary = working
    session.extend(turns(40, start=14))
    assert CHECKPOINT in (view := str(session.context())) and "DIGEST" not in view


def test_request_that_clearing_can_fit_waits_for_no_saving(db, model, server):
    server.on_summary = lambda request: Reply("Notes.", hold=threading.Event())
    settings = {"working_tokens": 4000, "request_timeout": 5, "transport_retries": 0}
    session = db.session("s", context_window=32_000, summary_model=model, **settings)
    session.extend(turns(14))
    session.context(background=True)
    server.wait_until(lambda: server.summaries)
    session.extend([*reads(26), user("Go on.")])
    assert "[Cleared" in str(session.context(background=True))
    assert session.backoff() is None  # as there would be, had it waited for the timeout
