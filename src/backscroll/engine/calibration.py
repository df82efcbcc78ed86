"""What a session learns from its provider: how the model counts tokens, and what it refused.

Four things are learnt, each within a bound. The scale comes from reported usage alone. The squeeze comes from a
refusal, and lasts only until the model next replies. A window that a refusal names is never stored.
A limit on images is kept for a day, since the model behind a name can change.
"""

import time
from dataclasses import dataclass, replace

from pydantic import BaseModel

from backscroll.engine.backoff import seconds_until
from backscroll.history.budget import Budget, output_reserve
from backscroll.history.events import Origin
from backscroll.history.view import View, weigh
from backscroll.models.failures import images_allowed_by, window_named_in
from backscroll.settings import Settings
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey

_MARGIN = 1.05
_PLAUSIBLE = (0.4, 4.0)  # outside this, the server cut the input or counted something else
_LEAST_SAMPLE = 300
_LEAST_ROOM = 500  # for a checkpoint and a folded turn
_KEPT_SCALES = 8
_IMAGE_LIMIT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class RequestShape:
    """What a request must fit in."""

    settings: Settings
    model: str = ""  # the working model, where its name is known
    beside: int = 0  # estimated tokens that go with the messages, such as the tools

    @property
    def key(self) -> str:
        return f"{self.model}:{self.settings.context_window}"

    @property
    def usable(self) -> int:
        return (self.settings.context_window or 0) - output_reserve(self.settings)


class _Squeeze(BaseModel):
    """The room that a refusal has left, until the model replies."""

    key: str
    room: int
    from_seq: int


class _ImageLimit(BaseModel):
    model: str
    most: int
    until: float


class Learnt(BaseModel, frozen=True):
    scales: dict[str, float] = {}  # by `RequestShape.key`, oldest first
    squeeze: _Squeeze | None = None
    images: _ImageLimit | None = None


CALIBRATION = StateKey("calibration", Learnt, Learnt())


class Calibration:
    """Its methods run inside the caller's transaction."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._named_windows: dict[str, int] = {}

    def window(self, model: str, configured: int | None) -> int | None:
        """The provider's word outranks a larger setting."""
        return min(filter(None, (configured, self._named_windows.get(model))), default=None)

    def budget(self, shape: RequestShape, view: View) -> Budget:
        learnt, overhead = self._store.get(CALIBRATION), shape.beside + weigh(view.pinned)
        # Whatever was learnt, it is never the reason that no request can be made.
        scale = min(self._scale(learnt, shape), max(1.0, shape.usable / (overhead + _LEAST_ROOM)))
        budget = Budget.of(shape.settings, overhead=overhead, scale=scale, most_room=self._squeeze(learnt, shape))
        limit = learnt.images
        if limit and limit.model == shape.model and seconds_until(limit.until, most=_IMAGE_LIMIT_SECONDS):
            return replace(budget, images=limit.most)
        return budget

    def note_usage(self, shape: RequestShape, sent: View, reported: int) -> bool:
        """The scale rises at once and falls by halves. False if the figure is more than the model could have read."""
        estimated, window = sent.tokens + shape.beside, shape.settings.context_window or 0
        if reported > 1.1 * window and estimated < 0.75 * window:  # some gateways add up a whole turn's requests
            return False
        if estimated >= _LEAST_SAMPLE and _PLAUSIBLE[0] <= reported / estimated <= _PLAUSIBLE[1]:
            learnt, observed = self._store.get(CALIBRATION), reported / estimated * _MARGIN
            scale = round(max(observed, (observed + self._scale(learnt, shape)) / 2), 2)
            others = [(key, value) for key, value in learnt.scales.items() if key != shape.key]
            scales = dict([*others, (shape.key, scale)][-_KEPT_SCALES:])
            if scales != learnt.scales:
                self._learn(scales=scales)
        return True

    def note_named_window(self, model: str, refusal: str, *, above: int = 0) -> None:
        """`above` is the output reserve: no request at all would fit a window of that size."""
        if (window := window_named_in(refusal)) and window > above:
            self._named_windows[model] = window

    def note_refusal(self, shape: RequestShape, sent: View, refusal: str = "") -> None:
        """Make the next request smaller than this one, which was refused for its size or for its many images."""
        if (most := images_allowed_by(refusal, sent.images)) is not None and most < sent.images:
            limit = _ImageLimit(model=shape.model, most=most, until=time.time() + _IMAGE_LIMIT_SECONDS)
            self._learn(images=limit)
            return
        budget, history = self.budget(shape, sent), sent.history_tokens
        if history <= _LEAST_ROOM or not budget.fits(sent):
            return  # nothing can shrink, or the budget already says that it must
        overhead = sent.tokens - history + shape.beside
        usable = min((budget.room + overhead) / 1.3, (history + overhead) / 1.15)
        room = max(int(usable) - overhead, history // 4, _LEAST_ROOM)
        squeeze = _Squeeze(key=shape.key, room=room, from_seq=self._store.row().next_seq)
        self._learn(squeeze=squeeze)

    def _learn(self, **changes: object) -> None:
        self._store.put(CALIBRATION, self._store.get(CALIBRATION).model_copy(update=changes))

    def _scale(self, learnt: Learnt, shape: RequestShape) -> float:
        """Another tokenizer may count more than the last one did, and never safely less."""
        return learnt.scales.get(shape.key) or max(1.0, next(reversed(learnt.scales.values()), 1.0))

    def _squeeze(self, learnt: Learnt, shape: RequestShape) -> int | None:
        if not (squeeze := learnt.squeeze) or squeeze.key != shape.key:
            return None
        has_replied = any(row.origin == Origin.ASSISTANT for row in self._store.events.between(squeeze.from_seq))
        return None if has_replied else squeeze.room
