"""OpenAI Responses items, where each call, result and piece of reasoning is an item of its own."""

from collections.abc import Sequence
from typing import Any

from backscroll.formats.base import WireFormat
from backscroll.formats.fields import mapping, objects, require_content, require_role, string
from backscroll.formats.origins import attribute
from backscroll.formats.wire import blocks
from backscroll.formats.wire.blocks import readable_json, with_unread
from backscroll.formats.wire.openai_chat import refuse_chat_calls
from backscroll.history.events import Content, Kind, Message, Origin, Part
from backscroll.history.media import Media

_OWN_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_ENVELOPE = ("type", "id", "call_id", "status")

# Any other "x_call" is answered by "x_call_output", or carries its own outcome.
_IRREGULAR_OUTPUTS = {
    "tool_search_call": "tool_search_output",
    "program": "program_output",
    "mcp_approval_request": "mcp_approval_response",
}
_DEFERRED_CALLS = ("program", "clock_call", "multi_agent_call", "mcp_approval_request")
_SEARCH_ITEMS = ("tool_search_call", "tool_search_output")
_BLANK_SCREEN = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="  # noqa: E501


class OpenAIResponses(WireFormat):
    name = "openai-responses"
    roles = ("system", "developer", "user", "assistant")

    def recognises(self, row: Message) -> bool:
        return _is_own(row)

    def mark_of_other_format(self, message: Message) -> tuple[str, str] | None:
        for block in objects(message, "content"):
            if block.get("type") in ("tool_use", "tool_result"):
                return "anthropic", f"a {block['type']!r} block"
        if "role" in message:
            return super().mark_of_other_format(message)
        # An item of a new type passes, so a log's row would too.
        if mapping(message, "payload") and message.get("type") in ("response_item", "session_meta", "event_msg"):
            return "codex", '"payload"'
        if "role" in mapping(message, "message") and message.get("type") in ("user", "assistant"):
            return "claude-code", '"message"'
        return None

    def read(self, message: Message) -> Content:
        kind = _kind_of(message)
        if kind == "message":
            role = require_role(message)
            refuse_chat_calls(message)
            content = attribute(role, blocks.read_blocks(require_content(message)))
        elif kind == "reasoning":
            text = blocks.plain_text([message.get("summary"), message.get("content")])
            content = attribute("assistant", blocks.reasoning(text, string(message, "encrypted_content")))
        elif _is_call(kind):
            content = attribute("assistant", _call(kind, message))
        elif _is_output(kind):
            content = attribute("tool", _result(kind, message))
        else:
            origin = Origin.SYSTEM if kind == "additional_tools" else Origin.HOST
            content = Content(origin, tuple(readable_json(message)), is_reference=kind == "item_reference")
        interjects = kind != "message" or content.origin is Origin.ASSISTANT
        return with_unread(content._replace(interjects=interjects), message)

    def user_message(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def tool_results(self, calls: Sequence[str], text: str) -> list[Message]:
        return [_placeholder("function_call_output", call, text) for call in calls]

    def placeholders(self, calls: Sequence[tuple[str, Message]], text: str) -> list[Message]:
        return [_placeholder(_output_kind(item["type"]), call_id, text) for call_id, item in calls]

    def is_placeholder(self, message: Message, text: str) -> bool:
        stand_in = _placeholder(_kind_of(message), string(message, "call_id"), text)
        return message == stand_in or super().is_placeholder(message, text)

    def tool_definition(self, name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        # Strict mode would make every optional argument required.
        definition = {"name": name, "description": description, "parameters": schema, "strict": False}
        return {"type": "function", **definition}


def _is_own(row: Message) -> bool:
    if "role" in row:
        return any(block.get("type") in _OWN_BLOCKS for block in objects(row, "content"))
    return string(row, "type").endswith(("reasoning", "_call", "_call_output"))


def _call(kind: str, item: Message) -> list[Part]:
    """A call with no id, such as a web search, carries its own outcome."""
    tool, call_id = string(item, "name") or kind.removesuffix("_call"), _call_id(item)
    if arguments := string(item, "code") if kind == "program" else string(item, "arguments", "input"):
        parts = blocks.call(tool, arguments, call_id)
        if outcome := item.get("error") or item.get("output"):
            parts += blocks.result(outcome, tool=tool, failed=bool(item.get("error")))
    elif kind in ("function_call", "custom_tool_call"):
        parts = blocks.call(tool, item.get("arguments"), call_id)
    else:
        text, *encoded = readable_json(_body(item))
        if kind == "image_generation_call" and len(encoded) == 1:
            encoded = [encoded[0]._replace(media=_drawn(item))]
        parts = [Part(Kind.CALL, text.text, tool, call_id), *encoded]
    needs = blocks.caller_of(item) or string(item, "approval_request_id")
    return blocks.linked(parts, deferred=_is_deferred(item), needs=needs)


def _drawn(item: Message) -> Media:
    """The image that the model made, as it would be shown to it again."""
    url = f"data:image/{string(item, 'output_format') or 'png'};base64,{string(item, 'result')}"
    return blocks.read_media({"type": "input_image", "image_url": url}).media


def _result(kind: str, item: Message) -> list[Part]:
    output = item.get("result" if kind == "program_output" else "output", _body(item) or None)
    parts = blocks.result(output, _call_id(item), tool=string(item, "name"), failed=item.get("status") == "failed")
    return blocks.linked(parts, deferred=_is_hosted_search(item))


def _body(item: Message) -> Message:
    return {key: value for key, value in item.items() if key not in _ENVELOPE}


def _kind_of(item: Message) -> str:
    """Only a message and a reference may leave out their type."""
    is_reference = string(item, "id") and "role" not in item and "content" not in item
    return string(item, "type") or ("item_reference" if is_reference else "message")


def _is_call(kind: str) -> bool:
    return kind.endswith("_call") or kind in _IRREGULAR_OUTPUTS


def _is_output(kind: str) -> bool:
    return kind.endswith("_output") or kind in _IRREGULAR_OUTPUTS.values()


def _output_kind(call_kind: str) -> str:
    return _IRREGULAR_OUTPUTS.get(call_kind, f"{call_kind}_output")


def _call_id(item: Message) -> str:
    """The id that ties a call to its output."""
    match item["type"]:
        case "mcp_approval_request":
            return string(item, "id")
        case "mcp_approval_response":
            return string(item, "approval_request_id")
        case "local_shell_call_output":
            return string(item, "call_id", "id")
        case _:
            return string(item, "call_id") or ("tool_search" if _is_hosted_search(item) else "")


def _is_hosted_search(item: Message) -> bool:
    """Whether the item belongs to a tool search that OpenAI runs, whose call and output pair by their order."""
    return item["type"] in _SEARCH_ITEMS and (item.get("execution") == "server" or not item.get("call_id"))


def _is_deferred(call: Message) -> bool:
    """Whether the conversation may go on without an output from the client."""
    is_hosted = call.get("execution") == "server" or _is_hosted_search(call)
    return is_hosted or call["type"] in _DEFERRED_CALLS or call.get("async") is True


def _placeholder(kind: str, call_id: str, text: str) -> Message:
    """An output of this kind that says `text`, if the kind has room for text."""
    fields: Message
    match kind:
        case "computer_call_output":
            fields = {"output": {"type": "computer_screenshot", "image_url": _BLANK_SCREEN}, "status": "incomplete"}
        case "tool_search_output":
            fields = {"tools": [], "execution": "client", "status": "incomplete"}
        case "shell_call_output":
            fields = {"output": [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]}
        case "apply_patch_call_output":
            fields = {"output": text, "status": "failed"}
        case "local_shell_call_output":  # the SDK's type names the call by "id", and the Agents SDK by "call_id"
            fields = {"output": text, "id": call_id}
        case "video_metadata_call_output" | "video_read_call_output":
            fields = {"output": text, "execution": "client", "status": "completed"}
        case _:
            fields = {"output": text}
    return {"type": kind, "call_id": call_id, **fields}
