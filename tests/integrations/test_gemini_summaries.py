"""Gemini's filtered reply and its rate limit, when a framework's model writes the summaries."""

import json

import agents
import pytest
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import backscroll
from backscroll.integrations.langchain.middleware import LangChainSummariser
from backscroll.integrations.openai_agents.session import AgentsSummariser
from backscroll.integrations.pydantic_ai.capability import PydanticAISummariser
from tests.engine.test_refusals import filtering, gemini_limit
from tests.support.server import Reply
from tests.support.talk import assistant, prose, turns, user

CHOICE = {"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}
FILTERED = {"id": "a", "object": "chat.completion", "created": 1, "model": "m", "choices": [CHOICE]}


@pytest.fixture(params=["langchain", "pydantic-ai", "openai-agents"])
async def session(request, server, tmp_path, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    options = {"base_url": server.url, "api_key": "none", "max_retries": 0}
    async with AsyncOpenAI(**options) as client, backscroll.connect_async(tmp_path / "test.db") as db:
        if request.param == "langchain":
            model = LangChainSummariser(ChatOpenAI(model="m", **options), 8000)
        elif request.param == "pydantic-ai":
            model = PydanticAISummariser(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client)), 8000)
        else:
            model = AgentsSummariser(agents.OpenAIChatCompletionsModel("m", client), 8000)
        session = await db.session("s", context_window=16_000, summary_model=model, retain_tokens=0)
        await session.extend([*turns(2), user("Go on."), assistant(f"FORBIDDEN {prose(0, 120)}"), *turns(2, start=2)])
        yield session


async def test_filtered_reply_costs_one_message(session, server):
    server.on_summary = filtering(Reply(raw=json.dumps(FILTERED)))
    assert (await session.compact()).refused == 1


async def test_wait_in_the_body_is_kept(session, server):
    server.on_summary = lambda request: gemini_limit("800s")
    with pytest.raises(backscroll.ModelError) as raised:
        await session.compact()
    assert (raised.value.code, raised.value.retry_after) == ("rate_limit", 800)
