"""Signed thinking is sent only after the very messages that it was written after.

Current Claude models refuse a block unless the system prompt, tools and messages before it are as they were. Older
ones think only in a tool loop whose first message opens with a block, and some providers refuse any other loop.
Gateways and frameworks carry the blocks in chat messages too.

A prefix is a hash of all that is sent up to a point. A new block is taken to answer the last request that we
wrote, and its prefix is stored. From then on it is shown exactly when the request has that prefix.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from backscroll.formats.fields import mapping, objects, string
from backscroll.formats.own_text import ACKNOWLEDGEMENT, NEW_TURN, NO_THINKING
from backscroll.history.events import Event, Kind, Message, Origin
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey
from backscroll.view.rules import Request, is_original, own_event
from backscroll.view.rules.alternation import acknowledgement, speaker_of

_REMEMBERED = 100  # beyond what the request holds, for a conversation that returns to an earlier state

_FIELDS = ("content", "thinking_blocks", "reasoning_details")  # Anthropic's and LangChain's; LiteLLM's; OpenRouter's
# These write blocks of the same shape, which are tied to nothing and which some of them require back.
_OTHER_FAMILIES = ("deepseek", "gemini", "glm", "gpt", "kimi", "minimax", "qwen")


def content_hash(value: Any) -> str:
    """A hash that is the same for two values that the provider reads alike, wherever their cache breakpoints are."""
    return _hashed(json.dumps(_unmarked(value), sort_keys=True, default=str))


@dataclasses.dataclass
class _Bindings:
    """What a session stores about its signed thinking. The first three fields describe the last request."""

    opening: str = ""  # the prefix after its tools and system prompt
    prefix: str = ""  # a prefix of it, after which it showed the record unchanged
    from_seq: int = dataclasses.field(default=0, compare=False)  # where its reply can be
    blocks: dict[str, str] = dataclasses.field(default_factory=dict)  # each signed message's prefix, by signature
    new_turns: list[str] = dataclasses.field(default_factory=list)  # the prefixes that `NEW_TURN` follows


class _Marks(NamedTuple):
    hash: str
    signature: str  # shortened; "" if the message has no signed thinking


_BINDINGS = StateKey("thinking", _Bindings, _Bindings())


class BoundThinking:
    """Its methods run inside the caller's transaction."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._marks: dict[bytes, _Marks] = {}  # of the last request's events, by hash
        self._unsigned: _Bindings | None = None  # those of the last request, if no model has thought yet
        self.unsaved: _Bindings | None = None

    def apply(self, events: list[Event], request: Request) -> list[Event]:
        if not (request.format.carries_signed_thinking and may_bind_thinking(request.model)):
            self._unsigned = None
            return events
        last = self._store.get(_BINDINGS)
        marks = [self._marks.get(event.hash) or _marks_of(event.message) for event in events]
        self._marks = {event.hash: mark for event, mark in zip(events, marks, strict=True) if event.hash}
        walk = _Walk(request, last)
        walk.write(events, marks)
        now = walk.bindings(request.next_seq)
        self.unsaved = None if now == last else now
        has_history = any(event.origin is not Origin.SYSTEM for event in events)
        self._unsigned = now if has_history and not now.blocks else None
        return walk.events

    def allows_append(self, added: Sequence[Event], last: Request, request: Request) -> bool:
        return (
            self._unsigned is not None
            and (last.beside, last.model) == (request.beside, request.model)
            and all(is_original(event) and not signature_of(event.message) for event in added)
            and self._unsigned == self._store.get(_BINDINGS)
        )

    def save(self) -> None:
        """Store what the last request has bound, before it is sent."""
        if self.unsaved:
            self._store.put(_BINDINGS, self.unsaved)
            self.unsaved = None


