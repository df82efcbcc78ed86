"""A run's messages as a session's entries, and a view of those as messages again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from pydantic_ai import messages as ai

from backscroll.integrations.pydantic_ai.parts import Json, blocks_of, folded, is_spoken, system_text


class MessageHistory:
    """One entry for each response, and for each spoken part of a request, since requests get merged between runs.

    System prompts and the framework's own records are not entries: they may be rewritten on any run, which
    would retract all that follows. They are counted beside the view, and always sent.
    """

    def __init__(self, messages: Sequence[ai.ModelMessage], *, sending: bool) -> None:
        # The next run will repair its history in this way. Calls left open by a run may yet be answered.
        asking = sending and isinstance(messages[-1], ai.ModelRequest)
        self._messages = ai.repair_messages(messages, repair_last_response=asking)
        self._places: list[tuple[int, int]] = []  # each entry's message, and its part within a request
        self.entries: list[Json] = []
        self.system: list[str] = []
        for at, message in enumerate(self._messages):
            if isinstance(message, ai.ModelResponse):
                self._add("assistant", [block for part in message.parts for block in blocks_of(part)], at, 0)
                continue
            for within, part in enumerate(message.parts):
                if is_spoken(part):
                    self._add("user", blocks_of(part), at, within)
                elif _lasts(part) or message is self._messages[-1]:
                    self.system.append(system_text(part))

    def messages_of(self, view: Sequence[Json]) -> list[ai.ModelMessage]:
        """The original objects, but for what the view has compacted or folded."""
        messages = list(self._messages)
        kept = [entry for entry in view if "index" in entry]
        for entry in kept:
            if entry != self.entries[entry["index"]]:
                at, within = self._places[entry["index"]]
                messages[at] = _with_folds(messages[at], within, entry["content"])
        if not view or "index" in view[0]:
            return messages
        earlier, live = _split(messages, *self._places[kept[0]["index"]]) if kept else (messages, [])
        ours = takewhile(lambda entry: "index" not in entry, view)  # the pins and the checkpoint
        return [ai.ModelRequest([*_standing(earlier), *(ai.UserPromptPart(entry["content"]) for entry in ours)]), *live]

    def _add(self, role: str, blocks: list[Json], at: int, within: int) -> None:
        self.entries.append({"role": role, "content": blocks, "index": len(self.entries)})
        self._places.append((at, within))


def _lasts(part: ai.ModelRequestPart) -> bool:
    return getattr(part, "scope", None) != "request"


def _standing(compacted: list[ai.ModelMessage]) -> Iterator[ai.ModelRequestPart]:
    """What outlives its turn. Pydantic AI offers a deferred tool only if the request shows that it was loaded."""
    loads: dict[str, str] = {}
    for message in compacted:
        if isinstance(message, ai.ModelResponse):
            calls = [part for part in message.parts if isinstance(part, ai.LoadCapabilityCallPart)]
            loads = {call.tool_call_id: call.capability_id for call in calls if call.capability_id}
            continue
        for part in message.parts:
            if isinstance(part, ai.ToolReturnPart) and part.outcome != "success":
                continue
            if isinstance(part, ai.ToolSearchReturnPart):
                yield ai.ToolAvailabilityDeltaPart(tools_added=[tool["name"] for tool in part.discovered_tools])
            elif isinstance(part, ai.LoadCapabilityReturnPart) and part.tool_call_id in loads:
                yield ai.CapabilityLoadDeltaPart(loaded=[loads[part.tool_call_id]])
            elif not is_spoken(part) and _lasts(part):
                yield part


def _split(
    messages: list[ai.ModelMessage], at: int, within: int
) -> tuple[list[ai.ModelMessage], list[ai.ModelMessage]]:
    message = messages[at]
    # The first request is always split, so that its system prompt stays ahead of any pins.
    if isinstance(message, ai.ModelResponse) or (at and not any(map(is_spoken, message.parts[:within]))):
        return messages[:at], messages[at:]
    before, after = replace(message, parts=message.parts[:within]), replace(message, parts=message.parts[within:])
    return [*messages[:at], before], [after, *messages[at + 1 :]]


def _with_folds(message: ai.ModelMessage, within: int, blocks: list[Json]) -> ai.ModelMessage:
    if isinstance(message, ai.ModelResponse):
        return replace(message, parts=[folded(p, [block]) for p, block in zip(message.parts, blocks, strict=True)])
    parts = list(message.parts)
    parts[within] = folded(parts[within], blocks)
    return replace(message, parts=parts)
