"""What a script of the model server is given, and what it answers with."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(kw_only=True)
class Request:
    api: str  # "openai-chat", "openai-responses" or "anthropic"
    model: str
    body: dict[str, Any] = field(repr=False)
    headers: dict[str, str] = field(repr=False)  # names in lower case
    system: str = field(repr=False)
    text: str = field(repr=False)  # all messages, with call arguments and results; not `system`
    last_text: str = field(repr=False)
    tool_results: list[str] = field(repr=False)  # those that end the conversation
    max_tokens: int | None
    input_tokens: int
    is_summary: bool
    images: int = 0
    refused: str | None = None  # "overflow", "images", "pairing" or "invalid"; such a request never reaches a script
    disconnected: bool = False  # the client left before its reply was sent


@dataclass
class Reply:
    text: str = ""
    reasoning: str = ""
    calls: Sequence[tuple[str, Any]] = ()  # (tool name, arguments)
    truncated: bool = False
    stop: str | None = None  # a stop reason, in place of the usual one
    status: int = 200
    # A message, or a whole JSON body. With status 200 it breaks into the stream halfway.
    error: str | dict[str, Any] | None = None
    raw: str | None = None  # the exact body, for replays and for empty or malformed ones
    headers: Mapping[str, str] = field(default_factory=dict)
    input_tokens: int | None = None  # reported in place of the true count; includes cached ones
    cached_tokens: int = 0
    hold: threading.Event | None = None  # nothing is sent until this is set
    cut: bool = False  # the connection closes halfway through the body


def count_tokens(text: str) -> int:
    """Four ASCII characters to a token, and a token for any other character."""
    plain = len(text.encode("ascii", "ignore"))
    return -(-plain // 4) + len(text) - plain


def count_images(value: Any) -> int:
    if isinstance(value, dict):
        is_image = value.get("type") in ("image", "image_url", "input_image", "computer_screenshot")
        return 1 if is_image else count_images(list(value.values()))
    return sum(map(count_images, value)) if isinstance(value, list) else 0


def plausible_summary(request: Request) -> Reply:
    """A short summary that depends on the request alone, so the order of arrival changes nothing."""
    mark = hashlib.sha256(request.text.encode("utf-8", "surrogatepass")).hexdigest()
    return Reply(
        f"Goal: finish change {mark[:8]} as the user asked.\n"
        f"Done: inspected module {mark[8:14]} and ran its checks.\n"
        f"Next: look into open point {mark[14:20]}."
    )
