"""OpenCode's database, which holds all of its sessions.

The file has the user's credentials too. It is opened read-only, and SQLite is told to refuse any other table than the
three that hold conversations.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.base import Follower, Format, Labels
from backscroll.formats.fields import mapping, objects, require_content, require_role, seconds, string
from backscroll.formats.origins import attribute
from backscroll.formats.wire.blocks import read_blocks, tool_message
from backscroll.history.events import Content, Entry, Kind, Message, Origin
from backscroll.sqlite_uri import sqlite_uri

# The plugin has these two as well.
OWN_SUMMARY = "Backscroll compacted this conversation."  # opens a copy of our checkpoint in the host's log
SUMMARY_TITLE = "Backscroll summary"  # of the passing sessions in which we call a model

_TABLES = ("session", "message", "part")
_ID_BITS = 20  # a frame is a message's time, and this many bits of a checksum of the event's id
_ALL_SESSIONS = "SELECT * FROM session ORDER BY time_created, id"
_STAMPS = """
    SELECT m.id, m.time_created, m.time_updated, count(p.id), max(p.time_updated)
    FROM message m LEFT JOIN part p ON p.message_id = m.id
    WHERE m.session_id = ? GROUP BY m.id ORDER BY m.time_created, m.id
"""


class OpenCode(Format):
    name = "opencode"
    host = "OpenCode"

    def recognises(self, row: Message) -> bool:
        return False  # its rows are in no file of JSON

    def read(self, message: Message) -> Content:
        role = require_role(message)
        if role == "toolResult":
            return attribute("tool", tool_message(message))
        if role == "summary":
            return Content(Origin.HOST, tuple(read_blocks(message.get("content"))))
        if not (blocks := objects(message, "content")):
            return attribute(role, read_blocks(require_content(message)))
        parts = [
            part._replace(kind=Kind.REMINDER) if block.get("synthetic") and part.kind is Kind.TEXT else part
            for block in blocks
            for part in read_blocks(block)
        ]
        return attribute(role, parts)

    def follower(self, log: Path, session: str) -> Follower:
        return Conversation(log, session)

    def message_at(self, log: Path, session: str, frame: int) -> Message | None:
        with _reading(log) as db:
            at = "SELECT id, time_created FROM message WHERE session_id = ? AND time_created = ?"
            logged = [_logged(db, *row) for row in db.execute(at, (session, frame >> _ID_BITS)).fetchall()]
        return next((entry.message for one in logged for entry in one.entries if entry.frame == frame), None)


class Session(NamedTuple):
    id: str
    parent: str | None
    labels: Labels
    metadata: Message
    undone_from: str  # the first message of an undo that can still be redone
    row: Message


class _Logged(NamedTuple):
    """One of the host's messages. A reply holds its tools' results, so it is several events."""

    info: Message
    entries: list[Entry]
    tail_start: str  # of a compaction, which this message asks for

    @property
    def is_unfinished(self) -> bool:
        return self.info.get("role") == "assistant" and "completed" not in mapping(self.info, "time")


class Conversation(Follower):
    """Only the messages that have changed are read again."""

    def __init__(self, log: Path, session: str) -> None:
        self._log, self._session, self._labels = log, session, Labels()
        self._known: dict[tuple[Any, ...], _Logged] = {}

    def labels(self) -> Labels:
        return self._labels

    def branch(self, tip: str | None = None, unwritten: Sequence[Message] = ()) -> Sequence[Entry]:
        with _reading(self._log) as db:
            if not (session := next(_sessions(db, self._session), None)):
                raise InvalidInput(f"{self._log}: OpenCode no longer has the session {self._session}")
            stamps = db.execute(_STAMPS, (session.id,)).fetchall()
            found = {stamp: self._known.get(stamp) or _logged(db, *stamp[:2]) for stamp in stamps}
        self._known = {stamp: one for stamp, one in found.items() if not one.is_unfinished}
        self._labels = session.labels
        return _branch({stamp[0]: one for stamp, one in found.items()}, session.undone_from)


def _branch(messages: dict[str, _Logged], undone_from: str) -> list[Entry]:
    # An earlier reply that never finished was cut off by a crash, and the host sends what there is of it.
    last_reply = next((one for one in reversed(messages.values()) if one.info.get("role") == "assistant"), None)
    entries: list[Entry] = []
    starts: dict[str, int] = {}
    for id, one in messages.items():
        if id == undone_from:
            break
        starts[id] = len(entries)
        if one is last_reply and one.is_unfinished:
            continue
        for entry in one.entries:
            if entry.summary and (asked := messages.get(string(one.info, "parentID"))):
                tail = entries[starts.get(asked.tail_start, len(entries)) :]
                entry = replace(entry, keeps=sum(kept.summary is None for kept in tail))
            entries.append(entry)
    return entries


def is_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                return file.read(16) == b"SQLite format 3\0"
    return False


def sessions_in(log: Path) -> list[Session]:
    """Return the user's sessions, oldest first, so that a subagent follows its parent."""
    with _reading(log) as db:
        return [session for session in _sessions(db) if session.labels.title != SUMMARY_TITLE]


def messages_in(log: Path, session: str) -> list[Message]:
    """Return the host's own account of each message, without its parts."""
    with _reading(log) as db:
        rows = db.execute("SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id", (session,))
        return [_object(data) | {"id": id} for id, data in rows]


