import json
from datetime import UTC, datetime

import pytest

from backscroll.errors import Failure
from backscroll.models.failures import classify, is_overflow, parse_retry_after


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
