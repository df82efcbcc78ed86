"""What the three APIs have in common."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tests.support.script import Reply

Json = dict[str, Any]


@dataclass
class Message:
    role: str
    text: str = ""
    calls: list[tuple[str, str]] = field(default_factory=list)  # (call id, arguments)
    results: list[tuple[str, str]] = field(default_factory=list)  # (call id, text)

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

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if 400 <= status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def error_event(self, error: Json) -> str:
        return sse(error)

    def unpaired(self, messages: list[Message]) -> str | None:
        """Why the tool calls and results do not pair up, if they do not."""
        waiting: list[str] = []
        previous = None
        for message in messages:
            for call_id, _ in message.results:
                if call_id not in waiting:
                    return f"Tool result {call_id} answers no open tool call."
                waiting.remove(call_id)
            only_results = message.results and not message.text
            same_turn = self.joins_assistant_messages and previous == message.role == "assistant"
            if waiting and not (only_results or same_turn):
                break
            waiting += [call_id for call_id, _ in message.calls]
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
