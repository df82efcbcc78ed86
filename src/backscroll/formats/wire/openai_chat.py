"""OpenAI Chat Completions messages, with the fields that compatible servers and agents add."""

from collections.abc import Sequence
from typing import Any

from backscroll.errors import InvalidInput
from backscroll.formats.base import WireFormat
from backscroll.formats.fields import mapping, objects, require_content, require_role, string
from backscroll.formats.origins import attribute
from backscroll.formats.wire import blocks
from backscroll.formats.wire.media import read_media
from backscroll.formats.wire.unread import with_unread
from backscroll.history.events import Content, Kind, Message, Part


class OpenAIChat(WireFormat):
    name = "openai-chat"
    roles = ("system", "developer", "user", "assistant", "tool", "function")
    carries_signed_thinking = True

    def recognises(self, row: Message) -> bool:
        return "role" in row

    def read(self, message: Message) -> Content:
        role = require_role(message)
        content = require_content(message)
        if role in ("tool", "function"):
            return with_unread(attribute(role, _results(message)), message)
        parts = blocks.read_blocks(content)
        if role == "assistant":
            parts = _reasoning(message) + parts + blocks.read_blocks(message.get("refusal")) + _calls(message)
            if audio := mapping(message, "audio"):
                parts += [read_media(audio | {"type": "audio"}), *blocks.read_blocks(audio.get("transcript"))]
        return with_unread(attribute(role, parts)._replace(starts_reply=role == "assistant"), message)

    def user_message(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def tool_results(self, calls: Sequence[str], text: str) -> list[Message]:
        return [{"role": "tool", "tool_call_id": call, "content": text} for call in calls]

    def tool_definition(self, name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}


def refuse_chat_calls(message: Message) -> None:
    """For the other wire formats, which would read such a message and overlook its calls."""
    if message.get("tool_calls"):
        raise InvalidInput(f'"tool_calls" belongs to the {OpenAIChat.name} format')


def _reasoning(message: Message) -> list[Part]:
    """Gateways repeat the same reasoning in several fields, so only one is read."""
    if signed := objects(message, "thinking_blocks"):
        return blocks.read_blocks(signed)
    encrypted = "".join(string(detail, "data") for detail in objects(message, "reasoning_details"))
    return blocks.reasoning(string(message, "reasoning_content", "reasoning"), encrypted)


def _calls(message: Message) -> list[Part]:
    calls = objects(message, "tool_calls")
    if (given := message.get("tool_calls")) and calls != given:
        raise InvalidInput('"tool_calls" must be a list of objects')
    if legacy := mapping(message, "function_call"):
        calls.append(legacy)
    parts = []
    for call in calls:
        body = mapping(call, "function", "custom") or call
        arguments = body.get("arguments", body.get("input", body.get("args")))
        parts += blocks.call(string(body, "name"), arguments, string(call, "id"))
    return parts


def _results(message: Message) -> list[Part]:
    # SWE-agent answers all the calls of a step with one message.
    listed = message.get("tool_call_ids")
    ids = [call for call in listed if isinstance(call, str)] if isinstance(listed, list) else []
    first, *others = ids or [string(message, "tool_call_id")]
    failed = bool(message.get("is_error")) or message.get("status") == "error"
    parts = blocks.result(message["content"], first, tool=string(message, "name"), failed=failed)
    return parts + [Part(Kind.RESULT, call_id=call, failed=failed) for call in others]
