"""A linked session's one job at a time, and how the last one ended."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Literal

from backscroll.compaction.draft import Report
from backscroll.compaction.summary_calls import Progress
from backscroll.errors import BackscrollError, CompactionError, Failure
from backscroll.hosts.dsh.gate import Gate
from backscroll.hosts.dsh.phrases import phrase_of
from backscroll.masking import Mask
from backscroll.store.session import SessionStore
from backscroll.store.worker import Worker

log = logging.getLogger("backscroll")

Occasion = Literal["manual", "pressure", "overflow", "rescue", "ahead", "clearing"]

INTERRUPTED = CompactionError(Failure.STALE, "Backscroll's sidecar ended before the compaction did").worded_as(
    "failure.interrupted"
)


@dataclass
class Running:
    trigger: Occasion
    focus: str = ""
    model: str | None = None  # the summary model, once one is chosen
    task: "asyncio.Task[Report | None]" = field(init=False)
    is_waiting: bool = False  # for the gate: to begin, or to commit
    progress: Progress = field(default_factory=lambda: Progress(0, 1, "leaves"))


@dataclass(frozen=True)
class Outcome:
    """How the last job ended. With neither a report nor an error, there was nothing to compact."""

    trigger: Occasion
    ended: float
    report: Report | None = None
    is_cancelled: bool = False


class Jobs:
    def __init__(self, worker: Worker, store: SessionStore) -> None:
        self.gate = Gate()
        self.running: Running | None = None
        self.last: Outcome | None = None
        self._worker, self._store = worker, store

    def start(
        self, trigger: Occasion, work: Callable[[], Coroutine[Any, Any, Report | None]], *, focus: str = ""
    ) -> Running:
        """Begin `work` once any running job has been cancelled. Its failure is recorded, and raised to any waiter."""
        earlier, job = self.running, Running(trigger, focus)

        async def run() -> Report | None:
            try:
                if earlier:
                    await asyncio.wait([earlier.task])
                report = await (self._remembered(work, focus) if trigger == "manual" else work())
            except asyncio.CancelledError:
                self._ended(Outcome(trigger, time.time(), is_cancelled=True))
                raise
            except Exception as error:
                await self.note_error(error, trigger, focus=focus, model=job.model)
                raise
            if report and not (report.digest or report.cleared):  # neither shows that the model works again
                await self.set_fact("error", None)
            self._ended(Outcome(trigger, time.time(), report))
            return report

        def done(task: asyncio.Task[Report | None]) -> None:
            self.running = None if self.running is job else self.running
            if not task.cancelled() and (error := task.exception()) and not isinstance(error, BackscrollError):
                log.error("a compaction failed", exc_info=error)

        self.cancel()
        job.task = asyncio.create_task(run())
        job.task.add_done_callback(done)
        self.running = job
        return job

    def cancel(self) -> None:
        if self.running:
            self.running.task.cancel()

    async def give_up(self) -> None:
        """The user's Cancel: of the running job, or of the failure that is shown."""
        if job := self.running:
            job.task.cancel()
            await asyncio.wait([job.task])
        # A job that ended after the error did change something: it committed a digest.
        elif (error := await self.fact("error")) and not (self.last and self.last.ended >= error["time"]):
            self._ended(Outcome("manual", time.time(), is_cancelled=True))
        await self.dismiss_error()

    async def finish_in_step(self) -> None:
        """Hold the host's step until the running job has ended, one way or another."""
        with self.gate.step_held():
            while (job := self.running) and not job.task.done():
                try:
                    await asyncio.wait([job.task])
                except asyncio.CancelledError:  # the user stopped the turn
                    if job.trigger in ("overflow", "rescue", "clearing"):
                        job.task.cancel()
                    raise

    async def wait_for_gate(self, *, needs_turn: bool = False) -> bool:
        job = self.running
        assert job
        job.is_waiting = True
        in_turn = await self.gate.opened(needs_turn=needs_turn)
        job.is_waiting = False
        return in_turn

    async def note_error(self, error: Exception, trigger: str, *, focus: str = "", model: str | None = None) -> None:
        cause = phrase_of(error)
        kind = "settings" if isinstance(error, BackscrollError) else "unexpected"
        fact = {
            "code": error.code if isinstance(error, CompactionError) else kind,
            "message": cause["message"],
            "wording": {"code": cause["code"], "values": cause["values"]},
            "trigger": trigger,
            "focus": focus,
            "model": model,
            "time": time.time(),
        }
        await self.set_fact("error", fact)

    async def note_interruption(self) -> None:
        """Report a job that the user asked of an earlier sidecar, and that never ended."""
        if unfinished := await self.fact("unfinished"):
            await self.note_error(INTERRUPTED, "manual", focus=unfinished["focus"])
            await self.set_fact("unfinished", None)

    async def failed_focus(self) -> str:
        return str((await self.fact("error") or {}).get("focus", ""))

    async def dismiss_error(self) -> None:
        """The page stops showing it; `/backscroll` still does."""
        if error := await self.fact("error"):
            await self.set_fact("error", {**error, "dismissed": True})

    async def fact(self, name: str) -> Any:
        return await self._worker.read(lambda: self._store.facts.get(name))

    async def masked_fact(self, name: str, field: str) -> Any:
        """A fact with credentials masked in the field that holds an error's text."""
        fact = await self.fact(name)
        if not fact or field not in fact:
            return fact
        return {**fact, field: await self._worker.read(lambda: Mask(self._store).text(fact[field]))}

    async def set_fact(self, name: str, value: Any) -> None:
        await self._worker.write(lambda: self._store.facts.set(name, value))

    def note_progress(self, progress: Progress) -> None:
        if self.running:
            self.running.progress = progress

    def note_model(self, model: str) -> None:
        if self.running:
            self.running.model = model

    async def _remembered(self, work: Callable[[], Coroutine[Any, Any, Report | None]], focus: str) -> Report | None:
        """If the sidecar dies meanwhile, the next one finds the fact."""
        try:
            await self.set_fact("unfinished", {"focus": focus})
            return await work()
        finally:
            await self.set_fact("unfinished", None)

    def _ended(self, outcome: Outcome) -> None:
        if outcome.trigger != "ahead":
            self.last = outcome
