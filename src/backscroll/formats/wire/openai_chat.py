"""OpenAI Chat Completions messages, with the fields that compatible servers and agents add.

An agent's log is no request format, so `as_chat` writes its view in this one.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from backscroll.errors import InvalidInput
from backscroll.formats.base import WireFormat
from backscroll.formats.fields import mapping, objects, require_content, require_role, string, to_json
from backscroll.formats.origins import attribute
from backscroll.formats.own_text import quoted_result
from backscroll.formats.wire import blocks
from backscroll.formats.wire.blocks import with_unread
from backscroll.history.events import Content, Kind, Message, Origin, Part
from backscroll.history.quoting import tagged

NO_RESULT = "[No result was recorded for this call]"
NO_OUTPUT = "[No output]"

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


class OpenAIChat(WireFormat):
    name = "openai-chat"
    roles = ("system", "developer", "user", "assistant", "tool", "function")
    carries_signed_thinking = True

    def recognises(self, row: Message) -> bool:
        return "role" in row

    def read(self, message: Message) -> Content:
        role = require_role(message)
        content = require_content(message)
        if role in ("tool", "function"):
            return with_unread(attribute(role, _results(message)), message)
        parts = blocks.read_blocks(content)
        if role == "assistant":
            parts = _reasoning(message) + parts + blocks.read_blocks(message.get("refusal")) + _calls(message)
            if audio := mapping(message, "audio"):
                parts += [blocks.read_media(audio | {"type": "audio"}), *blocks.read_blocks(audio.get("transcript"))]
        return with_unread(attribute(role, parts)._replace(starts_reply=role == "assistant"), message)

    def user_message(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def tool_results(self, calls: Sequence[str], text: str) -> list[Message]:
        return [{"role": "tool", "tool_call_id": call, "content": text} for call in calls]

    def tool_definition(self, name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}


def refuse_chat_calls(message: Message) -> None:
    """Raise `InvalidInput` for chat tool calls, which the other wire formats would overlook."""
    if message.get("tool_calls"):
        raise InvalidInput(f'"tool_calls" belongs to the {OpenAIChat.name} format')


def _reasoning(message: Message) -> list[Part]:
    """Gateways repeat the same reasoning in several fields, so only one is read."""
    if signed := objects(message, "thinking_blocks"):
        return blocks.read_blocks(signed)
    encrypted = "".join(string(detail, "data") for detail in objects(message, "reasoning_details"))
    return blocks.reasoning(string(message, "reasoning_content", "reasoning"), encrypted)


def _calls(message: Message) -> list[Part]:
    calls = objects(message, "tool_calls")
    if (given := message.get("tool_calls")) and calls != given:
        raise InvalidInput('"tool_calls" must be a list of objects')
    if legacy := mapping(message, "function_call"):
        calls.append(legacy)
    parts = []
    for call in calls:
        body = mapping(call, "function", "custom") or call
        arguments = body.get("arguments", body.get("input", body.get("args")))
        parts += blocks.call(string(body, "name"), arguments, string(call, "id"))
    return parts


def _results(message: Message) -> list[Part]:
    # SWE-agent answers all the calls of a step with one message.
    listed = message.get("tool_call_ids")
    ids = [call for call in listed if isinstance(call, str)] if isinstance(listed, list) else []
    first, *others = ids or [string(message, "tool_call_id")]
    failed = bool(message.get("is_error")) or message.get("status") == "error"
    parts = blocks.result(message["content"], first, tool=string(message, "name"), failed=failed)
    return parts + [Part(Kind.RESULT, call_id=call, failed=failed) for call in others]


def as_chat(contents: Iterable[Content]) -> list[Message]:
    """Write contents as a valid chat request. Each call gets its result message at once, to be filled in later."""
    writer = ChatWriter()
    for content in contents:
        writer.add(content)
    return writer.messages


class ChatWriter:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._turn: Message | None = None  # the assistant message that is still being added to
        self._waiting: dict[str, list[Message]] = {}  # result messages not yet filled in, by call id

    def add(self, content: Content) -> None:
        parts = [part for part in content.parts if part.kind is not Kind.REASONING]
        if content.origin is Origin.ASSISTANT:
            self._add_assistant(parts)
        else:
            self._add_other(Content(content.origin, tuple(parts)))

    def _add_assistant(self, parts: list[Part]) -> None:
        for part in parts:
            if part.kind is Kind.CALL and part.must_pair:
                self._add_call(part)
            elif (text := part.labelled()).strip():
                turn = self._open_turn()
                turn["content"] = f"{turn['content']}\n\n{text}" if turn["content"] else text

    def _add_other(self, content: Content) -> None:
        written: list[tuple[Origin, Part]] = []
        answer: Message | None = None
        for origin, part in content.attributed():
            if part.kind is Kind.RESULT and self._waiting.get(part.call_id):
                answer = self._waiting[part.call_id].pop(0)
                answer["content"] = part.text if part.text.strip() else NO_OUTPUT
                self._turn = None
            elif part.kind is Kind.MEDIA and answer:
                answer["content"] = f"{answer['content']}\n{part.labelled()}".removeprefix(f"{NO_OUTPUT}\n")
            else:
                written.append((origin, part))
                answer = None
        # A quoted result has a message to itself, or the words after it would be read as part of it.
        for _, run in groupby(written, key=lambda pair: pair[1].kind is Kind.RESULT):
            parts = tuple(_as_text(origin, part) for origin, part in run)
            if (text := Content(content.origin, parts).text).strip():
                self.messages.append({"role": "system" if content.origin is Origin.SYSTEM else "user", "content": text})
                self._turn = None

    def _open_turn(self) -> Message:
        if self._turn is None:
            self._turn = {"role": "assistant", "content": None}
            self.messages.append(self._turn)
        return self._turn

    def _add_call(self, part: Part) -> None:
        calls = self._open_turn().setdefault("tool_calls", [])
        # Some models reuse ids. Within a message they must differ; across messages the latest is meant.
        repeated = any(call["id"] == part.call_id for call in calls)
        call_id = f"{part.call_id}_{len(calls)}" if repeated else part.call_id
        function = {"name": _NOT_IN_NAMES.sub("_", part.tool) or "tool", "arguments": _arguments(part.text)}
        calls.append({"id": call_id, "type": "function", "function": function})
        answer = {"role": "tool", "tool_call_id": call_id, "content": NO_RESULT}
        self.messages.append(answer)
        self._waiting[part.call_id] = [*self._waiting.get(part.call_id, []), answer] if repeated else [answer]


def _arguments(text: str) -> str:
    """Servers parse the arguments again, and need an object."""
    try:
        if isinstance(json.loads(text), dict):
            return text
    except (ValueError, RecursionError):
        pass
    return to_json({"input": text} if text else {})


def _as_text(origin: Origin, part: Part) -> Part:
    """The part as text for the user role, marked so that only the user's own words read back as the user's."""
    text = quoted_result(part.text or NO_OUTPUT) if part.kind is Kind.RESULT else part.labelled()
    if origin is Origin.HOST and text.strip():
        read = attribute("user", [Part(Kind.TEXT, text)], unseen_tags=False)
        is_imitation = part.kind is not Kind.CHECKPOINT and any(p.kind is Kind.CHECKPOINT for p in read.parts)
        is_imitation |= not part.relays_user and any(p.relays_user for p in read.parts)
        if read.origin is not Origin.HOST or is_imitation:
            text = tagged("system-reminder", f"\n{text}\n")
    return Part(Kind.TEXT, text, continues=part.continues)
