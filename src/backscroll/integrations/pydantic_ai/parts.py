"""Pydantic AI's parts as Anthropic content blocks, with nothing that a JSON round trip or a new run would change."""

import base64
from dataclasses import replace
from typing import Any, TypeVar

from pydantic_ai import messages as ai
from pydantic_core import to_json

Json = dict[str, Any]
Part = ai.ModelRequestPart | ai.ModelResponsePart
P = TypeVar("P", bound=Part)

_SPOKEN = ("user-prompt", "speech", "tool-return", "retry-prompt", "retry-feedback", "compaction")


def is_spoken(part: ai.ModelRequestPart) -> bool:
    """Whether it belongs to the conversation, rather than to the agent's set-up."""
    return part.part_kind in _SPOKEN or isinstance(part, ai.DataCapabilityPart)


def system_text(part: ai.ModelRequestPart) -> str:
    return str(getattr(part, "content", None) or "")


def blocks_of(part: Part) -> list[Json]:
    """A part of a response is always one block."""
    match part:
        case ai.UserPromptPart():
            return [_block(item) for item in _items(part)]
        case ai.TextPart() | ai.FilePart() | ai.SpeechPart():
            return [_block(part.content)]
        case ai.ThinkingPart():
            return [{"type": "thinking", "thinking": part.content, "signature": part.signature}]
        case ai.BaseToolCallPart():
            kind = "tool_use" if isinstance(part, ai.ToolCallPart) else "server_tool_use"
            return [{"type": kind, "id": part.tool_call_id, "name": part.tool_name, "input": part.args_as_dict()}]
        case ai.BaseToolReturnPart():
            kind = "tool_result" if isinstance(part, ai.ToolReturnPart) else f"{part.tool_name}_tool_result"
            content = [_block(item) for item in _items(part)]
            failed = part.outcome != "success"
            return [{"type": kind, "tool_use_id": part.tool_call_id, "content": content, "is_error": failed}]
        case _ if part.part_kind == "retry-prompt" and part.tool_name:
            content = [_block(part.content)]
            return [{"type": "tool_result", "tool_use_id": part.tool_call_id, "content": content, "is_error": True}]
        case _:  # as a document, so that it does not pass for the user's words
            content = [_block(item) for item in _items(part)]
            return [{"type": "document", "source": {"type": "content", "content": content}}]


def folded(part: P, blocks: list[Json]) -> P:
    """The part with the shortened texts of `blocks`. Its media and all else are its own."""
    if blocks == blocks_of(part):
        return part
    first = blocks[0]
    change: Json
    match part:
        case ai.BaseToolCallPart():
            change = {"args": first["input"]}
        case ai.SpeechPart():
            change = {"transcript": first["text"]}
        case ai.NativeToolReturnPart() | ai.ToolSearchReturnPart() | ai.LoadCapabilityReturnPart():
            return part  # the provider, or the framework, takes back only what it wrote
        case _:
            inner = first.get("source", first).get("content", blocks)
            if isinstance(inner, str) or len(inner) != len(_items(part)):  # a cleared result
                items = _contents(inner)
            else:
                items = [block.get("text", item) for item, block in zip(_items(part), inner, strict=True)]
            change = {"content": items[0] if len(items) == 1 else items}
    return replace(part, **change)


def rebuilt(entry: Json, tools: dict[str, str]) -> ai.ModelMessage:
    """From the entry alone, which lacks what a provider needs to take back reasoning or its own tools' calls.

    `tools` has the name of each call so far, and gains those of the entry.
    """
    content = entry["content"]
    blocks = [_block(content)] if isinstance(content, str) else content
    if entry["role"] == "assistant":
        calls = [ai.ToolCallPart(b["name"], b["input"], b["id"]) for b in blocks if b["type"] == "tool_use"]
        tools |= {call.tool_call_id: call.tool_name for call in calls}
        return ai.ModelResponse([*(ai.TextPart(b["text"]) for b in blocks if b["type"] == "text"), *calls])
    parts: list[ai.ModelRequestPart] = []
    for block in blocks:
        if call := block.get("tool_use_id"):
            result = ai.ToolReturnPart(tools.get(call, ""), _sole(_contents(block["content"])), call)
            parts.append(replace(result, outcome="failed") if block.get("is_error") else result)
    if said := _contents([block for block in blocks if "tool_use_id" not in block]):
        parts.append(ai.UserPromptPart(_sole(said)))
    return ai.ModelRequest(parts)


def _sole(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 and isinstance(items[0], str) else items


def _contents(blocks: str | list[Json]) -> list[Any]:
    """The inverse of `_block`. An uploaded file is only named, as its provider is not stored."""
    items: list[Any] = []
    for block in [_block(blocks)] if isinstance(blocks, str) else blocks:
        match block.get("source"):
            case {"type": "content", "content": inner}:
                items += _contents(inner)
            case {"type": "base64", "media_type": kind, "data": data}:
                items.append(ai.BinaryContent(base64.b64decode(data), media_type=kind))
            case {"type": "url", "url": url} if block["type"] == "image":
                items.append(ai.ImageUrl(url))
            case {"url": name} | {"file_id": name}:
                items.append(f"[file: {name}]")
            case _:
                items.append(block["text"])
    return items


def _items(part: Part) -> list[object]:
    if isinstance(part, ai.BaseToolReturnPart):
        return [_as_stored(part).model_response_str(wrap_if_error=False), *part.files]
    content = getattr(part, "content", None) or ""
    if isinstance(part, ai.UserPromptPart | ai.CapabilityPart) and isinstance(content, list | tuple):
        return [item for item in content if not isinstance(item, ai.CachePoint)]
    return [content]


def _as_stored(part: ai.BaseToolReturnPart) -> ai.BaseToolReturnPart:
    """A returned model is sent with its aliases, but comes back from JSON with its field names."""
    if isinstance(part.content, str) or part.files:
        return part
    return replace(part, content=ai.tool_return_ta.dump_python(part.content, mode="json"))


def _block(item: object) -> Json:
    match item:
        case str():
            return {"type": "text", "text": item}
        case ai.TextContent():
            return _block(item.content)
        case ai.BinaryContent():
            source = {"type": "base64", "media_type": item.media_type, "data": item.base64}
            return {"type": "image" if item.is_image else "file", "source": source}
        case ai.FileUrl():
            kind = "image" if isinstance(item, ai.ImageUrl) else "file"
            return {"type": kind, "source": {"type": "url", "url": item.url}}
        case ai.UploadedFile():
            return {"type": "file", "source": {"type": "file", "file_id": item.file_id}}
        case _:
            return _block(to_json(item, fallback=str).decode())
