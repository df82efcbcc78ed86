"""Leaving a failing model alone for a while."""

import time
from dataclasses import dataclass
from typing import Any, Self

from backscroll.errors import CompactionError, Failure, ModelError

_FIRST_SECONDS = 30
_LONGEST_SECONDS = 15 * 60


@dataclass(frozen=True, kw_only=True)
class Backoff:
    """The last failure of a session's summary model, and when automatic work may try it again."""

    model: str
    code: Failure
    error: str
    failures: int
    until: float  # seconds since the epoch

    @classmethod
    def after(cls, error: CompactionError, model: str, previous: Self | None) -> Self:
        failures = previous.failures + 1 if previous and previous.model == model else 1
        seconds = min(_FIRST_SECONDS * 2 ** min(failures - 1, 10), _LONGEST_SECONDS)
        if isinstance(error, ModelError):
            seconds = max(seconds, min(error.retry_after or 0, 3600))
        return cls(model=model, code=error.code, error=str(error), failures=failures, until=time.time() + seconds)

    @classmethod
    def from_json(cls, fields: dict[str, Any] | None) -> Self | None:
        return cls(**{**fields, "code": Failure(fields["code"])}) if fields else None

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.until - time.time())

    def holds(self, model: str) -> bool:
        return model == self.model and self.seconds_left > 0

    def __str__(self) -> str:
        wait = f"Backing off for {self.seconds_left:.0f} s more" if self.seconds_left else "The back-off has expired"
        return f"The last summary by {self.model} failed ({self.code}): {self.error}. {wait}."
