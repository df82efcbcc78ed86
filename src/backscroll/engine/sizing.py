"""A stored session's view as it is really written: with its pins, and folded to fit.

Everything here runs inside the caller's transaction.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel

from backscroll.engine.calibration import Calibration, RequestShape
from backscroll.formats.base import WireFormat
from backscroll.history.budget import Budget
from backscroll.history.view import View
from backscroll.record import pins
from backscroll.settings import Settings
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey
from backscroll.view.rendering import fit, with_pins

_SHAPING = (
    "context_window", "max_output_tokens", "threshold_ratio", "prepare_ratio", "retain_ratio", "retain_tokens",
    "max_media_bytes",
)  # fmt: skip


class _StoredShape(BaseModel):
    settings: dict[str, Any]
    model: str
    beside: int


_LAST_SHAPE: StateKey[_StoredShape | None] = StateKey("terms", _StoredShape | None, None)


class Sized(NamedTuple):
    view: View  # with its pins, and nothing folded
    budget: Budget
    fitted: View | None  # None if it must be compacted
    sendable: View | None  # the same, or else folded as far as it takes
    pinned_seqs: set[int]

    @property
    def tokens(self) -> int:
        """The one figure that is given for a view. One that cannot be sent counts as it stands."""
        return (self.sendable or self.view).tokens


def sized(store: SessionStore, view: View, calibration: Calibration, shape: RequestShape) -> Sized:
    budget, whole, pinned = calibration.budget(shape, view), [], set()
    if store.pins.all():
        shown = pins.shown(store, budget)
        view, whole = with_pins(view, shown.text, store.format, shown.attachments), [pin.seq for pin in shown.fitting]
        budget, pinned = calibration.budget(shape, view), pins.pinned_seqs(store)
        budget = replace(budget, media_bytes=budget.media_bytes - sum(part.size for part in shown.attachments))
    is_linked = not isinstance(store.format, WireFormat) and store.row().log is not None
    return Sized(view, budget, *fit(view, budget, store.format, whole, as_is=is_linked), pinned)


class LastShape:
    """The shape of the last request that was written, so that another process can tell what the model sees."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._known: tuple[int, RequestShape] | None = None  # a session that is forgotten starts again with another id

    def load(self) -> RequestShape | None:
        stored = self._store.get(_LAST_SHAPE)
        return RequestShape(Settings.of(stored.settings), stored.model, stored.beside) if stored else None

    def is_known(self, shape: RequestShape) -> bool:
        """Answered from memory, with no transaction, so that an ordinary turn pays nothing."""
        return self._known == (self._store.id, shape) or self._store.is_read_only

    def is_stored(self, shape: RequestShape) -> bool:
        if is_same := _as_stored(shape) == self._store.get(_LAST_SHAPE):
            self._known = self._store.id, shape
        return is_same

    def save(self, shape: RequestShape) -> None:
        self._store.put(_LAST_SHAPE, _as_stored(shape))
        self._known = self._store.id, shape


def _as_stored(shape: RequestShape) -> _StoredShape:
    settings = {name: getattr(shape.settings, name) for name in _SHAPING}
    return _StoredShape(settings=settings, model=shape.model, beside=shape.beside)
