"""Write a log's view as a valid OpenAI chat request."""

import json
import re
from collections.abc import Iterable

from backscroll.formats.fields import to_json
from backscroll.formats.origins import QUOTED_RESULT
from backscroll.history.events import Content, Kind, Message, Origin, Part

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
            writer.add_other(content.origin, parts)
    return writer.messages


class _Writer:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._turn: Message | None = None  # the assistant message that is still being added to
        self._waiting: dict[str, list[Message]] = {}  # result messages not yet filled in, by call id

    def add_assistant(self, parts: list[Part]) -> None:
        for part in parts:
            if part.kind is Kind.CALL and part.call_id:
                self._add_call(part)
            elif (text := part.labelled()).strip():
                turn = self._open_turn()
                turn["content"] = f"{turn['content']}\n\n{text}" if turn["content"] else text

    def add_other(self, origin: Origin, parts: list[Part]) -> None:
        texts = []
        answer: Message | None = None
        for part in parts:
            if part.kind is Kind.RESULT and self._waiting.get(part.call_id):
                answer = self._waiting[part.call_id].pop(0)
                answer["content"] = part.text if part.text.strip() else NO_OUTPUT
                self._turn = None
            elif part.kind is Kind.MEDIA and answer:
                answer["content"] = f"{answer['content']}\n{part.labelled()}".removeprefix(f"{NO_OUTPUT}\n")
            else:
                texts.append(_quoted(part.text) if part.kind is Kind.RESULT else part.labelled())
                answer = None
        if (text := "\n".join(texts)).strip():
            self.messages.append({"role": "system" if origin is Origin.SYSTEM else "user", "content": text})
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


def _quoted(text: str) -> str:
    return "\n> ".join([QUOTED_RESULT, *(text or NO_OUTPUT).split("\n")])