def usage_rows(log: Path, session: str) -> Iterator[Message]:
    """Yield each reply's time, model and usage, spelt as pi's log has them."""
    for info in messages_in(log, session):
        cache = mapping(tokens := mapping(info, "tokens"), "cache")
        usage = {"input": tokens.get("input"), "cacheRead": cache.get("read"), "cacheWrite": cache.get("write")}
        reply = {"model": info.get("modelID"), "usage": usage}
        yield {"timestamp": mapping(info, "time").get("created"), "message": reply}


@contextmanager
def _reading(log: Path) -> Iterator[sqlite3.Connection]:
    def authorize(action: int, table: str | None, *_: object) -> int:
        return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and table not in _TABLES else sqlite3.SQLITE_OK

    try:
        with closing(sqlite3.connect(sqlite_uri(log, "mode=ro"), uri=True)) as db:
            db.text_factory = lambda text: text.decode(errors="replace")
            db.set_authorizer(authorize)
            db.execute("BEGIN")
            yield db
    except (sqlite3.Error, ValueError, RecursionError) as error:
        raise InvalidInput(f"{log}: cannot be read as OpenCode's database: {error}") from None


def _sessions(db: sqlite3.Connection, only: str | None = None) -> Iterator[Session]:
    rows = db.execute("SELECT * FROM session WHERE id = ?", [only]) if only else db.execute(_ALL_SESSIONS)
    names = [column[0] for column in rows.description]
    for values in rows.fetchall():
        row = dict(zip(names, values, strict=True))
        undo, labels = _object(row.get("revert")), Labels(string(row, "title"), string(row, "directory"))
        undone_from = "" if "partID" in undo else string(undo, "messageID")
        yield Session(string(row, "id"), row.get("parent_id"), labels, _object(row.get("metadata")), undone_from, row)


def _object(text: str | None) -> Message:
    return value if isinstance(value := json.loads(text or "{}"), dict) else {}


def _logged(db: sqlite3.Connection, id: str, time: int) -> _Logged:
    info = _object(db.execute("SELECT data FROM message WHERE id = ?", (id,)).fetchone()[0])
    rows = db.execute("SELECT id, data FROM part WHERE message_id = ? ORDER BY id", (id,))
    parts = [_object(data) | {"id": part} for part, data in rows]
    entries = []
    for event in _events(id, info, parts):
        event["timestamp"] = event.get("timestamp") or time
        frame = time << _ID_BITS | zlib.crc32(event["id"].encode()) % (1 << _ID_BITS)
        summary = event["content"] if event["role"] == "summary" else None
        entries.append(Entry(event, summary=summary, frame=frame, time=seconds(event, "timestamp")))
    return _Logged(info, entries, next(filter(None, (string(part, "tail_start_id") for part in parts)), ""))


def _events(id: str, info: Message, parts: list[Message]) -> Iterator[Message]:
    """Yield what the model is sent of a message."""
    role, error = string(info, "role"), mapping(info, "error")
    if role == "assistant" and info.get("summary"):
        text = "\n\n".join(string(part, "text") for part in parts if part.get("type") == "text").strip()
        if text and info.get("finish") and not error and not text.startswith(OWN_SUMMARY):
            yield {"id": id, "role": "summary", "content": text}
        return
    blocks = [block for part in parts if (block := _block(part))]
    has_acted = any(block["type"] != "thinking" for block in blocks)
    if blocks and (not error or (error.get("name") == "MessageAbortedError" and has_acted)):
        yield {"id": id, "role": role, "content": blocks}
        yield from (_result(part) for part in parts if part.get("type") == "tool")


def _block(part: Message) -> Message | None:
    match part.get("type"), string(part, "text"):
        case "text", text if text and not part.get("ignored"):
            return {"type": "text", "text": text} | ({"synthetic": True} if part.get("synthetic") else {})
        case "reasoning", text if text:
            return {"type": "thinking", "thinking": text}
        case "tool", _:
            call = {"id": string(part, "callID"), "name": string(part, "tool")}
            return {"type": "toolCall", **call, "arguments": mapping(mapping(part, "state"), "input")}
        case "subtask", _:
            return {"type": "text", "text": "The following tool was executed by the user", "synthetic": True}
        case "file", _ if part.get("mime") not in ("text/plain", "application/x-directory"):  # those come as text
            kind = "image" if string(part, "mime").startswith("image/") else "file"
            return {
                "type": kind,
                "mimeType": string(part, "mime"),
                "filename": string(part, "filename"),
                "url": string(part, "url"),
            }
    return None


def _result(part: Message) -> Message:
    state = mapping(part, "state")
    is_done, noted = state.get("status") == "completed", mapping(state, "metadata")
    so_far = string(noted, "output") if noted.get("interrupted") else ""
    text = (
        string(state, "output") if is_done else so_far or string(state, "error") or "[Tool execution was interrupted]"
    )
    media = filter(None, map(_block, objects(state, "attachments")))
    return {
        "id": part["id"],
        "role": "toolResult",
        "timestamp": mapping(state, "time").get("end"),
        "toolCallId": string(part, "callID"),
        "toolName": string(part, "tool"),
        "content": [{"type": "text", "text": text}, *media],
        "isError": not is_done or bool(noted.get("exit")),  # a command that fails still completes
    }
