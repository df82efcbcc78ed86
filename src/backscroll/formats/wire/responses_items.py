"""The kinds of item in the Responses API: which answers which, and what stands in for a missing answer."""

from backscroll.formats.fields import string
from backscroll.history.events import Message

# Any other "x_call" is answered by "x_call_output", or carries its own outcome.
_IRREGULAR_OUTPUTS = {
    "tool_search_call": "tool_search_output",
    "program": "program_output",
    "mcp_approval_request": "mcp_approval_response",
}
_DEFERRED_CALLS = ("program", "clock_call", "multi_agent_call", "mcp_approval_request")
_SEARCH_ITEMS = ("tool_search_call", "tool_search_output")
_BLANK_SCREEN = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="  # noqa: E501


def kind_of(item: Message) -> str:
    """Only a message and a reference may leave out their type."""
    is_reference = string(item, "id") and "role" not in item and "content" not in item
    return string(item, "type") or ("item_reference" if is_reference else "message")


def is_call(kind: str) -> bool:
    return kind.endswith("_call") or kind in _IRREGULAR_OUTPUTS


def is_output(kind: str) -> bool:
    return kind.endswith("_output") or kind in _IRREGULAR_OUTPUTS.values()


def output_kind(call_kind: str) -> str:
    return _IRREGULAR_OUTPUTS.get(call_kind, f"{call_kind}_output")


def call_id(item: Message) -> str:
    """What a call and its output have in common."""
    match item["type"]:
        case "mcp_approval_request":
            return string(item, "id")
        case "mcp_approval_response":
            return string(item, "approval_request_id")
        case "local_shell_call_output":
            return string(item, "call_id", "id")
        case _:
            return string(item, "call_id") or ("tool_search" if is_hosted_search(item) else "")


def is_hosted_search(item: Message) -> bool:
    """Its call and its output have no id, and pair by their order."""
    return item["type"] in _SEARCH_ITEMS and (item.get("execution") == "server" or not item.get("call_id"))


def is_deferred(call: Message) -> bool:
    """Whether the conversation may go on without an output from the client."""
    is_hosted = call.get("execution") == "server" or is_hosted_search(call)
    return is_hosted or call["type"] in _DEFERRED_CALLS or call.get("async") is True


def placeholder(kind: str, call_id: str, text: str) -> Message:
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
