import asyncio
import gc
import json
import socket
import subprocess
import sys
import threading
import traceback
import warnings
from dataclasses import replace

import pytest

from backscroll.errors import Failure, InvalidInput, ModelError
from backscroll.models.anthropic import AnthropicModel
from backscroll.models.openai_chat import OpenAIChatModel
from backscroll.models.protocol import ModelReply, ModelRequest
from tests.support.server import Reply

REQUEST = ModelRequest(system="You condense transcripts.", prompt="What happened so far.", max_tokens=100)
KEY = "made-up/key+0123456789"
PREFIXES = {OpenAIChatModel: "OPENAI", AnthropicModel: "ANTHROPIC"}


async def complete(model, server, reply):
    server.on_summary = lambda request: reply
    return await model.complete(REQUEST)


async def failure(model, server, reply):
    with pytest.raises(ModelError) as caught:
        await complete(model, server, reply)
    return caught.value


async def test_a_reply_has_its_text_and_usage_but_not_its_reasoning(model, server):
    reply = await complete(model, server, Reply("Done.", "Hmm", input_tokens=70, cached_tokens=64))
    assert reply == ModelReply(text="Done.", input_tokens=70, output_tokens=2)
    [sent] = server.requests
    assert (sent.model, sent.system, sent.text) == ("small", REQUEST.system, REQUEST.prompt)
    assert sent.body["max_tokens"] == 100
    assert not sent.body.keys() - {"model", "system", "messages", "max_tokens"}


async def test_a_cap_spent_on_reasoning_gives_an_empty_truncated_reply(model, server):
    reply = await complete(model, server, Reply(reasoning="Let me see", truncated=True))
    assert (reply.text, reply.truncated) == ("", True)


async def test_zero_usage_reads_as_not_reported(model, server):
    assert (await complete(model, server, Reply("Done.", input_tokens=0))).input_tokens is None


@pytest.mark.parametrize(
    ("stop", "code"),
    [
        ("model_context_window_exceeded", Failure.OVERFLOW),
        ("content_filter", Failure.REJECTED),
        ("refusal", Failure.REJECTED),
        ("tool_use", Failure.REJECTED),
        ("insufficient_system_resource", Failure.TRANSPORT),
        ("pause_turn", Failure.TRANSPORT),
        ("a_reason_from_the_future", Failure.TRANSPORT),
    ],
)
async def test_a_reply_cut_short_never_looks_complete(model, server, stop, code):
    error = await failure(model, server, Reply("The first half", stop=stop))
    assert error.code == code
    assert stop in str(error)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply(status=413, raw=""), Failure.OVERFLOW),
        (Reply(status=401), Failure.AUTH),
        (Reply(status=402), Failure.QUOTA),
        (Reply(status=404), Failure.REJECTED),
        (Reply(status=429), Failure.RATE_LIMIT),
        (Reply(status=529), Failure.TRANSPORT),
        (Reply(status=307, headers={"location": "/moved/messages"}), Failure.REJECTED),
        (Reply("A summary", cut=True), Failure.TRANSPORT),
        (Reply(raw=""), Failure.TRANSPORT),
        (Reply(raw="null"), Failure.TRANSPORT),
        (Reply(raw='{"choices": [], "content": 7}'), Failure.TRANSPORT),
        (Reply(raw='{"choices": [{"message": {"content": "A"}}], "content": []}'), Failure.TRANSPORT),
        (Reply(raw='{"content": "We hit the maximum context length and'), Failure.TRANSPORT),
        (Reply(raw="<html>Sign in</html>", headers={"content-type": "text/html"}), Failure.TRANSPORT),
        (Reply(error={"error": {"code": 429, "message": "Busy upstream"}}), Failure.RATE_LIMIT),
    ],
)
async def test_a_failure_is_typed_and_not_retried(model, server, reply, code):
    assert (await failure(model, server, reply)).code == code
    assert len(server.requests) == 1


async def test_a_prompt_beyond_the_window_is_an_overflow(model):
    with pytest.raises(ModelError) as caught:
        await model.complete(replace(REQUEST, prompt="word " * 1000))
    assert caught.value.code == Failure.OVERFLOW


async def test_a_rate_limit_says_how_long_to_wait(model, server):
    assert (await failure(model, server, Reply(status=429, headers={"Retry-After": "7"}))).retry_after == 7


