"""How a host's session's jobs ended, remembered for its status: no caller waits for most of them."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from backscroll.compaction.draft import Report
from backscroll.engine.policy import Trigger
from backscroll.engine.scheduler import Job, Scheduler
from backscroll.errors import BackscrollError, CompactionError, Failure
from backscroll.hosts.core.contract import phrase_of
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey, T
from backscroll.store.worker import Worker

Compaction = Job[Report | None]
Work = Callable[[Compaction], Coroutine[Any, Any, Report | None]]

INTERRUPTED = CompactionError(Failure.STALE, "Backscroll's sidecar ended before the compaction did").worded_as(
    "failure.interrupted"
)


class LastError(BaseModel, frozen=True):
    code: str
    message: str
    wording: dict[str, Any]  # the code and the values of its `CodedText`
    time: float
    focus: str = ""
    job: str = "compact"  # or "preview" or "redo", so that a retry does the same
    model: str | None = None
    dismissed: bool = False  # a page stops showing it, though the status still does


LAST_ERROR: StateKey[LastError | None] = StateKey("error", LastError | None, None)
# The focus of a job that the user asked for. If the sidecar dies meanwhile, the next one finds it.
_UNFINISHED: StateKey[dict[str, str]] = StateKey("unfinished", dict[str, str], {})


@dataclass(frozen=True)
class Outcome:
    """How the last job ended. With neither a report nor an error, there was nothing to compact."""

    ended: float
    report: Report | None = None
    is_cancelled: bool = False
    trigger: str = "manual"


class Jobs(Scheduler):
    def __init__(self, worker: Worker, store: SessionStore) -> None:
        super().__init__(store.name)
        self.last: Outcome | None = None  # work ahead is not counted
        self._worker, self._store = worker, store

    def start(self, trigger: Trigger, work: Work, *, focus: str = "") -> Compaction:
        """Begin it in the place of any running job. Its failure is recorded, and raised to any waiter."""
        job: Compaction = Job(trigger, focus)

        async def recorded() -> Report | None:
            try:
                report = await (self._asked_for(job, work) if trigger is Trigger.MANUAL else work(job))
            except asyncio.CancelledError:
                self._ended(job, Outcome(time.time(), is_cancelled=True))
                raise
            except Exception as error:
                await self.note_error(error, focus=focus, model=job.model)
                raise
            if report and not (report.digest or report.cleared):  # neither shows that the model works again
                await self.put(LAST_ERROR, None)
            self._ended(job, Outcome(time.time(), report))
            return report

        return self.replace(job, recorded)

    async def stop(self) -> None:
        await super().stop()
        await self.put(_UNFINISHED, {})

    def move_on(self) -> None:
        """The conversation has gone on, so "nothing to compact" and "cancelled" are no longer news."""
        if self.last and not self.last.report:
            self.last = None

    async def give_up(self) -> None:
        """The user's Cancel: of the running job, or of the failure that is shown."""
        if self.running:
            await self.stop()
        # A job that ended after the error did change something: it committed a digest.
        elif (error := await self.get(LAST_ERROR)) and not (self.last and self.last.ended >= error.time):
            self.last = Outcome(time.time(), is_cancelled=True)
        await self.dismiss_error()

    async def note_error(
        self, error: Exception, *, focus: str = "", model: str | None = None, job: str = "compact"
    ) -> None:
        cause, kind = phrase_of(error), "settings" if isinstance(error, BackscrollError) else "unexpected"
        last = LastError(
            code=error.code if isinstance(error, CompactionError) else kind, message=cause["message"],
            wording={"code": cause["code"], "values": cause["values"]}, time=time.time(), focus=focus, model=model,
            job=job,
        )  # fmt: skip
        await self.put(LAST_ERROR, last)

    async def note_interruption(self) -> None:
        """Report a job that the user asked of an earlier sidecar, and that never ended."""
        if unfinished := await self.get(_UNFINISHED):
            await self.note_error(INTERRUPTED, focus=unfinished["focus"])
            await self.put(_UNFINISHED, {})

    async def dismiss_error(self) -> LastError | None:
        if error := await self.get(LAST_ERROR):
            await self.put(LAST_ERROR, error.model_copy(update={"dismissed": True}))
        return error

    async def get(self, key: StateKey[T]) -> T:
        return await self._worker.read(lambda: self._store.get(key))

    async def put(self, key: StateKey[T], value: T) -> None:
        await self._worker.write(lambda: self._store.put(key, value))

    async def _asked_for(self, job: Compaction, work: Work) -> Report | None:
        """One that is cancelled stays unfinished, as when the host ends, unless `stop` did it."""
        await self.put(_UNFINISHED, {"focus": job.focus})
        try:
            report = await work(job)
        except Exception:
            await self.put(_UNFINISHED, {})
            raise
        await self.put(_UNFINISHED, {})
        return report

    def _ended(self, job: Compaction, outcome: Outcome) -> None:
        if job.trigger is not Trigger.PREPARE:
            self.last = replace(outcome, trigger=job.trigger.name.lower())
