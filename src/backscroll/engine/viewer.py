"""Keeping a stored session's view within its window: when to compact, wait, fold or fall back."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.plan import Plan, choose_span, is_worthwhile, whole_view
from backscroll.compaction.summary_tree import Progress
from backscroll.engine.compactor import Compactor, Job
from backscroll.errors import BackscrollError, CompactionError, ContextTooSmall, Failure
from backscroll.history.budget import Budget
from backscroll.history.view import View, weigh
from backscroll.models.protocol import Model
from backscroll.sessions.record import Record
from backscroll.sessions.rendering import fit
from backscroll.settings import Settings
from backscroll.store.worker import Worker

T = TypeVar("T")

log = logging.getLogger("backscroll")

_ATTEMPTS = 100  # each stale try means that another writer got on, so only a flood uses them up


@dataclass(frozen=True)
class Terms:
    """What one request must fit in, and who summarises if it does not."""

    settings: Settings
    model: Model | None
    beside: int  # tokens of the tools, and of a system prompt that is not among the messages

    @property
    def scale_fact(self) -> str:
        """Calibration is kept by window: another window is another model, or a setting put right."""
        return f"scale:{self.settings.context_window}"


@dataclass(frozen=True)
class Reading:
    view: View
    budget: Budget
    scale: float
    fitted: View | None
    next_seq: int


class Viewer:
    """One for each session of a database, however many handles it has: so one job runs at a time."""

    def __init__(self, worker: Worker, record: Record) -> None:
        self.worker, self.record = worker, record
        self.compactor = Compactor(worker, record.store)
        self._job: asyncio.Task[Any] | None = None

    def read(self, terms: Terms, *, squeeze: bool = False) -> Reading:
        view, scale = self.record.view(), self.scale(terms)
        budget = Budget.of(terms.settings, overhead=terms.beside + weigh(view.pinned), scale=scale)
        fitted = fit(view, budget, self.record.store.format, squeeze=squeeze)
        return Reading(view, budget, scale, fitted, self.record.next_seq)

    def scale(self, terms: Terms) -> float:
        scale: float = self.record.store.facts.get(terms.scale_fact, 1.0)
        return scale

    async def make_room(self, terms: Terms, *, background: bool) -> View:
        """A view that fits, once the compaction that is due has run; or with `background`, begun."""
        if background and (now := await self._read(terms)).fitted:
            if now.view.history_tokens > now.budget.prepare or now.budget.is_due(now.view):
                self._work_behind(terms)
            return now.fitted
        await self._idle()
        return await self._start(self._fit(terms))

    async def compact(self, terms: Terms, focus: str, on_progress: Callable[[Progress], object] | None) -> Report:
        async def job() -> Report:
            now = await self._read(terms)
            plan = await self._plan(now)
            if plan is None or not (plan.span or terms.model or now.view.checkpoint_tokens > plan.size):
                return Report(tokens_before=now.view.tokens, tokens_after=now.view.tokens)
            if terms.model is None:
                draft = await self.compactor.digest(plan)
            else:
                work = Job(terms.model, terms.settings, now.scale, focus, on_progress)
                draft = await self.compactor.summarise(plan, work)
            await self._commit(draft)
            fitted = (await self._read(terms)).fitted
            return replace(draft.report, tokens_after=fitted.tokens) if fitted else draft.report

        await self._idle()
        return await self._start(job())

    async def prepare(self, terms: Terms) -> None:
        await self._idle()
        await self._start(self._ahead(terms, commit=False))

    def _work_behind(self, terms: Terms) -> None:
        async def quietly() -> None:
            try:
                await self._ahead(terms, commit=True)
            except BackscrollError as error:
                log.warning("background compaction of %r failed: %s", self.record.store.name, error)

        if terms.model and not self._running():
            self._start(quietly())

    async def cancel(self) -> None:
        if job := self._running():
            job.cancel()
            await asyncio.wait([job])

    async def _ahead(self, terms: Terms, *, commit: bool) -> None:
        now = await self._read(terms)
        if now.view.history_tokens <= now.budget.prepare and not now.budget.is_due(now.view):
            return
        plan = await self._plan(now)
        if plan and terms.model and not await self._is_backing_off(terms.model):
            job = Job(terms.model, terms.settings, now.scale)
            if commit and now.budget.is_due(now.view) and is_worthwhile(plan, now.budget):
                await self._commit(await self.compactor.summarise(plan, job))
            else:
                await self.compactor.write_ahead(plan, job)

    async def _fit(self, terms: Terms) -> View:
        for _ in range(_ATTEMPTS):
            try:
                if view := await self._try_to_fit(terms):
                    return view
            except CompactionError as error:
                if error.code is not Failure.STALE:
                    raise
        raise CompactionError(Failure.STALE, "the session kept changing while it was being summarised")

    async def _try_to_fit(self, terms: Terms) -> View | None:
        """Compact up to the tail; failing that, fold harder; then compact it all. None if others wrote meanwhile."""
        before = await self._read(terms)
        if before.budget.is_due(before.view) or not before.fitted:
            plan = await self._plan(before)
            if plan and (not before.fitted or is_worthwhile(plan, before.budget)):
                await self._shrink(plan, terms, before)
        now = await self._read(terms, squeeze=True)
        if not now.fitted and now.next_seq == before.next_seq and (plan := whole_view(now.view, now.budget)):
            await self._shrink(plan, terms, now)
            now = await self._read(terms, squeeze=True)
        if not now.fitted and now.next_seq == before.next_seq:
            raise ContextTooSmall(
                f"the system prompt, tools and output reserve leave about {now.budget.room:,} tokens of the "
                "context_window: too few for a checkpoint and the newest turn"
            )
        return now.fitted

    async def _shrink(self, plan: Plan, terms: Terms, now: Reading) -> None:
        """By the model if it can; else by a digest, but only if nothing else makes the view fit."""
        failure = CompactionError(Failure.NO_MODEL, "the view does not fit, and there is no summary_model")
        if terms.model:
            backoff = await self.compactor.backoff()
            try:
                if backoff and backoff.holds(terms.model.name):
                    raise CompactionError(backoff.code, f"{backoff.error} (next try in {backoff.seconds_left:.0f} s)")
                draft = await self.compactor.summarise(plan, Job(terms.model, terms.settings, now.scale))
            except CompactionError as error:
                failure = error
            else:
                await self._commit(draft)
                return
        if now.fitted:
            return
        if not terms.settings.last_resort:
            raise failure
        if terms.model:
            log.warning("a digest stands in for a summary in %r: %s", self.record.store.name, failure)
        await self._commit(await self.compactor.digest(plan))

    async def _commit(self, draft: Draft) -> None:
        await self.worker.write(lambda: self.record.commit(draft))

    async def _read(self, terms: Terms, *, squeeze: bool = False) -> Reading:
        return await self.worker.read(lambda: self.read(terms, squeeze=squeeze))

    async def _plan(self, now: Reading) -> Plan | None:
        return await self.worker.run(lambda: choose_span(now.view, now.budget))

    async def _is_backing_off(self, model: Model) -> bool:
        backoff = await self.compactor.backoff()
        return bool(backoff and backoff.holds(model.name))

    def _running(self) -> asyncio.Task[Any] | None:
        """A job left on another loop is not waited for: that loop may never run again."""
        job = self._job
        return job if job and not job.done() and job.get_loop() is asyncio.get_running_loop() else None

    async def _idle(self) -> None:
        while job := self._running():
            await asyncio.wait([job])

    def _start(self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        # A context of its own: a framework would stream or trace our calls as part of the turn that began them.
        self._job = asyncio.create_task(job, context=contextvars.Context())
        return self._job
