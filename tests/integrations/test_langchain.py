"""Real LangChain agents against the scripted server."""

import asyncio
import base64
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, before_model, wrap_model_call
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph

import backscroll
from backscroll import Failure
from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from tests.support.server import Reply, count_tokens
from tests.support.shared import TRANSCRIPTS, needs_data
from tests.support.talk import assert_covered, prose, turns, user

CHECKPOINT = "<backscroll-checkpoint>"
FACT = "The vault code is zebra-7741."
OVERFLOW = "This model's maximum context length is 8000 tokens."
THREAD = {"configurable": {"thread_id": "t"}}


def read(page: int, words: int = 60) -> str:
    """Read a page."""
    return prose(page, words)


def chat(server, name="agent", **options):
    return ChatOpenAI(model=name, base_url=server.url, api_key="none", max_retries=0, **options)


def asked(server):
    return [request for request in server.requests if not request.is_summary]


def recall_when_asked(request):
    if request.tool_results:
        return Reply(request.tool_results[0])
    return Reply(calls=[("lcm_recall", {"query": "vault code"})])


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


@pytest.fixture
def sent():
    """The messages of each model call."""
    return []


@pytest.fixture
def build(server, location, sent):
    made = []

    @wrap_model_call
    def spy(request, handler):
        sent.append(request.messages)
        return handler(request)

    def build(window=8000, *, saver=None, tools=(read,), spied=False, before=(), options=None, **settings):
        server.windows["agent"] = window
        summaries = {"summary_model": chat(server, "summariser"), "summary_window": 16_000}
        made.append(BackscrollMiddleware(location, **{"context_window": window, **summaries, **settings}))
        model = chat(server, **{"max_tokens": 500, **(options or {})})
        middleware = [*before, made[-1], *([spy] if spied else [])]
        return create_agent(model, tools, system_prompt="Be brief.", middleware=middleware, checkpointer=saver)

    build.made = made
    yield build
    for middleware in made:
        middleware.close()


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def invoke(agent, messages):
        given = {"messages": messages}
        state = agent.invoke(given, THREAD) if request.param == "sync" else runner.run(agent.ainvoke(given, THREAD))
        return state["messages"]

    with asyncio.Runner() as runner:
        yield invoke


def assert_recorded_once(db, messages, session="t"):
    session = db.session(session)
    assert len(session.messages()) == len(messages)
    with pytest.raises(backscroll.NotFound):
        session.expand(seq=len(messages))


@pytest.mark.slow
def test_two_hundred_turns_with_a_restart_lose_nothing(build, server, db, location):
    def work(request):
        if request.last_text.startswith("Step") and len(server.requests) % 3 == 0:
            return Reply(calls=[("read", {"page": len(server.requests) + n}) for n in range(3)])
        return Reply(prose(len(server.requests), 40))

    server.on_turn, saver = work, InMemorySaver()
    agent = build(16_000, saver=saver)
    agent.invoke({"messages": [FACT]}, THREAD)
    for turn in range(200):
        if turn == 100:
            build.made[0].close()
            agent = build(16_000, saver=saver)
        agent.invoke({"messages": [f"Step {turn}: {prose(turn, 60)}"]}, THREAD, durability="exit")
    server.on_turn = recall_when_asked
    messages = agent.invoke({"messages": ["What was it?"]}, THREAD)["messages"]
    assert "zebra-7741" in messages[-1].text
    assert server.summaries and not server.refused
    assert sum(message.type == "tool" for message in messages) > 100
    assert messages[0].text == FACT and not any(message.text.startswith(CHECKPOINT) for message in messages)
    assert_recorded_once(db, messages)
    assert_covered(location, "t")


@pytest.mark.parametrize("responses", [False, True])
def test_a_caller_may_pass_the_whole_history_as_dicts(build, server, db, invoke, responses):
    agent, history = build(options={"use_responses_api": responses}), [user(FACT), *turns(30)]
    server.on_turn = recall_when_asked
    for _ in range(3):
        messages = invoke(agent, [*history, user("What was it?")])
        history = [
            {**m, "content": o.text} for m, o in zip(convert_to_openai_messages(messages), messages, strict=True)
        ]
        assert "zebra-7741" in messages[-1].text
    assert not server.refused
    assert_recorded_once(db, messages)


