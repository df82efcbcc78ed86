"""What the engine asks of a message or log format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.encoding import encode_message, message_hash
from backscroll.formats.fields import seconds, string
from backscroll.formats.foreign import belongs_to, refuse_foreign
from backscroll.history.events import Content, Entry, Kind, Message

RELAYED = "from_agent"  # added to a row in the user role, where only the rest of its log shows that an agent wrote it
Memo = dict[str, Any]  # JSON, in which a format notes what it needs to go on reading a log where it stopped


class NeedsWholeLog(Exception):
    """A log's new rows may change how its earlier ones are read, so it has to be read from its start."""


class Labels(NamedTuple):
    """What a log says of its session. Either may be empty."""

    title: str = ""
    project: str = ""  # the working folder


class Fork(NamedTuple):
    id: str
    source: str
    first_id: str = ""  # the id on its first message, which may still be that of an earlier session


@dataclass(frozen=True)
class LogEntry(Entry):
    """An entry that may take an earlier one's place in the view, in a log that has no seqs to name it by."""

    edits: bytes | None = None  # the hash of that one's message
    omits: bool = False  # the earlier one leaves the view, and nothing takes its place


class Follower(ABC):
    """Reads one session of a log whose conversation can branch or shrink, again and again while its host writes it."""

    @abstractmethod
    def branch(self, tip: str | None, unwritten: Sequence[Message]) -> Sequence[Entry]:
        """Return the whole conversation that leads to the entry `tip`, or with None to the log's end.

        `unwritten` are rows that the host has yet to write, whose entries have no frame. Return the same message
        objects for as long as they are unchanged, so that they are not hashed again.
        """

    def labels(self) -> Labels:
        """Return the session's title and project, as of the last `branch`."""
        return Labels()


class Format(ABC):
    name: ClassVar[str]
    seq_stride: ClassVar[int] = 1  # about how far apart the seqs of neighbouring events are
    host: ClassVar[str] = "the host"  # who writes such a log, as a message to the user names it

    @abstractmethod
    def recognises(self, row: Message) -> bool:
        """Whether this row marks its file as being in this format."""

    def rules_out(self, row: Message) -> bool:
        """Whether a file with this row is in another format, whatever its other rows are."""
        return False

    @abstractmethod
    def read(self, message: Message) -> Content:
        """Read one entry's message. Raises `InvalidInput` with the cause if it is not one."""

    def check_format(self, message: Message) -> None:
        """Raises `InvalidInput` for a new message in another format, and names it. `read` would misread it."""
        return

    def check_role(self, message: Message) -> None:
        """Like `check_format`, and also for a role that no provider takes, which `read` takes as the host's."""
        return

    def time_of(self, message: Message) -> float | None:
        """In seconds since the epoch, if an entry's message says."""
        return seconds(message, "timestamp", "time", "created_at")

    def whole(self, message: Message, content: Content, log: Path, warnings: list[str]) -> Content | None:
        """Return the message's content with the text that its host kept in a file beside the log, if it did."""
        return None

    def unspilled(self, content: Content) -> Content | None:
        """Return the content with the text that its host cut out and saved at a path that it names, if it did."""
        return None

    def older_files(self, log: Path) -> list[Path]:
        """Return the paths at which the host may have kept this log before it numbered the events anew."""
        return []

    def title_beside(self, log: Path, session_id: str) -> str:
        """Return the title that the host keeps for the session outside its log, if it does."""
        return ""

    def labels(self, rows: Iterable[Message]) -> Labels:
        """Reads `rows` once. They may be any part of a log."""
        return Labels()

    def entries(self, rows: Iterable[Message], memo: Memo | None = None) -> Iterator[Entry]:
        """The rows that the model saw, whole and unchanged. A log's bookkeeping is left out.

        `rows` may be a file that is too large to hold. It can be read again from its start, one pass at a
        time, so a format that must look ahead does so in a pass of its own. Yield an entry as its row is read.

        An empty `memo` is filled in. With a filled one, `rows` are those that the log has gained since, and
        `NeedsWholeLog` is raised unless they only add to it.
        """
        return (Entry(row) for row in rows)

    def session_id(self, rows: Iterable[Message]) -> str | None:
        """The id that the log gives its session."""
        return None

    def parent_id(self, rows: Iterable[Message]) -> str | None:
        """The session that started this one as a subagent. A fork has none: it outlives its source."""
        return None

    def fork(self, rows: Iterable[Message], log: Path) -> Fork | None:
        """Return the session's own id and that of its source, if it began as a copy of another."""
        return None

    def follower(self, log: Path, session: str) -> Follower | None:
        """Return a reader for a linked session, unless the log numbers its own events and is only added to."""
        return None

    def entry_id(self, message: Message) -> str:
        """Return the id by which the host knows an event's message."""
        return string(message, "id")

    def message_at(self, log: Path, session: str, frame: int) -> Message | None:
        """Read a linked event's message again, if it is still there. A frame says where it was."""
        return None

    def events_at(self, log: Path, session: str, frame: int, seq: int, hash: bytes) -> dict[int, Message]:
        """Return by seq the messages that a frame holds. The wanted one is left out if another has taken its place."""
        message = self.message_at(log, session, frame)
        return {seq: message} if message is not None and message_hash(message) == hash else {}


