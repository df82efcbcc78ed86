"""The Pydantic AI capability, with real agents against the scripted server."""

import asyncio
import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from openai import AsyncOpenAI
from pydantic import BaseModel, Field
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelHTTPError, ModelRetry, Tool, UsageLimits
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import Capability, ProcessHistory
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import backscroll
from backscroll.integrations.pydantic_ai.capability import Backscroll
from tests.support.server import Reply
from tests.support.talk import assert_covered, chinese, prose

CHECKPOINT = "<backscroll-checkpoint>"
PICTURE = ai.BinaryContent(b"\x89PNG" + bytes(range(256)) * 400, media_type="image/png")


async def read(page: int, words: int = 60) -> str:
    return f"Page {page}: {prose(page, words)}"


def chat(server, name="agent", **options):
    client = AsyncOpenAI(base_url=server.url, api_key="none", max_retries=0)
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client), **options)


def talk(count, words=100):
    return [
        message
        for turn in range(count)
        for message in (
            ai.ModelRequest([ai.UserPromptPart(f"Step {turn}: {prose(turn, words)}")]),
            ai.ModelResponse([ai.TextPart(prose(-turn - 1, words))]),
        )
    ]


def through_json(result):
    return ai.ModelMessagesTypeAdapter.validate_json(result.all_messages_json())


def asked(server):
    return [request for request in server.requests if not request.is_summary]


def calling(*calls):
    return lambda request: Reply("done") if request.tool_results else Reply(calls=calls)


def assert_recorded_once(db, count, id="s"):
    session = db.session(id)
    assert len(session.messages()) == count
    with pytest.raises(backscroll.NotFound):
        session.expand(seq=count)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")


@pytest.fixture
async def memories():
    made = []
    yield made
    for memory in made:
        await memory.close()


@pytest.fixture
def make(location, server, model, memories):
    server.windows["agent"] = 16_000

    def make(agent_model=None, *, tools=(read,), agent=None, **options):
        options = {"context_window": 16_000, "summary_model": model, "session_id": "s", **options}
        memories.append(Backscroll(location, **options))
        return Agent(agent_model or chat(server), tools=tools, capabilities=[memories[-1]], **(agent or {}))

    return make


@pytest.mark.slow
async def test_two_hundred_turns_with_a_restart_lose_and_repeat_nothing(make, memories, server, db, location):
    options = {"session_id": None, "agent": {"system_prompt": "Be exact.", "instructions": "Be brief."}}
    agent = make(**options)
    result = await agent.run("Hello.")
    server.on_turn = lambda request: Reply("The locker code is zebra-4417.")
    result = await agent.run("Choose a code.", message_history=result.all_messages())
    for turn in range(200):
        history = result.all_messages()
        if turn == 100:
            await memories[0].close()
            agent, history = make(**options), through_json(result)
        parallel = calling(("read", {"page": turn}), ("read", {"page": -turn}))
        server.on_turn = parallel if turn % 4 == 0 else lambda request: Reply("noted")
        result = await agent.run(f"Step {turn}: {prose(turn, 120)}", message_history=history)
    assert "zebra-4417" not in asked(server)[-1].text
    server.on_turn = calling(("lcm_recall", {"action": "search", "query": "locker code"}))
    result = await agent.run("What was the code?", message_history=result.all_messages())

    assert "zebra-4417" in asked(server)[-1].tool_results[0]
    assert server.summaries and not server.refused
    assert all(r.system.count("Be exact.") == r.system.count("Be brief.") == 1 for r in asked(server))
    assert CHECKPOINT not in result.all_messages_json().decode()
    assert len(result.all_messages()) == 4 + 50 * 4 + 150 * 2 + 4
    assert_recorded_once(db, 4 + 50 * 5 + 150 * 2 + 4, result.conversation_id)
    assert_covered(location, result.conversation_id)


async def test_edited_history_is_retracted_from_the_edit(make, server, db):
    agent = make()
    history = (await agent.run("Go on.", message_history=talk(60))).all_messages()
    assert CHECKPOINT in asked(server)[-1].text
    await agent.run("Take the other road.", message_history=history[:4])
    assert CHECKPOINT not in asked(server)[-1].text
    assert len(db.session("s").messages()) == 6
    assert "Step 2:" in db.session("s").expand(seq=4).text


