"""A stored session's view as it is really written: with its pins, and folded to fit.

Everything here runs inside the caller's transaction.
"""

from typing import Any, NamedTuple

from backscroll.engine.calibration import Calibration, Terms
from backscroll.history.budget import Budget
from backscroll.history.view import View
from backscroll.record import pins
from backscroll.settings import Settings
from backscroll.store.session import SessionStore
from backscroll.view.image_limit import within_image_limit
from backscroll.view.rendering import fit, with_pins

_TERMS = "terms"  # a fact
_SHAPING = (
    "context_window", "max_output_tokens", "threshold_ratio", "prepare_ratio", "retain_ratio", "retain_tokens",
    "max_media_bytes",
)  # fmt: skip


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


def sized(store: SessionStore, view: View, calibration: Calibration, terms: Terms) -> Sized:
    budget, whole, pinned = calibration.budget(terms, view), [], set()
    if store.pins.all():
        shown = pins.shown(store, budget)
        view, whole = with_pins(view, shown.text, store.format), [pin.seq for pin in shown.fitting]
        budget, pinned = calibration.budget(terms, view), pins.pinned_seqs(store)
    if (thinned := within_image_limit(view, budget, store.format)) is None:
        return Sized(view, budget, None, None, pinned)
    fitted = fit(thinned, budget, store.format, whole=whole)
    return Sized(view, budget, fitted, fitted or fit(thinned, budget, store.format, squeeze=True, whole=whole), pinned)


class LastTerms:
    """The terms on which a view was last written, so that another process can tell what the model sees."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._known: tuple[int, Terms] | None = None  # a session that is forgotten starts again with another id

    def load(self) -> Terms | None:
        stored = self._store.facts.get(_TERMS)
        return Terms(Settings.of(stored["settings"]), stored["model"], stored["beside"]) if stored else None

    def are_known(self, terms: Terms) -> bool:
        """Answered from memory, with no transaction, so that an ordinary turn pays nothing."""
        return self._known == (self._store.id, terms) or self._store.db.is_read_only

    def are_stored(self, terms: Terms) -> bool:
        if is_stored := _as_json(terms) == self._store.facts.get(_TERMS):
            self._known = self._store.id, terms
        return bool(is_stored)

    def save(self, terms: Terms) -> None:
        self._store.facts.set(_TERMS, _as_json(terms))
        self._known = self._store.id, terms


def _as_json(terms: Terms) -> dict[str, Any]:
    settings = {name: getattr(terms.settings, name) for name in _SHAPING}
    return {"settings": settings, "model": terms.model, "beside": terms.beside}
