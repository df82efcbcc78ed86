"""Where a view may be cut without making it an invalid request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from backscroll.history.events import Event, Kind, Origin, Part


@dataclass
class Pairing:
    """How calls and results match up, by position in a list of events."""

    answered_at: dict[int, int] = field(default_factory=dict)  # a calling event -> its last result
    needed_until: dict[int, int] = field(default_factory=dict)  # a deferred call or a reference -> its last dependant
    unanswered: dict[int, list[str]] = field(default_factory=dict)
    strays: dict[int, list[int]] = field(default_factory=dict)  # an event -> which of its results answer no call
    closed_at: int = 0  # no call before this position can still be answered
    is_open: bool = False  # a later result may belong to a deferred call, or to a reference

    @property
    def is_whole(self) -> bool:
        return not self.strays and not self.unanswered

    @property
    def is_settled(self) -> bool:
        """Whether later events can be paired without looking back at these."""
        return self.is_whole and not self.is_open


def pair(events: Sequence[Event], *, strict: bool = False, start: int = 0) -> Pairing:
    """Match calls with results. With `strict`, as for a provider, a call goes unanswered once anyone else speaks."""
    walk = _Walk(events, strict)
    for at in range(start, len(events)):
        walk.step(at)
    return walk.finish()


class _Walk:
    def __init__(self, events: Sequence[Event], strict: bool) -> None:
        self._events, self._strict, self._pairing = events, strict, Pairing()
        self._waiting: dict[str, list[int]] = {}  # a list, because some hosts use one id many times
        self._deferred: dict[str, list[int]] = {}
        self._called_at: dict[str, int] = {}  # deferred calls, answered or not
        self._references: list[int] = []  # those of the newest reply that has any, until the user speaks
        self._user_at = self._result_at = -1

    def step(self, at: int) -> None:
        event = self._events[at]
        if event.content.is_reference:
            self._note_reference(at)
        results = [part for part in event.linked_parts if part.kind is Kind.RESULT and part.must_pair]
        if strays := [index for index, part in enumerate(results) if not self._answer(part, at)]:
            self._pairing.strays[at] = strays
        # A message of strays alone can be shown later. One that also holds a valid result cannot.
        if self._strict and self._waiting and (0 < len(strays) < len(results) if results else self._ends_wait(at)):
            self._abandon()
            self._pairing.closed_at = at
        if results:
            self._result_at = at
        if event.origin is Origin.USER:
            self._user_at, self._references = at, []
        for part in event.linked_parts:
            self._note(part, at)

    def finish(self) -> Pairing:
        self._abandon()
        running = [at for callers in self._deferred.values() for at in callers]
        # The result may be in the next reply. A call from before the user last spoke would hold the view for ever.
        self._pairing.needed_until.update((at, len(self._events) - 1) for at in running if at > self._user_at)
        self._pairing.is_open = bool(running or self._references)
        return self._pairing

    def _note(self, part: Part, at: int) -> None:
        if part.needs in self._called_at:
            self._pairing.needed_until[self._called_at[part.needs]] = at
        if part.kind is Kind.CALL and part.call_id:
            (self._deferred if part.deferred else self._waiting).setdefault(part.call_id, []).append(at)
            if part.deferred:
                self._called_at[part.call_id] = at
        elif part.deferred and self._deferred.get(part.call_id):
            self._answer(part, at)

    def _note_reference(self, at: int) -> None:
        for callers in self._waiting.values():
            self._pairing.needed_until.update(dict.fromkeys(callers, at))  # it may be their result
        if self._references and self._references[-1] < self._result_at:
            self._references = []
        self._references.append(at)

    def _answer(self, result: Part, at: int) -> bool:
        if callers := self._waiting.get(result.call_id):
            self._pairing.answered_at[callers.pop()] = at
            if not callers:
                del self._waiting[result.call_id]
        elif callers := self._deferred.get(result.call_id):
            self._pairing.needed_until[callers.pop()] = at
        elif self._references:
            self._pairing.needed_until[self._references[0]] = at
        else:
            return False
        return True

    def _ends_wait(self, at: int) -> bool:
        content = self._events[at].content
        goes_on = content.origin is self._events[at - 1].origin is Origin.ASSISTANT and not content.starts_reply
        return not (goes_on or content.interjects)

    def _abandon(self) -> None:
        last_reference = self._references[-1] if self._references else -1
        for call, callers in self._waiting.items():
            for at in callers:
                if at > last_reference:
                    self._pairing.unanswered.setdefault(at, []).append(call)
        self._waiting.clear()


def answered_calls(events: Sequence[Event]) -> Iterator[tuple[Event, Part, Event]]:
    """Each call that a request shows with its result, between the events that hold the two."""
    strays = pair(events, strict=True).strays
    waiting: dict[str, tuple[Event, Part]] = {}
    for at, event in enumerate(events):
        for part in event.linked_parts:
            if part.kind is Kind.CALL and event.calls.count(part.call_id) == 1:
                waiting[part.call_id] = event, part
            elif (call := waiting.pop(part.call_id, None)) and part.kind is Kind.RESULT and at not in strays:
                yield *call, event


def same_reply(before: Event, after: Event) -> bool:
    """Whether two events are items of one model reply.

    The Responses API refuses a reasoning item without the item that followed it, and the reverse.
    """
    if not (_may_be_reply(before) and _may_be_reply(after)):
        return False
    if before.content.is_reference or after.content.is_reference or after.calls:
        return True
    is_deferred_item = after.content.interjects and any(part.deferred for part in after.parts)
    return is_deferred_item or all(part.kind is Kind.REASONING for part in before.parts)


def _may_be_reply(event: Event) -> bool:
    return event.origin is Origin.ASSISTANT or event.content.is_reference


def groups(events: Sequence[Event]) -> list[list[Event]]:
    """The smallest runs of events that keep every call with its results, and with all else that needs it."""
    pairing = pair(events)
    runs: list[list[Event]] = []
    open_until = -1
    for at, event in enumerate(events):
        if at > open_until and not (at and (same_reply(events[at - 1], event) or _answers_with_no_id(runs[-1], event))):
            runs.append([])
        runs[-1].append(event)
        open_until = max(open_until, pairing.answered_at.get(at, at), pairing.needed_until.get(at, at))
    return runs


def _answers_with_no_id(run: Sequence[Event], event: Event) -> bool:
    """Ollama, and OpenAI's older functions, tie a result to its call by their order alone."""
    is_result = event.origin is Origin.TOOL and not event.linked_parts
    return is_result and any(part.kind is Kind.CALL and not part.call_id for part in run[0].parts)


def newest_turn(runs: Sequence[Sequence[Event]]) -> int:
    """The first of the groups that the model has yet to answer: the last, with a host's notes after it."""
    at = len(runs) - 1
    while at > 0 and runs[at][0].origin in (Origin.HOST, Origin.SYSTEM) and len(runs) - at < 8:
        at -= 1
    return max(at, 0)
