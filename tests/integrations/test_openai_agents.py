"""The OpenAI Agents SDK's own runner, against the scripted server."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

import agents
import openai
import pytest
from agents import Agent, ModelRetrySettings, ModelSettings, RunConfig, Runner, function_tool, handoff
from agents.extensions.handoff_filters import remove_all_tools

import backscroll
from backscroll.integrations.openai_agents.calls import recall_tool
from backscroll.integrations.openai_agents.session import BackscrollSession
from tests.support.server import Reply
from tests.support.talk import assert_covered, chinese, prose, turns, user

CHECKPOINT = "<backscroll-checkpoint>"
APIS = {"responses": agents.OpenAIResponsesModel, "chat": agents.OpenAIChatCompletionsModel}

both_apis = pytest.mark.parametrize("api", APIS)
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])

agents.set_tracing_disabled(True)


@function_tool
def read(page: int, words: int = 100) -> str:
    """Read a page."""
    return f"Page {page}: {prose(page, words)}"


class App:
    def __init__(self, server, client, path, api, streamed):
        self.server, self.path, self.streamed = server, path, streamed
        self.summariser = APIS[api]("summariser", client)
        self.agent = Agent(name="A", instructions="Help.", model=APIS[api]("agent", client), tools=[read, recall_tool])
        self.sessions = []

    def session(self, id="s", **options):
        defaults = {"context_window": 16_000, "summary_model": self.summariser, "summary_window": 16_000}
        self.sessions.append(BackscrollSession(id, self.path, **defaults | options))
        return self.sessions[-1]

    async def run(self, session, input, agent=None, base=None, **options):
        options |= {"session": session, "run_config": session.run_config(base), "max_turns": 100}
        if not self.streamed:
            return await Runner.run(agent or self.agent, input, **options)
        result = Runner.run_streamed(agent or self.agent, input, **options)
        async for _ in result.stream_events():
            pass
        return result

    def script(self, *replies):
        queue = iter(replies)
        self.server.on_turn = lambda request: next(queue, Reply("ok"))

    @property
    def sent(self):
        return [request for request in self.server.requests if not request.is_summary]

    def assert_stored_once(self, count, id="s"):
        """Retracted events keep their numbers, so the next number counts all that was ever stored."""
        with backscroll.connect(self.path) as db:
            session = db.session(id)
            assert len(session.messages()) == count
            with pytest.raises(backscroll.NotFound):
                session.expand(seq=count)
        assert_covered(self.path, id)


@pytest.fixture
def api():
    return "responses"


@pytest.fixture
def streamed():
    return False


@pytest.fixture
async def app(server, tmp_path, api, streamed):
    server.window = 16_000
    async with openai.AsyncOpenAI(base_url=server.url, api_key="none", max_retries=0) as client:
        app = App(server, client, tmp_path / "agent.db", api, streamed)
        yield app
        for session in app.sessions:
            await session.close()


def reads(*pages, words=100):
    return Reply(calls=[("read", {"page": page, "words": words}) for page in pages])


@pytest.mark.slow
async def test_two_hundred_turns_with_a_restart_fit_and_a_planted_fact_is_recalled(app, server):
    pages = itertools.count()
    server.on_turn = lambda request: Reply("ok") if request.tool_results else reads(next(pages), next(pages), words=30)
    session = app.session()
    for turn in range(200):
        if turn == 100:
            await session.close()
            session = app.session()
        await app.run(session, "The vault code is zebra-7741." if turn == 3 else f"Step {turn}: {prose(turn, 30)}")
    app.script(Reply(calls=[("lcm_recall", {"query": "vault code"})]))
    await app.run(session, "What was it?")
    assert "zebra-7741" in app.sent[-1].tool_results[0]
    assert CHECKPOINT in app.sent[-1].text and server.summaries and not server.refused
    app.assert_stored_once(200 * 6 + 4)


@both_apis
@both_ways
@pytest.mark.parametrize("clearing", ["off", "pressure"])
async def test_long_tool_loop_in_one_run_is_compacted_and_summaries_stay_out_of_it(app, server, clearing):
    app.script(*(reads(page, -page, words=400) for page in range(1, 21)))
    session = app.session(clearing=clearing)
    result = await app.run(session, "Read it all.")
    assert (CHECKPOINT if clearing == "off" else "[Cleared read") in app.sent[-1].text and not server.refused
    assert bool(server.summaries) == (clearing == "off")
    assert result.context_wrapper.usage.requests == 21
    assert CHECKPOINT not in str(await session.get_items())
    assert not [key for request in app.sent for key in ("_agents_", "created_by") if key in str(request.body)]
    app.assert_stored_once(82)


@both_apis
@both_ways
async def test_short_history_is_stored_and_sent_as_with_the_sdks_own_session(app):
    def shapes(items):
        return [(sorted(item), item.get("type"), item.get("role")) for item in items]

    step = Reply(reasoning="Hm.", calls=reads(1, 2).calls)
    ours, theirs = app.session(), agents.SQLiteSession("s")
    theirs.run_config = lambda base: base
    for session in (ours, theirs):
        app.script(step, Reply("ok"), step)
        for _ in range(3):
            await app.run(session, "again")
    assert shapes(await ours.get_items()) == shapes(await theirs.get_items())
    first, second = (request.body.get("input") or request.body["messages"] for request in app.sent[4::5])
    assert shapes(first) == shapes(second)
    app.assert_stored_once(len(await theirs.get_items()))
    theirs.close()


@both_ways
@pytest.mark.parametrize("failure", ["model", "hook"])
async def test_message_repeated_after_a_failed_run_is_kept(app, failure):
    class Failing(agents.RunHooks):
        async def on_llm_start(self, *arguments):
            raise RuntimeError("between the filter and the save")

    session = app.session()
    app.script(*[Reply(status=500)] * (failure == "model"))
    with pytest.raises((RuntimeError, openai.InternalServerError)):
        await app.run(session, "go", hooks=Failing() if failure == "hook" else None)
    await session.add_items([user("go")])
    await app.run(session, "go")
    assert (await session.get_items())[:3] == [user("go")] * 3
    app.assert_stored_once(4)


@both_ways
@pytest.mark.parametrize("kind", ["whole", "filtered", "nested"])
async def test_handoff_is_compacted_and_leaves_the_record_whole(app, server, kind):
    way = handoff(app.agent.clone(name="B"), input_filter=remove_all_tools if kind == "filtered" else None)
    session = app.session()
    await session.add_items(turns(60))
    app.script(reads(777), Reply(calls=[(way.tool_name, {})]), reads(2))
    await app.run(session, "go", app.agent.clone(handoffs=[way]), RunConfig(nest_handoff_history=kind == "nested"))
    assert not server.refused
    if kind != "nested":
        assert ("Page 777" in app.sent[-1].text) == (kind == "whole")
    app.assert_stored_once(126 if kind == "filtered" else 128)  # the runner does not save a handoff that it filtered


@both_ways
async def test_agent_serving_as_a_tool_stays_out_of_the_record(app):
    helper = app.agent.clone(name="B").as_tool("ask", "Ask the helper.")
    app.script(Reply(calls=[("ask", {"input": "go"})]), reads(777), Reply("found"))
    await app.run(app.session(), "go", app.agent.clone(tools=[helper]))
    assert "Page 777" in app.sent[2].text and "Page 777" not in app.sent[3].text
    app.assert_stored_once(4)


@both_ways
async def test_run_resumed_after_an_approval_is_stored_once(app):
    @function_tool(needs_approval=True)
    def deploy() -> str:
        return "deployed"

    agent = app.agent.clone(tools=[read, deploy])
    app.script(Reply(calls=[("deploy", {}), *reads(1).calls]))
    state = (await app.run(app.session(), "go", agent)).to_state()
    state.approve(state.get_interruptions()[0])
    await app.run(app.session(), state, agent)
    assert "deployed" in app.sent[-1].text
    app.assert_stored_once(6)
    app.assert_stored_once(0, "s/A")


@both_ways
async def test_edited_history_is_retracted_and_still_in_the_file(app, server):
    session = app.session()
    await session.add_items(turns(60))
    app.script(Reply(reasoning="Hm.", calls=reads(777).calls), Reply("wrong"))
    await app.run(session, "go")
    assert "wrong" in str(await session.pop_item())
    assert "Page 777" in (await session.pop_item())["output"]  # its call is left with no result
    await app.run(session, "try again")
    assert "Page 777" not in app.sent[-1].text and not server.refused
    app.assert_stored_once(0, "s/A")
    assert [await session.get_items(0), (await session.get_items(2))[0]] == [[], user("try again")]
    await session.clear_session()
    assert await session.pop_item() is None
    await app.run(session, "afresh")
    assert app.sent[-1].text == "afresh"
    with backscroll.connect(app.path) as db:
        assert db.session("s").expand(seq=124).text == "wrong"


@both_apis
@both_ways
async def test_overflow_is_recovered_by_one_retry(app, server):
    server.windows["agent"] = 8000
    session = app.session(context_window=64_000)
    await session.add_items(turns(26))
    assert (await app.run(session, "go")).final_output == "ok"
    assert [request.refused for request in app.sent] == ["overflow", None]
    app.assert_stored_once(54)


async def test_second_overflow_is_raised(app, server):
    server.windows["agent"] = 10
    session = app.session()
    await session.add_items(turns(26))
    with pytest.raises(openai.BadRequestError):
        await app.run(session, "go")
    assert len(app.sent) == 2


async def test_own_filter_and_retry_policy_still_apply(app):
    def shout(data):
        return agents.run_config.ModelInputData(data.model_data.input, "SHOUT")

    retry = ModelRetrySettings(max_retries=2, policy=lambda failure: agents.RetryDecision(retry=True, delay=0))
    agent = app.agent.clone(model_settings=ModelSettings(retry=retry))
    app.script(*[Reply(status=500)] * 5)
    with pytest.raises(openai.InternalServerError):
        await app.run(app.session(), "go", agent, RunConfig(call_model_input_filter=shout))
    assert [request.system for request in app.sent] == ["SHOUT"] * 3


@both_ways
async def test_usage_keeps_a_hungrier_tokenizer_within_its_window(app, server):
    server.windows["agent"] = 8000
    for turn in range(30):
        await app.run(app.session(context_window=8000), chinese(turn, 400))
    assert not [request for request in app.sent if request.refused]


@both_apis
async def test_truncated_summary_is_never_sent(app, server):
    server.on_summary = lambda request: Reply("Goal: half a summ", truncated=True)
    session = app.session(last_resort=False)
    await session.add_items(turns(60))
    with pytest.raises(backscroll.CompactionError) as failure:
        await app.run(session, "go")
    assert failure.value.code is backscroll.Failure.TRUNCATED
    assert all(request.max_tokens for request in server.summaries) and not app.sent


async def test_huge_newest_result_is_folded_and_stored_whole(app, server, model):
    session = app.session(summary_model=model, summary_window=None)
    app.script(reads(1, words=30_000))
    await app.run(session, "go")
    assert not server.refused
    assert (await session.get_items())[2]["output"].endswith(prose(1, 30_000))
    app.assert_stored_once(4)


async def test_image_reaches_the_model_unchanged(app):
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 200_000, "detail": "auto"}
    await app.run(app.session(), [user([image])])
    assert app.sent[0].body["input"] == [user([image])]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [1, 5], ids=["one connection", "several"])
async def test_fifty_session_objects_share_a_path(app, server, settings):
    def stores():
        """Each has a pool of threads, and each pool one first thread."""
        return {thread for thread in threading.enumerate() if thread.name == "backscroll-store_0"}

    async def converse(number):
        session = app.session(f"s{number}", context_window=4000 + number % settings)
        await session.add_items([user(f"My locker is L{number}X."), *turns(14)])
        return (await app.run(session, "Which locker?")).final_output

    search = Reply(calls=[("lcm_recall", {"query": "my locker"})])
    server.on_turn = lambda request: Reply(request.tool_results[0]) if request.tool_results else search
    before = stores()
    answers = await asyncio.gather(*map(converse, range(50)))
    assert all(f"L{number}X" in answer for number, answer in enumerate(answers))
    await app.sessions[0].close()
    assert len(await app.sessions[1].get_items()) == 33
    await asyncio.to_thread(server.wait_until, lambda: len(stores() - before) == settings)


async def test_what_is_missing_is_named(app):
    assert isinstance(app.session(), agents.Session)
    for name in ("context_window", "summary_window"):
        with pytest.raises(backscroll.InvalidInput, match=name):
            app.session(**{name: None})
    with pytest.raises(backscroll.InvalidInput, match="treshold"):
        app.session(treshold=1)
    app.script(Reply(calls=[("lcm_recall", {})]))
    with pytest.raises(agents.UserError, match="run_config"):
        await Runner.run(app.agent, "go")


def test_example_runs(server, tmp_path):
    server.window = 8000
    example = Path(__file__).parents[2] / "examples" / "openai_agents_example.py"
    variables = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", "OPENAI_MODEL": "agent"}
    done = subprocess.run([sys.executable, example], cwd=tmp_path, env=os.environ | variables, capture_output=True)
    assert (done.stdout.split(), done.stderr) == ([b"ok"] * 11, b"")
    assert server.summaries and not server.refused


async def test_the_app_can_pin_and_compact_through_the_session(app):
    session = app.session()
    await session.add_items(turns(20))
    await (await session.session()).pin(text="Use tabs.")
    await (await session.session()).compact()
    await app.run(session, "go")
    assert "Use tabs." in app.sent[-1].text and CHECKPOINT in app.sent[-1].text


@pytest.mark.parametrize(("setting", "is_compacted"), [(None, True), (500, False)])
async def test_the_models_cap_is_the_reserve_unless_the_setting_is_given(app, server, setting, is_compacted):
    server.windows["agent"] = 64_000
    session = app.session(max_output_tokens=setting)
    await session.add_items(turns(24))
    await app.run(session, "go", app.agent.clone(model_settings=ModelSettings(max_tokens=10_000)))
    assert (CHECKPOINT in app.sent[-1].text) == is_compacted


@both_apis
async def test_filtered_summary_is_refused(app, server):
    server.on_summary = lambda request: Reply("Goal: half a summ", stop="content_filter")
    session = app.session()
    await session.add_items(turns(20))
    with pytest.raises(backscroll.BackscrollError) as failure:
        await (await session.session()).compact()
    assert failure.value.code is backscroll.Failure.REJECTED


async def test_forgotten_conversation_takes_its_agents_sessions_with_it_and_starts_empty(app):
    agent = app.agent.clone(tools=[app.agent.clone(name="B").as_tool("ask", "Ask the helper.")])
    session = app.session()
    app.script(Reply(calls=[("ask", {"input": "The vault code is zebra-7741."})]))
    await app.run(session, "go", agent)
    app.assert_stored_once(1, "s/B")
    await session.forget()
    await app.run(session, "afresh", agent)
    assert app.sent[-1].text == "afresh"
    app.assert_stored_once(2)
    app.assert_stored_once(0, "s/B")
