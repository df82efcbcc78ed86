"""What a search index does, over terms that `recall.terms` cuts, and the BM25 by which both stores score them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from backscroll.limits import SEQ_LIMIT

Db = TypeVar("Db")

K1, B = 1.2, 0.75  # as in FTS5
LEAST_RARITY = 1e-6


class Phrase(NamedTuple):
    """Terms in a row. With `is_prefix`, the last may be the start of a term."""

    terms: tuple[str, ...]
    is_prefix: bool = False


class _Labels(Protocol):
    """What a scope needs to know of an event."""

    @property
    def seq(self) -> int: ...
    @property
    def origins(self) -> str: ...
    @property
    def tools(self) -> str: ...
    @property
    def time(self) -> float | None: ...


class Scope(NamedTuple):
    """Which events to search. Summaries are searched only when nothing is narrowed."""

    origin: str | None = None
    tool: str | None = None
    first_seq: int | None = None
    last_seq: int | None = None
    since: float | None = None  # seconds since the epoch; an event with no time is never within either
    until: float | None = None  # the first moment that is left out

    @property
    def numbers(self) -> tuple[int, int]:
        """The first and last number of the entries that it may hold."""
        last = 2 * SEQ_LIMIT - 1 if self == Scope() else SEQ_LIMIT - 1
        return min(self.first_seq or 0, SEQ_LIMIT), last if self.last_seq is None else min(last, self.last_seq)

    def holds(self, row: _Labels) -> bool:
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
    return max(math.log((entries - holders + 0.5) / (holders + 0.5)), LEAST_RARITY)


def shared_rarity(holders: int, entries: int) -> float:
    """A phrase's weight when sessions are compared. Unlike `rarity`, it is never nil, however few the entries are."""
    return math.log((entries + 1) / (holders + 0.5))


def damping_sql(average: str) -> str:
    """SQL for how much BM25 holds an entry's `length` against it, given the average length."""
    return f"(CAST({K1 * (1 - B)} AS float8) + length * ({K1 * B} / {average}))"


def strength_sql(count: str, average: str) -> str:
    """SQL for BM25's score of an entry that holds a phrase `count` times, before the phrase's rarity is applied."""
    return f"(CAST({K1 + 1} AS float8) / (1 + {damping_sql(average)} / {count}))"


class Index(ABC, Generic[Db]):
    """One session's entries. An event's is numbered by its seq, and a summary's from `SEQ_LIMIT` on."""

    def __init__(self, db: Db, session: int) -> None:
        self._db, self._session = db, session

    @abstractmethod
    def add(self, number: int, terms: str) -> None:
        """Store an entry, whose `terms` are in their order, between spaces."""

    @abstractmethod
    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        """BM25 by number, for the best or the newest entries that hold all the phrases and are not retracted."""

    def expect(self, phrases: Iterable[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> None:
        """Say that each phrase's scores will be asked for next, so that a server can be sent all queries at once."""

    @abstractmethod
    def numbers(self) -> set[int]: ...

    @abstractmethod
    def count(self, phrase: Phrase | None = None) -> int:
        """How many entries there are, or how many hold the phrase."""

    def expect_count(self, phrase: Phrase | None) -> None:
        """Say that this count will be asked for next, so that a server can be sent several queries at once."""

    @abstractmethod
    def erase(self, numbers: Iterable[int]) -> None: ...

    @classmethod
    @abstractmethod
    def erase_sessions(cls, db: Db, sessions: Sequence[int] | None) -> None:
        """Remove the entries of these sessions, or with None all that the index holds."""

    @classmethod
    @abstractmethod
    def best_sessions(cls, db: Db, phrases: Sequence[Phrase], entries: int) -> list[int]:
        """The sessions of the best entries that hold any of the phrases, best first."""
