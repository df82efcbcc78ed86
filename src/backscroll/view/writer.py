"""Writing one session's requests, turn after turn."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from backscroll.formats.base import WireFormat
from backscroll.history.events import Event, Message
from backscroll.history.tokens import estimate_json
from backscroll.history.view import View, weigh
from backscroll.store.session import SessionStore
from backscroll.view.rendering import RULES, opening, render
from backscroll.view.rules import Request
from backscroll.view.rules.loaded_tools import LoadedTools, split_deferred
from backscroll.view.rules.thinking import BoundThinking, content_hash


class Beside(NamedTuple):
    """What a request sends beside its messages: the tools and the system prompt."""

    tokens: int
    hash: str
    deferred: Mapping[str, Message]  # by name, the tools that cost nothing until a search loads them


NOTHING_BESIDE = Beside(0, content_hash([None, None]), {})


class Written(NamedTuple):
    messages: list[Message]  # copies, which the caller may change
    view: View  # with the weight of those messages


class _Output(NamedTuple):
    """What a rule made of a view that had so many live events."""

    events: list[Event]
    live_count: int


class RequestWriter:
    """Keep one for each handle on a session. Its methods run inside the caller's transaction."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._loaded, self._thinking = LoadedTools(store), BoundThinking(store)
        self._last: tuple[Request, list[_Output]] | None = None  # with an output for each rule
        self._beside: tuple[list[Any], Beside] = [None, None], NOTHING_BESIDE

    def beside(self, tools: Any, system: Any) -> Beside:
        """Measure a request's tools and system prompt, which seldom change. This needs no transaction."""
        if (given := [tools or None, system or None]) != self._beside[0]:
            tools, system = kept = json.loads(json.dumps(given, default=str))  # the caller may change theirs
            sent, deferred = split_deferred(tools)
            self._beside = kept, Beside(estimate_json(sent) + estimate_json(system), content_hash(kept), deferred)
        return self._beside[1]

    def with_loaded_tools(self, view: View, beside: Beside, room: int) -> View:
        """The view with the cost of the tools that it loads, and with its compacted searches. Call it before `fit`."""
        return self._loaded.added_to(view, beside.deferred, room)

    def write(self, view: View, beside: Beside, model: str, next_seq: int) -> Written:
        """The request for a view that `fit` gave. If `has_unsaved` is then true, `save` before it is sent."""
        if isinstance(format := self._store.format, WireFormat):
            events = self._apply_rules(Request(view, format, model, beside.hash, next_seq))
        else:
            events = render(view, format)
        added = weigh(events) - view.tokens
        sent = replace(view, live_tokens=view.live_tokens + added) if added else view
        return Written([event.copy_message() for event in events], sent)

    @property
    def has_unsaved(self) -> bool:
        """Whether `save` has anything to store. Asking needs no transaction."""
        return bool(self._thinking.unsaved or self._loaded.unsaved) and not self._store.is_read_only

    def save(self) -> None:
        self._thinking.save()
        self._loaded.save()

    def _apply_rules(self, request: Request) -> list[Event]:
        """Where the view has only grown, each rule's last output is reused, up to the first rule that objects."""
        view, rules = request.view, (*RULES, self._thinking)
        (last, before), self._last = self._last or (request, []), None
        outputs: list[_Output] = []
        if _continues(view, last.view):
            added = view.live[len(last.view.live) :]
            for rule, output in zip(rules, before, strict=False):
                if not rule.allows_append(added, last, request):
                    break
                outputs.append(output)
        start, count = outputs[-1] if outputs else (opening(view, request.format), 0)
        events = [*start, *view.live[count:]]
        for rule in rules[len(outputs) :]:
            events = rule.apply(events, request)
            outputs.append(_Output(events, len(view.live)))
        self._last = request, outputs
        return events


def _continues(view: View, last: View) -> bool:
    return (view.pinned, view.checkpoint, view.live[: len(last.live)]) == (last.pinned, last.checkpoint, last.live)
