"""A tool with `defer_loading` can be called only while the request holds a search that loaded it.

Anthropic's search returns a `tool_reference` for each tool, and the provider puts in the definition from the
request's tools. An OpenAI Responses `tool_search_output` holds the definitions themselves. So a view is weighed with
the definitions that it loads, and a search that was compacted is repeated ahead of the checkpoint.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from backscroll.formats.base import WireFormat
from backscroll.formats.fields import mapping, objects, string
from backscroll.formats.own_text import ACKNOWLEDGEMENT, STILL_LOADED
from backscroll.history.events import Event, Kind, Message
from backscroll.history.tokens import estimate_json
from backscroll.history.view import View
from backscroll.store.events import EventRow, State
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey
from backscroll.view.rules import own_event

_MOST_OF_ROOM = 0.25
_MOST_BETWEEN = 256  # events from a search's call to its result

_HOSTED_RESULT = "tool_search_tool_result"
_LANGCHAIN_RESULT = "server_tool_result"


class Load(NamedTuple):
    """A search's result: a message, an item or a block."""

    result: Message
    tools: list[Message]  # references or definitions
    is_block: bool  # the result is only a part of its message

    @property
    def call_id(self) -> str:
        return string(self.result, "tool_use_id", "tool_call_id", "call_id")


@dataclass(frozen=True)
class _Searched:
    """Which events hold a search, among those up to `read_to`."""

    read_to: int = -1
    seqs: tuple[int, ...] = ()


_SEARCHED = StateKey("tool searches", _Searched, _Searched())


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
        self.unsaved: tuple[int, _Searched] | None = None  # with the id of the session that it is about

    def added_to(self, view: View, deferred: Mapping[str, Message], room: int) -> View:
        """The view, weighed with the definitions that it loads, and with a turn that repeats compacted searches.

        Like the pins after it, that turn is never compacted. It takes a bounded share of `room`.
        """
        if not isinstance(format := self._store.format, WireFormat):
            return view
        if searches := self._repeated(view, deferred, int(room * _MOST_OF_ROOM)):
            turn = (_priced(own_event(message, format), deferred) for message in _loading_messages(searches))
            view = replace(view, pinned=(*view.pinned, *turn))
        if deferred:
            live = tuple(_priced(event, deferred) for event in view.live)
            added = sum(priced.tokens - event.tokens for priced, event in zip(live, view.live, strict=True))
            view = replace(view, live=live, live_tokens=view.live_tokens + added)
        return view

    def save(self) -> None:
        """Store which events hold a search, so that no other is read for this again."""
        if self.unsaved and self.unsaved[0] == self._store.row().id:
            self._store.put(_SEARCHED, self.unsaved[1])
        self.unsaved = None

    def _repeated(self, view: View, deferred: Mapping[str, Message], room: int) -> list[tuple[Message, Load]]:
        """The tools that the agent has called, the latest first, and then the rest of what it last found."""
        if not view.roots or not (searches := self._under(view).searches):
            return []
        last_called = self._covered.last_called | _called_unloaded(view)
        found = {
            frozenset(_names_of(tool)) or string(tool, "server_label"): (at, tool)
            for at, (_, load) in enumerate(searches)
            for tool in load.tools
        }

        def last_use(tool: Message) -> int:
            return max((last_called.get(name, -1) for name in _names_of(tool)), default=0)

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
        if (key := (store.row().id, view.roots)) != self._key:
            rows = [row for row in store.events.among(self._search_seqs(last)).values() if row.state != State.RETRACTED]
            searches = [search for row in sorted(rows) for search in self._searches_in(row)]
            later = store.events.between(min(rows).seq, last) if rows else ()
            called = {name: row.seq for row in later if row.state != State.RETRACTED for name in row.tools.split()}
            self._key, self._covered = key, _Covered(searches, called)
        return self._covered

    def _search_seqs(self, last: int) -> list[int]:
        """The seqs up to `last` that hold a search. Retracted events count too, since they may return."""
        store = self._store
        known = store.get(_SEARCHED)
        seqs = known.seqs
        if known.read_to < last:
            rows = list(store.events.between(known.read_to + 1, last))
            messages = zip(rows, store.each_message(rows), strict=True)
            seqs += tuple(row.seq for row, message in messages if _loads_in(message))
            self.unsaved = store.row().id, _Searched(last, seqs)
        return [seq for seq in seqs if seq <= last]

    def _searches_in(self, row: EventRow) -> Iterator[tuple[Message, Load]]:
        store = self._store
        for load in _loads_in(store.message(row)):
            earlier = islice(store.events.between(last=row.seq, newest_first=True), _MOST_BETWEEN)
            calls = (_call_of(load, store.message(one)) for one in earlier if one.state != State.RETRACTED)
            if call := next(filter(None, calls), None):
                yield call, load


def _called_unloaded(view: View) -> dict[str, int]:
    """The tools that the live tail calls without having loaded them itself."""
    loaded: set[str] = set()
    called: dict[str, int] = {}
    for event in view.live:
        loaded.update(name for load in _loads_in(event.message) for tool in load.tools for name in _names_of(tool))
        called |= {part.tool: event.seq for part in event.parts if part.kind is Kind.CALL and part.tool not in loaded}
    return called


