"""Claude's signed thinking, in its own format and as gateways and frameworks carry it in chat messages.

Current models refuse a block unless the system prompt, tools and messages before it are as they were when it was
written. Older ones think only in a tool loop whose first message opens with a block, and some hosts refuse any other.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from backscroll.formats.fields import mapping, objects, string
from backscroll.formats.own_text import NO_THINKING
from backscroll.history.events import Message

_FIELDS = ("content", "thinking_blocks", "reasoning_details")  # Anthropic's and LangChain's; LiteLLM's; OpenRouter's
# These write blocks of the same shape, which are tied to nothing and which some of them require back.
_OTHER_FAMILIES = ("deepseek", "gemini", "glm", "gpt", "kimi", "minimax", "qwen")


def may_bind_thinking(model: str) -> bool:
    """True of a model whose name is not known."""
    return not any(family in model.lower() for family in _OTHER_FAMILIES)


def signature_of(message: Message) -> str:
    """The signature of the message's first signed block, or ""."""
    return next(filter(None, map(_signature, _blocks(message))), "")


def without_thinking(message: Message) -> Message:
    """The message less its signed blocks. One that held nothing else says so, since it may not be empty."""
    if not signature_of(message):
        return message
    rest = dict(message)
    for field in _FIELDS:
        if any(map(_signature, objects(message, field))):
            rest[field] = [block for block in message[field] if not _signature(block)]
            if not rest[field] and field != "content":
                del rest[field]
    if "thinking_blocks" in (copies := mapping(rest, "provider_specific_fields")):
        rest["provider_specific_fields"] = {key: value for key, value in copies.items() if key != "thinking_blocks"}
    if not rest.get("content") and not rest.get("tool_calls"):
        rest["content"] = NO_THINKING
    elif rest.get("content") == []:
        rest["content"] = None
    return rest


def awaits_server_tool(turn: Sequence[Message]) -> bool:
    """Until a tool that the provider runs has its result, nothing but tool results may follow."""
    blocks = [block for message in turn for block in objects(message, "content")]
    answered = {string(block, "tool_use_id") for block in blocks}
    return any(string(block, "type").endswith("_tool_use") and string(block, "id") not in answered for block in blocks)


def _blocks(message: Message) -> Iterator[Any]:
    if message.get("role") == "assistant":
        for field in _FIELDS:
            if isinstance(blocks := message.get(field), list):
                yield from blocks


def _signature(block: Any) -> str:
    match block:
        case {"type": "thinking", "signature": str(signature)} | {"type": "redacted_thinking", "data": str(signature)}:
            return signature
        case {"type": "reasoning", "extras": {"signature": str(signature)}}:
            return signature
        case {"format": str(format)} if format.startswith("anthropic-claude"):
            return string(block, "signature", "data")
    return ""
