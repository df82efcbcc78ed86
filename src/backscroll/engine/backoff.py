"""Leaving a failing model alone for a while."""

import time
from dataclasses import dataclass, replace
from typing import Self

from backscroll.errors import CompactionError, Failure, ModelError
from backscroll.masking import Mask
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey

_FIRST_SECONDS = 30
_LONGEST_SECONDS = 15 * 60


def seconds_until(end: float, *, most: float) -> float:
    """What is left of a stored wait. One that ends later than any could is over: the clock has been set back."""
    left = end - time.time()
    return left if 0 < left <= most else 0.0


@dataclass(frozen=True, kw_only=True)
class Backoff:
    """The last failure of a session's summary model, and when automatic work may try it again."""

    model: str
    code: Failure
    error: str
    failures: int
    until: float  # seconds since the epoch
    was_saving: bool = False  # then it holds back further savings, but no request that must be made to fit

    @classmethod
    def after(cls, error: CompactionError, model: str, previous: Self | None) -> Self:
        failures = previous.failures + 1 if previous and previous.model == model else 1
        asked = error.retry_after if isinstance(error, ModelError) else None
        seconds = min(max(_FIRST_SECONDS * 2 ** min(failures - 1, 10), asked or 0), _LONGEST_SECONDS)
        return cls(model=model, code=error.code, error=str(error), failures=failures, until=time.time() + seconds)

    @property
    def seconds_left(self) -> float:
        return seconds_until(self.until, most=_LONGEST_SECONDS)

    def holds(self, model: str) -> bool:
        return model == self.model and self.seconds_left > 0

    def as_error(self) -> CompactionError:
        return CompactionError(self.code, f"{self.error} (next try in {self.seconds_left:.0f} s)")

    def __str__(self) -> str:
        wait = f"Backing off for {self.seconds_left:.0f} s more" if self.seconds_left else "The back-off has expired"
        return f"The last summary by {self.model} failed ({self.code}): {self.error}. {wait}."


BACKOFF: StateKey[Backoff | None] = StateKey("backoff", Backoff | None, None)


def backoff_of(store: SessionStore, model: str | None = None) -> Backoff | None:
    """The last failure; with `model`, only if it still holds against that one. Its error may quote a secret."""
    backoff = store.get(BACKOFF)
    if backoff is None or not (model is None or backoff.holds(model)):
        return None
    return replace(backoff, error=Mask(store).text(backoff.error))
