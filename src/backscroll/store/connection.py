"""The one interface of a store: statements, inside transactions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

from backscroll import forks
from backscroll.errors import InvalidInput, StoreError
from backscroll.store.index import Index
from backscroll.store.location import Location

# The part of a migration that reads events, which only code above the store can. It is given the former format's
# number, and runs in the migration's transaction once the tables have the newest format.
Upgrade = Callable[["Connection", int], None]


class WrongDatabase(StoreError, InvalidInput):
    """The location does not lead to a database that this version can use."""


class Result(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...
    def __iter__(self) -> Iterator[Any]: ...


class _Fetched:
    def __init__(self, rows: list[Any]) -> None:
        self.rowcount, self._rows = len(rows), iter(rows)

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return self._rows


class Dialect(NamedTuple):
    """All in which the stores' SQL differs."""

    search_index: type[Index["Connection"]]
    numbers: str  # a query for the numbers in one parameter, a JSON list, as the column `value`
    by_view_index: str = ""  # after `FROM events`, for a planner that would not choose that index
    session_lock: str = ""  # takes a session's name. With none, a writer has the whole store to itself
    named_lock: str = ""  # likewise, for anything else
    is_remote: bool = False  # then it pays to read ahead


class Connection(ABC):
    """Used from one thread at a time. Changes run inside `writing`, and queries that must agree inside `reading`.

    Parameters are written `?` or `?1`. A statement may be held back until some result is read, or the commit.
    """

    dialect: Dialect

    def __init__(self, location: Location, *, read_only: bool) -> None:
        self.location, self.is_read_only = location, read_only
        self._undo: set[Callable[[], None]] = set()
        self._memo: dict[object, Any] | None = None  # None between transactions
        self._is_writing = False

    @abstractmethod
    def execute(self, statement: str, parameters: Any = ()) -> Result: ...

    def executemany(self, statement: str, rows: Iterable[Any]) -> None:
        for row in rows:
            self.execute(statement, row)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def twin(self) -> "Connection":
        """Another connection to the same store, for another thread."""

    @abstractmethod
    def scrub(self) -> None:
        """Leave as little of deleted rows in the store's bytes as it allows. Runs outside a transaction."""

    @abstractmethod
    def faults(self) -> Iterator[str]:
        """What the store's own checks find. Runs outside a transaction."""

    @abstractmethod
    def _begun(self, *, writes: bool) -> AbstractContextManager[None]:
        """A transaction of the database's."""

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction(writes=False)

    def writing(self) -> AbstractContextManager[None]:
        if self.is_read_only:
            raise StoreError(f"{self.location}: the database is read-only here, so nothing was changed")
        return self._transaction(writes=True)

    @property
    def is_writing(self) -> bool:
        return self._is_writing

    @property
    def memo(self) -> dict[object, Any]:
        """A cache for what the open transaction has read already."""
        return {} if self._memo is None else self._memo

    def on_rollback(self, undo: Callable[[], None]) -> None:
        """Have `undo` called if the open transaction fails, to put right what is kept in memory beside it."""
        self._undo.add(undo)

    def lock(self, name: str) -> None:
        """Keep other writers who ask for this name waiting, until the transaction ends."""
        if self.dialect.named_lock:
            self.execute(self.dialect.named_lock, (name,))

    def _query_alone(self, statement: str, parameters: Any) -> Result:
        with self.reading():
            return _Fetched(self.execute(statement, parameters).fetchall())

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[None]:
        """Run a block as one transaction. One that is begun inside another is part of it."""
        if self._memo is not None:
            with self._explained():
                yield
            return
        with forks.postponed, self._explained():
            try:
                with self._begun(writes=writes):
                    self._memo, self._is_writing = {}, writes
                    yield
            except BaseException:
                for undo in self._undo:
                    undo()
                raise
            finally:
                self._memo, self._is_writing = None, False
                self._undo.clear()

    @abstractmethod
    def _explained(self) -> AbstractContextManager[None]:
        """Turns the driver's errors into a `StoreError`."""


def check_version(location: Location, version: int, newest: int) -> None:
    if version > newest:
        raise WrongDatabase(
            f"{location}: written by a newer Backscroll (format {version}; this one reads up to {newest}). "
            "Upgrade Backscroll, and start this program again"
        )


def check_may_upgrade(location: Location, version: int, upgrade: Upgrade | None) -> None:
    if version and upgrade is None:
        raise WrongDatabase(
            f"{location}: it has an older format ({version}), and was left as it is. "
            "Stop the programs that use it, and run `backscroll doctor` on it to upgrade it"
        )
