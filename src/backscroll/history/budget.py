"""How a working model's window is shared out."""

from dataclasses import dataclass
from typing import Self

from backscroll.errors import ContextTooSmall, InvalidInput
from backscroll.history.view import View
from backscroll.settings import Settings

SMALLEST_CHECKPOINT = 160
LARGEST_CHECKPOINT = 16_000
_LARGEST_WITH_STATE = 48_000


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
