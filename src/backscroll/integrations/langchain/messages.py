"""LangChain's messages as the engine reads them, and a view as LangChain's messages again."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, cast

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)
from pydantic_core import to_jsonable_python

from backscroll import Recalled
from backscroll.formats.fields import objects, string
from backscroll.formats.own_text import NEW_TURN
from backscroll.history.events import RECALL_TOOL
from backscroll.integrations.shared import MOVED_MEDIA, sources
from backscroll.view.rules.thinking import may_bind_thinking, signature_of, without_thinking

Json = dict[str, Any]

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "system": "system"}
_CALL_BLOCKS = ("tool_call", "tool_call_chunk", "invalid_tool_call", "tool_use", "function_call")


def to_records(messages: Sequence[BaseMessage]) -> list[Json]:
    """Chat messages that hold what the model reads, and nothing that varies from run to run, such as an id."""
    return [_record(message) for message in messages]


def from_view(view: Sequence[Json], messages: Sequence[AnyMessage], records: Sequence[Json]) -> list[AnyMessage]:
    """The original objects, but for what the view has shortened or added."""
    reply = next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)
    needs_new_turn = reply is None or _may_be_claudes(reply)
    sent = [
        _rebuilt(shown) if at is None else _as_shown(messages[at], records[at], shown)
        for shown, at in zip(view, sources(view, records), strict=True)
        if at is not None or needs_new_turn or shown["content"] != NEW_TURN
    ]
    same = next((at for at, (a, b) in enumerate(zip(sent, messages, strict=False)) if a is not b), len(sent))
    return [*sent[:same], *map(_uncited, sent[same:])]


def recall_content(reply: Recalled) -> str | list[Json]:
    """The content of the tool message that answers a call of `lcm_recall`."""
    media = [
        {"base64": one.base64, "mime_type": one.media_type}
        | ({"type": "image"} if one.is_image else {"type": "file", "filename": one.filename})
        for one in reply.attachments
    ]
    return [{"type": "text", "text": reply.text}, *media] if media else reply.text


def with_recalled_media_moved(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Send what recall gave back in a message after the results, since Chat Completions takes only text from a tool."""
    sent: list[AnyMessage] = []
    for _, run in groupby(messages, lambda message: isinstance(message, ToolMessage)):
        moved: list[str | Json] = []
        for message in run:
            is_recall = isinstance(message, ToolMessage) and message.name == RECALL_TOOL
            blocks = message.content if is_recall and isinstance(message.content, list) else []
            media = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
            sent.append(message.model_copy(update={"content": str(message.text)}) if media else message)
            moved += media
        if moved:
            sent.append(HumanMessage([{"type": "text", "text": MOVED_MEDIA}, *moved]))
    return sent


def _uncited(message: AnyMessage) -> AnyMessage:
    """Anthropic's citations count sources that the view may have lost, and no record has them to be checked."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return message
    is_anthropics = message.response_metadata.get("model_provider") == "anthropic"
    keys = ("citations", "annotations") if is_anthropics else ("citations",)
    content = [b if isinstance(b, str) else {k: v for k, v in b.items() if k not in keys} for b in message.content]
    return message if content == message.content else message.model_copy(update={"content": content})


def _record(message: BaseMessage) -> Json:
    role = message.role if isinstance(message, ChatMessage) else message.type
    record: Json = {"role": _ROLES.get(role, role), "content": _content(message)}
    if isinstance(message, ToolMessage):
        record |= {"role": "tool", "tool_call_id": message.tool_call_id, "status": message.status}
    elif isinstance(message, AIMessage):
        if calls := [*message.tool_calls, *message.invalid_tool_calls]:
            record["tool_calls"] = [{"id": c["id"], "name": c["name"], "args": _plain(c["args"])} for c in calls]
        if reasoning := message.additional_kwargs.get("reasoning_content"):
            record["reasoning_content"] = reasoning
    return record


def _content(message: BaseMessage) -> str | list[Json]:
    if isinstance(message.content, str):
        return message.content
    blocks = [block for standard in message.content_blocks if (block := _block(dict(standard)))]
    match blocks:
        case []:
            return ""
        case [{"type": "text", "text": str(text)}]:
            return text
    return blocks


def _block(block: Json) -> Json | None:
    match block:
        case {"type": "non_standard", "value": dict(value)}:
            return _block(value)
        case {"type": kind} if kind in _CALL_BLOCKS:  # `tool_calls` has them too
            return None
        case {"type": "text", "text": text}:
            return {"type": "text", "text": text}
        case {"type": "text-plain", "text": text}:
            return {"type": "document", "source": {"type": "text", "data": text}}
        case {"type": "text-plain" | "media"}:
            block = block | {"type": "file"}
    # LangChain makes up a block's id each time that it translates one.
    return {key: _plain(value) for key, value in block.items() if key not in ("id", "index")}


def _plain(value: Any) -> Any:
    """As JSON holds it: some providers take raw bytes."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return json.loads(json.dumps(value), parse_constant=str)
    return value if isinstance(value, str) else to_jsonable_python(value, bytes_mode="base64", fallback=str)


