"""The rules of a valid request, one to a file. Each file says which provider needs its rule.

`pairing`, `citations`, `alternation` and `thinking` are each a `Rule`, which rewrites the events of a request.
`loaded_tools` and `images` decide what a view holds and weighs, so they act on the view, before it is fitted.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from backscroll.formats.base import Format, WireFormat
from backscroll.history.events import Event, Message
from backscroll.history.tokens import estimate_content
from backscroll.history.view import View


class Request(NamedTuple):
    """What a request is written from."""

    view: View
    format: WireFormat
    model: str = ""  # the working model, where its name is known
    beside: str = ""  # a hash of its tools and system prompt
    next_seq: int = 0  # the seq that its reply will get

    @property
    def live_start(self) -> int:
        """The number of events before the live ones: the pinned events and the checkpoint."""
        return len(self.view.pinned) + bool(self.view.checkpoint)


class Rule(Protocol):
    def apply(self, events: list[Event], request: Request) -> list[Event]:
        """The events as the rule needs them. Neither the given list nor the record is changed."""

    def allows_append(self, added: Sequence[Event], last: Request, request: Request) -> bool:
        """Whether `apply` would give what it gave for the last request, followed by the added events as they are.

        This spares an ordinary turn a walk over the whole view. False is always safe.
        """


def own_event(message: Message, format: Format, seq: int = -1) -> Event:
    """An event for a message that the record does not hold in this form. It has no hash."""
    content = format.read(message)
    return Event(seq, message, content, estimate_content(content), b"")


def shown_as(event: Event, message: Message, format: Format) -> Event:
    """The event with this message in place of its own."""
    if message == event.message:
        return event
    shown = own_event(message, format, event.seq)
    beside = max(event.tokens - estimate_content(event.content), 0)  # the definitions of the tools that it loads
    return replace(shown, tokens=shown.tokens + beside)


def is_original(event: Event) -> bool:
    return bool(event.hash) and not event.is_cleared
