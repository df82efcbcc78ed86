"""Write a log's view as a valid OpenAI chat request."""

import json
import re
from collections.abc import Iterable
from itertools import groupby

from backscroll.formats.fields import to_json
from backscroll.formats.origins import attribute
from backscroll.formats.own_text import quoted_result
from backscroll.history.events import Content, Kind, Message, Origin, Part
from backscroll.history.quoting import tagged

NO_RESULT = "[No result was recorded for this call]"
NO_OUTPUT = "[No output]"

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


def as_chat(contents: Iterable[Content]) -> list[Message]:
    """Each call is given its result message at once, and the result fills it in whenever it comes."""
    writer = _Writer()
    for content in contents:
        parts = [part for part in content.parts if part.kind is not Kind.REASONING]
        if content.origin is Origin.ASSISTANT:
            writer.add_assistant(parts)
        else:
            writer.add_other(Content(content.origin, tuple(parts)))
    return writer.messages


class _Writer:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._turn: Message | None = None  # the assistant message that is still being added to
        self._waiting: dict[str, list[Message]] = {}  # result messages not yet filled in, by call id

    def add_assistant(self, parts: list[Part]) -> None:
        for part in parts:
            if part.kind is Kind.CALL and part.must_pair:
                self._add_call(part)
            elif (text := part.labelled()).strip():
                turn = self._open_turn()
                turn["content"] = f"{turn['content']}\n\n{text}" if turn["content"] else text

    def add_other(self, content: Content) -> None:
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
    """Written so that, read again in the user role, only the user's words are the user's."""
    text = quoted_result(part.text or NO_OUTPUT) if part.kind is Kind.RESULT else part.labelled()
    if origin is Origin.HOST and text.strip():
        read = attribute("user", [Part(Kind.TEXT, text)], unseen_tags=False)
        is_imitation = part.kind is not Kind.CHECKPOINT and any(p.kind is Kind.CHECKPOINT for p in read.parts)
        is_imitation |= not part.relays_user and any(p.relays_user for p in read.parts)
        if read.origin is not Origin.HOST or is_imitation:
            text = tagged("system-reminder", f"\n{text}\n")
    return Part(Kind.TEXT, text, continues=part.continues)
