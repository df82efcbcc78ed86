"""One job at a time for each stored session, however many handles it has."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from backscroll.errors import BackscrollError, InvalidInput, StoreError
from backscroll.tracing import job_context

T = TypeVar("T")
Start = Callable[[], Coroutine[Any, Any, T]]

log = logging.getLogger("backscroll")


class JobSlot:
    def __init__(self, session: str) -> None:
        self._session = session
        self._job: asyncio.Task[Any] | None = None
        self._is_closed = False

    async def run(self, job: Start[T]) -> T:
        """Wait for the running job, then run this one. Cancelling the caller cancels it."""
        while running := self._running():
            if running is asyncio.current_task():
                raise InvalidInput("a callback cannot compact its own session: it would wait for itself")
            await asyncio.wait([running])
        try:
            if not self._is_closed:
                return await self._start(job, is_awaited=True)
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if not self._is_closed or (caller and caller.cancelling()):
                raise
        raise StoreError(f"the database was closed while session {self._session!r} was being compacted")

    def run_behind(self, job: Start[object]) -> None:
        """Begin it if the slot is free. Its failure is only logged."""

        async def quietly() -> None:
            try:
                await job()
            except BackscrollError as error:
                log.warning("background compaction of %r failed: %s", self._session, error)

        if not (self._running() or self._is_closed):
            self._start(quietly, is_awaited=False)

    async def close(self) -> None:
        self._is_closed = True
        if job := self._running():
            job.cancel()
            await asyncio.wait([job])

    def _running(self) -> asyncio.Task[Any] | None:
        """A job left on another loop is not waited for: that loop may never run again."""
        job = self._job
        return job if job and not job.done() and job.get_loop() is asyncio.get_running_loop() else None

    def _start(self, job: Start[T], *, is_awaited: bool) -> asyncio.Task[T]:
        # A context of its own: a framework would stream or record our calls as part of the turn that began them.
        self._job = asyncio.create_task(job(), context=job_context(is_awaited=is_awaited))
        return self._job
