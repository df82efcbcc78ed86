"""The one thread that talks to a database, so that no event loop ever waits for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from backscroll.errors import StoreError
from backscroll.store.connection import Connection

T = TypeVar("T")


class Worker:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.db = Connection(path, read_only=read_only)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="backscroll-store")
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
        return await asyncio.get_running_loop().run_in_executor(self._thread, job)

    async def close(self) -> None:
        if not self._is_closed:
            await self.run(self.db.close)
            self._is_closed = True
            self._thread.shutdown(wait=False)