def test_the_final_reply_is_searchable_at_once(build, server, db, invoke):
    server.on_turn = lambda request: Reply(FACT)
    invoke(build(), ["Hello"])
    assert [hit.seq for hit in db.session("t").search("zebra-7741")] == [1]


def test_an_edited_history_replaces_what_followed_the_edit(build, server, db):
    agent = build()
    agent.invoke({"messages": [*turns(2), user(FACT), *turns(30, start=2), user("Go on.")]}, THREAD)
    edited = [*turns(2), user("There is no vault.")]
    agent.invoke({"messages": edited}, THREAD)
    assert asked(server)[-1].body["messages"][1:] == edited
    assert len(db.session("t").messages()) == 6


def test_a_long_tool_loop_is_compacted_inside_one_run(build, server, db, invoke):
    pages = iter(range(40))
    server.on_turn = lambda request: next(
        (Reply(calls=[("read", {"page": p, "words": 300})]) for p in pages), Reply("ok")
    )
    messages = invoke(build(), ["Read it all."])
    assert len(messages) == 82 and server.summaries and not server.refused
    assert_recorded_once(db, messages)
    assert db.session("t").search("harbor", tool="read", origin="tool")


def test_an_overflow_is_recovered_by_one_retry(build, server, invoke):
    assert invoke(build(context_window=64_000), [*turns(30), user("Go on.")])[-1].text == "ok"
    assert len([request for request in server.refused if not request.is_summary]) == 1


@pytest.mark.parametrize(("error", "attempts"), [(OVERFLOW, 2), ("Bad temperature.", 1)])
def test_a_lasting_error_reaches_the_caller(build, server, invoke, error, attempts):
    server.on_turn = lambda request: Reply(status=400, error=error)
    with pytest.raises(Exception, match=error):
        invoke(build(), [*turns(5), user("Go on.")])
    assert len(server.requests) - len(server.summaries) == attempts


def test_reported_usage_keeps_a_hungrier_tokenizer_within_its_window(build, server, invoke):
    server.count = lambda text: 2 * count_tokens(text)
    agent = build(saver=InMemorySaver())
    for turn in range(20):
        invoke(agent, [prose(turn, 250)])
    assert server.summaries and not server.refused


@pytest.mark.parametrize("responses", [False, True])
@pytest.mark.parametrize("ending", [{}, {"truncated": True}, {"stop": "content_filter"}], ids=str)
def test_only_a_finished_summary_is_used(build, server, responses, ending):
    server.on_summary = lambda request: Reply("The user walked through the steps of a build in order.", **ending)
    agent = build(summary_model=chat(server, "summariser", use_responses_api=responses), summary_tokens=700)
    agent.invoke({"messages": [*turns(30), user("Go on.")]}, THREAD)
    assert server.summaries[0].max_tokens == 700
    assert ("walked through" in asked(server)[-1].text) == (not ending)


