"""Database work, off the event loop, so that no loop ever waits for it."""

import asyncio
import copy
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from backscroll.errors import StoreError
from backscroll.forks import ForkSafeLock
from backscroll.store import connect_to
from backscroll.store.connection import Connection
from backscroll.store.location import Location
from backscroll.store.shared import SharedConnection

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
    """Its jobs run one at a time, in their order. Those of its other lanes run beside them."""

    def __init__(self, location: Location, *, read_only: bool = False) -> None:
        self.db: Connection = SharedConnection(connect_to(location, read_only=read_only))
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
        """Of all lanes."""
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
