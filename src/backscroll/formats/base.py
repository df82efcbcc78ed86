"""What the engine asks of a message or log format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from backscroll.history.events import Content, Entry, Message


class Format(ABC):
    name: ClassVar[str]
    seq_stride: ClassVar[int] = 1  # about how far apart the seqs of neighbouring events are

    @abstractmethod
    def recognises(self, rows: Sequence[Message]) -> bool:
        """Whether a file's rows look like this format."""

    @abstractmethod
    def read(self, message: Message) -> Content:
        """Read one entry's message. Raises `InvalidInput` with the cause if it is not one."""

    def entries(self, rows: Sequence[Message]) -> Iterator[Entry]:
        """The rows that the model saw, whole and unchanged. A log's bookkeeping is left out."""
        return (Entry(row) for row in rows)

    def session_id(self, rows: Sequence[Message]) -> str | None:
        """The id that the log gives its session."""
        return None


class WireFormat(Format):
    """A format in which requests are sent, so that a view can be written in it."""

    @abstractmethod
    def user_message(self, text: str) -> Message: ...

    @abstractmethod
    def tool_results(self, calls: Sequence[str], text: str) -> list[Message]:
        """The messages that answer these call ids, each with `text`."""

    @abstractmethod
    def tool_definition(self, name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]: ...
