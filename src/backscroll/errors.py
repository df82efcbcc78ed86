"""Every error that Backscroll raises on purpose."""

from enum import StrEnum
from typing import Self


class BackscrollError(Exception):
    """The base of all Backscroll errors."""

    wording: tuple[str, dict[str, object]] | None = None

    def worded_as(self, code: str, **values: object) -> Self:
        """Name the message and the values in it, so that an interface can say it in another language."""
        self.wording = code, values
        return self


class InvalidInput(BackscrollError, ValueError):
    """A file, message, argument or setting cannot be used. Nothing was changed."""


class NotFound(BackscrollError, LookupError):
    """No such session, event or node, or a host's log is gone. Asking again will not help."""


class StoreError(BackscrollError):
    """The database cannot be opened, read or written."""


class ContextTooSmall(BackscrollError):
    """What cannot be compacted, such as the system prompt and tools, does not fit the window."""


class Failure(StrEnum):
    """Why a compaction, or one of its model calls, failed."""

    OVERFLOW = "overflow"
    RATE_LIMIT = "rate_limit"
    TRANSPORT = "transport"
    TIMEOUT = "timeout"
    AUTH = "auth"
    QUOTA = "quota"
    REJECTED = "rejected"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    DEGENERATE = "degenerate"
    OVERSIZED = "oversized"
    STALE = "stale"
    NO_MODEL = "no_model"


class CompactionError(BackscrollError):
    """A compaction failed, and nothing was committed."""

    def __init__(self, code: Failure, message: str) -> None:
        super().__init__(message)
        self.code = code


class ModelError(CompactionError):
    """A model call failed. Its `code` decides whether it is retried, split or given up."""

    def __init__(self, code: Failure, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(code, message)
        self.retry_after = retry_after