async def test_a_server_that_is_down_is_named(kind):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        model = kind("small", context_window=1000, base_url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(ModelError, match=r"127\.0\.0\.1") as caught:
            await model.complete(REQUEST)
    assert caught.value.code == Failure.TRANSPORT


async def test_an_unusable_proxy_setting_is_a_model_error(model, server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", server.url.replace("http", "pigeon"))
    with pytest.raises(ModelError, match="proxy"):
        await model.complete(REQUEST)


async def test_cancelling_closes_the_requests(model, server):
    server.on_summary = lambda request: Reply("Late.", hold=threading.Event())
    calls = asyncio.gather(model.complete(REQUEST), model.complete(REQUEST))
    await asyncio.to_thread(server.wait_until, lambda: server.peak_concurrency == 2, 60)
    calls.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calls
    server.wait_until(lambda: all(request.disconnected for request in server.requests))


def test_one_model_serves_several_event_loops_and_leaves_nothing_open(model):
    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        for _ in range(3):
            assert asyncio.run(model.complete(REQUEST)).text
        gc.collect()
    assert not [warning for warning in caught if warning.category is ResourceWarning]


async def test_lone_surrogates_are_replaced_on_the_wire(model, server):
    await model.complete(replace(REQUEST, prompt="half \ud83d, whole 😀"))
    assert server.requests[0].text == "half \ufffd, whole 😀"


@pytest.mark.parametrize(
    ("kind", "effort", "sent"),
    [
        (OpenAIChatModel, "high", {"reasoning_effort": "high"}),
        (OpenAIChatModel, "off", {"reasoning_effort": "none"}),
        (AnthropicModel, "high", {"output_config": {"effort": "high"}}),
        (AnthropicModel, "minimal", {"output_config": {"effort": "low"}}),
        (AnthropicModel, "none", {"thinking": {"type": "disabled"}}),
    ],
)
async def test_effort_is_sent_in_the_words_of_the_api(model, server, effort, sent):
    await model.complete(replace(REQUEST, reasoning_effort=effort))
    assert sent.items() <= server.requests[0].body.items()


@pytest.mark.parametrize("kind", [OpenAIChatModel])
async def test_a_gateway_that_wants_the_new_cap_name_gets_it_from_then_on(model, server):
    refusal = Reply(status=400, error="Unsupported: 'max_tokens'. Use 'max_completion_tokens' instead.")
    server.on_summary = lambda request: refusal if "max_tokens" in request.body else Reply("Done.")
    assert [(await model.complete(REQUEST)).text for _ in range(2)] == ["Done."] * 2
    assert [request.body.get("max_completion_tokens") for request in server.requests] == [None, 100, 100]


@pytest.mark.parametrize("kind", [OpenAIChatModel])
async def test_a_refusal_with_an_ordinary_stop_reason_is_rejected(model, server):
    body = {"choices": [{"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"}]}
    assert (await failure(model, server, Reply(raw=json.dumps(body)))).code == Failure.REJECTED


async def test_the_address_and_key_come_from_the_usual_variables(kind, server, monkeypatch):
    monkeypatch.setenv(f"{PREFIXES[kind]}_BASE_URL", f"{server.url}/v1/")
    monkeypatch.setenv(f"{PREFIXES[kind]}_API_KEY", f"{KEY}\n")
    await kind("small", context_window=1000).complete(REQUEST)
    headers = server.requests[0].headers
    assert headers["authorization"] == f"Bearer {KEY}"
    assert headers.get("x-api-key") == (KEY if kind is AnthropicModel else None)


async def test_the_provider_itself_is_not_called_without_a_key(kind, server, monkeypatch):
    monkeypatch.setattr(kind, "_provider", replace(kind._provider, url=server.url))
    with pytest.raises(ModelError, match=f"{PREFIXES[kind]}_API_KEY") as caught:
        await kind("small", context_window=1000).complete(REQUEST)
    assert caught.value.code == Failure.AUTH
    assert not server.requests


async def test_an_echoed_key_reaches_no_message_or_traceback(kind, server):
    model = kind("small", context_window=1000, base_url=server.url, api_key=KEY)
    error = await failure(model, server, Reply(status=401, error=f"Wrong key: {KEY}."))
    assert "Wrong key: [key]." in str(error)
    assert KEY not in "".join(traceback.format_exception(error)) + repr(model) + repr(vars(model))


@pytest.mark.parametrize("settings", [{}, *({"context_window": n} for n in (None, 0, -1, True, "8k"))])
def test_a_window_is_never_invented(kind, settings):
    with pytest.raises(InvalidInput, match="context_window"):
        kind("small", **settings)


def test_the_sdks_are_not_imported_until_a_call():
    script = """
import sys
from backscroll.models.anthropic import AnthropicModel
from backscroll.models.openai_chat import OpenAIChatModel
AnthropicModel("a", context_window=1), OpenAIChatModel("a", context_window=1)
assert not {"openai", "anthropic", "httpx2"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
