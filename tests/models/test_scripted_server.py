"""The scripted server is the stand-in for every provider, so the official SDKs must accept it."""

import json

import anthropic
import openai
import pytest

from tests.support.server import Reply, ScriptedServer

CALLS = [("read", {"path": "甲.py"}), ("run", {"command": "make"})]
HELLO = [{"role": "user", "content": "hello"}]
STRICT = {"api_key": "test", "max_retries": 0, "_strict_response_validation": True}


@pytest.fixture
def server():
    with ScriptedServer(windows={"tiny": 100}) as server:
        server.on_turn = lambda request: Reply("Looking.", reasoning="Two things.", calls=CALLS)
        yield server


def ask_chat(server, messages, *, model="big", stream=False):
    with openai.OpenAI(base_url=server.url, **STRICT) as client:
        arguments = {"model": model, "messages": messages, "max_tokens": 99}
        if stream:
            with client.chat.completions.stream(**arguments) as events:
                reply = events.get_final_completion()
        else:
            reply = client.chat.completions.create(**arguments)
    message = reply.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
    results = [{"role": "tool", "tool_call_id": c.id, "content": c.function.name} for c in message.tool_calls]
    return Reply(message.content, message.reasoning_content, calls), [message.to_dict()], results


def ask_responses(server, messages, *, model="big", stream=False):
    with openai.OpenAI(base_url=server.url, **STRICT) as client:
        arguments = {"model": model, "input": messages, "max_output_tokens": 99}
        if stream:
            with client.responses.stream(**arguments) as events:
                reply = events.get_final_response()
        else:
            reply = client.responses.create(**arguments)
    reasoning, _, *items = reply.output
    calls = [(item.name, json.loads(item.arguments)) for item in items]
    results = [{"type": "function_call_output", "call_id": i.call_id, "output": i.name} for i in items]
    said = [item.to_dict(warnings=False) for item in reply.output]
    return Reply(reply.output_text, reasoning.summary[0].text, calls), said, results


def ask_anthropic(server, messages, *, model="big", stream=False):
    with anthropic.Anthropic(base_url=server.url, **STRICT) as client:
        arguments = {"model": model, "messages": messages, "max_tokens": 99}
        if stream:
            with client.messages.stream(**arguments) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**arguments)
    thinking, text, *uses = reply.content
    blocks = [{"type": "tool_result", "tool_use_id": use.id, "content": use.name} for use in uses]
    results = [{"role": "user", "content": [block]} for block in blocks]
    said = [{"role": "assistant", "content": reply.content}]
    return Reply(text.text, thinking.thinking, [(use.name, use.input) for use in uses]), said, results


every_api = pytest.mark.parametrize("ask", [ask_chat, ask_responses, ask_anthropic])
REFUSAL = (openai.BadRequestError, anthropic.BadRequestError)


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_text_reasoning_and_parallel_calls_make_a_round_trip(server, ask, stream):
    reply, said, results = ask(server, HELLO, stream=stream)
    assert reply == Reply("Looking.", reasoning="Two things.", calls=CALLS)
    ask(server, HELLO + said + results, stream=stream)
    assert server.requests[-1].tool_results == ["read", "run"]
    assert server.requests[-1].last_text == "run"


@every_api
def test_calls_and_results_must_pair_up(server, ask):
    _, said, results = ask(server, HELLO)
    for broken in (said, results, said + results[:1], said + HELLO + results, said + results + results):
        with pytest.raises(REFUSAL):
            ask(server, HELLO + broken)
    assert [request.refused for request in server.refused] == ["pairing"] * 5


@every_api
def test_the_output_cap_counts_against_the_window(server, ask):
    ask(server, [{"role": "user", "content": "four"}], model="tiny")
    with pytest.raises(REFUSAL, match=r"context (length|window)"):
        ask(server, [{"role": "user", "content": "两个"}], model="tiny")
    assert [request.refused for request in server.requests] == [None, "overflow"]


def test_a_script_that_raises_fails_the_test():
    with pytest.raises(ZeroDivisionError), ScriptedServer(on_turn=lambda request: 1 / 0) as server:
        ask_chat(server, HELLO)
