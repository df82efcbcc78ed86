"""Through each adapter and MCP, expanding gives an attachment back to the model, and a pin keeps it in view."""

import json

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.integrations.openai_agents.calls import recall_tool
from backscroll.integrations.openai_agents.session import BackscrollSession
from backscroll.integrations.pydantic_ai.capability import Backscroll
from tests.formats.test_media_prices import encoded
from tests.integrations.test_mcp import client
from tests.support.server import Reply
from tests.support.talk import turns, user
from tests.test_attachments import CLAUSE, LEASE, PICTURE, document_in, image_in

OPTIONS = {"context_window": 64_000, "retain_tokens": 300}
LATER = [{"role": "assistant", "content": "Seen."}, *turns(10)]
each_api = pytest.mark.parametrize("is_chat", [True, False])


@pytest.fixture(autouse=True)
def untraced(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    agents.set_tracing_disabled(True)


def opening(format):
    return [user([image_in(format), document_in(format, LEASE)]), *LATER, user("Go.")]


async def check(server, session, ask):
    """`ask` runs one more turn of a conversation whose first message has an image and a PDF."""

    def copies():
        sent = json.dumps(server.requests[-1].body)
        assert all(isinstance(m["content"], str) or encoded(PICTURE) not in str(m) for m in tool_messages())
        return sent.count(encoded(PICTURE)), sent.count(encoded(LEASE))

    def tool_messages():
        return [message for message in server.requests[-1].body.get("messages", ()) if message["role"] == "tool"]

    await session.compact()
    await ask()
    assert copies() == (0, 0)
    pin = await session.pin(seq=0)
    await ask()
    assert copies() == (1, 1)
    await session.unpin(pin)
    replies = iter([Reply(calls=[("lcm_recall", {"seq": 0})])])
    server.on_turn = lambda request: next(replies, Reply("Done."))
    await ask()
    assert copies() == (1, 1)
    assert CLAUSE in json.dumps(server.requests[-1].body)
    assert not server.refused


@each_api
async def test_langchain(server, tmp_path, is_chat):
    memory = BackscrollMiddleware(tmp_path / "test.db", **OPTIONS)
    model = ChatOpenAI(model="m", base_url=server.url, api_key="none", use_responses_api=not is_chat)
    agent, history = create_agent(model, middleware=[memory]), opening("openai-chat")[:-1]

    async def ask():
        state = await agent.ainvoke({"messages": [*history, user("Go.")]}, {"configurable": {"thread_id": "t"}})
        history[:] = state["messages"]

    await ask()
    await check(server, await memory.asession("t"), ask)
    await memory.aclose()


@each_api
async def test_pydantic_ai(server, tmp_path, is_chat):
    memory = Backscroll(tmp_path / "test.db", session_id="s", **OPTIONS)
    files = {"image/png": PICTURE, "application/pdf": LEASE}
    media = [pydantic_ai.BinaryContent(data, media_type=kind) for kind, data in files.items()]
    history = [pydantic_ai.ModelRequest([pydantic_ai.UserPromptPart(media)])]
    history += [
        pydantic_ai.ModelRequest([pydantic_ai.UserPromptPart(message["content"])])
        if message["role"] == "user"
        else pydantic_ai.ModelResponse([pydantic_ai.TextPart(message["content"])])
        for message in LATER
    ]
    async with AsyncOpenAI(base_url=server.url, api_key="none") as openai:
        model = (OpenAIChatModel if is_chat else OpenAIResponsesModel)(
            "m", provider=OpenAIProvider(openai_client=openai)
        )
        agent = pydantic_ai.Agent(model, capabilities=[memory])

        async def ask():
            history[:] = (await agent.run("Go.", message_history=history)).all_messages()

        await ask()
        await check(server, await memory.session(), ask)
    await memory.close()


@each_api
async def test_openai_agents(server, tmp_path, is_chat):
    session = BackscrollSession("s", tmp_path / "test.db", **OPTIONS)
    async with AsyncOpenAI(base_url=server.url, api_key="none") as openai:
        model = (agents.OpenAIChatCompletionsModel if is_chat else agents.OpenAIResponsesModel)("m", openai)
        agent = agents.Agent(name="A", model=model, tools=[recall_tool])

        async def ask(input="Go."):
            await agents.Runner.run(agent, input, session=session, run_config=session.run_config())

        await ask(opening("openai-responses"))
        await check(server, await session.session(), ask)
    await session.close()


@pytest.mark.sqlite_only
async def test_mcp_gives_another_sessions_reader_no_bytes_that_it_would_mask(db, location):
    db.session("s").extend(opening("openai-chat"))
    db.session("redacted", redact=True).extend(opening("openai-chat"))
    async with client(location, "--session", "s") as mcp:
        _, image, file = (await mcp.call_tool("lcm_recall", {"seq": 0})).content
        assert (image.data, file.resource.blob) == (encoded(PICTURE), encoded(LEASE))
    async with client(location, "--all-sessions") as mcp:
        text, image = (await mcp.call_tool("lcm_recall", {"session": "s", "seq": 0})).content
        assert (CLAUSE in text.text, image.data) == (True, encoded(PICTURE))
        assert len((await mcp.call_tool("lcm_recall", {"session": "redacted", "seq": 0})).content) == 1
