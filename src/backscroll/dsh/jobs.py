"""A linked session's one job at a time: write a checkpoint with no lock held, then have the host commit it."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.plan import Plan
from backscroll.compaction.summary_tree import Progress
from backscroll.dsh.diagnostics import reported
from backscroll.dsh.gate import Gate
from backscroll.dsh.gauge import WRAPPER_TOKENS, Gauge, Reading
from backscroll.dsh.host import Host, HostModel, provider_and_model
from backscroll.dsh.rpc import RemoteError
from backscroll.engine.compactor import Compactor, Job
from backscroll.errors import BackscrollError, CompactionError, Failure
from backscroll.history.budget import SMALLEST_CHECKPOINT
from backscroll.recall.masks import Mask
from backscroll.sessions import checkpoints
from backscroll.sessions.record import Record
from backscroll.store.worker import Worker

log = logging.getLogger("backscroll")

Trigger = Literal["manual", "pressure", "overflow", "rescue", "ahead"]

_HOST_CHARS_PER_TOKEN = 4


@dataclass
class Running:
    trigger: Trigger
    task: "asyncio.Task[Report | None]" = field(init=False)
    is_waiting: bool = False  # for the gate: to begin, or to commit
    progress: Progress = field(default_factory=lambda: Progress(0, 1, "leaves"))


@dataclass(frozen=True)
class Outcome:
    """How the last job ended. With neither a report nor an error, there was nothing to compact."""

    trigger: Trigger
    ended: float
    report: Report | None = None
    is_cancelled: bool = False


class Jobs:
    def __init__(self, host: Host, worker: Worker, record: Record, gauge: Gauge) -> None:
        self.gate = Gate()
        self.compactor = Compactor(worker, record.store)
        self.running: Running | None = None
        self.last: Outcome | None = None
        self._host, self._worker, self._store, self._gauge = host, worker, record.store, gauge

    def start(self, trigger: Trigger, work: Callable[[], Coroutine[Any, Any, Report | None]]) -> Running:
        """Begin `work` once any running job has been cancelled. Its failure is recorded, and raised to any waiter."""
        earlier, job = self.running, Running(trigger)

        async def run() -> Report | None:
            try:
                if earlier:
                    await asyncio.wait([earlier.task])
                report = await work()
            except asyncio.CancelledError:
                self._ended(Outcome(trigger, time.time(), is_cancelled=True))
                raise
            except BackscrollError as error:
                await self.note_error(error, trigger)
                raise
            if report and not report.digest:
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

    async def finish_in_step(self) -> None:
        """Hold the host's step until the running job has ended, one way or another."""
        with self.gate.step_held():
            while (job := self.running) and not job.task.done():
                try:
                    await asyncio.wait([job.task])
                except asyncio.CancelledError:  # the user stopped the turn
                    if job.trigger in ("overflow", "rescue"):
                        job.task.cancel()
                    raise

    async def wait_for_gate(self, *, needs_turn: bool = False) -> bool:
        job = self.running
        assert job
        job.is_waiting = True
        in_turn = await self.gate.opened(needs_turn=needs_turn)
        job.is_waiting = False
        return in_turn

    async def work_for(self, now: Reading, model: str, focus: str = "") -> Job:
        """All that a job will use, taken once: later changes of settings do not reach it."""
        if self._gauge.route_error:
            raise CompactionError(Failure.NO_MODEL, self._gauge.route_error)
        settings, facts = now.settings, await self._host.facts(model)
        is_own = model == now.model
        window = settings.context_window if is_own else facts.window
        if model == settings.summary_model:
            window = settings.summary_window or window
        if window is None:
            cause = f"DSH does not list the model {model}: check summary_model, or set summary_window"
            raise CompactionError(Failure.NO_MODEL, cause)
        # Left to itself the host would think hard, and spend the output cap on that.
        effort = settings.reasoning_effort if model == (settings.summary_model or model) else None
        changes: dict[str, Any] = {"reasoning_effort": effort or ("off" if "off" in facts.efforts else None)}
        if settings.leaf_tokens is None and settings.mode == "rescue":
            changes["leaf_tokens"] = "auto"
        summariser = HostModel(self._host, self._store.name, model, facts.usable(window), now.route)
        most_output = facts.max_tokens if now.route or facts.is_pi_ai else None
        if now.route:
            most_output = now.route.max_output_tokens or most_output
        settings = settings.model_copy(update=changes)
        return Job(summariser, settings, now.header.scale, focus, self._note_progress, most_output)

    async def compact(self, plan: Plan, work: Job | None, *, command: str | None = None) -> Report | None:
        """With no `work`, into a digest. None if the host would not count it as smaller."""
        with reported(self._host.peer, "compaction.summary" if work else "compaction.digest"):
            return await self._compact(plan, work, command)

    async def _compact(self, plan: Plan, work: Job | None, command: str | None) -> Report | None:
        draft = await self._draft(plan, work)
        # The host counts four characters a token in every script, and refuses what it does not see shrink.
        replaced = sum(len(event.content.text) for event in plan.span)
        replaced += len(plan.view.checkpoint.text) if plan.view.checkpoint else 0
        most = replaced // _HOST_CHARS_PER_TOKEN - WRAPPER_TOKENS
        if len(draft.checkpoint.text) // _HOST_CHARS_PER_TOKEN > most:
            if most < SMALLEST_CHECKPOINT:
                return None
            draft = await self._draft(replace(plan, size=most), work)
        tools = self._gauge.header.tools  # the host's own figures count them
        before, after = draft.report.tokens_before + tools, draft.report.tokens_after + tools
        draft = replace(draft, report=replace(draft.report, tokens_before=before, tokens_after=after))
        await self._worker.write(lambda: checkpoints.offer(self._store, draft, plan.span))
        terms: dict[str, Any] = {"commandId": command}
        if work and isinstance(work.model, HostModel):
            terms["route"] = work.model.route and work.model.route.snapshot
        # While idle, the host will not replace its newest message.
        needs_turn = len((await self._gauge.view()).live) == len(plan.span)
        while not await self._commit(draft, plan, terms, await self.wait_for_gate(needs_turn=needs_turn)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)  # a turn began, and we have yet to hear of it; or the host has work of its own
        await self._gauge.catch_up()
        return draft.report

    async def note_error(self, error: BackscrollError, trigger: str) -> None:
        code = error.code if isinstance(error, CompactionError) else "settings"
        await self.set_fact("error", {"code": code, "message": str(error), "trigger": trigger, "time": time.time()})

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

    async def _draft(self, plan: Plan, work: Job | None) -> Draft:
        return await (self.compactor.summarise(plan, work) if work else self.compactor.digest(plan))

    async def _commit(self, draft: Draft, plan: Plan, terms: dict[str, Any], in_turn: bool) -> bool:
        """False if the host is busy."""
        if not draft.applies_to(await self._gauge.view()):
            raise CompactionError(Failure.STALE, "the session changed while it was being summarised")
        old = plan.view.checkpoint
        seqs = [*([old.seq] if old and old.seq is not None else []), *draft.span]
        try:
            answer = await self._host.peer.call(
                "commit", session=self._store.name, seqs=seqs, text=draft.checkpoint.text, inTurn=in_turn,
                **terms, **provider_and_model(draft.report.model or "backscroll/digest"),
            )  # fmt: skip
        except RemoteError as error:
            if error.code == "stale":
                raise CompactionError(Failure.STALE, str(error)) from None
            failure = CompactionError(Failure.REJECTED, f"DSH refused the checkpoint: {error}")
            if draft.report.model:
                await self.compactor.back_off(failure, draft.report.model)
            raise failure from None
        if answer == "stale":
            raise CompactionError(Failure.STALE, "the session changed while it was being summarised")
        return bool(answer == "committed")

    def _note_progress(self, progress: Progress) -> None:
        if self.running:
            self.running.progress = progress

    def _ended(self, outcome: Outcome) -> None:
        if outcome.trigger != "ahead":
            self.last = outcome
