"""What loaded tools cost a view, and keeping them loaded once their search is compacted."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from backscroll.formats.base import WireFormat
from backscroll.formats.fields import string
from backscroll.formats.wire.tool_search import Load, call_of, loading_messages, loads_in, names_of
from backscroll.history.events import Event, Kind, Message
from backscroll.history.tokens import estimate_json
from backscroll.history.view import View
from backscroll.store.events import EventRow, State
from backscroll.store.session import SessionStore
from backscroll.view.rendering import own_event

_FACT = "tool searches"
_MOST_OF_ROOM = 0.25
_MOST_BETWEEN = 256  # events from a search's call to its result


class _Covered(NamedTuple):
    """What a checkpoint stands for, as far as it bears on tools."""

    searches: list[tuple[Message, Load]]  # each with its call, oldest first
    last_called: dict[str, int]  # a seq for each tool


class LoadedTools:
    """Its methods run inside the caller's transaction. `deferred` has the definitions with `defer_loading`, by name."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._key: object = None
        self._covered = _Covered([], {})
        self._unsaved: tuple[int, dict[str, object]] | None = None  # with the id of the session that it is about

    def added_to(self, view: View, deferred: Mapping[str, Message], room: int) -> View:
        """The view, weighed with the definitions that it loads, and with a turn that repeats compacted searches.

        Like the pins after it, that turn is never compacted. It takes a bounded share of `room`.
        """
        if not isinstance(format := self._store.format, WireFormat):
            return view
        if searches := self._repeated(view, deferred, int(room * _MOST_OF_ROOM)):
            turn = (_priced(own_event(message, format), deferred) for message in loading_messages(searches))
            view = replace(view, pinned=(*view.pinned, *turn))
        if deferred:
            live = tuple(_priced(event, deferred) for event in view.live)
            added = sum(priced.tokens - event.tokens for priced, event in zip(live, view.live, strict=True))
            view = replace(view, live=live, live_tokens=view.live_tokens + added)
        return view

    @property
    def has_unsaved(self) -> bool:
        return self._unsaved is not None and not self._store.db.is_read_only

    def save(self) -> None:
        """Store which events hold a search, so that no other is read for this again."""
        if self._unsaved and self._unsaved[0] == self._store.id:
            self._store.facts.set(_FACT, self._unsaved[1])
        self._unsaved = None

    def _repeated(self, view: View, deferred: Mapping[str, Message], room: int) -> list[tuple[Message, Load]]:
        """The tools that the agent has called, the latest first, and then the rest of what it last found."""
        if not view.roots or not (searches := self._under(view).searches):
            return []
        last_called = self._covered.last_called | _called_unloaded(view)
        found = {
            frozenset(names_of(tool)) or string(tool, "server_label"): (at, tool)
            for at, (_, load) in enumerate(searches)
            for tool in load.tools
        }

        def last_use(tool: Message) -> int:
            return max((last_called.get(name, -1) for name in names_of(tool)), default=0)

        kept: set[int] = set()
        for at, tool in sorted(found.values(), key=lambda pair: -last_use(pair[1])):
            cost = estimate_json([searches[at][0], tool, deferred.get(string(tool, "tool_name"))])
            if cost <= room and (last_use(tool) >= 0 or at == len(searches) - 1):
                kept.add(id(tool))
                room -= cost
        chosen = ((call, load._replace(tools=[t for t in load.tools if id(t) in kept])) for call, load in searches)
        return [(call, load) for call, load in chosen if load.tools]

    def _under(self, view: View) -> _Covered:
        store, last = self._store, max(root.last_seq for root in view.roots)
        if (key := (store.id, view.roots)) != self._key:
            rows = [row for row in store.events.among(self._search_seqs(last)).values() if row.state != State.RETRACTED]
            searches = [search for row in sorted(rows) for search in self._searches_in(row)]
            later = store.events.between(min(rows).seq, last) if rows else ()
            called = {name: row.seq for row in later if row.state != State.RETRACTED for name in row.tools.split()}
            self._key, self._covered = key, _Covered(searches, called)
        return self._covered

    def _search_seqs(self, last: int) -> list[int]:
        """Retracted events are read too, since they may return."""
        store = self._store
        known = store.facts.get(_FACT, {"read_to": -1, "seqs": []})
        seqs: list[int] = known["seqs"]
        if known["read_to"] < last:
            rows = list(store.events.between(known["read_to"] + 1, last))
            seqs += [row.seq for row, message in zip(rows, store.each_message(rows), strict=True) if loads_in(message)]
            self._unsaved = store.id, {"read_to": last, "seqs": seqs}
        return [seq for seq in seqs if seq <= last]

    def _searches_in(self, row: EventRow) -> Iterator[tuple[Message, Load]]:
        store = self._store
        for load in loads_in(store.message(row)):
            earlier = islice(store.events.between(last=row.seq, newest_first=True), _MOST_BETWEEN)
            calls = (call_of(load, store.message(one)) for one in earlier if one.state != State.RETRACTED)
            if call := next(filter(None, calls), None):
                yield call, load


def _called_unloaded(view: View) -> dict[str, int]:
    """The tools that the live tail calls without having loaded them itself."""
    loaded: set[str] = set()
    called: dict[str, int] = {}
    for event in view.live:
        loaded.update(name for load in loads_in(event.message) for tool in load.tools for name in names_of(tool))
        called |= {part.tool: event.seq for part in event.parts if part.kind is Kind.CALL and part.tool not in loaded}
    return called


def _priced(event: Event, deferred: Mapping[str, Message]) -> Event:
    names = (string(tool, "tool_name") for load in loads_in(event.message) for tool in load.tools)
    cost = sum(estimate_json(deferred.get(name)) for name in names if name)
    return replace(event, tokens=event.tokens + cost) if cost else event
