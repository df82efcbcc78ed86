"""What a session learns from its provider: how the model counts tokens, and what it refused.

Four things are learnt, each within a bound. The scale comes from reported usage alone. The squeeze comes from a
refusal, and lasts only until the model next replies. A window that a refusal names is never stored.
A limit on images is kept for a day, since the model behind a name can change.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

from backscroll.engine.backoff import seconds_until
from backscroll.history.budget import Budget, output_reserve
from backscroll.history.events import Origin
from backscroll.history.view import View, weigh
from backscroll.models.failures import images_allowed_by, window_named_in
from backscroll.settings import Settings
from backscroll.store.session import SessionStore

_MARGIN = 1.05
_PLAUSIBLE = (0.4, 4.0)  # outside this, the server cut the input or counted something else
_LEAST_SAMPLE = 300
_LEAST_ROOM = 500  # for a checkpoint and a folded turn
_KEPT_SCALES = 8
_IMAGE_LIMIT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Terms:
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


class Calibration:
    """Its methods run inside the caller's transaction."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._named_windows: dict[str, int] = {}

    def window(self, model: str, configured: int | None) -> int | None:
        """The provider's word outranks a larger setting."""
        return min(filter(None, (configured, self._named_windows.get(model))), default=None)

    def budget(self, terms: Terms, view: View) -> Budget:
        learnt, overhead = self._learnt(), terms.beside + weigh(view.pinned)
        # Whatever was learnt, it is never the reason that no request can be made.
        scale = min(self._scale(learnt, terms), max(1.0, terms.usable / (overhead + _LEAST_ROOM)))
        budget = Budget.of(terms.settings, overhead=overhead, scale=scale, most_room=self._squeeze(learnt, terms))
        limit = learnt.get("images")
        if limit and limit["model"] == terms.model and seconds_until(limit["until"], most=_IMAGE_LIMIT_SECONDS):
            return replace(budget, images=limit["most"])
        return budget

    def note_usage(self, terms: Terms, sent: View, reported: int) -> bool:
        """The scale rises at once and falls by halves. False if the figure is more than the model could have read."""
        estimated, window = sent.tokens + terms.beside, terms.settings.context_window or 0
        if reported > 1.1 * window and estimated < 0.75 * window:  # some gateways add up a whole turn's requests
            return False
        if estimated >= _LEAST_SAMPLE and _PLAUSIBLE[0] <= reported / estimated <= _PLAUSIBLE[1]:
            learnt, observed = self._learnt(), reported / estimated * _MARGIN
            scale = round(max(observed, (observed + self._scale(learnt, terms)) / 2), 2)
            others = [(key, value) for key, value in learnt.get("scales", {}).items() if key != terms.key]
            scales = dict([*others, (terms.key, scale)][-_KEPT_SCALES:])
            if scales != learnt.get("scales"):
                self._store.facts.set("calibration", {**learnt, "scales": scales})
        return True

    def note_named_window(self, model: str, refusal: str, *, above: int = 0) -> None:
        """`above` is the output reserve: no request at all would fit a window of that size."""
        if (window := window_named_in(refusal)) and window > above:
            self._named_windows[model] = window

    def note_refusal(self, terms: Terms, sent: View, refusal: str = "") -> None:
        """Make the next request smaller than this one, which was refused for its size or for its many images."""
        if (most := images_allowed_by(refusal, sent.images)) is not None and most < sent.images:
            limit = {"model": terms.model, "most": most, "until": time.time() + _IMAGE_LIMIT_SECONDS}
            self._store.facts.set("calibration", {**self._learnt(), "images": limit})
            return
        budget, history = self.budget(terms, sent), sent.history_tokens
        if history <= _LEAST_ROOM or not budget.fits(sent):
            return  # nothing can shrink, or the budget already says that it must
        overhead = sent.tokens - history + terms.beside
        usable = min((budget.room + overhead) / 1.3, (history + overhead) / 1.15)
        room = max(int(usable) - overhead, history // 4, _LEAST_ROOM)
        squeeze = {"key": terms.key, "room": room, "from_seq": self._store.row().next_seq}
        self._store.facts.set("calibration", {**self._learnt(), "squeeze": squeeze})

    def _learnt(self) -> dict[str, Any]:
        return dict(self._store.facts.get("calibration", {}))

    def _scale(self, learnt: dict[str, Any], terms: Terms) -> float:
        scales: dict[str, float] = learnt.get("scales", {})
        if scales:  # another tokenizer may count more than the last one did, and never safely less
            return scales.get(terms.key) or max(1.0, next(reversed(scales.values())))
        # Format 1 kept refusals in this figure too. Only a measured one is plausible, and has two decimals.
        old: float = self._store.facts.get(f"scale:{terms.settings.context_window}", 1.0)
        return old if _PLAUSIBLE[0] <= old <= _PLAUSIBLE[1] * _MARGIN and old == round(old, 2) else 1.0

    def _squeeze(self, learnt: dict[str, Any], terms: Terms) -> int | None:
        squeeze = learnt.get("squeeze")
        if not squeeze or squeeze["key"] != terms.key:
            return None
        has_replied = any(row.origin == Origin.ASSISTANT for row in self._store.events.between(squeeze["from_seq"]))
        return None if has_replied else int(squeeze["room"])
