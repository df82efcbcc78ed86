"""How a working model's window is shared out."""

from dataclasses import dataclass, replace
from typing import Self

from backscroll.errors import ContextTooSmall, InvalidInput
from backscroll.history.view import View
from backscroll.settings import Settings

SMALLEST_CHECKPOINT = 160
LARGEST_CHECKPOINT = 16_000
_LARGEST_WITH_STATE = 48_000
# Shares of `working_tokens`. On real logs a shorter tail saved little more, and caused more rereads.
_WORKING_TAIL, _WORKING_CHECKPOINT = 0.4, 0.08
_SOON_DUE = 2 / 3  # of the threshold; a lower share saves more after a pause, and causes more rereads
_LEAST_INPUT = 4000  # a host's prompt and tools alone take about as much


def most_reserve(window: int) -> int:
    """A larger `max_output_tokens` leaves no room to work in. It was meant for another model."""
    return window - min(_LEAST_INPUT, window // 2)


def default_output(window: int) -> int:
    return min(window // 8, 8192)


def output_reserve(settings: Settings) -> int:
    given = settings.max_output_tokens
    return default_output(settings.context_window or 0) if given is None else given


@dataclass(frozen=True)
class Budget:
    """Limits on a view's history, in estimated tokens. The system prompt and tools are already taken off."""

    room: int
    trigger: int
    prepare: int
    tail: int
    checkpoint: int
    media_bytes: int
    scale: float = 1.0
    keep_tools: tuple[str, ...] = ()  # whose latest results get room as working state
    images: int | None = None  # the most in one request, once a refusal has told

    @classmethod
    def of(cls, settings: Settings, *, overhead: int, scale: float = 1.0, most_room: int | None = None) -> Self:
        """`scale` is how many tokens the model really counts for one that we estimate. `most_room` caps `room`."""
        window = settings.context_window
        if window is None:
            raise InvalidInput("the working model's window is unknown: set context_window")
        reserve = output_reserve(settings)
        usable = int((window - reserve) / scale)
        if most_room is not None:
            usable = min(usable, overhead + most_room)
        room = usable - overhead
        if room <= 0:
            raise ContextTooSmall(
                f"the system prompt and tools (about {round(overhead * scale):,} tokens) and the output reserve "
                f"({reserve:,}) do not fit a context_window of {window:,}"
            )

        def level(ratio: float) -> int:
            # Under a heavy system prompt the plain share would be reached at once, on every turn.
            return int(max(ratio * usable - overhead, ratio * room / 2))

        wanted = settings.retain_ratio * usable if settings.retain_tokens is None else settings.retain_tokens / scale
        tail = int(min(wanted, 0.6 * room if overhead < usable / 2 else 0.25 * room))
        # A tail that reached the threshold by itself would leave nothing for the checkpoint or the next turn.
        trigger = max(level(settings.threshold_ratio), tail * 5 // 4)
        checkpoint = min(0.36 * (room - tail), 0.5 * (trigger - tail), LARGEST_CHECKPOINT)
        return cls(
            room=room,
            trigger=trigger,
            prepare=level(settings.prepare_ratio),
            tail=tail,
            checkpoint=max(int(checkpoint), SMALLEST_CHECKPOINT),
            media_bytes=settings.max_media_bytes,
            scale=scale,
            keep_tools=settings.keep_tools,
        )

    def working(self, settings: Settings) -> Self:
        """The budget for keeping near `working_tokens`. What fits is unchanged, so nothing becomes an emergency."""
        if not settings.working_tokens or (size := int(settings.working_tokens / self.scale)) >= self.trigger:
            return self
        tail = size * _WORKING_TAIL if settings.retain_tokens is None else size / 2
        return replace(
            self,
            trigger=size,
            prepare=self.prepare * size // self.trigger,
            tail=min(self.tail, int(tail)),
            checkpoint=min(self.checkpoint, max(int(size * _WORKING_CHECKPOINT), SMALLEST_CHECKPOINT)),
        )

    def sooner(self) -> Self:
        """The budget under which a view is due now if it would soon be."""
        return replace(self, trigger=max(int(self.trigger * _SOON_DUE), min(self.trigger, self.tail + self.checkpoint)))

    def ceiling(self, tail: int) -> int:
        """How far working state may enlarge a checkpoint before such a tail. The next compaction stays a way off."""
        return min(int(0.75 * (self.trigger - max(tail, self.tail))), _LARGEST_WITH_STATE)

    def fits(self, view: View) -> bool:
        return view.history_tokens <= self.room and self._takes_media(view)

    def is_due(self, view: View) -> bool:
        return view.history_tokens > self.trigger or not self._takes_media(view)

    def takes_images(self, count: int) -> bool:
        return self.images is None or count <= self.images

    def has_too_many_images(self, view: View) -> bool:
        """Whether the view is over the limit. Images are counted only once there is one, as this runs every turn."""
        return self.images is not None and view.images > self.images

    def _takes_media(self, view: View) -> bool:
        return view.media_bytes <= self.media_bytes and not self.has_too_many_images(view)