@pytest.mark.parametrize(("clearing", "sign"), [("off", CHECKPOINT), ("pressure", "[Cleared read")])
async def test_long_tool_loop_is_compacted_inside_one_run(make, server, db, clearing, sign):
    pages = iter(range(40))
    server.on_turn = lambda request: next(
        (Reply(calls=[("read", {"page": p, "words": 500})]) for p in pages), Reply(".")
    )
    result = await make(clearing=clearing).run("Read it all.", usage_limits=UsageLimits(request_limit=None))
    assert sign in asked(server)[-1].text and not server.refused
    assert len(result.new_messages()) == 82
    assert_recorded_once(db, 82)


@pytest.mark.parametrize("streaming", [False, True])
async def test_overflow_is_recovered_by_one_retry(make, server, db, streaming):
    server.windows["agent"] = 8000
    agent = make(context_window=64_000)
    if streaming:
        async with agent.run_stream("Go on.", message_history=talk(24)) as stream:
            assert await stream.get_output() == "ok"
    else:
        assert (await agent.run("Go on.", message_history=talk(24))).output == "ok"
    assert [request.refused for request in asked(server)] == ["overflow", None]
    assert_recorded_once(db, 50)


@pytest.mark.parametrize(("error", "requests"), [("maximum context length exceeded", 2), ("no such model", 1)])
async def test_second_overflow_and_other_errors_reach_the_caller(make, server, error, requests):
    server.on_turn = lambda request: Reply(status=400, error=error)
    with pytest.raises(ModelHTTPError):
        await make().run("Go on.", message_history=talk(24))
    assert len(asked(server)) == requests


async def test_reported_usage_keeps_a_hungrier_tokenizer_within_its_window(make, server):
    server.windows["agent"] = 8000
    agent, history = make(context_window=8000), []
    for turn in range(30):
        history = (await agent.run(chinese(turn, 400), message_history=history)).all_messages()
    assert not any(request.refused for request in asked(server))


async def test_frameworks_model_summarises_outside_the_stream_and_the_usage(make, server, db):
    agent = make(summary_model=chat(server, "summariser", profile={"context_window": 8000}))
    async with agent.run_stream("Go on.", message_history=talk(60)) as stream:
        assert "".join([text async for text in stream.stream_text(delta=True)]) == "ok"
    (request,) = asked(server)
    assert "Goal: finish change" in request.text
    assert (stream.usage.requests, stream.usage.input_tokens) == (1, request.input_tokens)
    assert all(r.max_tokens and r.input_tokens + r.max_tokens <= 8000 for r in server.summaries)
    assert_recorded_once(db, 122)


@pytest.mark.parametrize("stop", ["length", "content_filter"])
async def test_unfinished_summary_is_never_sent(make, server, stop):
    server.on_summary = lambda request: Reply("Goal: half a summ", stop=stop)
    await make(summary_model=chat(server, "summariser"), summary_window=8000).run("Go on.", message_history=talk(60))
    assert server.summaries and not server.refused
    assert "half a summ" not in asked(server)[-1].text


def test_unknown_windows_name_their_setting(location, server):
    with pytest.raises(backscroll.InvalidInput, match="context_window"):
        Backscroll(location)
    with pytest.raises(backscroll.InvalidInput, match="summary_window"):
        Backscroll(location, context_window=8000, summary_model=chat(server, "unheard-of"))


async def test_huge_newest_messages_are_folded_only_in_the_request(make, server, db):
    async def scan(notes: str) -> list:
        return [prose(1, 30_000), PICTURE]

    replies = iter([Reply(calls=[("scan", {"notes": prose(2, 30_000)})]), Reply("done")])
    server.on_turn = lambda request: next(replies)
    result = await make(tools=[scan]).run([prose(0, 30_000), PICTURE])
    assert not server.refused
    assert all("characters folded" in r.text and PICTURE.base64 in str(r.body) for r in asked(server))
    assert "characters folded" not in result.all_messages_json().decode()
    assert_recorded_once(db, 4)


