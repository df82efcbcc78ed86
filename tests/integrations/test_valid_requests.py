"""Past calls, citations and deferred tools, in real agents against the scripted server."""

import asyncio
import json

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.integrations.openai_agents.session import BackscrollSession
from backscroll.integrations.pydantic_ai.capability import Backscroll
from tests.support.server import Reply
from tests.support.talk import prose, turns
from tests.test_past_calls import arguments_of
from tests.view.test_citations import source
from tests.view.test_loaded_tools import loaded, search


@pytest.fixture
def run_langchain(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    middleware = BackscrollMiddleware(tmp_path / "s.db", context_window=16_000)

    def run(api, messages, tools=()):
        options = {"api_key": "none", "max_retries": 0, "max_tokens": 500}
        if api == "anthropic":
            model = ChatAnthropic(model="claude-opus-5", base_url=server.url.removesuffix("/v1"), **options)
        else:
            model = ChatOpenAI(model="agent", base_url=server.url, use_responses_api=api == "responses", **options)
        agent = create_agent(model, tools, middleware=[middleware])
        agent.invoke({"messages": messages}, {"configurable": {"thread_id": "t"}})
        assert not server.refused
        body = server.requests[-1].body
        return body.get("messages") or body["input"]

    yield run
    middleware.close()


def write_file(path: str, content: str) -> str:
    """Write a file."""
    return "saved"


def weather() -> str:
    return "sunny"


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize(("count", "words"), [(12, 1200), (1, 20_000)], ids=["cleared", "folded"])
def test_langchain_leaves_a_long_argument_out_of_every_copy_of_a_call(server, run_langchain, api, count, words):
    calls = [("write_file", {"path": "a.txt", "content": prose(n, words)}) for n in range(count)]
    replies = iter([*(Reply(calls=[call]) for call in calls), Reply("Done.")])
    server.on_turn = lambda request: next(replies)
    sent = run_langchain(api, [HumanMessage("Write.")], [write_file])
    short = [shown for shown in arguments_of(sent).values() if ("write_file", shown) not in calls]
    assert short and short == [{"path": "a.txt"}] * json.dumps(sent).count("[Cleared argument")


def test_langchain_sends_no_citation_of_a_compacted_document(run_langchain):
    (document,), cites = source("text", 0, 0)
    reply = AIMessage(cites["content"], response_metadata={"model_provider": "anthropic"})
    sent = run_langchain("anthropic", [document, *turns(100), HumanMessage("Well?"), reply, HumanMessage("Sure?")])
    assert sent[-2]["content"] == [{"type": "text", "text": "So 0."}]


@pytest.mark.parametrize("by", ["client", "server"])
def test_langchain_keeps_one_of_many_deferred_tools_loaded(server, run_langchain, by):
    server.window = 1_000_000  # the scripted server counts every definition
    tools = [
        StructuredTool.from_function(
            weather, name=f"tool_{n}", description=prose(n, 600), extras={"defer_loading": True}
        )
        for n in range(40)
    ]
    call, *results = search("anthropic", by, [7])
    calls = [{"id": b["id"], "name": b["name"], "args": b["input"]} for b in call["content"] if b["type"] == "tool_use"]
    found = [AIMessage(call["content"], tool_calls=calls, response_metadata={"model_provider": "anthropic"})]
    found += [ToolMessage(b["content"], tool_call_id=b["tool_use_id"]) for m in results for b in m["content"]]
    sent = run_langchain("anthropic", [HumanMessage("Go."), *found, *turns(100), HumanMessage("Weather?")], tools)
    assert "<backscroll-checkpoint>" in json.dumps(sent)
    assert loaded(sent) == [7]


def test_langchain_keeps_a_tool_that_openai_found_loaded(run_langchain):
    found = AIMessage(search("openai-responses", "server", [7]), response_metadata={"model_provider": "openai"})
    sent = run_langchain("responses", [HumanMessage("Go."), found, *turns(100), HumanMessage("Weather?")])
    assert "<backscroll-checkpoint>" in json.dumps(sent)
    assert loaded(sent) == [7]


def test_the_agents_sdk_does_not_count_deferred_tools(server, tmp_path):
    server.window, server.on_turn = 1_000_000, lambda request: Reply("Hello.")
    tools = [
        agents.function_tool(weather, name_override=f"t{n}", description_override=prose(n, 600), defer_loading=True)
        for n in range(40)
    ]

    async def run():
        session = BackscrollSession("s", tmp_path / "s.db", context_window=16_000)
        async with AsyncOpenAI(base_url=server.url, api_key="none") as client:
            model = agents.OpenAIResponsesModel("agent", client)
            agent = agents.Agent("a", model=model, tools=[*tools, agents.ToolSearchTool()])
            config = session.run_config(agents.RunConfig(tracing_disabled=True))
            try:
                return await agents.Runner.run(agent, "Hi.", session=session, run_config=config)
            finally:
                await session.close()

    assert asyncio.run(run()).final_output == "Hello."


def test_pydantic_ai_does_not_count_deferred_tools(server, tmp_path):
    server.on_turn = lambda request: Reply("Hello.")
    tools = [pydantic_ai.Tool(weather, name=f"t{n}", description=prose(n, 600), defer_loading=True) for n in range(40)]

    async def run():
        capability = Backscroll(tmp_path / "s.db", context_window=16_000)
        async with AsyncOpenAI(base_url=server.url, api_key="none") as client:
            model = OpenAIChatModel("agent", provider=OpenAIProvider(openai_client=client))
            try:
                return await pydantic_ai.Agent(model, tools=tools, capabilities=[capability]).run("Hi.")
            finally:
                await capability.close()

    assert asyncio.run(run()).output == "Hello."
