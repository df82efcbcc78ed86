"""Where a message of any format keeps a result, a call's arguments or an image, so that one can be replaced."""

from collections.abc import Callable
from typing import Any, NamedTuple

from backscroll.formats.fields import mapping, objects, string, to_json
from backscroll.formats.wire import blocks
from backscroll.history.events import Message, Part
from backscroll.history.fold import arguments_in
from backscroll.history.quoting import well_formed

# A computer call's output must be a screenshot, and the provider's own tools take no other text.
_RESULT_FIELDS = {
    "tool_result": "content",
    **dict.fromkeys(("function_call_output", "custom_tool_call_output", "local_shell_call_output"), "output"),
    **dict.fromkeys(("apply_patch_call_output", "shell_call_output"), "output"),
}
_CALL_FIELDS = {
    "tool_use": "input",
    **dict.fromkeys(("function_call", "toolCall", "tool-call"), "arguments"),
}
_WRAPPERS = ("data", "payload", "message", "content", "tool_calls")


class Replacements(NamedTuple):
    """What to put into a message. Each function returns the new value, or None to leave what is there."""

    result: Callable[[str, list[Part]], str | None] = lambda *_: None  # from the call's id, and the result with media
    note: Callable[[str], str | None] = lambda _: None  # a line to follow the result, from the call's id
    arguments: Callable[[str, Message], Message | None] = lambda *_: None  # from the call's id, and those that it has
    image: Callable[[Part], str | None] = lambda _: None


def replaced(value: Any, new: Replacements) -> Any:
    """A copy of a message that is as valid in its format as the message was."""
    if isinstance(value, list):
        return [replaced(item, new) for item in value]
    if not isinstance(value, dict):
        return value
    kind = string(value, "type")
    if field := "content" if value.get("role") in ("tool", "toolResult") else _RESULT_FIELDS.get(kind):
        return _with_result(value, field, new)
    if field := _CALL_FIELDS.get(kind):
        return _with_arguments(value, field, string(value, "call_id", "id"), new)
    if "args" in value and "id" in value:  # a call as LangChain has it
        return _with_arguments(value, "args", string(value, "id"), new)
    if call := mapping(value, "function"):
        return value | {"function": _with_arguments(call, "arguments", string(value, "id"), new)}
    if kind in blocks.IMAGE_BLOCKS:
        text = new.image(blocks.read_media(value))
        return value if text is None else text_block(text, like=kind)
    return value | {key: replaced(value[key], new) for key in _WRAPPERS if key in value}


def _with_result(holder: Message, field: str, new: Replacements) -> Message:
    content, call_id = holder.get(field), string(holder, "tool_use_id", "tool_call_id", "toolCallId", "call_id", "id")
    listed = objects(holder, field)
    loads_tools = any(block.get("type") == "tool_reference" for block in listed)  # which would be gone with it
    if loads_tools:
        return holder
    if note := new.note(call_id):
        if isinstance(content, list):
            like = "input_text" if field == "output" else "text"
            return holder | {field: [*content, text_block(note, like=like)]}
        return holder | {field: f"{content}\n{note}" if content else note} if isinstance(content, str) else holder
    if (text := new.result(call_id, blocks.result(content))) is None:
        return holder
    if not listed:
        return holder | {field: text}
    if holder.get("type") == "shell_call_output":
        return holder | {field: [listed[-1] | {"stdout": text, "stderr": ""}]}
    return holder | {field: [text_block(text, like=string(listed[0], "type"))]}


def _with_arguments(holder: Message, field: str, call_id: str, new: Replacements) -> Message:
    given = holder.get(field)
    if (shown := new.arguments(call_id, arguments_in(given))) is None:
        return holder
    return holder | {field: well_formed(to_json(shown)) if isinstance(given, str) else shown}


def text_block(text: str, *, like: str) -> Message:
    return {"type": "input_text" if like.startswith("input_") else "text", "text": text}
