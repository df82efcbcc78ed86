"""Tools with `defer_loading`, which the model can call only while the request holds a search that loaded them.

Anthropic's search returns a `tool_reference` for each, and the provider puts in the definition from the request's
tools. A Responses `tool_search_output` holds the definitions themselves.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from backscroll.formats.fields import mapping, objects, string
from backscroll.formats.own_text import ACKNOWLEDGEMENT, STILL_LOADED
from backscroll.history.events import Message

_HOSTED_RESULT = "tool_search_tool_result"
_LANGCHAIN_RESULT = "server_tool_result"


class Load(NamedTuple):
    """A search's result: a message, an item or a block."""

    result: Message
    tools: list[Message]  # references or definitions
    is_block: bool  # the result is only a part of its message

    @property
    def call_id(self) -> str:
        return string(self.result, "tool_use_id", "tool_call_id", "call_id")


def split_deferred(tools: Any) -> tuple[Any, dict[str, Message]]:
    """The definitions that the model is always sent, and the others by name."""
    if not isinstance(tools, list | tuple):
        return tools, {}
    sent, deferred = [], {}
    for tool in tools:
        if not isinstance(tool, dict):
            sent.append(tool)
        elif (fields := tool | mapping(tool, "function")).get("defer_loading"):
            deferred[string(fields, "name")] = tool
        elif tool.get("type") == "namespace":
            sent.append(tool | {"tools": split_deferred(tool.get("tools"))[0]})
        else:
            sent.append(tool)
    return sent, deferred


def loads_in(message: Message) -> list[Load]:
    results = map(_native, (message, *objects(message, "content")))
    return [Load(result, tools, result is not message) for result in results if (tools := _tools_of(result))]


def names_of(tool: Message) -> set[str]:
    """The names by which a loaded tool is called. A namespace has several, and an MCP server's are not known."""
    return {string(one, "tool_name", "name") for one in objects(tool, "tools") or [tool]} - {""}


def call_of(load: Load, message: Message) -> Message | None:
    """The search's call, if this message made it: an item or a block."""
    calls = map(_native, _with_ids([message, *objects(message, "tool_calls"), *objects(message, "content")]))
    if load.result.get("type") == "tool_search_output":
        searches = (call for call in calls if call.get("type") == "tool_search_call")
        return next((call for call in searches if string(call, "call_id") == load.call_id), None)
    return next((call for call in calls if call.get("id") == load.call_id), None)


def loading_messages(searches: Sequence[tuple[Message, Load]]) -> list[Message]:
    """A whole turn that repeats these searches, each given with its call, and nothing else of their messages."""
    messages: list[Message] = [{"role": "user", "content": STILL_LOADED}]
    hosted: list[Message] = []
    for call, (result, tools, is_block) in searches:
        if result.get("type") == "tool_search_output":
            items = [_bare(call, "id"), _bare(result, "id") | {"tools": tools}]  # an id ties it to its reasoning
            (hosted if is_block else messages).extend(items)
        elif result.get("type") == _HOSTED_RESULT:
            hosted += [_bare(call), _bare(result) | {"content": result["content"] | {"tool_references": tools}}]
        elif "role" in result:
            messages += [{"role": "assistant", "content": None, "tool_calls": [call]}, result | {"content": tools}]
        else:
            answer = _bare(result) | {"content": tools}
            messages += [{"role": "assistant", "content": [_bare(call)]}, {"role": "user", "content": [answer]}]
    closing = [*hosted, {"type": "text", "text": ACKNOWLEDGEMENT}] if hosted else ACKNOWLEDGEMENT
    return [*messages, {"role": "assistant", "content": closing}]


def _tools_of(result: Message) -> list[Message]:
    if result.get("type") == "tool_search_output":
        return objects(result, "tools")
    if result.get("type") == _HOSTED_RESULT:
        listed = objects(mapping(result, "content"), "tool_references")
    else:
        listed = objects(result, "content") if string(result, "tool_use_id", "tool_call_id") else []
    return [_bare(block) for block in listed if block.get("type") == "tool_reference"]


def _bare(block: Message, *keys: str) -> Message:
    """Without a cache breakpoint, of which a request may have few, or the program that made the call."""
    return {key: value for key, value in block.items() if key not in ("cache_control", "caller", *keys)}


def _with_ids(blocks: list[Message]) -> Iterator[Message]:
    """A hosted call that came through LangChain has no id, which its result then gives."""
    for block, after in zip(blocks, [*blocks[1:], {}], strict=False):
        yield {"id": after.get("tool_call_id")} | block if after.get("type") == _LANGCHAIN_RESULT else block


def _native(block: Message) -> Message:
    """LangChain has blocks of its own for a hosted search, and takes each provider's too."""
    match block:
        case {"type": "server_tool_call", "name": "tool_search", "args": arguments}:
            return {"type": "tool_search_call", "arguments": arguments, "execution": "server", "status": "completed"}
        case {"type": "server_tool_result", "output": {"tools": tools}, "extras": {"name": "tool_search"}}:
            return {"type": "tool_search_output", "tools": tools, "execution": "server", "status": "completed"}
        case {"type": "server_tool_call", "id": id, "name": name, "args": arguments}:
            return {"type": "server_tool_use", "id": id, "name": name, "input": arguments}
        case {"type": "server_tool_result", "tool_call_id": id, "output": {"tool_references": _} as found}:
            return {"type": _HOSTED_RESULT, "tool_use_id": id, "content": found}
    return block
