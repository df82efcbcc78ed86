"""A run's messages as a session's entries, and a view of those as messages again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from pydantic_ai import messages as ai

from backscroll.formats.own_text import NEW_TURN
from backscroll.integrations.pydantic_ai.parts import Json, blocks_of, folded, is_spoken, rebuilt, system_text
from backscroll.integrations.shared import sources
from backscroll.view.rules.thinking import may_bind_thinking

# A response, or one part of a request; and the request that it came from, if any.
_Piece = tuple[ai.ModelResponse | ai.ModelRequestPart, ai.ModelRequest | None]


class MessageHistory:
    """One entry for each response, and for each spoken part of a request, since requests get merged between runs.

    System prompts and the framework's own records are not entries: they may be rewritten on any run.
    They are counted beside the view, and always sent.
    """

    def __init__(self, messages: Sequence[ai.ModelMessage], *, sending: bool) -> None:
        # The next run will repair its history in this way. Calls left open by a run may yet be answered.
        asking = sending and isinstance(messages[-1], ai.ModelRequest)
        messages = ai.repair_messages(messages, repair_last_response=asking)
        self._newest = messages[-1] if messages else None
        self._pieces = [piece for message in messages for piece in _pieces_of(message)]
        self._places: list[int] = []  # each entry's piece
        self.entries: list[Json] = []
        self.system: list[str] = []
        for at, (piece, request) in enumerate(self._pieces):
            if isinstance(piece, ai.ModelResponse):
                self._add("assistant", [block for part in piece.parts for block in blocks_of(part)], at)
            elif is_spoken(piece):
                self._add("user", blocks_of(piece), at)
            elif self._is_sent(piece, request):
                self.system.append(system_text(piece))

    def messages_of(self, view: Sequence[Json]) -> list[ai.ModelMessage]:
        """The original parts, but for what the view has compacted, shortened or added."""
        found = sources(view, self.entries)
        first = next((self._places[at] for at in found if at is not None), len(self._pieces))
        done = 0 if found[:1] == [0] else first
        sent: list[_Piece] = [(part, None) for part in self._standing(self._pieces[:done])]
        tools: dict[str, str] = {}
        needs_new_turn = True
        for shown, at in zip(view, found, strict=True):
            if at is None:
                if needs_new_turn or shown["content"] != NEW_TURN:
                    sent += _pieces_of(rebuilt(shown, tools), is_own=False)
                continue
            place = self._places[at]
            piece, request = self._pieces[place]
            if isinstance(piece, ai.ModelResponse):
                tools |= {call.tool_call_id: call.tool_name for call in piece.tool_calls}
                needs_new_turn = _is_claudes(piece)
            sent += _unspoken(self._pieces[done:place])
            sent.append((piece if shown == self.entries[at] else _as_shown(piece, shown["content"]), request))
            done = place + 1
        return list(_messages([*sent, *_unspoken(self._pieces[done:])]))

    def _add(self, role: str, blocks: list[Json], at: int) -> None:
        self.entries.append({"role": role, "content": blocks})
        self._places.append(at)

    def _is_sent(self, part: ai.ModelRequestPart, request: ai.ModelRequest | None) -> bool:
        return getattr(part, "scope", None) != "request" or request is self._newest

    def _standing(self, compacted: list[_Piece]) -> Iterator[ai.ModelRequestPart]:
        """What outlives its turn. Pydantic AI offers a deferred tool only if the request shows that it was loaded."""
        loads: dict[str, str] = {}
        for piece, request in compacted:
            if isinstance(piece, ai.ModelResponse):
                calls = [part for part in piece.parts if isinstance(part, ai.LoadCapabilityCallPart)]
                loads = {call.tool_call_id: call.capability_id for call in calls if call.capability_id}
            elif isinstance(piece, ai.ToolReturnPart) and piece.outcome != "success":
                continue
            elif isinstance(piece, ai.ToolSearchReturnPart):
                yield ai.ToolAvailabilityDeltaPart(tools_added=[tool["name"] for tool in piece.discovered_tools])
            elif isinstance(piece, ai.LoadCapabilityReturnPart) and piece.tool_call_id in loads:
                yield ai.CapabilityLoadDeltaPart(loaded=[loads[piece.tool_call_id]])
            elif not is_spoken(piece) and self._is_sent(piece, request):
                yield piece


def _pieces_of(message: ai.ModelMessage, *, is_own: bool = True) -> list[_Piece]:
    if isinstance(message, ai.ModelResponse):
        return [(message, None)]
    return [(part, message if is_own else None) for part in message.parts]


def _unspoken(pieces: list[_Piece]) -> list[_Piece]:
    return [(part, of) for part, of in pieces if not (isinstance(part, ai.ModelResponse) or is_spoken(part))]


def _messages(pieces: list[_Piece]) -> Iterator[ai.ModelMessage]:
    for (is_response, _), run in groupby(pieces, lambda piece: (isinstance(piece[0], ai.ModelResponse), id(piece[1]))):
        parts: Any
        parts, (request, *_) = zip(*run, strict=True)
        yield from parts if is_response else [replace(request or ai.ModelRequest([]), parts=list(parts))]


def _as_shown(piece: Any, content: list[Json] | str) -> Any:
    """A response's `content` may lack its signed thinking, and is a text if there was nothing else."""
    if isinstance(content, str):
        return replace(piece, parts=[ai.TextPart(content)]) if _is_claudes(piece) else piece
    if not isinstance(piece, ai.ModelResponse):
        return folded(piece, content)
    blocks, is_stripped = iter(content), len(content) < len(piece.parts)
    parts: list[ai.ModelResponsePart] = []
    for part in piece.parts:
        if not (is_stripped and isinstance(part, ai.ThinkingPart) and part.signature):
            parts.append(folded(part, [next(blocks)]))
        elif not _is_claudes(piece):
            parts.append(part)
    return replace(piece, parts=parts)


def _is_claudes(response: ai.ModelResponse) -> bool:
    """Other models' signed reasoning is stored alike, but never goes stale, and some require it back."""
    name = response.model_name or ""
    return may_bind_thinking(name) and ("claude" in name or response.provider_name in ("anthropic", "bedrock"))
