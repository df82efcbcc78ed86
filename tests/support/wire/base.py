"""What the three APIs have in common."""

import json
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tests.support.script import Reply

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass
class Message:
    role: str
    text: str = ""
    calls: list[tuple[str, str]] = field(default_factory=list)  # (call id, arguments)
    results: list[tuple[str, str]] = field(default_factory=list)  # (call id, text)
    kind: str = ""  # where each kind of call has its own kind of result: that of the result
    offers: list[str] = field(default_factory=list)  # calls that the client need not answer at once
    needs: list[str] = field(default_factory=list)  # those of them that this message is refused without
    interjects: bool = False  # it may stand between a call and its result
    is_reference: bool = False  # the provider holds it, and it may be any call or result

    @property
    def all_text(self) -> str:
        parts = [*(text for _, text in self.results), self.text, *(text for _, text in self.calls)]
        return "\n".join(filter(None, parts))


@dataclass
class Usage:
    input: int  # includes the cached tokens
    cached: int
    output: int


class Wire(ABC):
    api: str
    path: str
    cap_fields: tuple[str, ...]
    joins_assistant_messages = True

    @abstractmethod
    def messages(self, body: Json) -> Iterator[Message]:
        """The request's conversation, system prompt included."""

    @abstractmethod
    def response(self, model: str, reply: Reply, usage: Usage) -> Json: ...

    @abstractmethod
    def events(self, response: Json, body: Json) -> Iterator[str]:
        """The same response as server-sent events."""

    @abstractmethod
    def overflow(self, input_tokens: int, cap: int, window: int) -> Json: ...

    def invalid(self, body: Json) -> str | None:
        """Why the provider refuses the request, for a reason other than its size or its pairing."""
        return "The request is not valid JSON: it holds a lone surrogate." if _SURROGATE.search(to_json(body)) else None

    def signed(self, response: Json, body: Json) -> Json:
        """The response, with its thinking tied to the request."""
        return response

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if 400 <= status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def error_event(self, error: Json) -> str:
        return sse(error)

    def unpaired(self, messages: list[Message]) -> str | None:
        """Why the tool calls and results do not pair up, if they do not."""
        waiting: dict[str, list[str]] = {}  # the kinds of result that each id is owed
        offered: set[str] = set()
        previous, has_reference = None, False
        for message in messages:
            offered.update(message.offers)
            if missing := [call_id for call_id in message.needs if call_id not in offered]:
                return f"Item was provided without its required item {missing[0]}."
            if message.is_reference:
                offered.update(waiting)
                waiting, has_reference = {}, True
            for call_id, _ in message.results:
                if waiting.get(call_id):
                    if (kind := waiting[call_id].pop()) != message.kind:
                        return f"Tool call {call_id} must be answered by a {kind}."
                elif call_id not in offered and not has_reference:
                    return f"Tool result {call_id} answers no open tool call."
            waiting = {call_id: kinds for call_id, kinds in waiting.items() if kinds}
            only_results = message.results and not message.text
            same_turn = self.joins_assistant_messages and previous == message.role == "assistant"
            if waiting and not (only_results or same_turn or message.interjects):
                break
            for call_id, _ in message.calls:
                waiting.setdefault(call_id, []).append(message.kind)
            previous = message.role
        return f"Tool calls {', '.join(waiting)} are not followed by their results." if waiting else None


def text_of(content: Any) -> str:
    """The text of a string or of a list of content blocks; media has none."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("text"))
    return content or ""


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:16]}"


def halves(text: str) -> list[str]:
    """Two deltas, so that a client which keeps only one of them is caught."""
    middle = len(text) // 2
    return [part for part in (text[:middle], text[middle:]) if part]


def sse(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
