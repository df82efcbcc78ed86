"""Leaving out of a request the signed thinking that was written after other messages than now precede it.

A prefix is a digest of all that is sent up to a point. A new block is taken to answer the last request that we
wrote, and its prefix is stored. From then on it is shown exactly when the request has that prefix.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from backscroll.formats.base import WireFormat
from backscroll.formats.own_text import ACKNOWLEDGEMENT, NEW_TURN
from backscroll.formats.wire.alternation import speaker_of
from backscroll.formats.wire.signed_thinking import awaits_server_tool, signature_of, without_thinking
from backscroll.history.events import Event, Kind, Message, Origin
from backscroll.store.session import SessionStore
from backscroll.view.rendering import is_original, own_event

_FACT = "thinking"
_REMEMBERED = 100  # beyond what the request holds, for a conversation that returns to an earlier state


def digest(value: Any) -> str:
    """The same for two values that the provider reads alike, wherever their cache breakpoints are."""
    return _hashed(json.dumps(_unmarked(value), sort_keys=True, default=str))


@dataclass
class _Bindings:
    """What is stored. The first three describe the last request."""

    opening: str = ""  # the prefix after its tools and system prompt
    prefix: str = ""  # a prefix of it, after which it showed the record unchanged
    from_seq: int = field(default=0, compare=False)  # where its reply can be
    blocks: dict[str, str] = field(default_factory=dict)  # the prefix of each signed message, by its signature
    new_turns: list[str] = field(default_factory=list)  # the prefixes that `NEW_TURN` follows


class _Marks(NamedTuple):
    digest: str
    signature: str  # shortened; "" if the message has no signed thinking


class ThinkingFilter:
    """Its methods run inside the caller's transaction."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._marks: dict[bytes, _Marks] = {}  # of the last request's events, by hash
        self._unsaved: _Bindings | None = None
        self._unsigned: tuple[str, Sequence[Event], _Bindings] | None = None  # the last request, if none thought

    def apply(self, events: Sequence[Event], beside: str, next_seq: int) -> list[Event]:
        """The request that is about to be sent. `beside` is the digest of its tools and system prompt."""
        store, known = self._store, self._marks
        assert isinstance(store.format, WireFormat)
        last = _Bindings(**store.facts.get(_FACT, {}))
        if self._only_adds_unsigned(events, beside, last):
            self._unsigned, self._unsaved = (beside, events, last), None
            return list(events)
        marks = [known.get(event.hash) or _marks_of(event.message) for event in events]
        self._marks = {event.hash: mark for event, mark in zip(events, marks, strict=True) if event.hash}
        request = _Request(store.format, last, beside)
        request.write(events, marks)
        now = request.bindings(next_seq)
        self._unsaved = None if now == last else now
        has_history = any(event.origin is not Origin.SYSTEM for event in events)
        self._unsigned = (beside, events, now) if has_history and not now.blocks else None
        return request.events

    def _only_adds_unsigned(self, events: Sequence[Event], beside: str, last: _Bindings) -> bool:
        """Whether this is an ordinary turn of a model that has never thought, which binds nothing."""
        if self._unsigned is None:
            return False
        old_beside, old, bindings = self._unsigned
        return (
            (old_beside, bindings) == (beside, last)
            and len(events) >= len(old)
            and all(a is b or (a.message == b.message and a.hash == b.hash) for a, b in zip(old, events, strict=False))
            and all(is_original(event) and not signature_of(event.message) for event in events[len(old) :])
        )

    @property
    def has_unsaved(self) -> bool:
        return self._unsaved is not None and not self._store.db.is_read_only

    def save(self) -> None:
        """Store what the last request has bound, before it is sent."""
        if self._unsaved:
            self._store.facts.set(_FACT, asdict(self._unsaved))
            self._unsaved = None


class _Request:
    """One pass over a request, from its start."""

    def __init__(self, format: WireFormat, last: _Bindings, beside: str) -> None:
        self._format, self._last = format, last
        self.events: list[Event] = []
        self._prefix = self._opening = self._last_change = beside
        self._continues_last = False  # so far, it is the last request and then the record unchanged
        self._blocks: dict[str, str] = {}
        self._new_turns = list(last.new_turns)
        self._stripped: set[int] = set()
        self._is_new_turn_open = False

    def write(self, events: Sequence[Event], marks: Sequence[_Marks]) -> None:
        start = next((at for at, event in enumerate(events) if event.origin is not Origin.SYSTEM), len(events))
        for event, mark in zip(events[:start], marks, strict=False):
            self._add(event, mark.digest)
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
                self._add(shown, f"{mark.digest} stripped")
            else:
                self._add(event, mark.digest)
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
                self._add(own_event(self._format.assistant_message(ACKNOWLEDGEMENT), self._format), ACKNOWLEDGEMENT)

    def _has_cut_turn(self) -> bool:
        """Whether the model is to go on with a tool loop whose opening thinking we left out or compacted."""
        events, start = self.events, len(self.events)
        if not (self._blocks or self._last.blocks) or not events or events[-1].origin is not Origin.TOOL:
            return False
        while start and events[start - 1].origin in (Origin.ASSISTANT, Origin.TOOL):
            start -= 1
        turn = events[start:]
        calls = {call for event in turn for call in event.calls}
        if calls - {call for event in turn for call in event.results} or awaits_server_tool([e.message for e in turn]):
            return False
        is_compacted = any(part.kind is Kind.CHECKPOINT for event in events[:start][-1:] for part in event.parts)
        return turn[0].seq in self._stripped or (is_compacted and not signature_of(turn[0].message))


def _marks_of(message: Message) -> _Marks:
    signature = signature_of(message)
    return _Marks(digest(message), signature and _hashed(signature))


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
