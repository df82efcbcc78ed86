"""Reading the OpenAI and Anthropic SDKs' own objects: messages as JSON that is valid input again, and usage."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats.base import Format
from backscroll.formats.encoding import TOO_DEEP
from backscroll.formats.foreign import LANGCHAIN, refusal
from backscroll.formats.wire.anthropic import Anthropic
from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.formats.wire.openai_responses import OpenAIResponses
from backscroll.history.events import Message

_REQUIRED_THOUGH_NULL = ("content", "code", "outputs", "result")
_OUTPUT_ONLY = ("created_by",)
_CHAT_OUTPUT_ONLY = ("annotations", "parsed", "parsed_arguments", "index")


def messages_in(given: Any, format: Format) -> list[Any]:
    """The messages that a response, message or item stands for. Plain JSON comes back as it is.

    A response stands for what the model wrote, which may be several items or nothing.
    """
    if not isinstance(given, BaseModel):
        return [_plain(given, 1)]
    if hasattr(given, "lc_id"):
        raise refusal(LANGCHAIN, f"it is a {type(given).__name__}")
    fields: Any = given
    match getattr(given, "object", None):
        case "response" | "response.compaction":
            _require(OpenAIResponses.name, format, given)
            return [_plain(item, 1) for item in fields.output]
        case "chat.completion":
            _require(OpenAIChat.name, format, given)
            return [_chat_message(choice.message) for choice in fields.choices[:1]]
    if hasattr(given, "stop_reason"):
        _require(Anthropic.name, format, given)
        return [{"role": fields.role, "content": _plain(fields.content, 2)}] if fields.content else []
    if hasattr(given, "role") and "tool_calls" in type(given).model_fields:
        _require(OpenAIChat.name, format, given)
        return [_chat_message(given)]
    return [_plain(given, 1)]


def _require(name: str, format: Format, given: BaseModel) -> None:
    if format.name != name:
        raise InvalidInput(f'a {type(given).__name__} needs a session with format="{name}"; this one is {format.name}')


def _plain(value: Any, depth: int) -> Any:
    if depth > limits.MAX_NESTING + 1:
        raise InvalidInput(TOO_DEEP)
    if isinstance(value, dict):
        return {key: item if isinstance(item, str) else _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return _dumped(value) if value is not None and isinstance(value, BaseModel) else value


def _dumped(model: BaseModel) -> Message:
    """As its SDK would send it, less the nulls and the fields that only a response may have."""
    exclude = getattr(model, "__api_exclude__", None)  # what the SDK's helpers parsed
    fields = model.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=exclude, warnings=False)
    return {
        key: value
        for key, value in fields.items()
        if key not in _OUTPUT_ONLY and (value is not None or key in _REQUIRED_THOUGH_NULL)
    }


def _chat_message(model: BaseModel) -> Message:
    message = {"role": "assistant", **_chat_input(_dumped(model))}
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = [_chat_input(call) for call in calls]
    elif "function_call" not in message:
        message.setdefault("content", "")
    if "audio" in message:
        message["audio"] = {"id": message["audio"]["id"]}
    return message


def _chat_input(fields: Mapping[str, Any]) -> Message:
    return {
        key: _chat_input(value) if key == "function" else value
        for key, value in fields.items()
        if value is not None and key not in _CHAT_OUTPUT_ONLY
    }


def request_tokens(usage: Any) -> int | None:
    """All input tokens, cached or not, from a count, a usage object or its JSON. None if it does not tell."""
    if usage is None or isinstance(usage, int | float):
        return None if usage is None else int(usage)
    if (tokens := _field(usage, "prompt_tokens")) is not None:
        return int(tokens)
    # Where Anthropic runs tools itself, it adds up the model's passes. Only the first read just what was sent.
    if passes := _field(usage, "iterations"):
        return request_tokens(passes[0]) if _field(passes[0], "type") == "message" else None
    if any(count for _, count in dict(_field(usage, "server_tool_use") or {}).items()):
        return None
    if (tokens := _field(usage, "input_tokens")) is None:
        raise InvalidInput(f"expected a number of input tokens or a response's usage, not {type(usage).__name__}")
    # Only Anthropic has these two fields, and it leaves them out of `input_tokens`.
    cached = (_field(usage, name) or 0 for name in ("cache_read_input_tokens", "cache_creation_input_tokens"))
    return int(tokens + sum(cached))


def _field(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
