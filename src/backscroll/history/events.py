"""An event: one message of a session, and its format-neutral reading."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from backscroll.history import times
from backscroll.history.media import Media
from backscroll.history.quoting import well_formed_json

Message = dict[str, Any]

RECALL_TOOL = "lcm_recall"


class Origin(StrEnum):
    """Who produced an event, or a passage of one. Not its role: hosts and tools also write in the user role."""

    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    SYSTEM = "system"
    HOST = "host"


class Kind(StrEnum):
    TEXT = "text"
    REMINDER = "reminder"  # what a host injected beside the words of the user or a tool
    CHECKPOINT = "checkpoint"  # one of ours, come back in the user role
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
    continues: bool = False  # cut from the same text as the part before it, with no newline between
    relays_user: bool = False  # a host's wrapper around a command that the user typed, or an answer that they gave
    deferred: bool = False  # a call that the next message need not answer, as the provider runs it; or its own result
    needs: str = ""  # the id of an earlier call that must be sent with it, such as the program that made this one
    media: Media = Media()  # what a media part is priced by; or the name of a document that is sent as text

    @property
    def is_recall(self) -> bool:
        # MCP clients put the server's name in front.
        return self.tool.endswith(RECALL_TOOL)

    @property
    def must_pair(self) -> bool:
        """Whether it is a call or a result that providers refuse without the other."""
        return bool(self.call_id) and not self.deferred

    def labelled(self) -> str:
        match self.kind:
            case Kind.TEXT | Kind.REMINDER | Kind.CHECKPOINT:
                return self.text
            case Kind.MEDIA:
                return f"[media: {self.text}]"
            case _:
                return f"[{' '.join(filter(None, (self.kind, self.tool)))}] {self.text}"


class Passage(NamedTuple):
    """A stretch of an event's exact text that has one origin. `offset` is where it starts."""

    origin: Origin
    offset: int
    text: str


class Content(NamedTuple):
    """What a format reads out of a message. `origin` is the message's as a whole; `passages` has each part's."""

    origin: Origin
    parts: tuple[Part, ...]
    starts_reply: bool = False  # in its format, an assistant's message never continues the one before it
    source: str = ""  # what kind of message a host says that it is
    interjects: bool = False  # it may stand between a call and its result
    is_reference: bool = False  # it stands for an item that the provider keeps, which may be a call or a result
    unread_tokens: int = 0  # sent in fields that no part shows

    @property
    def text(self) -> str:
        """The exact text. A lone text or result stands bare; other parts are labelled."""
        return "".join(text for _, text in self._written())

    @property
    def passages(self) -> tuple[Passage, ...]:
        """The exact text, cut wherever its origin changes. There is always at least one."""
        passages, offset = [], 0
        for origin, run in groupby(self._written(), key=itemgetter(0)):
            passages.append(Passage(origin, offset, "".join(text for _, text in run)))
            offset += len(passages[-1].text)
        return tuple(passages) or (Passage(self.origin, 0, ""),)

    def followed_by(self, documents: str) -> tuple[Passage, ...]:
        """The passages, and then the text of the message's documents, which is never the user speaking."""
        passages = self.passages
        end = passages[-1].offset + len(passages[-1].text)
        return (*passages, Passage(Origin.HOST, end, documents)) if documents else passages

    def attributed(self) -> Iterator[tuple[Origin, Part]]:
        """Each part with its own origin."""
        origin = self.origin
        for part in self.parts:
            if part.kind is Kind.RESULT:
                origin = Origin.TOOL
            elif part.kind in (Kind.REMINDER, Kind.CHECKPOINT):
                origin = Origin.HOST
            elif not (part.text.isspace() or (part.kind is Kind.MEDIA and origin is Origin.TOOL)):
                origin = self.origin  # blank text, and the media after a result, go with what they follow
            yield origin, part

    def _written(self) -> Iterator[tuple[Origin, str]]:
        shown = [(origin, part) for origin, part in self.attributed() if part.text or part.kind is Kind.CALL]
        for at, (origin, part) in enumerate(shown):
            if at and not part.continues:
                yield shown[at - 1][0], "\n"
            yield origin, part.text if len(shown) == 1 and part.kind is Kind.RESULT else part.labelled()


@dataclass(frozen=True)
class Event:
    seq: int
    message: Message
    content: Content
    tokens: int
    hash: bytes
    is_cleared: bool = False  # its message has stubs in it, and the record has the original
    time: float | None = None  # seconds since the epoch

    @property
    def origin(self) -> Origin:
        return self.content.origin

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.content.parts

    @property
    def day(self) -> str:
        return "" if self.time is None else times.day(self.time)

    @cached_property
    def copy_message(self) -> Callable[[], Message]:
        """A function that makes a copy of the message for a request, so with no lone surrogate."""
        return _copier(well_formed_json(self.message))

    @cached_property
    def linked_parts(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.call_id or part.needs)

    @cached_property
    def calls(self) -> tuple[str, ...]:
        return tuple(part.call_id for part in self.parts if part.kind is Kind.CALL and part.must_pair)

    @cached_property
    def results(self) -> tuple[str, ...]:
        return tuple(part.call_id for part in self.parts if part.kind is Kind.RESULT and part.must_pair)

    @cached_property
    def media_bytes(self) -> int:
        return sum(part.size for part in self.parts if part.kind is Kind.MEDIA)


def _copier(value: Any) -> Callable[[], Any]:
    """A function that deep-copies this JSON object or list.

    Every turn copies every message in view, so the nesting is worked out once, and the strings are shared.
    """
    items = value.items() if isinstance(value, dict) else enumerate(value)
    nested = [(key, _copier(item)) for key, item in items if isinstance(item, dict | list)]
    copy: Callable[[], Any] = value.copy
    if isinstance(value, list) and len(value) == len(nested) == 1:  # as most lists of blocks and of calls are
        only = nested[0][1]
        return lambda: [only()]
    if len(nested) == 1:
        ((key, copy_item),) = nested

        def copy_one() -> Any:
            new = copy()
            new[key] = copy_item()
            return new

        return copy_one

    def copy_all() -> Any:
        new = copy()
        for key, copy_item in nested:
            new[key] = copy_item()
        return new

    return copy_all if nested else copy


def new_days(events: Iterable[Event], last_day: str | None = None) -> Iterator[tuple[int, str]]:
    """Each seq at which the date changes, and to what: "" where it is not known."""
    for event in events:
        if (day := event.day) != last_day:
            yield event.seq, (last_day := day)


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
    time: float | None = None  # seconds since the epoch; None if its log does not say
    is_undone: bool = False  # it lies on a branch that the user has left
    whole: Content | None = None  # with the text of which the message holds only a preview
