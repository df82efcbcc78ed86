"""Telling a model that refuses everything from one that refuses some text, and waiting as long as it asks."""

import json
import time

import pytest

import backscroll
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assert_covered, assistant, checkpoint_of, prose, turns, user

SPENT = "You have reached your specified API usage limits. You will regain access on 2027-01-01 at 00:00 UTC."
WORDINGS = [SPENT, "This organization is on hold.", "Blocked by the budget guardrail."]
GEMINI_FILTER = Reply(raw=json.dumps({"choices": [{"index": 0, "finish_reason": "content_filter: OTHER"}]}))


@pytest.fixture
def open_session(db, model):
    def opened(messages, **settings):
        options = {"context_window": 16_000, "summary_model": model, "leaf_tokens": 2000, "concurrency": 1}
        session = db.session("s", **options | settings)
        session.extend(messages)
        return session

    return opened


def spent_after(server, requests, words, script=plausible_summary):
    refusal = Reply(status=400, error=words)
    server.on_summary = lambda request: refusal if len(server.summaries) > requests else script(request)


def filtering(refusal):
    return lambda request: refusal if "FORBIDDEN" in request.text else plausible_summary(request)


@pytest.mark.parametrize("words", WORDINGS)
def test_spend_limit_stops_the_job_and_a_later_one_catches_up(open_session, server, location, words):
    spent_after(server, 2, words)
    reports = []
    session = open_session(turns(60), on_compaction=reports.append)
    assert "DIGEST" in checkpoint_of(session.context())
    assert len(server.summaries) == (3 if words == SPENT else 4)
    assert [(report.digest, report.refused) for report in reports] == [(True, 0)]
    assert words in session.backoff().error
    server.on_summary = plausible_summary
    report = session.compact()
    assert not (report.digest or report.partial or report.refused)
    assert "DIGEST" not in checkpoint_of(session.context())
    assert_covered(location, "s")


def test_spend_limit_during_the_search_for_filtered_text_condemns_nothing(open_session, server):
    spent_after(server, 5, WORDINGS[1], filtering(GEMINI_FILTER))
    session = open_session([*turns(5), user(f"FORBIDDEN {prose(0, 120)}"), *turns(3, start=5)], retain_tokens=0)
    with pytest.raises(backscroll.CompactionError, match="on hold"):
        session.compact()
    assert len(server.summaries) <= 7
    assert "Nothing has been compacted" in session.describe()


@pytest.mark.parametrize("refusal", [GEMINI_FILTER, Reply(status=400, error="No.")])
def test_filter_costs_one_message_even_in_a_first_call_and_the_report_says_so(open_session, server, refusal):
    server.on_summary = filtering(refusal)
    forbidden = assistant(f"FORBIDDEN {prose(0, 120)}")
    session = open_session([*turns(2), user("Go on."), forbidden, *turns(2, start=2)], retain_tokens=0)
    report = session.compact()
    assert (report.refused, report.partial, report.digest) == (1, False, False)
    assert report.calls == len(server.summaries) == session.usage().calls
    assert session.backoff() is None


def test_search_that_one_job_cannot_finish_goes_on_in_the_next(db):
    class Prudish:
        name, context_window = "prudish", 8000

        async def complete(self, request):
            if "FORBIDDEN" in request.prompt:
                raise backscroll.ModelError(backscroll.Failure.REJECTED, "content_filter")
            return backscroll.ModelReply(text=f"Goal: {prose(request.prompt, 8)}")

    session = db.session("s", context_window=64_000, summary_model=Prudish(), retain_tokens=0)
    for turn in range(30):
        session.extend([user("Go on."), assistant(f"FORBIDDEN {prose(turn, 150)}"), *turns(2, start=2 * turn)])
    reports = [session.compact()]
    while reports[-1].partial and len(reports) < 6:
        reports.append(session.compact())
    assert len(reports) > 1
    assert sum(report.refused for report in reports) == 30


def gemini_limit(delay):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    error = {"code": 429, "message": "You exceeded your current quota.", "status": "RESOURCE_EXHAUSTED"}
    return Reply(status=429, raw=json.dumps([{"error": error | {"details": details}}]))


def test_wait_that_the_body_asks_for_is_kept(open_session, server):
    times = []

    def script(request):
        times.append(time.monotonic())
        return gemini_limit("0.3s") if len(times) == 1 else plausible_summary(request)

    server.on_summary = script
    open_session(turns(5), retain_tokens=0).compact()
    assert times[1] - times[0] >= 0.3


def test_wait_too_long_for_the_job_becomes_the_back_off(open_session, server):
    server.on_summary = lambda request: gemini_limit("800s")
    session = open_session(turns(60))
    session.context()
    assert len(server.summaries) == 1
    assert session.backoff().seconds_left > 700


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"message": SPENT}),
        (400, {"message": SPENT.replace("API", "workspace API")}),
        (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
        (429, {"message": "You have reached your API usage limits: your organization has crossed its threshold."}),
    ],
)
def test_anthropics_spend_limits_are_a_quota(open_session, server, status, error):
    server.on_summary = lambda request: Reply(status=status, error={"type": "error", "error": error})
    model = backscroll.AnthropicModel("m", base_url=server.url, context_window=8000)
    with pytest.raises(backscroll.CompactionError) as raised:
        open_session(turns(60), summary_model=model).compact()
    assert (raised.value.code, len(server.summaries)) == ("quota", 1)
