"""What a provider's error means for the caller: wait, send less, or give up."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from backscroll.errors import Failure, ModelError

_MAX_DETAIL = 400


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"context.(length|window|size).{0,10}exceeded",  # OpenAI's code, llama.cpp, gateways
    r"maximum (context|prompt|model) length",  # OpenAI, DeepSeek, vLLM, OpenRouter, xAI
    r"(exceeds?|longer than)[\w ']{0,30}context.(length|window|size|limit)",  # llama.cpp, Anthropic, SGLang
    r"(prompt|input) (is )?too long",  # Anthropic, Bedrock
    r"input token count.{0,30}exceeds",  # Gemini
    r"range of input length",  # Qwen
    r"exceeded model token limit",  # Kimi
    r"request_too_large",  # Anthropic's 413, where the status has been lost
)
# OpenAI answers 429 to a request larger than a whole minute's allowance. Waiting cannot help that one.
_LARGER_THAN_RATE_LIMIT = _any_of(r"request too large for")
# Not the bare word "quota": Gemini uses it for limits that pass within the minute.
_QUOTA = _any_of(r"insufficient.(quota|balance|credits)", r"credit balance", r"billing_(error|hard_limit)")
_AUTH = _any_of(r"authentication_error", r"invalid.api.key", r"api key not valid")
_RATE_LIMIT = _any_of(r"rate.?limit")
_REFUSAL = _any_of(r"content.(filter|policy)", r"invalid_request_error")
_WINDOW = re.compile(r"maximum context length is (\d{4,8}) tokens|tokens > (\d{4,8}) maximum")
_NETWORK_ERROR = re.compile("Connect|Timeout|Network|Protocol|Stream")  # in the name of an exception's class
_FILTERED = _any_of(
    r"content.{0,12}(filter|policy|risk)|moderation|guardrail|safety|prohibited|sensitive|inappropriate|flagged",
    r"data_inspection_failed|\brefusal\b|敏感|不安全",
)
# Providers quote a refused key, whole or with its middle starred out.
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{8,}|(?<![\w*-])[\w-]*\*{4,}[\w-]*")

_HEADLINES = {
    Failure.OVERFLOW: "The request is too large for the model",
    Failure.QUOTA: "The account is out of credit",
    Failure.AUTH: "The API key was not accepted",
    Failure.RATE_LIMIT: "The provider's rate limit was reached",
    Failure.TRANSPORT: "The model call failed",
    Failure.REJECTED: "The provider rejected the request",
}


def is_overflow(status: int | None, text: str) -> bool:
    """Whether the request was refused for its size, so that a smaller one may pass."""
    if status == 429:
        return bool(_LARGER_THAN_RATE_LIMIT.search(text))
    return status == 413 or (status not in (401, 402, 403) and bool(_OVERFLOW.search(text)))


def is_filtered(text: str) -> bool:
    """Whether a refusal says that it is for what the request held, so that other text may pass."""
    return bool(_FILTERED.search(text))


def window_named_in(text: str) -> int | None:
    """The context window that an overflow error gives, if it gives one."""
    match = _WINDOW.search(text)
    return int(match[1] or match[2]) if match else None


def classify(
    status: int | None, text: str, retry_after: float | None = None, *, secret: str | None = None
) -> ModelError:
    """The error for an HTTP status (None if there was none) and a body or message.

    Its message quotes the provider briefly, without `secret` or anything else that looks like a key.
    """
    code = _failure(status, text)
    headline = _HEADLINES[code] + (f" (HTTP {status})" if status else "")
    detail = _excerpt(_scrub(_message_in(text), secret))
    return ModelError(code, f"{headline}: {detail}" if detail else headline, retry_after=retry_after)


def classify_exception(error: BaseException) -> ModelError:
    """For what an SDK or a framework raised. Most carry the HTTP status, or wrap an error that does."""
    causes = [error]
    while causes[-1].__cause__ and len(causes) < 5:
        causes.append(causes[-1].__cause__)
    text = f"{type(error).__name__}: {error}"
    responses = [response for cause in causes if (response := getattr(cause, "response", None)) is not None]
    for source in (*causes, *responses):
        if isinstance(status := getattr(source, "status_code", None), int):
            wait = parse_retry_after(getattr(responses[0], "headers", {})) if responses else None
            return classify(status, str(error), wait)
    kinds = " ".join(kind.__name__ for cause in causes for kind in type(cause).__mro__)
    if "ContextOverflow" in kinds:
        return ModelError(Failure.OVERFLOW, str(classify(None, text)))
    found = classify(None, text)
    is_bug = found.code is Failure.TRANSPORT and not _NETWORK_ERROR.search(kinds)
    return ModelError(Failure.REJECTED, str(found)) if is_bug else found


def parse_retry_after(headers: Mapping[str, str], now: datetime | None = None) -> float | None:
    """The seconds that a response asks us to wait, if it says."""
    headers = {name.lower(): value for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / per_second):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        when = parsedate_to_datetime(headers["retry-after"])
        wait = when.replace(tzinfo=when.tzinfo or UTC) - (now or datetime.now(UTC))
        return max(wait.total_seconds(), 0.0)
    return None


def _failure(status: int | None, text: str) -> Failure:
    if is_overflow(status, text):
        return Failure.OVERFLOW
    if status == 402 or _QUOTA.search(text):
        return Failure.QUOTA
    if status in (401, 403) or _AUTH.search(text):
        return Failure.AUTH
    if status == 429:
        return Failure.RATE_LIMIT
    if status is None or status < 300:  # an error inside a stream or a 200 has only its words
        if _RATE_LIMIT.search(text):
            return Failure.RATE_LIMIT
        return Failure.REJECTED if _REFUSAL.search(text) else Failure.TRANSPORT
    return Failure.TRANSPORT if status == 408 or status >= 500 else Failure.REJECTED


def _message_in(text: str) -> str:
    """The sentence for people inside a JSON error body, or else the text as it is."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(value, list) and value:  # Gemini
        value = value[0]
    while isinstance(value, dict):
        value = value.get("error") or value.get("message") or value.get("detail")
    return value if isinstance(value, str) else text


def _scrub(text: str, secret: str | None) -> str:
    if secret:
        # A short key is a placeholder such as "x", which must not eat into ordinary words.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, "[key]", text)
    return _KEY_LIKE.sub("[key]", text)


def _excerpt(text: str) -> str:
    """One short line with no control codes, since it may reach a terminal."""
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return line if len(line) <= _MAX_DETAIL else line[:_MAX_DETAIL] + "…"
