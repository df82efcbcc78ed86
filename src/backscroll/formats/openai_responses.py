"""OpenAI Responses items, where each call, result and piece of reasoning is an item of its own."""

from collections.abc import Sequence
from typing import Any

from backscroll.formats import blocks
from backscroll.formats.base import WireFormat
from backscroll.formats.fields import objects, require_content, require_role, string
from backscroll.formats.media import readable_json
from backscroll.formats.openai_chat import refuse_chat_calls
from backscroll.formats.origins import attribute
from backscroll.history.events import Content, Kind, Message, Origin, Part

_ROLES = ("system", "developer", "user", "assistant")
_OWN_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_ENVELOPE = ("type", "id", "call_id", "status")


class OpenAIResponses(WireFormat):
    name = "openai-responses"

    def recognises(self, row: Message) -> bool:
        return _is_own(row)

    def read(self, message: Message) -> Content:
        kind = string(message, "type") or "message"
        if kind == "message":
            role = require_role(message, _ROLES)
            refuse_chat_calls(message)
            return attribute(role, blocks.read_blocks(require_content(message)))
        if kind == "reasoning":
            text = blocks.plain_text([message.get("summary"), message.get("content")])
            return attribute("assistant", blocks.reasoning(text, string(message, "encrypted_content")))
        if kind.endswith("_call"):
            return attribute("assistant", _call(kind, message))
        if kind.endswith("_output"):
            return attribute("tool", _result(message))
        return Content(Origin.HOST, tuple(readable_json(message)))

    def user_message(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def tool_results(self, calls: Sequence[str], text: str) -> list[Message]:
        return [{"type": "function_call_output", "call_id": call, "output": text} for call in calls]

    def tool_definition(self, name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        # Strict mode would make every optional argument required.
        definition = {"name": name, "description": description, "parameters": schema, "strict": False}
        return {"type": "function", **definition}


def _is_own(row: Message) -> bool:
    if "role" in row:
        return any(block.get("type") in _OWN_BLOCKS for block in objects(row, "content"))
    return string(row, "type").endswith(("reasoning", "_call", "_call_output"))


def _call(kind: str, item: Message) -> list[Part]:
    """Only calls that the client must answer have a `call_id`. The others carry their own outcome."""
    tool, call_id = string(item, "name") or kind.removesuffix("_call"), string(item, "call_id")
    if arguments := string(item, "arguments", "input"):
        parts = blocks.call(tool, arguments, call_id)
        if outcome := item.get("error") or item.get("output"):
            parts += blocks.result(outcome, tool=tool, failed=bool(item.get("error")))
        return parts
    if kind in ("function_call", "custom_tool_call"):
        return blocks.call(tool, item.get("arguments"), call_id)
    text, *encoded = readable_json(_body(item))
    return [Part(Kind.CALL, text.text, tool, call_id), *encoded]


def _result(item: Message) -> list[Part]:
    return blocks.result(
        item["output"] if "output" in item else _body(item) or None,
        string(item, "call_id", "id"),  # a local shell's output has its call's id under "id"
        tool=string(item, "name"),
        failed=item.get("status") == "failed",
    )


def _body(item: Message) -> Message:
    return {key: value for key, value in item.items() if key not in _ENVELOPE}
