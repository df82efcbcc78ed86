"""Through each framework, a compaction reaches `on_compaction`, the session's usage and the caller's trace."""

from contextlib import aclosing
from dataclasses import dataclass

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import backscroll
from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.integrations.openai_agents.session import BackscrollSession
from backscroll.integrations.pydantic_ai.capability import Backscroll
from tests.support.talk import turns, user

HISTORY = turns(40)


async def langchain_turn(path, url, **options):
    model = ChatOpenAI(model="m", base_url=url, api_key="test-key")
    async with aclosing(BackscrollMiddleware(path, summary_model=model, **options)) as memory:
        agent = create_agent(model, middleware=[memory])
        await agent.ainvoke({"messages": [*HISTORY, user("Go on.")]}, {"configurable": {"thread_id": "s"}})
        return await (await memory.asession("s")).usage()


async def openai_agents_turn(path, url, **options):
    model = agents.OpenAIResponsesModel("m", AsyncOpenAI(base_url=url, api_key="test-key"))
    memory = BackscrollSession("s", path, summary_model=model, **options)
    await memory.add_items(HISTORY)
    config = memory.run_config(agents.RunConfig(tracing_disabled=True))
    await agents.Runner.run(agents.Agent("a", model=model), "Go on.", session=memory, run_config=config)
    usage = await (await memory.session()).usage()
    await memory.close()
    return usage


async def pydantic_ai_turn(path, url, **options):
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="test-key"))
    memory = Backscroll(path, summary_model=model, session_id="s", **options)
    history = [
        ModelRequest([UserPromptPart(m["content"])]) if m["role"] == "user" else ModelResponse([TextPart(m["content"])])
        for m in HISTORY
    ]
    await pydantic_ai.Agent(model, capabilities=[memory]).run("Go on.", message_history=history)
    usage = await (await memory.session()).usage()
    await memory.close()
    return usage


@pytest.mark.parametrize("turn", [langchain_turn, openai_agents_turn, pydantic_ai_turn])
async def test_a_compaction_is_seen(tmp_path, server, traces, turn):
    reports, windows = [], {"context_window": 8000, "summary_window": 8000}
    with traces.span("turn") as caller:
        usage = await turn(tmp_path / "test.db", server.url, on_compaction=reports.append, **windows)
    assert [(report.session, report.calls) for report in reports] == [("s", len(server.summaries))]
    assert (usage.calls, usage.input_tokens) == (reports[0].calls, sum(r.input_tokens for r in server.summaries))
    (compaction,) = traces.named("backscroll summarise")
    assert compaction.context.trace_id == caller.get_span_context().trace_id
    assert {call.attributes["gen_ai.provider.name"] for call in traces.named("chat m")} == {"openai"}


async def test_sessions_on_one_file_each_keep_their_own_callback(tmp_path):
    @dataclass
    class Listener:
        heard: int = 0

        def hear(self, report):
            self.heard += 1

    listeners = Listener(), Listener()
    first, second = (
        BackscrollSession("s", tmp_path / "test.db", context_window=8000, on_compaction=one.hear) for one in listeners
    )
    await second.add_items(HISTORY)
    await (await second.session()).compact()
    await first.close(), await second.close()
    assert [one.heard for one in listeners] == [0, 1]


def test_a_wrong_callback_is_refused_at_once(tmp_path):
    with pytest.raises(backscroll.InvalidInput, match="on_compaction"):
        BackscrollMiddleware(tmp_path / "test.db", context_window=8000, on_compaction="print")