def _priced(event: Event, deferred: Mapping[str, Message]) -> Event:
    names = (string(tool, "tool_name") for load in _loads_in(event.message) for tool in load.tools)
    cost = sum(estimate_json(deferred.get(name)) for name in names if name)
    return replace(event, tokens=event.tokens + cost) if cost else event


def split_deferred(tools: Any) -> tuple[Any, dict[str, Message]]:
    """The definitions that the model is always sent, and the others by name."""
    if not isinstance(tools, list | tuple):
        return tools, {}
    sent, deferred = [], {}
    for tool in tools:
        if not isinstance(tool, dict):
            sent.append(tool)
        elif (fields := tool | mapping(tool, "function")).get("defer_loading"):
            deferred[string(fields, "name")] = tool
        elif tool.get("type") == "namespace":
            sent.append(tool | {"tools": split_deferred(tool.get("tools"))[0]})
        else:
            sent.append(tool)
    return sent, deferred


def _loads_in(message: Message) -> list[Load]:
    results = map(_native, (message, *objects(message, "content")))
    return [Load(result, tools, result is not message) for result in results if (tools := _tools_of(result))]


def _names_of(tool: Message) -> set[str]:
    """The names by which a loaded tool is called. A namespace has several, and an MCP server's are not known."""
    return {string(one, "tool_name", "name") for one in objects(tool, "tools") or [tool]} - {""}


def _call_of(load: Load, message: Message) -> Message | None:
    """The search's call, if this message made it: an item or a block."""
    calls = map(_native, _with_ids([message, *objects(message, "tool_calls"), *objects(message, "content")]))
    if load.result.get("type") == "tool_search_output":
        searches = (call for call in calls if call.get("type") == "tool_search_call")
        return next((call for call in searches if string(call, "call_id") == load.call_id), None)
    return next((call for call in calls if call.get("id") == load.call_id), None)


def _loading_messages(searches: Sequence[tuple[Message, Load]]) -> list[Message]:
    """A whole turn that repeats these searches, each given with its call, and nothing else of their messages."""
    messages: list[Message] = [{"role": "user", "content": STILL_LOADED}]
    hosted: list[Message] = []
    for call, (result, tools, is_block) in searches:
        if result.get("type") == "tool_search_output":
            items = [_bare(call, "id"), _bare(result, "id") | {"tools": tools}]  # an id ties it to its reasoning
            (hosted if is_block else messages).extend(items)
        elif result.get("type") == _HOSTED_RESULT:
            hosted += [_bare(call), _bare(result) | {"content": result["content"] | {"tool_references": tools}}]
        elif "role" in result:
            messages += [{"role": "assistant", "content": None, "tool_calls": [call]}, result | {"content": tools}]
        else:
            answer = _bare(result) | {"content": tools}
            messages += [{"role": "assistant", "content": [_bare(call)]}, {"role": "user", "content": [answer]}]
    closing = [*hosted, {"type": "text", "text": ACKNOWLEDGEMENT}] if hosted else ACKNOWLEDGEMENT
    return [*messages, {"role": "assistant", "content": closing}]


def _tools_of(result: Message) -> list[Message]:
    if result.get("type") == "tool_search_output":
        return objects(result, "tools")
    if result.get("type") == _HOSTED_RESULT:
        listed = objects(mapping(result, "content"), "tool_references")
    else:
        listed = objects(result, "content") if string(result, "tool_use_id", "tool_call_id") else []
    return [_bare(block) for block in listed if block.get("type") == "tool_reference"]


def _bare(block: Message, *keys: str) -> Message:
    """The block without a cache breakpoint, of which a request may have few, or the program that made the call."""
    return {key: value for key, value in block.items() if key not in ("cache_control", "caller", *keys)}


def _with_ids(blocks: list[Message]) -> Iterator[Message]:
    """A hosted call that came through LangChain has no id, which its result then gives."""
    for block, after in zip(blocks, [*blocks[1:], {}], strict=False):
        yield {"id": after.get("tool_call_id")} | block if after.get("type") == _LANGCHAIN_RESULT else block


def _native(block: Message) -> Message:
    """LangChain has blocks of its own for a hosted search, and takes each provider's too."""
    match block:
        case {"type": "server_tool_call", "name": "tool_search", "args": arguments}:
            return {"type": "tool_search_call", "arguments": arguments, "execution": "server", "status": "completed"}
        case {"type": "server_tool_result", "output": {"tools": tools}, "extras": {"name": "tool_search"}}:
            return {"type": "tool_search_output", "tools": tools, "execution": "server", "status": "completed"}
        case {"type": "server_tool_call", "id": id, "name": name, "args": arguments}:
            return {"type": "server_tool_use", "id": id, "name": name, "input": arguments}
        case {"type": "server_tool_result", "tool_call_id": id, "output": {"tool_references": _} as found}:
            return {"type": _HOSTED_RESULT, "tool_use_id": id, "content": found}
    return block
