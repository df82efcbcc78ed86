"""Each adapter retries a request that held too many images, and keeps to the number afterwards."""

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.integrations.openai_agents.session import BackscrollSession
from backscroll.integrations.pydantic_ai.capability import Backscroll
from tests.support.server import Reply

URL = "data:image/png;base64," + "QUJD" * 100
STEPS = 6
OPTIONS = {"context_window": 100_000}

pytestmark = pytest.mark.parametrize("each_step", [1, 5])


@pytest.fixture(autouse=True)
def watched(server, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    agents.set_tracing_disabled(True)
    replies = iter([Reply(calls=[("look", {})])] * STEPS)
    server.most_images, server.on_turn = 3, lambda request: next(replies, Reply("Done."))


def assert_refused_once(server):
    assert [request.refused for request in server.refused] == ["images"]
    assert len(server.requests) == STEPS + 2
    assert all(request.images for request in server.requests[1:])


def test_langchain(server, tmp_path, each_step):
    def look() -> list:
        """Take screenshots."""
        return [{"type": "image_url", "image_url": {"url": URL}}] * each_step

    memory = BackscrollMiddleware(tmp_path / "test.db", **OPTIONS)
    agent = create_agent(ChatOpenAI(model="m", base_url=server.url, api_key="none"), [look], middleware=[memory])
    agent.invoke({"messages": ["Watch."]}, {"configurable": {"thread_id": "t"}})
    memory.close()
    assert_refused_once(server)


async def test_pydantic_ai(server, tmp_path, each_step):
    async def look() -> list:
        return [pydantic_ai.BinaryContent(b"ABC" * 100, media_type="image/png")] * each_step

    memory = Backscroll(tmp_path / "test.db", session_id="s", **OPTIONS)
    async with AsyncOpenAI(base_url=server.url, api_key="none") as client:
        model = OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=client))
        await pydantic_ai.Agent(model, tools=[look], capabilities=[memory]).run("Watch.")
    await memory.close()
    assert_refused_once(server)


async def test_openai_agents(server, tmp_path, each_step):
    @agents.function_tool
    def look() -> list:
        return [agents.ToolOutputImage(image_url=URL)] * each_step

    session = BackscrollSession("s", tmp_path / "test.db", **OPTIONS)
    async with AsyncOpenAI(base_url=server.url, api_key="none") as client:
        agent = agents.Agent(name="A", model=agents.OpenAIResponsesModel("m", client), tools=[look])
        await agents.Runner.run(agent, "Watch.", session=session, run_config=session.run_config())
    await session.close()
    assert_refused_once(server)
