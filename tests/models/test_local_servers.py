"""Replays of what llama.cpp and Ollama 0.24 sent for SmolLM2-360M with a 512-token window.

Ids, timestamps and timings are left out.
"""

import json

import pytest

from backscroll.errors import Failure, ModelError
from backscroll.models.anthropic import AnthropicModel
from backscroll.models.openai_chat import OpenAIChatModel
from backscroll.models.protocol import ModelReply, ModelRequest
from tests.support.server import Reply


async def replay(model, server, status, body):
    server.on_turn = lambda request: Reply(status=status, raw=json.dumps(body))
    return await model.complete(ModelRequest(system="Be brief.", prompt="Hello", max_tokens=8))


def chat(text, stop, **usage):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": stop}
    return {"object": "chat.completion", "choices": [choice], "usage": usage}


def message(text, stop, **usage):
    content = [{"type": "text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": stop, "usage": usage}


CACHED = {"prompt_tokens_details": {"cached_tokens": 23}}


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (OpenAIChatModel, chat("The capital of", "length", prompt_tokens=24, completion_tokens=3, **CACHED)),
        (
            AnthropicModel,
            message("The capital of", "max_tokens", cache_read_input_tokens=23, input_tokens=1, output_tokens=3),
        ),
    ],
)
async def test_llama_cpp_truncates_and_its_warm_cache_does_not_hide_input(model, server, body):
    expected = ModelReply(text="The capital of", truncated=True, input_tokens=24, output_tokens=3)
    assert await replay(model, server, 200, body) == expected


async def test_llama_cpp_refuses_an_overflow_alike_on_both_apis(model, server):
    error = {
        "code": 400,
        "message": "request (1226 tokens) exceeds the available context size (512 tokens), try increasing it",
        "type": "exceed_context_size_error",
        "n_prompt_tokens": 1226,
        "n_ctx": 512,
    }
    with pytest.raises(ModelError, match="512 tokens") as caught:
        await replay(model, server, 400, {"error": error})
    assert caught.value.code == Failure.OVERFLOW


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (OpenAIChatModel, chat("Paris.", "stop", prompt_tokens=24, completion_tokens=5)),
        (AnthropicModel, message("Paris.", "end_turn", input_tokens=24, output_tokens=5)),
    ],
)
async def test_ollama_answers_without_cache_fields(model, server, body):
    assert await replay(model, server, 200, body) == ModelReply(text="Paris.", input_tokens=24, output_tokens=5)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (OpenAIChatModel, chat("Your error message", "length", prompt_tokens=512, completion_tokens=8)),
        (AnthropicModel, message("Fix this sentence", "max_tokens", input_tokens=512, output_tokens=8)),
    ],
)
async def test_ollama_shows_that_it_cut_1226_tokens_of_input_only_in_its_usage(model, server, body):
    assert (await replay(model, server, 200, body)).input_tokens == 512


@pytest.mark.parametrize(
    ("status", "kind_of_error", "text"),
    [
        (400, "invalid_request_error", '"smol" does not support thinking'),
        (404, "not_found_error", "model 'nope' not found"),
    ],
)
async def test_ollamas_refusals_are_final_and_give_their_cause(model, server, status, kind_of_error, text):
    with pytest.raises(ModelError, match=text) as caught:
        await replay(model, server, status, {"error": {"message": text, "type": kind_of_error}})
    assert caught.value.code == Failure.REJECTED
