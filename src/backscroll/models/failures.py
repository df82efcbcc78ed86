"""What a provider's error or stop reason means for the caller: wait, send less, or give up."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from backscroll.errors import Failure, ModelError
from backscroll.models.failure_table import FEW_IMAGES, IMAGE_LIMITS, RETRY_DELAY, RULES, STOPS, TOO_MANY_IMAGES, WINDOW

_MAX_DETAIL = 400
_MOST_CAUSES = 5
# Of several errors at once, the one that the caller can do most about.
_MOST_USEFUL = (Failure.OVERFLOW, Failure.RATE_LIMIT, Failure.TRANSPORT, Failure.TIMEOUT)
_NETWORK_ERROR = re.compile("Connect|Timeout|Network|Protocol|Stream")  # in the name of an exception's class
# Providers quote a refused key, whole or with its middle starred out.
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{8,}|(?<![\w*-])[\w-]*\*{4,}[\w-]*")

_HEADLINES = {
    Failure.OVERFLOW: "The request is too large for the model",
    Failure.QUOTA: "The account is out of credit, or at its spend limit",
    Failure.AUTH: "The API key was not accepted",
    Failure.RATE_LIMIT: "The provider's rate limit was reached",
    Failure.TRANSPORT: "The model call failed",
    Failure.REJECTED: "The provider rejected the request",
}


def is_overflow(status: int | None, text: str) -> bool:
    """Whether the request was refused for its size, so that a smaller one may pass."""
    return _failure(status, text) is Failure.OVERFLOW


def images_allowed_by(text: str, sent: int) -> int | None:
    """How many images a request may hold, after this refusal of one with `sent`. None if fewer would not help."""
    if not (refusal := TOO_MANY_IMAGES.search(text)):
        return None
    if "many-image" in text:
        return FEW_IMAGES
    for pattern in IMAGE_LIMITS:
        if stated := pattern.search(text, refusal.start()):
            most, pages = int(stated["most"]), int(stated.groupdict().get("pages", 0))
            return None if pages and pages >= most else most - pages
    return sent // 2 or None


def window_named_in(text: str) -> int | None:
    """The context window that an overflow error gives, if it gives one."""
    match = None if TOO_MANY_IMAGES.search(text) else WINDOW.search(text)
    return int(match[1].replace(",", "")) if match else None


def classify(
    status: int | None, text: str, retry_after: float | None = None, *, secret: str | None = None
) -> ModelError:
    """The error for an HTTP status (None if there was none) and a body or message.

    Its message quotes the provider briefly, without `secret` or anything else that looks like a key.
    """
    code = _failure(status, text)
    retry_after = _delay_in(text) if retry_after is None else retry_after
    headline = _HEADLINES[code] + (f" (HTTP {status})" if status else "")
    detail = _excerpt(_scrub(_message_in(text), secret))
    return ModelError(code, f"{headline}: {detail}" if detail else headline, retry_after=retry_after)


def classify_exception(error: BaseException) -> ModelError:
    """For what an SDK or a framework raised. Most carry the HTTP status, or wrap an error that does."""
    if isinstance(error, ModelError):
        return error
    causes = [error]
    while causes[-1].__cause__ and len(causes) < _MOST_CAUSES:
        causes.append(causes[-1].__cause__)
    if group := next((cause for cause in causes if isinstance(cause, BaseExceptionGroup)), None):
        members = [classify_exception(member) for member in group.exceptions]
        return next((member for code in _MOST_USEFUL for member in members if member.code is code), members[0])
    text = f"{type(error).__name__}: {error}"
    responses = [response for cause in causes if (response := getattr(cause, "response", None)) is not None]
    for source in (*causes, *responses):
        if status := _status_of(source):
            wait = parse_retry_after(getattr(responses[0], "headers", {})) if responses else None
            if wait is None:  # an SDK's message leaves out the details of the body
                wait = _delay_in(str([getattr(cause, "body", None) for cause in causes]))
            # A wrapper's own words may leave out the provider's.
            return classify(status, str(source if source in causes else error), wait)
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
    for failure, statuses, words in RULES:
        if (statuses is None or status in statuses) and (words is None or words.search(text)):
            return failure
    return Failure.REJECTED


def _delay_in(text: str) -> float | None:
    return float(delay[1]) if (delay := RETRY_DELAY.search(text)) else None


def _status_of(source: object) -> int | None:
    """Most SDKs call it `status_code`, and Google's `code`. Amazon's response is a dict."""
    amazons = source.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(source, dict) else None
    found = (getattr(source, "status_code", None), getattr(source, "code", None), amazons)
    return next((status for status in found if isinstance(status, int) and 200 <= status < 600), None)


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


def is_truncated(stop: str | None) -> bool:
    """Whether the reply ran into its output cap. Any other early end raises `ModelError`.

    An interruption (`insufficient_system_resource`, `pause_turn`, an unknown reason, or none) is a
    transport failure: the same request may well succeed next time.
    """
    reason = (stop or "").partition(":")[0]  # Gemini adds the filter's name after a colon
    code = STOPS.get(reason.strip().lower(), Failure.TRANSPORT)
    if code is None or code is Failure.TRUNCATED:
        return code is Failure.TRUNCATED
    raise ModelError(code, f"The model did not finish its reply (stop reason: {stop!r:.60})")
