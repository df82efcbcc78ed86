"""Where a view may be cut without making it an invalid request."""

from collections.abc import Sequence
from typing import NamedTuple

from backscroll.history.events import Event, Kind, Origin


class Pairing(NamedTuple):
    """How calls and results match up, by position in a list of events."""

    answered_at: dict[int, int]  # a calling event -> its last result
    unanswered: dict[int, list[str]]
    orphans: set[int]  # events with a result that answers no call

    @property
    def is_whole(self) -> bool:
        return not self.orphans and not self.unanswered


def pair(events: Sequence[Event], *, strict: bool = False, start: int = 0) -> Pairing:
    """With `strict`, as a provider sees it: once anyone else has spoken, a call can no longer be answered."""
    pairing = Pairing({}, {}, set())
    waiting: dict[str, list[int]] = {}  # a list, because some hosts use one id many times

    def abandon() -> None:
        for call, callers in waiting.items():
            for at in callers:
                pairing.unanswered.setdefault(at, []).append(call)
        waiting.clear()

    for at, event in enumerate(events[start:], start):
        if event.results:
            if all(waiting.get(call) for call in event.results):
                for call in event.results:
                    if waiting[call]:
                        pairing.answered_at[waiting[call].pop()] = at
            else:
                pairing.orphans.add(at)
        if strict and waiting and (at in pairing.orphans or not (event.results or _may_continue_reply(event))):
            abandon()
        for call in event.calls:
            waiting.setdefault(call, []).append(at)
    abandon()
    return pairing


def _may_continue_reply(event: Event) -> bool:
    return event.origin is Origin.ASSISTANT and not event.content.starts_reply


def same_reply(before: Event, after: Event) -> bool:
    """Whether two events are items of one model reply.

    The Responses API refuses a reasoning item without the item that followed it, and the reverse.
    """
    if before.origin is not Origin.ASSISTANT or after.origin is not Origin.ASSISTANT:
        return False
    return bool(after.calls) or all(part.kind is Kind.REASONING for part in before.parts)


def groups(events: Sequence[Event]) -> list[list[Event]]:
    """The smallest runs of events that keep every call with its results."""
    answered_at = pair(events).answered_at
    runs: list[list[Event]] = []
    open_until = -1
    for at, event in enumerate(events):
        if at > open_until and not (at and same_reply(events[at - 1], event)):
            runs.append([])
        runs[-1].append(event)
        open_until = max(open_until, answered_at.get(at, at))
    return runs


def newest_turn(runs: Sequence[Sequence[Event]]) -> int:
    """The first of the groups that the model has yet to answer: the last, with a host's notes after it."""
    at = len(runs) - 1
    while at > 0 and runs[at][0].origin in (Origin.HOST, Origin.SYSTEM) and len(runs) - at < 8:
        at -= 1
    return max(at, 0)
