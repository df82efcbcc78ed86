"""Usage, the callback, the log line and the spans."""

import asyncio
import logging
import threading
from dataclasses import asdict, replace

import pytest
from opentelemetry.trace import SpanKind, StatusCode

import backscroll
from backscroll import Usage
from tests.support.server import Reply, count_tokens, plausible_summary
from tests.support.talk import prose, tool_step, turns, user

DUE, TOO_LONG = 18, 40  # turns
SECRET = "PELICAN-42"


def opened(db, model, **options):
    return db.session("s", context_window=8000, summary_model=model, **options)


def billed(requests):
    return Usage(
        calls=len(requests),
        input_tokens=sum(request.input_tokens for request in requests),
        output_tokens=sum(count_tokens(plausible_summary(request).text) for request in requests),
    )


def test_usage_adds_up_all_kinds_of_work_and_outlasts_an_undo_and_a_restart(location, db, server, model, run):
    session = opened(db, model, leaf_tokens=1000)
    assert session.usage() == Usage()
    session.extend(turns(TOO_LONG))
    session.prepare()
    assert session.usage().calls > 0
    session.preview(focus="the queue")
    session.compact()
    session.undo()
    db.close()
    with backscroll.connect(location) as again:
        assert again.session("s").usage() == again.sessions()[0].usage == (spent := billed(server.summaries))
        assert again.session("other").usage() == Usage()
    assert {row["id"]: row["usage"] for row in run("sessions", "--json").json}["s"] == asdict(spent)
    (line,) = [line for line in run("sessions").out.splitlines() if "Step 0" in line]
    assert line.split()[3:6] == [f"{count:,}" for count in asdict(spent).values()]


def test_usage_counts_failed_calls_and_the_tokens_of_a_useless_reply(db, server, model):
    replies = iter([Reply(status=500), Reply("half a summ", truncated=True), Reply(status=401)])
    server.on_summary = lambda request: next(replies)
    (session := opened(db, model, concurrency=1)).extend(turns(DUE))
    with pytest.raises(backscroll.ModelError):
        session.compact()
    assert session.usage() == Usage(calls=3, input_tokens=server.summaries[1].input_tokens, output_tokens=3)


def test_a_forgotten_session_starts_from_nothing(db, model):
    (session := opened(db, model)).extend(turns(DUE))
    assert session.compact().calls
    db.forget("s")
    assert session.usage() == Usage()


def test_each_kind_of_commit_is_reported_and_logged_once(db, model, caplog):
    caplog.set_level(logging.INFO, "backscroll")
    reports = []
    session = opened(db, model, on_compaction=reports.append)
    session.extend([user(SECRET), *(m for n in range(12) for m in tool_step(f"c{n}", "read", {}, prose(n, 400)))])
    session.context()
    session.extend(turns(DUE))
    session.preview(), session.prepare()
    returned = session.compact()
    session.compact()  # nothing is left
    session.extend(turns(DUE, start=DUE))
    opened(db, None, on_compaction=reports.append).compact()
    assert [(r.session, r.cleared, r.digest) for r in reports] == [("s", 1, 0), ("s", 0, 0), ("s", 0, 1)]
    assert reports[1] == returned
    for record, report, means in zip(caplog.records, reports, ["clearing", "summariser", "a digest"], strict=True):
        assert record.levelno == logging.INFO
        assert f"about {report.tokens_before} -> {report.tokens_after} tokens, by {means}" in record.getMessage()
    assert SECRET not in caplog.text


async def test_background_work_calls_back_and_the_callback_may_use_the_session(location, server, model):
    seen = asyncio.Queue()

    async def note(report):
        await seen.put((report.calls, await session.usage(), await session.context()))

    async with backscroll.connect_async(location) as db:
        session = await opened(db, model, on_compaction=note)
        await session.extend(turns(DUE))
        assert await session.context(background=True) == turns(DUE)
        calls, usage, view = await asyncio.wait_for(seen.get(), 20)
    assert usage == billed(server.summaries)
    assert calls == usage.calls
    assert "<backscroll-checkpoint>" in view[0]["content"]


async def test_a_callback_that_compacts_is_refused_and_the_turn_goes_on(location, model, caplog):
    async with backscroll.connect_async(location) as db:
        session = await opened(db, model, on_compaction=lambda report: session.compact())
        await session.extend(turns(DUE))
        assert len(await asyncio.wait_for(session.context(), 20)) < 2 * DUE
    assert "on_compaction failed for 's'" in caplog.text
    assert "it would wait for itself" in caplog.text