async def test_kept_parts_are_the_originals_and_media_is_not_text(make, db):
    seen = []

    def answer(messages, info):
        seen.extend(part for message in messages for part in message.parts)
        return ai.ModelResponse([ai.TextPart("ok")])

    prompt = ai.UserPromptPart(["Look.", PICTURE, ai.CachePoint()])
    reply = [
        ai.ThinkingPart("Hmm.", signature="signed"),
        ai.NativeToolCallPart("web_search", {"query": "cats"}, "n1"),
        ai.NativeToolReturnPart("web_search", [{"title": "Cats"}], "n1"),
        ai.TextPart("A cat."),
    ]
    history = [*talk(60), ai.ModelRequest([prompt]), ai.ModelResponse(reply)]
    await make(FunctionModel(answer)).run("Go on.", message_history=history)
    assert seen[0].content.startswith(CHECKPOINT)
    assert all(any(part is sent for sent in seen) for part in (prompt, reply[0], reply[-1]))
    assert PICTURE.base64[:40] not in db.session("s").expand(seq=120).text


class Parcel(BaseModel):
    due: date
    weight_kg: float = Field(alias="weightKg")


async def test_structured_data_retries_and_changing_prompts_repeat_nothing(make, server, db):
    async def weigh(number: int) -> Parcel:
        if number < 0:
            raise ModelRetry("No such parcel.")
        return Parcel(due=date(2030, 1, 2), weightKg=2)

    agent, history, runs = make(tools=[weigh], agent={"output_type": Parcel, "retries": 5}), [], iter(range(99))
    agent.system_prompt(dynamic=True)(lambda: f"Run {next(runs)}.")
    for _ in range(3):
        replies = iter(
            [
                Reply(calls=[("weigh", {"number": 1}), ("weigh", {"number": -1}), ("weigh", {"number": "x"})]),
                Reply("not a parcel"),
                Reply(calls=[("final_result", {"due": "2030-01-02", "weightKg": 2})]),
            ]
        )
        server.on_turn = lambda request, replies=replies: next(replies)
        history = through_json(await agent.run("Weigh it.", message_history=history))
    assert_recorded_once(db, 3 * 9)


async def test_call_that_waits_for_approval_is_recorded_once(make, server, db):
    server.on_turn = calling(("read", {"page": 1}))
    agent = make(tools=[Tool(read, requires_approval=True)], agent={"output_type": [str, DeferredToolRequests]})
    paused = await agent.run("Read.")
    approvals = DeferredToolResults(approvals={call.tool_call_id: True for call in paused.output.approvals})
    await agent.run(message_history=through_json(paused), deferred_tool_results=approvals)
    assert_recorded_once(db, 4)


@pytest.mark.parametrize("call", [("load_capability", {"id": "books"}), ("search_tools", {"queries": ["read"]})])
async def test_deferred_tool_stays_on_offer_after_its_loading_is_compacted(make, server, call):
    if call[0] == "search_tools":
        agent, extra = make(tools=[Tool(read, defer_loading=True)]), []
    else:
        agent, extra = make(tools=[]), [Capability(id="books", description="Books.", tools=[read], defer_loading=True)]
    server.on_turn = calling(call)
    history = (await agent.run("Get ready.", capabilities=extra)).all_messages()
    server.on_turn = lambda request: Reply("ok")
    await agent.run("Go on.", message_history=history + talk(60), capabilities=extra)
    offered = [any(tool["function"]["name"] == "read" for tool in r.body["tools"]) for r in asked(server)]
    assert offered == [False, True, True]
    assert CHECKPOINT in asked(server)[-1].text


@pytest.mark.slow
async def test_fifty_conversations_at_once_stay_apart(make, server, db):
    agent = make(context_window=4000, session_id=None)

    async def converse(name):
        history = [ai.ModelRequest([ai.UserPromptPart(f"I am {name}.")]), *talk(12)[1:]]
        await agent.run(f"Goodbye from {name}.", message_history=history, conversation_id=name)

    await asyncio.gather(*(converse(f"s{number}") for number in range(50)))
    for request in asked(server):
        name = request.last_text.removeprefix("Goodbye from ").removesuffix(".")
        assert CHECKPOINT in request.text and f"I am {name}." in request.text
        assert_recorded_once(db, 26, name)
    assert len(asked(server)) == 50


def test_session_outlives_each_runs_event_loop(location, server, model, db):
    memory = Backscroll(location, context_window=4000, summary_model=model, session_id="s")
    history = []
    for turn in range(16):
        run = Agent(chat(server), capabilities=[memory]).run(prose(turn, 200), message_history=history)
        history = asyncio.run(run).all_messages()
    asyncio.run(memory.close())
    assert CHECKPOINT in asked(server)[-1].text
    assert_recorded_once(db, 32)


