import json
from datetime import UTC, datetime

import pytest

from backscroll.errors import Failure, ModelError
from backscroll.models.failures import (
    classify,
    classify_exception,
    is_overflow,
    is_truncated,
    parse_retry_after,
    window_named_in,
)


@pytest.mark.parametrize("status", [400, 500, None])
@pytest.mark.parametrize(
    "text",
    [
        '{"error": {"code": "context_length_exceeded"}}',
        "This model's maximum context length is 65536 tokens. However, you requested 70000 tokens",
        "Your input exceeds the context window of this model.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        '{"error": {"type": "exceed_context_size_error"}}',
        "Context size has been exceeded.",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
        "The input token count (34000) exceeds the maximum number of tokens allowed (32768).",
    ],
)
def test_context_errors_are_overflows(status, text):
    assert is_overflow(status, text)
    assert classify(status, text).code == Failure.OVERFLOW


@pytest.mark.parametrize(
    ("status", "text", "code"),
    [
        (413, "", Failure.OVERFLOW),
        (
            429,
            "Request too large for gpt-4o on tokens per min: Limit 30000, Requested 40000",
            Failure.OVERFLOW,
        ),
        (429, "Rate limit reached; reduce the prompt or the maximum context length", Failure.RATE_LIMIT),
        (429, "You exceeded your current quota. Please retry in 20s.", Failure.RATE_LIMIT),
        (429, '{"error": {"code": "insufficient_quota"}}', Failure.QUOTA),
        (400, "Your credit balance is too low", Failure.QUOTA),
        (400, "Monthly token limit exceeded for this key", Failure.QUOTA),
        (402, "", Failure.QUOTA),
        (401, "", Failure.AUTH),
        (403, "", Failure.AUTH),
        (400, "API key not valid.", Failure.AUTH),
        (
            400,
            "max_tokens is too large: this model supports at most 4096 completion tokens",
            Failure.REJECTED,
        ),
        (400, '{"error": {"code": "content_filter"}}', Failure.REJECTED),
        (422, "", Failure.REJECTED),
        (408, "", Failure.TRANSPORT),
        (500, "context deadline exceeded", Failure.TRANSPORT),
        (None, "connection reset", Failure.TRANSPORT),
        (None, '{"error": {"type": "overloaded_error"}}', Failure.TRANSPORT),
        (None, '{"error": {"type": "rate_limit_error"}}', Failure.RATE_LIMIT),
    ],
)
def test_a_failure_is_known_by_its_status_and_words(status, text, code):
    assert classify(status, text).code == code
    assert is_overflow(status, text) == (code == Failure.OVERFLOW)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"Retry-After": "1.5"}, 1.5),
        ({"retry-after": "1", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Tue, 01 Jan 2030 00:00:30 GMT"}, 30),
        ({"retry-after": "Mon, 01 Jan 2001 00:00:00 GMT"}, 0),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "inf"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after_is_read_in_all_its_forms(headers, seconds):
    assert parse_retry_after(headers, now=datetime(2030, 1, 1, tzinfo=UTC)) == seconds


def test_the_message_is_one_short_safe_line():
    body = json.dumps({"error": {"message": "No such\nmodel \x1b[2J" + "and so on " * 500}})
    message = str(classify(404, body))
    assert message.startswith("The provider rejected the request (HTTP 404): No such model")
    assert message.isprintable()
    assert len(message) < 500


@pytest.mark.parametrize("quoted", ["sk-madeup0123456789", "sk-made********6789", "****6789"])
def test_keys_are_scrubbed_even_when_we_do_not_know_them(quoted):
    assert str(classify(401, f"Your key {quoted} is wrong")).endswith("Your key [key] is wrong")


def test_a_placeholder_key_does_not_garble_the_message():
    assert "maximum context length" in str(classify(400, "maximum context length", secret="x"))


# The status, the telling words, and the window that they name.
OVERFLOWS = {
    "vLLM": (400, "You passed 40000 input tokens. However, the model's context length is only 32768 tokens", 32768),
    "vLLM, cap": (400, "'max_tokens' is too large: 9000. This model's maximum context length is 8192 tokens", 8192),
    "GLM": (400, '{"error":{"code":"1261","message":"Prompt exceeds max length"}}', None),
    "GLM, in Chinese": (400, '{"error":{"code":"1261","message":"Prompt 超长"}}', None),
    "GLM, 1210": (400, '{"error":{"code":"1210","message":"tokens in request more than max tokens allowed"}}', None),
    "MiniMax": (400, "invalid params, context window exceeds limit (2013)", None),
    "Vertex": (400, "the input token count is 1135538 but model only supports up to 1048576", 1048576),
    "Gemini": (400, "input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1048575),
    "Kimi": (400, "Your request exceeded model token limit: 131072 (requested: 140000)", 131072),
    "Qwen": (400, "Range of input length should be [1, 129024]", 129024),
    "xAI": (400, "maximum prompt length is 131072 but the request contains 537812 tokens", 131072),
    "Mistral": (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768),
    "Groq": (400, "Please reduce the length of the messages or completion.", None),
    "Poolside": (400, "Input length 140,000 exceeds the maximum allowed input length of 131,072 tokens.", 131072),
    "Together": (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
    "LM Studio": (400, "tokens to keep from the initial prompt is greater than the context length", None),
    "Copilot": (400, "prompt token count of 70000 exceeds the limit of 64000", 64000),
    "DS4": (400, "Prompt has 40,000 tokens, but the configured context size is 32,768 tokens", 32768),
    "llama.cpp": (400, "request (9000 tokens) exceeds the available context size (8192 tokens)", 8192),
    "TGI": (422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens", 4096),
    "Cohere": (400, "too many tokens: size limit exceeded by 900 tokens", None),
    "Cerebras": (400, "Current length is 9000 while limit is 8192", 8192),
    "OpenAI": (400, "Input tokens exceed the configured limit of 272000 tokens.", 272000),
    "OpenAI, one string": (400, "Invalid 'input[0].content': string too long. Expected maximum length 10485760", None),
    "Anthropic": (400, "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000", 200000),
    "Doubao": (400, "Total tokens of image and text exceed max message tokens", None),
    "a proxy": (None, "413 Request Entity Too Large", None),
}


@pytest.mark.parametrize(("status", "text", "window"), OVERFLOWS.values(), ids=OVERFLOWS)
def test_each_providers_overflow_is_known_with_its_window(status, text, window):
    assert classify(status, text).code == Failure.OVERFLOW
    assert window_named_in(text) == window


@pytest.mark.parametrize(
    ("status", "text", "code"),
    [
        (429, '{"code":"insufficient_quota","message":"see https://example.com/e#token-limit"}', Failure.RATE_LIMIT),
        (429, '{"error":{"type":"exceeded_current_quota_error"}}', Failure.QUOTA),
        (429, '{"error":{"code":"1113","message":"余额不足或无可用资源包"}}', Failure.QUOTA),
        (429, "Error code: 429 - {'error': {'code': '1113'}}", Failure.QUOTA),
        (400, '{"code":"Arrearage","message":"Access denied"}', Failure.QUOTA),
        (403, "Your team has used all available credits", Failure.QUOTA),
        (403, "Your input was flagged by moderation", Failure.REJECTED),
        (400, "ThrottlingException: Too many tokens, please wait before trying again.", Failure.RATE_LIMIT),
        (None, "Service tier capacity exceeded for this model.", Failure.RATE_LIMIT),
        (400, "Invalid 'user': string too long. Expected maximum length 64", Failure.REJECTED),
        (400, '{"error":{"code":"1210","message":"Invalid API parameter"}}', Failure.REJECTED),
        (400, "max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens", Failure.REJECTED),
    ],
)
def test_look_alikes_are_told_apart(status, text, code):
    assert classify(status, text).code == code


class StatusError(Exception):
    def __init__(self, status_code, text):
        super().__init__(text)
        self.status_code = status_code


def test_overflow_is_found_inside_groups_and_causes():
    overflow = StatusError(400, "prompt is too long: 9000 tokens > 8192 maximum")
    wrapped = RuntimeError("the run failed")
    wrapped.__cause__ = ExceptionGroup("all failed", [StatusError(500, "down"), ExceptionGroup("inner", [overflow])])
    error = classify_exception(wrapped)
    assert error.code == Failure.OVERFLOW
    assert window_named_in(str(error)) == 8192
    assert classify_exception(ExceptionGroup("all", [StatusError(401, ""), StatusError(503, "")])).code == "transport"


def test_status_is_read_from_googles_and_amazons_errors():
    google, amazon = Exception("RESOURCE_EXHAUSTED"), Exception("slow down")
    google.code, amazon.response = 429, {"ResponseMetadata": {"HTTPStatusCode": 429}}
    assert classify_exception(google).code == classify_exception(amazon).code == Failure.RATE_LIMIT


@pytest.mark.parametrize(
    ("stop", "meaning"),
    [
        ("STOP", False),
        ("completed", False),
        ("MAX_TOKENS", True),
        ("max_output_tokens", True),
        ("model_context_window_exceeded", Failure.OVERFLOW),
        ("SAFETY", Failure.REJECTED),
        ("guardrail_intervened", Failure.REJECTED),
        ("sensitive", Failure.REJECTED),
        ("error", Failure.TRANSPORT),
    ],
)
def test_stop_reasons_of_every_api(stop, meaning):
    try:
        assert is_truncated(stop) is meaning
    except ModelError as error:
        assert error.code is meaning