def test_a_blocking_callback_may_read_its_session(db, server, model):
    seen = []
    (session := opened(db, model, on_compaction=lambda report: seen.append(session.usage()))).extend(turns(DUE))
    session.context()
    assert seen == [billed(server.summaries)]


def test_a_callback_must_be_callable(db, model):
    with pytest.raises(backscroll.InvalidInput, match="on_compaction"):
        opened(db, model, on_compaction="print")


def test_a_compaction_is_a_child_of_the_callers_span_and_its_calls_are_its_own(db, server, model, traces):
    (session := opened(db, model)).extend(turns(TOO_LONG))
    with traces.span("turn") as turn:
        session.context()
    (compaction,), calls = traces.named("backscroll summarise"), traces.named("chat summariser")
    assert compaction.parent.span_id == turn.get_span_context().span_id
    assert compaction.attributes["backscroll.calls"] == len(calls) == len(server.summaries)
    assert compaction.attributes["backscroll.tokens_after"] < compaction.attributes["backscroll.tokens_before"]
    assert {(call.parent.span_id, call.kind) for call in calls} == {(compaction.context.span_id, SpanKind.CLIENT)}
    assert sum(call.attributes["gen_ai.usage.input_tokens"] for call in calls) == session.usage().input_tokens
    expected = {"operation.name": "chat", "provider.name": "openai", "request.model": "summariser"}
    assert {name: calls[0].attributes[f"gen_ai.{name}"] for name in expected} == expected
    assert {span.attributes["gen_ai.conversation.id"] for span in (compaction, *calls)} == {"s"}


def test_background_work_has_its_own_trace_which_links_to_the_turn(db, server, model, traces):
    (session := opened(db, model)).extend(turns(DUE))
    with traces.span("turn") as turn:
        session.context(background=True)
    server.wait_until(lambda: traces.named("backscroll summarise"))
    (compaction,) = traces.named("backscroll summarise")
    assert compaction.parent is None
    assert [link.context.span_id for link in compaction.links] == [turn.get_span_context().span_id]
    assert not traces.named("chat summariser")[0].links


def test_a_cancelled_call_is_counted_and_is_no_error(location, db, server, model, traces):
    server.on_summary = lambda request: replace(plausible_summary(request), hold=threading.Event())
    with backscroll.connect(location) as closed:
        (session := opened(closed, model, concurrency=1)).extend(turns(DUE))
        session.context(background=True)
        server.wait_until(lambda: server.in_flight)
    assert db.session("s").usage() == Usage(calls=1)
    (call,) = traces.named("chat summariser")
    assert (call.attributes["backscroll.cancelled"], call.status.status_code) == (True, StatusCode.UNSET)


async def test_recall_is_a_tool_span_and_an_ordinary_turn_is_none(location, traces):
    async with backscroll.connect_async(location) as db:
        session = await opened(db, None)
        with traces.span("turn") as turn:
            await session.append(user(SECRET))
            await session.context()
            await session.recall({"query": SECRET})
            await session.recall({"seq": 9})
    found, missed, _ = traces.named("")
    assert (found.name, found.parent.span_id) == ("execute_tool lcm_recall", turn.get_span_context().span_id)
    assert (found.attributes["gen_ai.tool.name"], found.attributes["backscroll.action"]) == ("lcm_recall", "search")
    assert missed.attributes["error.type"] == "NotFound"


def test_no_span_holds_text_even_if_an_error_quotes_it(db, server, model, traces):
    (session := opened(db, model)).extend([user(SECRET), *turns(DUE)])
    server.on_summary = lambda request: Reply(status=401, error=f"You sent {SECRET}")
    with pytest.raises(backscroll.ModelError, match=SECRET):
        session.compact(focus=SECRET)
    server.on_summary = lambda request: Reply(f"Goal: keep {SECRET} safe.")
    session.compact(focus=SECRET)
    session.recall({"query": SECRET}), session.recall({"node": SECRET}), session.recall({SECRET: 1})
    failed = traces.named("backscroll summarise")[0]
    assert (failed.status.status_code, failed.attributes["error.type"]) == (StatusCode.ERROR, "auth")
    assert SECRET not in "".join(span.to_json() for span in traces.named(""))
