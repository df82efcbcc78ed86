"""A store that threads use side by side."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from backscroll.errors import StoreError
from backscroll.forks import ForkSafeLock
from backscroll.store.connection import Connection, Result


class _Borrowed(threading.local):
    db: Connection | None = None


class SharedConnection(Connection):
    """Lends each thread a connection of its own, for as long as its transaction lasts."""

    def __init__(self, first: Connection) -> None:
        super().__init__(first.location, read_only=first.is_read_only)
        self.dialect, self._first = first.dialect, first
        self._idle, self._borrowed, self._is_closed = [first], _Borrowed(), False
        # Where only one may write, threads queue here: SQLite's own wait is a series of sleeps.
        self._turn = nullcontext() if first.dialect.session_lock else ForkSafeLock()

    def execute(self, statement: str, parameters: Any = ()) -> Result:
        db = self._borrowed.db
        return db.execute(statement, parameters) if db else self._query_alone(statement, parameters)

    def executemany(self, statement: str, rows: Iterable[Any]) -> None:
        self._current.executemany(statement, rows)

    def close(self) -> None:
        """A connection that is in use is closed when it comes back."""
        self._is_closed = True
        while db := self._take_idle():
            db.close()

    def twin(self) -> Connection:
        return self._first.twin()

    def scrub(self) -> None:
        with self._turn, self._lent() as db:
            db.scrub()

    def faults(self) -> Iterator[str]:
        with self._lent() as db:
            return iter(list(db.faults()))

    @property
    def is_writing(self) -> bool:
        return bool(self._borrowed.db) and self._current.is_writing

    @property
    def memo(self) -> dict[object, Any]:
        return self._current.memo if self._borrowed.db else {}

    def on_rollback(self, undo: Callable[[], None]) -> None:
        self._current.on_rollback(undo)

    @property
    def _current(self) -> Connection:
        db = self._borrowed.db
        assert db, "a change ran outside a transaction"
        return db

    def _transaction(self, *, writes: bool) -> Any:
        db = self._borrowed.db
        return db._transaction(writes=writes) if db else self._begun(writes=writes)

    @contextmanager
    def _begun(self, *, writes: bool) -> Iterator[None]:
        with self._turn if writes else nullcontext(), self._lent() as db, db._transaction(writes=writes):
            yield

    def _explained(self) -> AbstractContextManager[None]:
        return self._first._explained()

    @contextmanager
    def _lent(self) -> Iterator[Connection]:
        if self._is_closed:
            raise StoreError(f"{self.location}: the database is closed")
        db = self._borrowed.db = self._take_idle() or self.twin()
        try:
            yield db
        finally:
            self._borrowed.db = None
            self._idle.append(db)
            if self._is_closed:
                self.close()

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None