class _Walk:
    """One pass over a request, from its start."""

    def __init__(self, request: Request, last: _Bindings) -> None:
        self._request, self._format, self._last = request, request.format, last
        self.events: list[Event] = []
        self._prefix = self._opening = self._last_change = request.beside
        self._continues_last = False  # so far, it is the last request and then the record unchanged
        self._blocks: dict[str, str] = {}
        self._new_turns = list(last.new_turns)
        self._stripped: set[int] = set()
        self._is_new_turn_open = False

    def write(self, events: Sequence[Event], marks: Sequence[_Marks]) -> None:
        start = next((at for at, event in enumerate(events) if event.origin is not Origin.SYSTEM), len(events))
        for event, mark in zip(events[:start], marks, strict=False):
            self._add(event, mark.hash)
        self._opening = self._last_change = self._prefix
        # A history that we never sent is the app's own, and was signed as it stands.
        is_unsent = all(event.seq >= self._last.from_seq for event in events[start : start + 1])
        self._continues_last = self._prefix == self._last.prefix or (
            is_unsent and self._last.opening in ("", self._opening)
        )
        for at, (event, mark) in enumerate(zip(events[start:], marks[start:], strict=True), start):
            self._keep_turns(event)
            if mark.signature and self._bind(event, mark.signature) != self._prefix:
                self._stripped.add(event.seq)
                shown = own_event(without_thinking(event.message), self._format, event.seq)
                self._add(shown, f"{mark.hash} stripped")
            else:
                self._add(event, mark.hash)
            # If someone else spoke before the model answered it, that opens the turn instead.
            if self._prefix in self._new_turns and all(e.origin is Origin.ASSISTANT for e in events[at + 1 : at + 2]):
                self._add_new_turn()
        if self._has_cut_turn():
            self._new_turns.append(self._prefix)
            self._add_new_turn()

    def bindings(self, next_seq: int) -> _Bindings:
        others = [item for item in self._last.blocks.items() if item[0] not in self._blocks]
        blocks = dict(others[-_REMEMBERED:]) | self._blocks
        # Until a model thinks, an ordinary turn changes nothing here, and so writes nothing.
        prefix = self._prefix if blocks else self._last_change
        return _Bindings(self._opening, prefix, next_seq, blocks, self._new_turns[-_REMEMBERED:])

    def _bind(self, event: Event, signature: str) -> str:
        """The prefix under which the event was signed; "" if that is not known."""
        if (prefix := self._last.blocks.get(signature)) is None:
            is_reply = event.seq >= self._last.from_seq
            prefix = (self._prefix if self._continues_last else self._last.prefix) if is_reply else ""
        self._blocks.setdefault(signature, prefix)
        return prefix

    def _add(self, event: Event, mark: str) -> None:
        self.events.append(event)
        self._prefix = _hashed(self._prefix + mark)
        if not is_original(event):
            self._last_change, self._continues_last = self._prefix, False
        self._continues_last |= self._prefix == self._last.prefix

    def _add_new_turn(self) -> None:
        self._add(own_event(self._format.user_message(NEW_TURN), self._format), NEW_TURN)
        self._is_new_turn_open = True

    def _keep_turns(self, event: Event) -> None:
        """Calls are no answer to `NEW_TURN`, so a later message of ours would give the user a second turn."""
        if self._is_new_turn_open and (speaker := speaker_of(event.message)):
            self._is_new_turn_open = False
            if speaker == "user" and event.seq < 0:
                self._add(acknowledgement(self._request), ACKNOWLEDGEMENT)

    def _has_cut_turn(self) -> bool:
        """Whether the model is to go on with a tool loop whose opening thinking we left out or compacted."""
        events, start = self.events, len(self.events)
        if not (self._blocks or self._last.blocks) or not events or events[-1].origin is not Origin.TOOL:
            return False
        while start and events[start - 1].origin in (Origin.ASSISTANT, Origin.TOOL):
            start -= 1
        turn = events[start:]
        calls = {call for event in turn for call in event.calls}
        if calls - {call for event in turn for call in event.results} or _awaits_server_tool([e.message for e in turn]):
            return False
        is_compacted = any(part.kind is Kind.CHECKPOINT for event in events[:start][-1:] for part in event.parts)
        return turn[0].seq in self._stripped or (is_compacted and not signature_of(turn[0].message))


def _marks_of(message: Message) -> _Marks:
    signature = signature_of(message)
    return _Marks(content_hash(message), signature and _hashed(signature))


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _unmarked(item) for key, item in value.items() if key != "cache_control"}
    if not isinstance(value, list | tuple):
        return value
    match items := [_unmarked(item) for item in value]:
        case [{"type": "text", "text": text, **rest}] if not rest:  # a breakpoint turns a string into a block
            return text
    return items


def _hashed(text: str) -> str:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


def may_bind_thinking(model: str) -> bool:
    """Whether the model may tie its thinking to what came before. One whose name is not known may."""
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


def _awaits_server_tool(turn: Sequence[Message]) -> bool:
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
