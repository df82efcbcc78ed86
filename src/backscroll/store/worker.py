"""Database work on threads that share a store, so that no event loop ever waits for it."""

import asyncio
import copy
import os
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from backscroll.errors import StoreError
from backscroll.forks import ForkSafeLock
from backscroll.store.connection import Connection, Result

T = TypeVar("T")

_THREADS = 16
_caller = threading.local()


def run_here(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits nothing but a Worker, on this thread: for a caller that may block."""
    could_block = getattr(_caller, "may_block", False)  # a generator given to `extend` may call the session itself
    _caller.may_block = True
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    finally:
        _caller.may_block = could_block
    raise AssertionError("it awaited something other than the store")


async def aside(job: Callable[[], T]) -> T:
    """Run slow work that needs no database, where it holds up neither a loop nor a store's thread."""
    return job() if getattr(_caller, "may_block", False) else await asyncio.to_thread(job)


class Worker:
    """Runs jobs on a store one at a time, in their order. Those of its other lanes run beside them."""

    def __init__(self, db: Connection) -> None:
        self.db: Connection = SharedConnection(db)
        self._threads: dict[int, ThreadPoolExecutor] = {}  # by process: a fork does not inherit the threads
        self._closed = threading.Event()
        self._lock = ForkSafeLock()
        self._queues: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()

    def lane(self) -> Self:
        """A worker on the same store, which neither waits for this one nor holds it up."""
        lane = copy.copy(self)
        lane._lock, lane._queues = ForkSafeLock(), WeakKeyDictionary()
        return lane

    async def read(self, job: Callable[[], T]) -> T:
        def transaction() -> T:
            with self.db.reading():
                return job()

        return await self.run(transaction)

    async def write(self, job: Callable[[], T]) -> T:
        def transaction() -> T:
            with self.db.writing():
                return job()

        return await self.run(transaction)

    async def run(self, job: Callable[[], T]) -> T:
        if self._closed.is_set():
            raise StoreError(f"{self.db.location}: the database is closed")

        def alone() -> T:
            with self._lock:
                return job()

        if getattr(_caller, "may_block", False):
            return alone()
        loop = asyncio.get_running_loop()
        async with self._queues.setdefault(loop, asyncio.Lock()):
            return await loop.run_in_executor(self._pool(), alone)

    async def close(self) -> None:
        """Close the store, for this worker and for all its lanes."""
        if not self._closed.is_set():
            await self.run(self.db.close)
            self._closed.set()
            if pool := self._threads.pop(os.getpid(), None):
                pool.shutdown(wait=False)

    def _pool(self) -> ThreadPoolExecutor:
        process = os.getpid()
        return self._threads.get(process) or self._threads.setdefault(
            process, ThreadPoolExecutor(_THREADS, thread_name_prefix="backscroll-store")
        )


class _InUse(threading.local):
    db: Connection | None = None


class SharedConnection(Connection):
    """Lends each thread a connection of its own, for as long as its transaction lasts."""

    def __init__(self, first: Connection) -> None:
        super().__init__(first.location, read_only=first.is_read_only)
        self.dialect, self._first = first.dialect, first
        self._idle, self._in_use, self._is_closed = [first], _InUse(), False
        # Where only one may write, threads queue here: SQLite's own wait is a series of sleeps.
        self._turn = nullcontext() if first.dialect.session_lock else ForkSafeLock()

    def execute(self, statement: str, parameters: Any = ()) -> Result:
        db = self._in_use.db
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
        return bool(self._in_use.db) and self._current.is_writing

    @property
    def memo(self) -> dict[object, Any]:
        return self._current.memo if self._in_use.db else {}

    def on_rollback(self, undo: Callable[[], None]) -> None:
        self._current.on_rollback(undo)

    @property
    def _current(self) -> Connection:
        db = self._in_use.db
        assert db, "a change ran outside a transaction"
        return db

    def _transaction(self, *, writes: bool) -> Any:
        db = self._in_use.db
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
        db = self._in_use.db = self._take_idle() or self.twin()
        try:
            yield db
        finally:
            self._in_use.db = None
            self._idle.append(db)
            if self._is_closed:
                self.close()

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None
