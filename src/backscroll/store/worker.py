"""Database work, one job at a time and off the event loop, so that no loop ever waits for it."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from backscroll.errors import StoreError
from backscroll.forks import ForkSafeLock
from backscroll.store.connection import Connection

T = TypeVar("T")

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


class Worker:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.db = Connection(path, read_only=read_only)
        self._threads: dict[int, ThreadPoolExecutor] = {}  # by process: a fork does not inherit the thread
        self._lock = ForkSafeLock()
        self._is_closed = False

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
        if self._is_closed:
            raise StoreError(f"{self.db.path}: the database is closed")

        def alone() -> T:
            with self._lock:
                return job()

        if getattr(_caller, "may_block", False):
            return alone()
        return await asyncio.get_running_loop().run_in_executor(self._thread(), alone)

    async def close(self) -> None:
        if not self._is_closed:
            await self.run(self.db.close)
            self._is_closed = True
            self._thread().shutdown(wait=False)

    def _thread(self) -> ThreadPoolExecutor:
        process = os.getpid()
        return self._threads.get(process) or self._threads.setdefault(
            process, ThreadPoolExecutor(1, thread_name_prefix="backscroll-store")
        )
