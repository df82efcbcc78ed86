"""What a search index does, over terms that `recall.terms` cuts. Each store has its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from backscroll.store.connection import Connection
from backscroll.store.events import EventRow
from backscroll.store.sessions import Facts, id_range


class Phrase(NamedTuple):
    """Terms in a row. With `is_prefix`, the last may be the start of a term."""

    terms: tuple[str, ...]
    is_prefix: bool = False


class Scope(NamedTuple):
    """Which events to search. Summaries are searched only when nothing is narrowed."""

    origin: str | None = None
    tool: str | None = None
    first_seq: int | None = None
    last_seq: int | None = None
    since: float | None = None  # seconds since the epoch; an event with no time is never within either
    until: float | None = None  # the first moment that is left out

    def holds(self, row: EventRow) -> bool:
        if row.seq < (self.first_seq or 0) or (self.last_seq is not None and row.seq > self.last_seq):
            return False
        if self.origin is not None and self.origin not in row.origins:
            return False
        if self.tool and self.tool.lower() not in row.tools.lower().split():
            return False
        if row.time is None:
            return self.since is None and self.until is None
        return (self.since is None or row.time >= self.since) and (self.until is None or row.time < self.until)


def rarity(holders: int, entries: int) -> float:
    """BM25's weight for a phrase that so many of a session's entries hold. It is next to nil from half of them on."""
    return max(math.log((entries - holders + 0.5) / (holders + 0.5)), 1e-6)


def shared_rarity(holders: int, entries: int) -> float:
    """The like, for comparing sessions. It is never nil, however few the entries are."""
    return math.log((entries + 1) / (holders + 0.5))


class Index(ABC):
    """One session's entries. An event's is numbered by its seq, and a summary's from `SEQ_LIMIT` on."""

    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._ids = db, id_range(session)
        self._base = self._ids[0]
        self._facts = Facts(db, session)

    @abstractmethod
    def add(self, number: int, terms: str) -> None:
        """`terms` are in their order, between spaces."""

    @abstractmethod
    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        """BM25 by number: of the best, or the newest, entries that hold all the phrases. None is retracted."""

    def expect(self, phrases: Iterable[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> None:  # noqa: B027
        """The scores of each of these will be asked for next. A server can be sent all the queries at once."""

    @abstractmethod
    def numbers(self) -> set[int]: ...

    @abstractmethod
    def count(self, phrase: Phrase | None = None) -> int:
        """How many entries there are, or how many hold the phrase."""

    def expect_count(self, phrase: Phrase | None) -> None:  # noqa: B027
        """As `expect`, for `count`."""

    @abstractmethod
    def erase(self, numbers: Iterable[int]) -> None: ...

    @classmethod
    @abstractmethod
    def erase_sessions(cls, db: Connection, sessions: Sequence[int] | None) -> None:
        """Or with None, all that the index holds."""

    @classmethod
    @abstractmethod
    def best_sessions(cls, db: Connection, phrases: Sequence[Phrase], entries: int) -> list[int]:
        """The sessions of the best entries that hold any of the phrases, best first."""