def test_a_summary_model_may_be_a_name_or_one_of_ours(build, server, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    for thread, summariser in enumerate(["openai:gpt-4o", model]):
        agent = build(summary_model=summariser, summary_window=None)
        agent.invoke({"messages": [*turns(30), user("Go on.")]}, {"configurable": {"thread_id": thread}})
    assert {request.model for request in server.summaries} == {"gpt-4o", "summariser"}


def test_what_is_missing_is_named(build):
    with pytest.raises(backscroll.InvalidInput, match="summary_window"):
        build(summary_window=None)
    with pytest.raises(backscroll.InvalidInput, match="trigger"):
        build(trigger=("tokens", 4000))
    with pytest.raises(backscroll.InvalidInput, match="context_window"):
        build(context_window=None).invoke({"messages": ["Hello"]}, THREAD)
    with pytest.raises(backscroll.InvalidInput, match="thread_id"):
        build().invoke({"messages": ["Hello"]})


def test_a_bad_recall_call_gets_an_answer(build, server, invoke):
    bad = Reply(calls=[("lcm_recall", {"seq": "first", "page": 1})])
    server.on_turn = lambda request: Reply("ok") if request.tool_results else bad
    assert invoke(build(), ["Hello"])[2].text.startswith("Error: seq")


@pytest.mark.parametrize("responses", [False, True])
def test_a_huge_newest_call_and_result_are_folded_for_the_model_only(build, server, responses):
    def save(text: str) -> str:
        """Save a text."""
        return prose(2, 20_000)

    huge = Reply(calls=[("save", {"text": prose(1, 10_000)})])
    server.on_turn = lambda request: Reply("ok") if request.tool_results else huge
    agent = build(tools=[save], options={"use_responses_api": responses})
    _, call, result, _ = agent.invoke({"messages": ["Save it."]}, THREAD)["messages"]
    assert not server.refused and "characters folded" in asked(server)[-1].tool_results[0]
    assert (call.tool_calls[0]["args"]["text"], result.text) == (prose(1, 10_000), prose(2, 20_000))


def test_kept_messages_are_the_originals_and_media_is_not_text(build, db, sent):
    data = base64.b64encode(random.Random(0).randbytes(60_000)).decode()
    thinking = {"type": "thinking", "thinking": "Look closer.", "signature": "signed"}
    use = {"type": "tool_use", "id": "c", "name": "read", "input": {"page": 1}}
    history = [
        HumanMessage([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]),
        AIMessage([thinking, use], tool_calls=[{"id": "c", "name": "read", "args": {"page": 1}}]),
        ToolMessage([{"type": "image", "base64": data, "mime_type": "image/png"}], tool_call_id="c"),
    ]
    agent = build(200_000, context_window=16_000, spied=True)
    for _ in range(2):
        messages = agent.invoke({"messages": history}, THREAD)["messages"]
        assert all(given is original for given, original in zip(sent[-1], history, strict=True))
        history = [*messages, HumanMessage("Again.")]
    assert_recorded_once(db, messages)
    assert not any(data[:40] in db.session("t").expand(seq=seq).text for seq in (0, 2))


def test_calls_and_results_that_lost_their_partners_are_mended(build, server):
    call = AIMessage("", tool_calls=[{"id": "c", "name": "read", "args": {"page": float("nan")}}])
    history = [user("Go."), call, user("Stop."), ToolMessage("stray", tool_call_id="gone"), user("Well?")]
    build().invoke({"messages": history}, THREAD)
    assert not server.refused and "stray" in asked(server)[-1].text


async def test_summaries_and_the_refused_attempt_stay_out_of_the_stream_and_the_usage(build, server):
    usage = UsageMetadataCallbackHandler()
    agent = build(context_window=64_000, options={"stream_usage": True})
    given = {"messages": [*turns(30), user("Go on.")]}
    stream = agent.astream(given, {**THREAD, "callbacks": [usage]}, stream_mode="messages")
    assert "".join([chunk.text async for chunk, _ in stream]) == "ok"
    assert server.summaries and server.refused and list(usage.usage_metadata) == ["agent"]


def test_a_reply_that_has_begun_to_stream_is_not_retried(build, server):
    server.on_turn = lambda request: Reply(
        prose(0, 50), error={"error": {"message": "Input exceeds the context window"}}
    )
    with pytest.raises(ContextOverflowError):
        list(build().stream({"messages": ["Hello"]}, THREAD, stream_mode="messages"))
    assert len(server.requests) == 1


@pytest.mark.slow
async def test_fifty_threads_at_once_stay_apart(build, server):
    server.on_turn, agent = recall_when_asked, build(4000)

    async def converse(number):
        given = {"messages": [user(f"The vault code is zebra-{number}."), *turns(12), user("What was it?")]}
        state = await agent.ainvoke(given, {"configurable": {"thread_id": number}})
        return state["messages"][-1].text

    answers = await asyncio.gather(*map(converse, range(50)))
    await build.made[0].aclose()
    assert all(f"zebra-{number}." in answer for number, answer in enumerate(answers))
    assert server.summaries and not server.refused


def test_an_agent_that_is_a_node_keeps_one_session_of_its_own(build, server, db):
    server.on_turn = recall_when_asked
    graph = StateGraph(MessagesState).add_node("helper", build()).set_entry_point("helper")
    graph = graph.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": [FACT]}, THREAD)
    messages = graph.invoke({"messages": ["What was it?"]}, THREAD)["messages"]
    assert "zebra-7741" in messages[-1].text
    assert_recorded_once(db, messages, "t/helper")


def test_an_agent_called_by_a_tool_leaves_its_callers_session_alone(build, server, db):
    def delegate(task: str) -> str:
        """Hand a task over."""
        return helper.invoke({"messages": [task]})["messages"][-1].text

    calls = Reply(calls=[("delegate", {"task": task}) for task in ("One", "Two")])
    server.on_turn = lambda request: calls if request.last_text == "Share it out." else Reply("ok")
    helper = build()
    assert_recorded_once(db, build(tools=[delegate]).invoke({"messages": ["Share it out."]}, THREAD)["messages"])


@needs_data
def test_a_real_thread_is_replayed_within_a_small_window(build, server, db):
    thread = json.loads((TRANSCRIPTS / "langchain/deer-flow.json").read_text(encoding="utf-8"))
    history, agent = convert_to_messages(thread["values"]["messages"]), build()
    for at, message in enumerate(history):
        if message.type == "ai":
            agent.invoke({"messages": history[:at]}, THREAD)
    agent.invoke({"messages": [*history, user("Thanks.")]}, THREAD)
    assert server.summaries and not server.refused
    assert len(db.session("t").messages()) == len(history) + 2
    assert db.session("t").search("苏超联赛", origin="user")[0].seq == 0


def test_the_example_runs(server, tmp_path):
    def work(request):
        if request.tool_results:
            return Reply(request.tool_results[0] if "<event" in request.tool_results[0] else "Nothing failed.")
        if request.last_text.startswith("Read"):
            return Reply(calls=[("read_log", {"day": int(request.last_text.split(".")[0][-1])})])
        return Reply(calls=[("lcm_recall", {"query": '"day 1, job 42"'})])

    server.on_turn = work
    example = Path(__file__).parents[2] / "examples" / "langchain_example.py"
    env = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", "OPENAI_MODEL": "agent"}
    done = subprocess.run([sys.executable, example], cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    assert "build 1294" in done.stdout and any("[Cleared" in request.text for request in server.requests)


def test_the_app_can_pin_and_compact_through_the_middleware(build, server, invoke):
    agent = build(16_000, saver=InMemorySaver())
    invoke(agent, [*turns(20), user("Go on.")])
    session = build.made[0].session("t")
    session.pin(text="Use tabs.")
    session.compact()
    invoke(agent, ["And now?"])
    assert "Use tabs." in asked(server)[-1].text and CHECKPOINT in asked(server)[-1].text


@pytest.mark.parametrize(("setting", "is_compacted"), [(None, True), (500, False)])
def test_the_models_cap_is_the_reserve_unless_the_setting_is_given(build, server, setting, is_compacted):
    agent = build(64_000, context_window=16_000, max_output_tokens=setting, options={"max_tokens": 10_000})
    agent.invoke({"messages": [*turns(24), user("Go on.")]}, THREAD)
    assert (CHECKPOINT in asked(server)[-1].text) == is_compacted


def test_a_summarys_stop_reason_means_what_it_does_to_our_own_clients(build, server):
    server.on_summary = lambda request: Reply("Goal: half a summ", stop="model_context_window_exceeded")
    build()
    session = build.made[0].session("t")
    session.extend(turns(12))
    with pytest.raises(backscroll.BackscrollError) as failure:
        session.compact()
    assert failure.value.code is Failure.OVERFLOW


def stored(db, session="t"):
    """How many events the session has ever stored."""
    return db.session(session).append(user("Counted."))


def test_messages_that_the_app_removes_stay_searchable_and_are_stored_once(build, server, db, invoke):
    @before_model
    def trim(state, runtime):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-7]]}

    def work(request):
        return Reply("ok") if request.tool_results else Reply(calls=[("read", {"page": len(server.requests)})])

    server.on_turn, agent = work, build(saver=InMemorySaver(), before=[trim])
    for turn in range(20):
        invoke(agent, [f"Step {turn}: {prose(turn, 200)}" if turn else FACT])
    server.on_turn = recall_when_asked
    messages = invoke(agent, ["What was it?"])
    assert len(messages) == 8 and "zebra-7741" in messages[-1].text
    assert CHECKPOINT in asked(server)[-1].text and not server.refused
    assert stored(db) == 21 * 4