@dataclass(frozen=True)
class FileEntry(LogEntry):
    """An entry of a file. What the reader works out to check it is kept, so that storing it does not do so again."""

    format: Format = field(kw_only=True)

    @cached_property
    def encoded(self) -> bytes:
        return encode_message(self.message)

    @cached_property
    def content(self) -> Content:
        return self.format.read(self.message)

    @cached_property
    def hash(self) -> bytes:
        return message_hash(self.message)


def hash_of(entry: Entry) -> bytes:
    return entry.hash if isinstance(entry, FileEntry) else message_hash(entry.message)


class WireFormat(Format):
    """A format in which requests are sent, so that a view can be written in it."""

    carries_signed_thinking: ClassVar[bool] = False  # Claude's, which is tied to all that was sent before it
    roles: ClassVar[tuple[str, ...]]

    def check_format(self, message: Message) -> None:
        refuse_foreign(message)
        if mark := self.mark_of_other_format(message):
            raise belongs_to(*mark, given_to=self.name)

    def mark_of_other_format(self, message: Message) -> tuple[str, str] | None:
        """The name of a supported format that the message is in, and what shows it, if this one cannot read it."""
        if "role" not in message and (kind := string(message, "type")).endswith(("reasoning", "_call", "_output")):
            return "openai-responses", f"a {kind!r:.40} item"
        if "tool" not in self.roles:
            for name in ("tool_calls", "function_call", "tool_call_id"):
                if message.get(name):
                    return "openai-chat", f'"{name}"'
        return None

    def check_role(self, message: Message) -> None:
        self.check_format(message)
        if "role" in message and message["role"] not in self.roles:
            raise InvalidInput(f"unknown role {message['role']!r:.40}; expected one of {', '.join(self.roles)}")

    @abstractmethod
    def user_message(self, text: str) -> Message: ...

    def assistant_message(self, text: str) -> Message:
        return {"role": "assistant", "content": text}

    @abstractmethod
    def tool_results(self, calls: Sequence[str], text: str) -> list[Message]:
        """The messages that answer these call ids, each with `text`."""

    def placeholders(self, calls: Sequence[tuple[str, Message]], text: str) -> list[Message]:
        """Stand-ins for missing results. Each call is given as its id and the message that made it."""
        return self.tool_results([call_id for call_id, _ in calls], text)

    def is_placeholder(self, message: Message, text: str) -> bool:
        parts = self.read(message).parts
        return bool(parts) and all(part.kind is Kind.RESULT and part.text == text for part in parts)

    @abstractmethod
    def tool_definition(self, name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]: ...
