"""Where a message of any format keeps a result, a call's arguments or an image, so that one can be replaced."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from backscroll.formats import blocks
from backscroll.formats.fields import mapping, objects, string
from backscroll.formats.media import read_media
from backscroll.history.events import Message, Part
from backscroll.history.quoting import well_formed

IMAGE_BLOCKS = ("image", "image_url", "input_image")
# A computer call's output must be a screenshot, and the provider's own tools take no other text.
_RESULT_FIELDS = {
    "tool_result": "content",
    **dict.fromkeys(("function_call_output", "custom_tool_call_output", "local_shell_call_output"), "output"),
    **dict.fromkeys(("apply_patch_call_output", "shell_call_output"), "output"),
}
_CALL_FIELDS = {
    **dict.fromkeys(("tool_use", "custom_tool_call"), "input"),
    **dict.fromkeys(("function_call", "toolCall", "tool-call"), "arguments"),
}
_WRAPPERS = ("data", "payload", "message", "content", "tool_calls")


class Replacements(NamedTuple):
    """Each gives the text to put in, or None to leave what is there."""

    result: Callable[[str, list[Part]], str | None]  # from the call's id, and the result with its media
    argument: Callable[[str, str], str | None]  # from the call's id, and one string of its arguments
    image: Callable[[Part], str | None]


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
    for body, field in (("function", "arguments"), ("custom", "input")):
        if mapping(value, body):
            return value | {body: _with_arguments(value[body], field, string(value, "id"), new)}
    if kind in IMAGE_BLOCKS:
        text = new.image(read_media(value))
        return value if text is None else _text_block(text, like=kind)
    return value | {key: replaced(value[key], new) for key in _WRAPPERS if key in value}


def _with_result(holder: Message, field: str, new: Replacements) -> Message:
    content, call_id = holder.get(field), string(holder, "tool_use_id", "tool_call_id", "toolCallId", "call_id", "id")
    listed = objects(holder, field)
    loads_tools = any(block.get("type") == "tool_reference" for block in listed)  # which would be gone with it
    if loads_tools or (text := new.result(call_id, blocks.result(content))) is None:
        return holder
    if not listed:
        return holder | {field: text}
    if holder.get("type") == "shell_call_output":
        return holder | {field: [listed[-1] | {"stdout": text, "stderr": ""}]}
    return holder | {field: [_text_block(text, like=string(listed[0], "type"))]}


def _with_arguments(holder: Message, field: str, call_id: str, new: Replacements) -> Message:
    def walk(value: Any) -> Any:
        if isinstance(value, list):
            return [walk(item) for item in value]
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        return (isinstance(value, str) and new.argument(call_id, value)) or value

    arguments = holder.get(field)
    if field == "input" or not isinstance(arguments, str):
        return holder | {field: walk(arguments)} if arguments else holder
    try:
        shorter = walk(parsed := json.loads(arguments))
    except (ValueError, RecursionError):
        return holder  # the model wrote no JSON, and should see that
    return holder if shorter == parsed else holder | {field: well_formed(json.dumps(shorter, ensure_ascii=False))}


def _text_block(text: str, *, like: str) -> Message:
    return {"type": "input_text" if like.startswith("input_") else "text", "text": text}
