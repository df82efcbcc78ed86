"""Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from backscroll.formats.base import WireFormat
from backscroll.formats.fields import objects, require_content, require_role, string
from backscroll.formats.origins import attribute
from backscroll.formats.wire.blocks import read_blocks, with_unread
from backscroll.formats.wire.openai_chat import refuse_chat_calls
from backscroll.history.events import Content, Message


class Anthropic(WireFormat):
    name = "anthropic"
    # The API takes the system prompt beside the messages, but saved lists often begin with it.
    roles = ("user", "assistant", "system")
    carries_signed_thinking = True

    def recognises(self, row: Message) -> bool:
        return "role" in row and any(map(_is_own, objects(row, "content")))

    def rules_out(self, row: Message) -> bool:
        # Gateways put Anthropic's blocks into chat messages too.
        return bool(row.get("tool_calls")) or row.get("role") in ("tool", "developer")

    def read(self, message: Message) -> Content:
        role = require_role(message)
        refuse_chat_calls(message)
        return with_unread(attribute(role, read_blocks(require_content(message))), message)

    def user_message(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def tool_results(self, calls: Sequence[str], text: str) -> list[Message]:
        results = [{"type": "tool_result", "tool_use_id": call, "content": text} for call in calls]
        return [{"role": "user", "content": results}] if results else []

    def tool_definition(self, name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        return {"name": name, "description": description, "input_schema": schema}


def _is_own(block: Message) -> bool:
    return "source" in block or string(block, "type").endswith(("tool_use", "tool_result", "thinking"))
