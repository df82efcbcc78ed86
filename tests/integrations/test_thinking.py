"""Claude's signed thinking through the adapters, with the frameworks' own Anthropic clients."""

import pytest
from anthropic import AsyncAnthropic
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.integrations.pydantic_ai.capability import Backscroll
from tests.support.server import Reply
from tests.support.talk import prose
from tests.support.wire.thinking import blocks_of

STEPS = 16
SIGNS = {"off": "<backscroll-checkpoint>", "pressure": "[Cleared read"}
MODELS = {"claude-opus-5-5": {"type": "adaptive"}, "claude-haiku-4-5": {"type": "enabled", "budget_tokens": 1024}}
MODELS["deepseek-v4"] = MODELS["claude-haiku-4-5"]


def read(page: int) -> str:
    """Read a page."""
    return prose(page, 300)


@pytest.fixture
def asked(server, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    requests = []

    def work(request):
        requests.append(request)
        if len(requests) == STEPS:
            return Reply("done")
        return Reply(reasoning=f"Page {len(requests)} next.", calls=[("read", {"page": len(requests)})])

    server.on_turn = work
    return requests


def assert_thought_on(server, asked, clearing):
    assert (len(asked), server.refused) == (STEPS, [])
    compacted = [request for request in asked if SIGNS[clearing] in request.text]
    assert any(blocks_of(message) for request in compacted for message in request.body["messages"])
    if "deepseek" in asked[0].model:  # it requires all of its thinking back
        assert all(blocks_of(m) for request in asked for m in request.body["messages"] if m["role"] == "assistant")


@pytest.mark.parametrize("clearing", SIGNS)
@pytest.mark.parametrize("name", MODELS)
def test_langchain_sends_only_thinking_that_holds(server, model, asked, location, name, clearing):
    memory = BackscrollMiddleware(location, context_window=7000, summary_model=model, clearing=clearing)
    claude = ChatAnthropic(model=name, base_url=server.url, api_key="none", max_tokens=2000, thinking=MODELS[name])
    agent = create_agent(claude, [read], system_prompt="Be brief.", middleware=[memory])
    agent.invoke({"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "t"}})
    memory.close()
    assert_thought_on(server, asked, clearing)


@pytest.mark.parametrize("clearing", SIGNS)
@pytest.mark.parametrize("name", MODELS)
async def test_pydantic_ai_sends_only_thinking_that_holds(server, model, asked, location, name, clearing):
    memory = Backscroll(location, context_window=7000, summary_model=model, clearing=clearing)
    client = AsyncAnthropic(base_url=server.url, api_key="none", max_retries=0)
    claude = AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))
    settings = {"max_tokens": 2000, "anthropic_thinking": MODELS[name]}
    await Agent(claude, tools=[read], capabilities=[memory], model_settings=settings).run("Go.")
    await memory.close()
    assert_thought_on(server, asked, clearing)
