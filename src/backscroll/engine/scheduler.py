"""Running one job at a time for each session, however many handles or hooks ask for one."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from backscroll.compaction.summary_calls import Progress
from backscroll.engine.policy import Trigger
from backscroll.errors import BackscrollError, InvalidInput, StoreError
from backscroll.tracing import job_context

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, T]]

logger = logging.getLogger("backscroll")


@dataclass
class Job(Generic[T]):
    """A run of the driver, and what a status line says of it."""

    trigger: Trigger
    focus: str = ""
    model: str | None = None  # the summary model, once one is chosen
    is_waiting: bool = False  # for a moment at which its host lets it begin or commit
    progress: Progress = field(default_factory=lambda: Progress(0, 1, "leaves"))
    task: asyncio.Task[T] = field(init=False)

    def note_progress(self, progress: Progress) -> None:
        self.progress = progress


class Scheduler:
    def __init__(self, session: str) -> None:
        self._session = session
        self._job: Job[Any] | None = None
        self._is_closed = False

    @property
    def running(self) -> Job[Any] | None:
        """A job that was left on another loop does not count, since that loop may never run again."""
        job = self._job
        return job if job and not job.task.done() and job.task.get_loop() is asyncio.get_running_loop() else None

    async def run(self, trigger: Trigger, work: Work[T]) -> T:
        """Wait for the running job, then run this one. Cancelling the caller cancels it."""
        while job := self.running:
            if job.task is asyncio.current_task():
                raise InvalidInput("a callback cannot compact its own session: it would wait for itself")
            await asyncio.wait([job.task])
        try:
            if not self._is_closed:
                return await self._begin(Job(trigger), work, is_awaited=True).task
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if not self._is_closed or (caller and caller.cancelling()):
                raise
        raise StoreError(f"the database was closed while session {self._session!r} was being compacted")

    def run_behind(self, trigger: Trigger, work: Work[object]) -> None:
        """Begin it unless another job is running. Its failure is only logged."""

        async def quietly() -> None:
            try:
                await work()
            except BackscrollError as error:
                logger.warning("background compaction of %r failed: %s", self._session, error)

        if not (self.running or self._is_closed):
            self._begin(Job(trigger), quietly, is_awaited=False)

    def replace(self, job: Job[T], work: Work[T]) -> Job[T]:
        """Cancel the running job, and begin this one as soon as that has ended. It outlives its caller."""
        earlier = self.running

        async def after_it() -> T:
            if earlier:
                await asyncio.wait([earlier.task])
            return await work()

        self.cancel()
        self._begin(job, after_it, is_awaited=False).task.add_done_callback(_log_if_unexpected)
        return job

    def cancel(self) -> None:
        if job := self.running:
            job.task.cancel()

    def give_way(self) -> None:
        """Cancel work in the background, for a request that a clearing can make fit at once. Its leaves are kept."""
        if (job := self.running) and job.trigger in (Trigger.IDLE, Trigger.PREPARE):
            job.task.cancel()

    async def stop(self) -> None:
        """Cancel the running job, and wait until it has ended."""
        if job := self.running:
            job.task.cancel()
            await asyncio.wait([job.task])

    async def close(self) -> None:
        self._is_closed = True
        await self.stop()

    def _begin(self, job: Job[T], work: Work[T], *, is_awaited: bool) -> Job[T]:
        # A context of its own: a framework would stream or record our calls as part of the turn that began them.
        job.task = asyncio.create_task(work(), context=job_context(is_awaited=is_awaited))
        self._job = job
        return job


def _log_if_unexpected(task: asyncio.Task[Any]) -> None:
    if not task.cancelled() and (error := task.exception()) and not isinstance(error, BackscrollError):
        logger.error("a compaction failed", exc_info=error)
