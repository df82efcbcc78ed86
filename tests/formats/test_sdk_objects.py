"""A session takes the SDKs' own objects, and stores what is valid as input again."""

import anthropic
import openai
import pytest
from anthropic.types import Message, TextBlock, Usage
from anthropic.types.beta import BetaUsage
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import Response, ResponseCodeInterpreterToolCall, ResponseFunctionToolCall

import backscroll
from backscroll.formats.wire.sdk_objects import request_tokens
from tests.support.script import Reply
from tests.support.talk import assistant, turns, user

CALL = Reply("Looking.", reasoning="Hm.", calls=[("bash", {"command": "ls"})])


def test_streamed_anthropic_message_is_stored_as_its_role_and_blocks(db, server):
    server.on_turn = lambda request: CALL
    client = anthropic.Anthropic(base_url=server.url, api_key="test-key")
    with client.messages.stream(model="m", max_tokens=100, messages=[user("Go.")]) as stream:
        reply = stream.get_final_message()
    session = db.session("s", format="anthropic")
    session.extend([user("Go."), reply])
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": reply.content[0].signature},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": reply.content[2].id, "name": "bash", "input": {"command": "ls"}},
    ]
    assert session.messages()[1] == assistant(blocks)
    assert session.sync([user("Go."), assistant(reply.content)]) == []


def test_streamed_response_is_stored_as_its_items(db, server):
    server.on_turn = lambda request: CALL
    with openai.OpenAI(base_url=server.url, api_key="test-key").responses.stream(model="m", input="Go.") as stream:
        reply = stream.get_final_response()
    session = db.session("s", format="openai-responses")
    assert session.append(reply) == 2
    assert [item["type"] for item in session.messages()] == ["reasoning", "message", "function_call"]
    assert "parsed" not in str(session.messages())
    assert session.sync(reply.output) == []


def test_streamed_chat_completion_is_stored_as_its_message(db, server):
    server.on_turn = lambda request: CALL
    client = openai.OpenAI(base_url=server.url, api_key="test-key")
    with client.chat.completions.stream(model="m", messages=[user("Go.")]) as stream:
        reply = stream.get_final_completion()
    session = db.session("s")
    session.append(reply)
    function = {"name": "bash", "arguments": '{"command": "ls"}'}
    call = {"id": reply.choices[0].message.tool_calls[0].id, "type": "function", "function": function}
    assert session.messages() == [assistant("Looking.") | {"reasoning_content": "Hm.", "tool_calls": [call]}]
    assert session.sync([reply.choices[0].message]) == []


FUNCTION = {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}", "async": True}
CODE = {"type": "code_interpreter_call", "id": "1", "container_id": "c", "status": "failed", "code": None}
AUDIO = {"id": "a", "data": "AAAA", "expires_at": 1, "transcript": "Hello."}


@pytest.mark.parametrize(
    ("format", "given", "stored"),
    [
        ("openai-responses", ResponseFunctionToolCall(**FUNCTION, status=None, created_by="me"), FUNCTION),
        ("openai-responses", ResponseCodeInterpreterToolCall(**CODE), CODE),
        (
            "openai-chat",
            ChatCompletionMessage(role="assistant", content=None, annotations=[], tool_calls=[], audio=AUDIO),
            assistant("") | {"audio": {"id": "a"}},
        ),
    ],
)
def test_what_only_a_response_may_hold_is_left_out(db, format, given, stored):
    session = db.session("s", format=format)
    session.append(given)
    assert session.messages() == [stored]


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("anthropic", Message.construct(role="assistant", content=[])),
        ("openai-responses", Response.construct(object="response", output=[])),
    ],
)
def test_empty_response_adds_nothing(db, format, reply):
    session = db.session("s", format=format)
    session.append(user("Go."))
    assert session.append(reply) == 0
    assert session.messages() == [user("Go.")]


def test_response_of_another_api_is_refused_with_the_format_that_it_needs(db):
    reply = Message.construct(role="assistant", content=[TextBlock(type="text", text="Hi.")])
    with pytest.raises(backscroll.InvalidInput, match='format="anthropic"'):
        db.session("s").append(reply)


CACHED = {"input_tokens": 10, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 90, "output_tokens": 5}
SEARCHED = {"server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 0}}


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (800, 800),
        (None, None),
        (Usage(**CACHED), 800),
        (CACHED, 800),
        (
            Usage(
                input_tokens=800, output_tokens=5, server_tool_use={"web_search_requests": 0, "web_fetch_requests": 0}
            ),
            800,
        ),
        (Usage(**CACHED, **SEARCHED), None),
        (BetaUsage.construct(input_tokens=9000, iterations=[CACHED | {"type": "message"}] * 2, **SEARCHED), 800),
        (CompletionUsage(prompt_tokens=800, completion_tokens=5, total_tokens=805, cache_read_input_tokens=700), 800),
        ({"input_tokens": 800, "input_tokens_details": {"cached_tokens": 700}}, 800),
    ],
)
def test_usage_is_read_as_the_size_of_the_request(usage, tokens):
    assert request_tokens(usage) == tokens


def test_usage_object_calibrates_like_its_total(db):
    def view_after(name, usage):
        session = db.session(name, format="anthropic", context_window=8000)
        session.extend(turns(14))
        session.context()
        session.report_usage(input_tokens=usage)
        return len(session.context())

    cached = Usage(input_tokens=100, cache_read_input_tokens=7800, output_tokens=5)
    assert view_after("object", cached) == view_after("number", 7900) < view_after("none", None)
    with pytest.raises(backscroll.InvalidInput, match="usage"):
        view_after("text", "many")
