"""An event: one message of a session, and its format-neutral reading."""

import marshal
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from typing import Any, NamedTuple

Message = dict[str, Any]

RECALL_TOOL = "lcm_recall"


class Origin(StrEnum):
    """Who produced an event. Not its role: hosts and tools also write in the user role."""

    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    SYSTEM = "system"
    HOST = "host"


class Kind(StrEnum):
    TEXT = "text"
    REMINDER = "reminder"  # what a host injected beside the words of the user or a tool
    REASONING = "reasoning"
    CALL = "call"
    RESULT = "result"
    MEDIA = "media"


class Part(NamedTuple):
    """One piece of a message.

    `text` is a call's arguments as JSON or free text, and for media a short label such as
    "image/png". `size` counts the bytes that have no text: media, or encrypted reasoning.
    """

    kind: Kind
    text: str = ""
    tool: str = ""
    call_id: str = ""
    failed: bool = False
    size: int = 0

    @property
    def is_recall(self) -> bool:
        # MCP clients put the server's name in front.
        return self.tool.endswith(RECALL_TOOL)

    def labelled(self) -> str:
        match self.kind:
            case Kind.TEXT | Kind.REMINDER:
                return self.text
            case Kind.MEDIA:
                return f"[media: {self.text}]"
            case _:
                return f"[{' '.join(filter(None, (self.kind, self.tool)))}] {self.text}"


class Content(NamedTuple):
    """What a format reads out of a message."""

    origin: Origin
    parts: tuple[Part, ...]
    starts_reply: bool = False  # in its format, an assistant's message never continues the one before it

    @property
    def text(self) -> str:
        """The exact text. A lone text or result stands bare; other parts are labelled."""
        parts = [part for part in self.parts if part.text or part.kind is Kind.CALL]
        if len(parts) == 1 and parts[0].kind is Kind.RESULT:
            return parts[0].text
        return "\n".join(part.labelled() for part in parts)


@dataclass(frozen=True)
class Event:
    seq: int
    message: Message
    content: Content
    tokens: int
    hash: bytes

    @property
    def origin(self) -> Origin:
        return self.content.origin

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.content.parts

    @cached_property
    def copy_message(self) -> Callable[[], Message]:
        """Many times faster than deepcopy, since it runs for every message of every view."""
        if any(isinstance(value, dict | list) for value in self.message.values()):
            return partial(marshal.loads, marshal.dumps(self.message))
        return self.message.copy

    @cached_property
    def calls(self) -> tuple[str, ...]:
        return tuple(part.call_id for part in self.parts if part.kind is Kind.CALL and part.call_id)

    @cached_property
    def results(self) -> tuple[str, ...]:
        return tuple(part.call_id for part in self.parts if part.kind is Kind.RESULT and part.call_id)

    @cached_property
    def media_bytes(self) -> int:
        return sum(part.size for part in self.parts if part.kind is Kind.MEDIA)


@dataclass(frozen=True)
class Entry:
    """One message of a transcript, with what a host's log says of its place in the view.

    With `summary` it is a host's checkpoint, which replaces the view's old history: the range
    `replaces` if the log names one, or else all but the last `keeps` entries before it.
    """

    message: Message
    seq: int | None = None  # the host's own, where its log numbers events
    replaces: tuple[int, int] | None = None  # the seqs at the two ends of a stretch of the view
    original: int | None = None  # the event of which this is a shortened copy
    summary: str | None = None
    keeps: int = 0
    frame: int | None = None  # where a linked session's log holds it; we then keep no copy
