"""The session logs of the pi coding agent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.base import Follower, Fork, Format, Labels, LogEntry, Memo, NeedsWholeLog
from backscroll.formats.encoding import message_hash
from backscroll.formats.fields import mapping, objects, require_content, require_object, string
from backscroll.formats.logs.frames import read_frames, rows_at
from backscroll.formats.logs.row_tree import RowTree
from backscroll.formats.origins import attribute
from backscroll.formats.wire.blocks import read_blocks, readable_json, tool_message
from backscroll.history.events import Content, Entry, Message, Origin, Part

_SEEN = ("message", "custom_message", "branch_summary")


class _Outline(NamedTuple):
    """What a later compaction needs to know of a row."""

    id: str
    parent: str
    is_header: bool
    is_user: bool
    was_seen: bool

    @classmethod
    def of(cls, row: Message) -> "_Outline":
        is_user = mapping(row, "message").get("role") == "user"
        return cls(string(row, "id"), string(row, "parentId"), _is_header(row), is_user, _was_seen(row))


class Pi(Format):
    name = host = "pi"

    def recognises(self, row: Message) -> bool:
        return row.get("type") == "message" and bool(mapping(row, "message"))

    def read(self, message: Message) -> Content:
        if message.get("type") != "message" and not (_is_edit(message) and "message" in message):
            return Content(Origin.HOST, tuple(_injected(message)))
        body = require_object(message, "message")
        match role := string(body, "role"):
            case "user" | "assistant" | "system":
                return attribute(role, read_blocks(require_content(body)))
            case "toolResult":
                return attribute("tool", tool_message(body))
            case "":
                raise InvalidInput('the message has no "role"')
            case _:
                return Content(Origin.HOST, tuple(_injected(body)))

    def entries(self, rows: Iterable[Message], memo: Memo | None = None) -> Iterator[Entry]:
        earlier: list[_Outline] = []
        if memo and any(row.get("type") == "compaction" or _is_edit(row) for row in rows):
            raise NeedsWholeLog
        undone = _left_branches(rows, {} if memo is None else memo)
        edits = _Edits(rows)
        for number, row in enumerate(rows):
            if edit := edits.read(row, is_undone=number in undone):
                yield edit
            if number in undone:
                if _was_seen(row) or row.get("type") == "compaction":
                    yield Entry(row, is_undone=True)
                continue
            if row.get("type") == "compaction":
                kept = earlier[_first_kept(row, earlier) :]
                keeps = sum(outline.was_seen and outline.id not in edits.omitted for outline in kept)
                yield Entry(row, summary=string(row, "summary"), keeps=keeps)
            elif _was_seen(row):
                yield Entry(row)
            earlier.append(_Outline.of(row))

    def time_of(self, message: Message) -> float | None:
        return super().time_of(message) or super().time_of(mapping(message, "message"))

    def labels(self, rows: Iterable[Message]) -> Labels:
        title = project = ""
        for row in rows:
            if _is_header(row):
                title, project = title or string(row, "title"), project or string(row, "cwd")
            elif row.get("type") == "session_info":
                title = string(row, "name")
        return Labels(title, project)

    def session_id(self, rows: Iterable[Message]) -> str | None:
        first = next(iter(rows), {})
        return (string(first, "id") or None) if _is_header(first) else None

    def fork(self, rows: Iterable[Message], log: Path) -> Fork | None:
        header = next(iter(rows), {})
        source = PureWindowsPath(string(header, "parentSession", "branchedFrom")).stem.partition("_")[2]
        own = self.session_id([header])
        return Fork(own, source) if own and source else None

    def entry_id(self, message: Message) -> str:
        return string(message, "targetId" if _is_edit(message) else "id")

    def follower(self, log: Path, session: str) -> Follower:
        return _PiFollower(log)

    def message_at(self, log: Path, session: str, frame: int) -> Message | None:
        if (row := next(iter(rows_at(log, frame)), None)) is None or not _is_edit(row):
            return row
        rows = (one for frame in read_frames(log) for one in frame.rows)
        target = next((one for one in rows if one.get("id") == row.get("targetId")), None)
        return target and _as_edited(target, row)


class _PiFollower(Follower):
    """The path to one row of a log that pi is writing, as pi would send it with no extension."""

    def __init__(self, log: Path) -> None:
        self._log, self._file, self._end = log, 0, 0
        self._rows: dict[str, Entry] = {}
        self._naming: list[Message] = []  # the rows that give the title and the project
        self._tip, self._branch = "", list[Entry]()

    def branch(self, tip: str | None, unwritten: Sequence[Message]) -> Sequence[Entry]:
        self._read_on()
        tip = next(reversed(self._rows), "") if tip is None else tip
        new = list(self._path(tip, until=self._tip).values())[::-1]
        parent = string(new[0].message, "parentId") if new else tip
        if parent == self._tip and all(entry.message.get("type") == "message" for entry in new):  # as on most turns
            self._branch = [*self._branch, *(entry for entry in new if _is_sent(entry.message))]
        else:
            self._branch = self._events(self._path(tip))
        self._tip = tip if tip in self._rows else ""
        return self._branch

    def labels(self) -> Labels:
        return Pi().labels(self._naming)

    def _path(self, id: str, until: str = "") -> dict[str, Entry]:
        """The rows that lead to this one, the newest first."""
        path: dict[str, Entry] = {}
        while id != until and id not in path and (entry := self._rows.get(id)):
            path[id] = entry
            id = string(entry.message, "parentId")
        return path

    @staticmethod
    def _events(path: dict[str, Entry]) -> list[Entry]:
        events: dict[str, Entry] = {}
        for id, entry in reversed(path.items()):
            row = entry.message
            if row.get("type") == "message":
                if _is_sent(row):
                    events[id] = entry
            elif _is_our_copy(row):
                continue
            elif row.get("type") == "compaction":
                earlier = list(reversed(path))
                kept = dropwhile(string(row, "firstKeptEntryId").__ne__, earlier[: earlier.index(id)])
                keeps = sum(one in events and events[one].summary is None for one in kept)
                events[id] = replace(entry, summary=string(row, "summary"), keeps=keeps)
            elif _is_edit(row) and (target := string(row, "targetId")) in events:
                if row.get("replacement"):
                    events[target] = replace(entry, message=_as_edited(path[target].message, row))
                else:
                    del events[target]
            elif _was_seen(row):
                events[id] = entry
        return list(events.values())

    def _read_on(self) -> None:
        if not self._log.exists():  # pi writes nothing before the first message
            return
        if (status := self._log.stat()).st_ino != self._file or status.st_size < self._end:
            self._file, self._end, self._rows, self._naming = status.st_ino, 0, {}, []
            self._tip, self._branch = "", []
        for frame in read_frames(self._log, self._end):
            self._end = frame.end
            self._naming += (row for row in frame.rows if row.get("type") in ("session", "session_info"))
            self._rows.update((string(row, "id"), Entry(row, frame=frame.offset)) for row in frame.rows)


def _is_sent(row: Message) -> bool:
    """The system prompt is counted beside the events, and pi sends no reply that broke off."""
    body = mapping(row, "message")
    return _was_seen(row) and body.get("role") != "system" and body.get("stopReason") not in ("error", "aborted")


def _is_our_copy(row: Message) -> bool:
    """Whether the extension wrote it, so that pi can go on without the engine."""
    return any(
        "backscroll" in one for one in (mapping(row, "details"), *objects(mapping(row, "replacement"), "content"))
    )


def _as_edited(target: Message, edit: Message) -> Message:
    """A replacement has no role, and names no call."""
    body = mapping(target, "message") or {"role": "custom"}
    return edit | {"message": body | {"content": mapping(edit, "replacement").get("content")}}


class _Edits:
    """A `context_edit` gives an earlier message other content in the view, or takes it out."""

    def __init__(self, rows: Iterable[Message]) -> None:
        self._wanted = {string(row, "targetId") for row in rows if _is_edit(row)}
        self._targets: dict[str, Message] = {}
        self._shown: dict[str, bytes] = {}  # the hash of the row that now stands for each target
        self.omitted: set[str] = set()

    def read(self, row: Message, *, is_undone: bool) -> Entry | None:
        if _was_seen(row) and (id := string(row, "id")) in self._wanted:
            self._targets[id], self._shown[id] = row, message_hash(row)
        if not _is_edit(row) or (target := string(row, "targetId")) not in self._targets:
            return None
        if replacement := mapping(row, "replacement"):
            row = _as_edited(self._targets[target], row)
        if is_undone:
            return Entry(row, is_undone=True)
        shown, self._shown[target] = self._shown[target], message_hash(row)
        if not replacement:
            self.omitted.add(target)
        return LogEntry(row, edits=shown, omits=not replacement)


def _is_edit(row: Message) -> bool:
    return row.get("type") == "context_edit"


def _is_header(row: Message) -> bool:
    return row.get("type") == "session"


def _was_seen(row: Message) -> bool:
    return row.get("type") in _SEEN and not mapping(row, "message").get("excludeFromContext")


def _left_branches(rows: Iterable[Message], memo: Memo) -> set[int]:
    """The conversation is the path that leads to the last row. The oldest logs have no ids, and are one path."""
    tree = RowTree(memo.get("ends"))
    for number, row in enumerate(rows):
        parent = "targetId" if row.get("type") == "leaf" else "parentId"  # a leaf row only moves to another branch
        if not _is_header(row):
            tree.add(number, string(row, "id"), string(row, parent), is_root=row.get(parent, "") is None)
            memo["ends"] = [string(row, "id")]
    return tree.undone(tree.last)


def _injected(body: Message) -> list[Part]:
    """A summary, an extension's message, or a shell command that the user ran beside the agent."""
    if body.get("role") == "bashExecution":
        status = f"\n[exit code {code}]" if (code := body.get("exitCode")) else ""
        return read_blocks(f"$ {string(body, 'command')}\n{string(body, 'output')}{status}")
    if "summary" in body or "content" in body:
        return read_blocks(body.get("summary", body.get("content")))
    return readable_json(body)


def _first_kept(compaction: Message, earlier: Sequence[_Outline]) -> int:
    """The index of the first row that a compaction left in the view."""
    if wanted := string(compaction, "firstKeptEntryId"):
        # An export lacks the bookkeeping rows. If the id was one of theirs, its child stands in.
        for key in ("id", "parent"):
            for index in reversed(range(len(earlier))):
                if getattr(earlier[index], key) == wanted:
                    return index
    stated = compaction.get("firstKeptEntryIndex")
    if not isinstance(stated, int) or stated < 0:
        return len(earlier)
    if earlier and earlier[0].is_header:
        return stated
    # In an export the index is too high by the rows left out. Logs that use one cut at a user turn.
    return next((index for index in reversed(range(min(stated, len(earlier)))) if earlier[index].is_user), 0)
