"""`lcm_recall` beside structured output, with which frameworks turn on OpenAI's strict mode."""

from contextlib import closing

import agents
import jsonschema
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.integrations.openai_agents.calls import recall_tool
from backscroll.integrations.pydantic_ai.capability import Backscroll
from backscroll.recall.tool import SCHEMA
from tests.support.server import Reply
from tests.support.talk import assistant, user

TALK = [user("Hello."), assistant("The vault code is zebra-7741."), user("What was it?")]
BLANKS = {name: {"string": "", "integer": 0, "boolean": False}[f["type"]] for name, f in SCHEMA["properties"].items()}


class Answer(BaseModel):
    text: str


def recalls_with_nulls(request):
    if request.tool_results:
        return Reply(Answer(text=request.tool_results[0]).model_dump_json())
    (tool,) = (tool["function"] for tool in request.body["tools"])
    arguments = dict.fromkeys(tool["parameters"].get("required", [])) | {"query": "vault code"}
    return Reply(calls=[("lcm_recall", arguments)])


def test_langchain_lets_a_strict_model_leave_fields_out(server, location, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    server.on_turn = recalls_with_nulls
    model, thread = ChatOpenAI(model="m", base_url=server.url, api_key="none"), {"configurable": {"thread_id": "t"}}
    with closing(BackscrollMiddleware(location, context_window=32_000)) as middleware:
        agent = create_agent(model, middleware=[middleware], response_format=ProviderStrategy(Answer))
        state = agent.invoke({"messages": TALK}, thread)
        assert "zebra-7741" in state["structured_response"].text
        tool = server.requests[0].body["tools"][0]["function"]
        assert tool["strict"]
        jsonschema.validate(state["messages"][3].tool_calls[0]["args"], tool["parameters"])
        # Gemini refuses what strict mode adds, so it must not stay on the tool.
        create_agent(model, middleware=[middleware]).invoke({"messages": TALK}, thread)
        assert server.requests[-1].body["tools"][0]["function"]["parameters"] == SCHEMA


async def test_other_frameworks_keep_the_fields_optional(server, location):
    server.on_turn = recalls_with_nulls
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=server.url, api_key="none"))
    capability = Backscroll(location, context_window=32_000)
    agent = pydantic_ai.Agent(
        model, output_type=pydantic_ai.NativeOutput(Answer, strict=True), capabilities=[capability]
    )
    await agent.run("Hello.")
    await capability.close()
    converted = agents.models.chatcmpl_converter.Converter.tool_to_openai(recall_tool)
    for tool in (server.requests[0].body["tools"][0], converted):
        assert not tool["function"].get("strict")
        assert "required" not in tool["function"]["parameters"]


@pytest.mark.parametrize(
    ("meant", "found"),
    [
        ({"query": "vault code"}, "zebra"),
        ({"action": "expand", "query": "vault"}, "zebra"),
        ({"action": "expand"}, "Hello"),
    ],
)
def test_zeros_in_a_call_that_fills_every_field_are_blanks(db, meant, found):
    (session := db.session("s")).extend(TALK)
    assert found in session.recall(BLANKS | meant)


def test_zero_that_is_meant_still_filters(db):
    (session := db.session("s")).extend(TALK)
    for others in ({}, dict.fromkeys(BLANKS)):
        assert "No matches" in session.recall(others | {"query": "vault code", "last_seq": 0})