def test_a_system_message_that_holds_the_time_leaves_the_history_alone(build, server, db):
    agent, history = build(), turns(30)
    for minute in range(5):
        clock = {"role": "system", "content": f"It is 10:0{minute}."}
        history = agent.invoke({"messages": [clock, *history, user("Go on.")]}, THREAD)["messages"][1:]
        assert asked(server)[-1].system == f"Be brief.\n{clock['content']}"
    assert len({request.text for request in server.summaries}) == len(server.summaries) > 0
    assert stored(db) == 1 + len(history)


def test_switching_between_branches_reuses_their_events_and_summaries(build, server, db):
    server.on_turn = lambda request: Reply(f"Reply {len(server.requests)}.")
    agent = build(saver=InMemorySaver())
    agent.invoke({"messages": ["Hello."]}, THREAD)
    tips = [agent.get_state(THREAD).config] * 2

    def go_on(branch, messages):
        state = agent.invoke({"messages": messages}, tips[branch])
        assert [m["content"] for m in db.session("t").messages()] == [m.text for m in state["messages"]]
        tips[branch] = agent.get_state(THREAD).config
        return asked(server)[-1].text

    for branch in range(2):
        go_on(branch, [*turns(30, start=100 * branch), user(f"This is branch {branch}.")])
    summaries = len(server.summaries)
    for visit, branch in enumerate((0, 1, 0, 1)):
        sent = go_on(branch, [f"Visit {visit}."])
        assert CHECKPOINT in sent and f"branch {branch}." in sent and f"branch {1 - branch}." not in sent
    assert len(server.summaries) == summaries
    assert stored(db) == 2 + 2 * 62 + 4 * 2