def test_example_runs(server, tmp_path):
    server.windows["agent"] = 16_000
    server.on_turn = calling(("read_log", {"day": 1}))
    example = Path(__file__).parents[2] / "examples" / "pydantic_ai_example.py"
    variables = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", "OPENAI_MODEL": "agent"}
    done = subprocess.run([sys.executable, example], cwd=tmp_path, env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert any("[Cleared" in request.text for request in server.requests) and not server.refused


@pytest.mark.parametrize("count", [0, 60])
async def test_pins_are_sent_after_the_system_prompt_and_before_any_checkpoint(make, server, db, count):
    db.session("s", format="anthropic", context_window=16_000).pin(text="Use tabs.")
    opening = ai.ModelRequest([ai.SystemPromptPart("Be exact."), ai.UserPromptPart("Hello.")])
    await make().run("Go on.", message_history=[opening, ai.ModelResponse([ai.TextPart("Hi.")]), *talk(count)])
    system, pins, _, then, *_ = (message["content"] for message in asked(server)[-1].body["messages"])
    assert (system, "Use tabs." in pins) == ("Be exact.", True)
    assert then.startswith(CHECKPOINT if count else "Hello.")


async def test_the_app_can_pin_and_compact_through_the_capability(make, memories, server):
    agent = make(session_id=None)
    result = await agent.run("Go on.", message_history=talk(10))
    session = await memories[0].session(result.conversation_id)
    await session.pin(text="Use tabs.")
    await session.compact()
    await agent.run("And now?", message_history=result.all_messages())
    assert "Use tabs." in asked(server)[-1].text and CHECKPOINT in asked(server)[-1].text


@pytest.mark.parametrize(("setting", "is_compacted"), [(None, True), (500, False)])
async def test_the_models_cap_is_the_reserve_unless_the_setting_is_given(make, server, setting, is_compacted):
    server.windows["agent"] = 64_000
    agent = make(max_output_tokens=setting, agent={"model_settings": {"max_tokens": 10_000}})
    await agent.run("Go on.", message_history=talk(24))
    assert (CHECKPOINT in asked(server)[-1].text) == is_compacted


@pytest.mark.parametrize("spare", [Reply(status=500), None], ids=["spare is down", "both overflow"])
async def test_overflow_inside_a_fallback_models_group_is_recovered(make, server, db, spare):
    server.windows |= {"agent": 8000, "spare": 64_000 if spare else 8000}
    server.on_turn = lambda request: spare if request.model == "spare" else Reply("ok")
    agent = make(FallbackModel(chat(server), chat(server, "spare")), context_window=64_000)
    assert (await agent.run("Go on.", message_history=talk(24))).output == "ok"
    assert [request.model for request in asked(server)] == ["agent", "spare", "agent"]
    assert CHECKPOINT in asked(server)[-1].text
    assert_recorded_once(db, 50)


async def test_overflow_of_a_fallback_summary_model_splits_its_input(make, server):
    server.windows |= {"first": 8000, "second": 8000}
    summariser = FallbackModel(chat(server, "first"), chat(server, "second"))
    await make(summary_model=summariser, summary_window=32_000).run("Go on.", message_history=talk(60))
    assert server.refused and "Goal: finish change" in asked(server)[-1].text


async def test_messages_that_process_history_trims_stay_searchable_and_are_stored_once(make, server, db):
    agent, history, trim = make(context_window=8000), [], ProcessHistory(lambda messages: messages[-5:])
    for turn in range(20):
        server.on_turn = calling(("read", {"page": turn}))
        prompt = f"Step {turn}: {prose(turn, 200)}" if turn else "The locker code is zebra-4417."
        history = through_json(await agent.run(prompt, message_history=history, capabilities=[trim]))
    server.on_turn = calling(("lcm_recall", {"query": "locker code"}))
    result = await agent.run("What was it?", message_history=history, capabilities=[trim])
    assert len(result.all_messages()) <= 6 and "zebra-4417" in asked(server)[-1].tool_results[0]
    assert CHECKPOINT in asked(server)[-1].text and not server.refused
    assert_recorded_once(db, 21 * 4)


async def test_conversation_that_is_forgotten_while_it_is_held_starts_empty(make, memories, db):
    agent = make()
    await agent.run("The locker code is zebra-4417.")
    await memories[0].forget()
    await agent.run("Hello.")
    assert_recorded_once(db, 2)