def _rebuilt(shown: Json) -> AnyMessage:
    """From the record alone, which lacks what a provider needs to take reasoning back."""
    content = shown["content"] or ""
    if isinstance(content, list):
        content = [_standard(block) for block in content if not _is_reasoning(block)]
    calls = [call if isinstance(call["args"], dict) else call | {"args": {}} for call in shown.get("tool_calls", ())]
    fields: Json = {key: shown[key] for key in ("role", "tool_call_id", "status") if key in shown}
    fields |= {"content": content} | ({"tool_calls": calls} if calls else {})
    return cast(AnyMessage, convert_to_messages([fields])[0])


def _standard(block: Json) -> Json:
    match block:
        case {"type": "document", "source": {"type": "text", "data": text}}:
            return {"type": "text-plain", "text": text, "mime_type": "text/plain"}
    return block


def _is_reasoning(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in (
        "reasoning",
        "reasoning_content",
        "thinking",
        "redacted_thinking",
    )


def _may_be_claudes(reply: BaseMessage) -> bool:
    """Other models' signed reasoning is stored alike, but never goes stale, and some require it back."""
    about = reply.response_metadata
    return may_bind_thinking(about.get("model_name") or about.get("model") or "")


def _as_shown(message: AnyMessage, record: Json, shown: Json) -> AnyMessage:
    if shown == record:
        return message
    if not isinstance(message, AIMessage) and _shape(record) != _shape(shown):  # stubs took the place of blocks
        return message.model_copy(update={"content": _rebuilt(shown).content})
    if signature_of(record) and not signature_of(shown):
        record = without_thinking(record)
        if _may_be_claudes(message):
            rest = [block for block in message.content if not _is_reasoning(block)]
            message = message.model_copy(update={"content": rest or record["content"] or ""})
    return _folded(message, record, shown)


def _shape(record: Json) -> list[str]:
    return [string(block, "type") for block in objects(record, "content")]


def _folded(message: AnyMessage, record: Json, shown: Json) -> AnyMessage:
    """A copy with the folded strings put in, so that it keeps its provider's own shape."""
    shorter = dict(_differences(record, shown))
    calls = zip(objects(record, "tool_calls"), objects(shown, "tool_calls"), strict=True)
    fewer = {call["id"]: call["args"] for whole, call in calls if call != whole}

    def swap(value: Any) -> Any:
        match value:
            case str():
                return shorter.get(value, value)
            case list():
                return [swap(item) for item in value]
            # A provider may be sent any of the copies that a message has of a call.
            case {"type": "function_call", "call_id": str(id)} if id in fewer:
                return value | {"arguments": json.dumps(fewer[id])}
            case {"id": str(id), "function": dict(function)} if id in fewer:
                return value | {"function": function | {"arguments": json.dumps(fewer[id])}}
            case {"id": str(id)} if id in fewer:
                rest = {key: item for key, item in value.items() if key != "partial_json"}
                return rest | {key: fewer[id] for key in ("args", "input") if key in value}
            case {"type": kind} if kind in _CALL_BLOCKS:
                return value
            case dict():
                return {key: swap(item) for key, item in value.items()}
        return value

    fields = ("content", "additional_kwargs", "tool_calls", "invalid_tool_calls")
    return message.model_copy(update={name: swap(value) for name, value in message if name in fields})


def _differences(whole: Any, folded: Any) -> Iterator[tuple[str, str]]:
    if isinstance(whole, dict) and isinstance(folded, dict):
        for key, value in whole.items():
            yield from _differences(value, folded.get(key))
    elif isinstance(whole, list) and isinstance(folded, list):
        for pair in zip(whole, folded, strict=False):
            yield from _differences(*pair)
    elif isinstance(whole, str) and isinstance(folded, str) and whole != folded:
        yield whole, folded
