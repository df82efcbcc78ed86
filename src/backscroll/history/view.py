"""What the model is sent: the system prompt, a checkpoint, then the live tail."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice
from operator import attrgetter
from typing import Self

from backscroll.history.cuts import Pairing, pair
from backscroll.history.events import Event, Kind, Origin
from backscroll.history.nodes import Node


@dataclass(frozen=True)
class Checkpoint:
    text: str
    tokens: int
    roots: tuple[Node, ...]
    summary: str  # the newest model-written one, which a digest shows again
    seq: int | None = None  # where a host's log holds it as an event
    id: int = 0  # given by the store


@dataclass(frozen=True)
class View:
    pinned: tuple[Event, ...]
    checkpoint: Checkpoint | None
    live: tuple[Event, ...]
    live_tokens: int
    media_bytes: int
    paired: int = 0  # so many live events are known to pair up, and are not walked again at every turn

    @classmethod
    def of(cls, pinned: Sequence[Event], checkpoint: Checkpoint | None, live: Sequence[Event]) -> Self:
        return cls(tuple(pinned), checkpoint, (), 0, 0).extended(live)

    def extended(self, events: Sequence[Event]) -> Self:
        return replace(
            self,
            live=(*self.live, *events),
            live_tokens=self.live_tokens + weigh(events),
            media_bytes=self.media_bytes + sum(event.media_bytes for event in events),
            paired=len(self.live) if self.pairing.is_settled else self.paired,
        )

    @cached_property
    def pairing(self) -> Pairing:
        return pair(self.live, strict=True, start=self.paired)

    @cached_property
    def images(self) -> int:
        return count_images((*self.pinned, *self.live))

    @property
    def pause(self) -> float:
        """The seconds between the events that led to the last request and to the next one; 0 if that is not known."""
        runs = groupby(reversed(self.live), key=lambda event: event.origin is Origin.ASSISTANT)
        match [next(run) for _, run in islice(runs, 3)]:
            case [now, _, then] if now.origin is not Origin.ASSISTANT and now.time and then.time:
                return now.time - then.time
        return 0

    @property
    def roots(self) -> tuple[Node, ...]:
        return self.checkpoint.roots if self.checkpoint else ()

    @property
    def checkpoint_id(self) -> int:
        return self.checkpoint.id if self.checkpoint else 0

    @property
    def checkpoint_tokens(self) -> int:
        return self.checkpoint.tokens if self.checkpoint else 0

    @property
    def history_tokens(self) -> int:
        """All that compaction can shrink."""
        return self.checkpoint_tokens + self.live_tokens

    @property
    def tokens(self) -> int:
        return weigh(self.pinned) + self.history_tokens


def count_images(events: Iterable[Event]) -> int:
    labels = (part.text for event in events for part in event.parts if part.kind is Kind.MEDIA)
    return sum(label.startswith(("image", "input_image", "computer_screenshot")) for label in labels)


def weigh(events: Iterable[Event]) -> int:
    return sum(map(attrgetter("tokens"), events))
