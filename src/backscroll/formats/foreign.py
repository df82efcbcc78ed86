"""Knowing a message of a format that is not the session's, which would be misread if it were let in.

Only new messages are checked, so that whatever a session already holds can still be read.
"""

from backscroll.errors import InvalidInput
from backscroll.formats.fields import mapping, objects, string
from backscroll.history.events import Message

LANGCHAIN = "LangChain's"
_BEDROCK = "Bedrock Converse's"
_COHERE = "Cohere's"
_GEMINI = "Gemini's"
_OLLAMA = "Ollama's"
_PYDANTIC_AI = "Pydantic AI's"
_VERCEL = "the Vercel AI SDK's"
_UNKNOWN = "an unknown"

_ADVICE = {LANGCHAIN: "convert it with langchain_core.messages.convert_to_openai_messages"}

_FIELDS = {
    "toolInvocations": _VERCEL,
    **dict.fromkeys(("tool_plan", "tool_results"), _COHERE),
    **dict.fromkeys(("toolCalls", "toolCallId"), "a TypeScript SDK's"),
}
_BLOCK_TYPES = {
    **dict.fromkeys(("tool-call", "tool-result", "tool-approval-request", "tool-approval-response"), _VERCEL),
    **dict.fromkeys(("function_call", "function_result"), _GEMINI),
}
_UNTYPED_TOOL_BLOCKS = {
    **dict.fromkeys(("toolUse", "toolResult"), _BEDROCK),
    **dict.fromkeys(("functionCall", "functionResponse", "function_call", "function_response"), _GEMINI),
}
_BEDROCK_BLOCKS = frozenset(("text", "image", "document", "video", "reasoningContent", "guardContent"))
_IN_PLACE_OF_CONTENT = ("parts", "contents", "blocks", "items", "message", "text")


def refusal(owner: str, mark: str) -> InvalidInput:
    advice = _ADVICE.get(owner, "convert it to openai-chat, openai-responses or anthropic")
    return InvalidInput(f"this is in {owner} format ({mark}), which is not supported; {advice}")


def belongs_to(name: str, mark: str, given_to: str) -> InvalidInput:
    """The error for a message in a format that is supported, but is not the session's."""
    return InvalidInput(f"{mark} belongs to the {name} format, not to {given_to}")


def refuse_foreign(message: Message) -> None:
    """Raises `InvalidInput` with the format's name, if the message is in one that no session takes."""
    if found := _by_fields(message) or _by_blocks(message):
        raise refusal(*found)


def refuse_foreign_file(row: Message) -> None:
    """Like `refuse_foreign`, for a row of a file. The row may be a message, a request that holds some, or neither."""
    held = objects(mapping(row, "values"), "messages") + objects(row, "contents") + objects(row, "chat_history")
    for message in (row, *held):
        # Agents keep settings and figures among their logs, and those may have a field of the same name.
        if (found := _by_fields(message)) and ("role" in message or found[0] in (LANGCHAIN, _PYDANTIC_AI)):
            raise refusal(*found)


def _by_fields(message: Message) -> tuple[str, str] | None:
    """The owner of the format, and the mark by which it is known."""
    role, has_content = message.get("role"), bool(message.get("content"))
    if role is None:
        if "lc" in message and "kwargs" in message:
            return LANGCHAIN, 'it has "lc" and "kwargs"'
        kind = string(message, "type")
        if kind in ("human", "ai") or (kind and "additional_kwargs" in (mapping(message, "data") or message)):
            return LANGCHAIN, f'its "type" is "{kind:.40}"'
    elif role in ("USER", "CHATBOT", "SYSTEM", "TOOL") and not has_content:
        return _COHERE, f'its "role" is "{role}"'
    for field, owner in _FIELDS.items():
        if message.get(field):
            return owner, f'it has "{field}"'
    parts = objects(message, "parts") or objects(mapping(message, "content"), "parts")
    # Beside the content, parts that are only text repeat it.
    if parts and not (has_content and all(part.get("type") in ("text", "step-start") for part in parts)):
        return _owner_of_part(parts[0]), 'it has "parts"'
    if role and string(message, "thinking"):
        return _OLLAMA, 'it has "thinking"'
    if role and isinstance(images := message.get("images"), list) and any(isinstance(one, str) for one in images):
        return _OLLAMA, 'it has "images"'
    if role and not has_content and (other := next(filter(message.get, _IN_PLACE_OF_CONTENT), None)):
        return _GEMINI if other == "parts" else _UNKNOWN, f'it has "{other}" and no "content"'
    return None


def _owner_of_part(part: Message) -> str:
    if "part_kind" in part:
        return _PYDANTIC_AI
    if "type" in part:
        return _VERCEL
    return _GEMINI if any(key.startswith(("text", "function", "inline", "file")) for key in part) else _UNKNOWN


def _by_blocks(message: Message) -> tuple[str, str] | None:
    content = message.get("content")
    blocks = [content] if isinstance(content, dict) and content else objects(message, "content")
    is_result = message.get("role") in ("tool", "function")  # which may be any JSON
    for block in blocks:
        kind = string(block, "type")
        if kind in _BLOCK_TYPES and not (is_result and "tool_call_id" in message):
            return _BLOCK_TYPES[kind], f'it has a "{kind}" block'
        if kind == "document" and "data" in mapping(block, "document"):
            return _COHERE, 'a block has "document"'
        if not kind and (key := next((key for key in block if key in _UNTYPED_TOOL_BLOCKS), None)):
            return _UNTYPED_TOOL_BLOCKS[key], f'a block has "{key}"'
    if blocks and "role" in message and not is_result and not any("type" in block for block in blocks):
        is_bedrock = any(len(block) == 1 and block.keys() <= _BEDROCK_BLOCKS for block in blocks)
        return _BEDROCK if is_bedrock else _UNKNOWN, 'its blocks have no "type"'
    return None