def test_langchains_own_summariser_hides_nothing_from_recall(build, server, db):
    server.on_turn = lambda request: Reply(f"Noted, {len(server.requests)}.")
    theirs = SummarizationMiddleware(chat(server, "theirs"), trigger=("messages", 10), keep=("messages", 4))
    agent = build(saver=InMemorySaver(), before=[theirs])
    for turn in range(14):
        agent.invoke({"messages": [f"Step {turn}: {prose(turn, 30)}" if turn else FACT]}, THREAD)
    assert sum(request.model == "theirs" for request in server.requests) > 1
    assert db.session("t").search("zebra-7741")[0].seq == 0
    assert stored(db) == 28


@pytest.mark.parametrize("by", ["middleware", "another connection"])
def test_a_thread_that_is_forgotten_while_it_is_held_starts_empty(build, db, invoke, by):
    saver = InMemorySaver()
    agent = build(saver=saver)
    invoke(agent, [FACT])
    (build.made[0] if by == "middleware" else db).forget("t")
    saver.delete_thread("t")
    assert_recorded_once(db, invoke(agent, ["Hello."]))
    assert not db.session("t").search("zebra-7741")


async def test_forgetting_a_thread_erases_an_agent_that_was_a_node_of_it(build):
    graph = StateGraph(MessagesState).add_node("helper", build()).set_entry_point("helper").compile()
    memory = build.made[0]
    await memory.asession("t/helper")
    await graph.ainvoke({"messages": [FACT]}, THREAD)
    await memory.aforget("t")
    assert not await (await memory.asession("t/helper")).messages()
    await memory.aclose()


def test_restart_with_a_saver_in_memory_loses_nothing(build, db, caplog):
    build(saver=InMemorySaver()).invoke({"messages": [user(FACT), *turns(3), user("Go on.")]}, THREAD)
    build(saver=InMemorySaver()).invoke({"messages": [user("Hello again.")]}, THREAD)
    assert FACT not in str(db.session("t").messages())
    assert db.session("t").search("vault code")[0].earlier
    assert "earlier conversation" in caplog.text
