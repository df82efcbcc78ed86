"""The modes: who compacts a linked session, and when."""

import asyncio
import hashlib
import logging
from dataclasses import replace

from backscroll.compaction.draft import Report
from backscroll.compaction.plan import Plan, choose_span, is_worthwhile, whole_view
from backscroll.dsh.gauge import Gauge, Reading
from backscroll.dsh.host import model_error
from backscroll.dsh.jobs import Jobs, Running
from backscroll.dsh.rotation import Rotation
from backscroll.dsh.routes import Route
from backscroll.dsh.settings import PluginSettings
from backscroll.errors import BackscrollError, CompactionError, Failure

log = logging.getLogger("backscroll")

NO_MODEL = (
    "No summary model is chosen. Pick one under Settings > Backscroll, or run "
    "`backscroll dsh install --set summary_model=PROVIDER/MODEL`; `--set mode=direct` uses the session's own."
)
_STOCK_TRIES = 2
_RECOVERIES = 3  # of one request
_WORTH_PROBING = (Failure.TRANSPORT, Failure.TRUNCATED, Failure.EMPTY, Failure.DEGENERATE, Failure.OVERSIZED)


class Conductor:
    """Each public method answers one of the host's hooks."""

    def __init__(self, gauge: Gauge, jobs: Jobs, rotation: Rotation, settings: PluginSettings) -> None:
        self.gauge, self.jobs, self.rotation = gauge, jobs, rotation
        self.configured = settings
        self.is_child = False
        self.problem: str | None = None  # why there are no budgets
        self._stock_failures = 0
        self._stock_cannot_run: str | None = None  # on this model's window
        self._recoveries = (0, 0)  # since which reply, and how many

    @property
    def settings(self) -> PluginSettings:
        return self.gauge.in_force(self.configured)

    def note_route(self, route: Route | None, error: str | None) -> None:
        """A changed route makes a job stale at its next call. One whose owner is gone cancels it now."""
        old = self.gauge.route
        if old and not error and (route is None or route.owner != old.owner):
            self.jobs.cancel()
        self.gauge.route, self.gauge.route_error = route, error

    def stop(self) -> None:
        self.jobs.cancel()
        self.rotation.cancel()

    async def step(self, *, is_held: bool) -> bool:
        """Before each step. Returns whether the stock engine may look at it."""
        self.rotation.cancel()
        if is_held and (job := self.jobs.running) and job.trigger == "manual" and job.is_waiting:
            await self.jobs.finish_in_step()
        if not self.settings.automatic:
            return True
        return self.settings.mode == "rescue" and not self.gauge.header.is_implausible

    async def stock_ended(self, error: str | None, cannot_run: bool) -> None:
        """After the stock engine has compacted, or failed to."""
        if not self.settings.automatic:
            return
        if error is None:
            self._stock_failures, self._stock_cannot_run = 0, None
            await self.jobs.set_fact("failed_rescue", None)
        elif cannot_run:
            self._stock_cannot_run = self.gauge.header.model
        else:
            self._stock_failures += 1
            await self.jobs.note_error(CompactionError(Failure.REJECTED, f"the stock engine failed: {error}"), "stock")
        if not (now := await self._read()) or self.jobs.running:
            return
        is_due = cannot_run and now.budget.is_due(now.view)
        if (is_due or self._stock_failures >= _STOCK_TRIES) and await self._may_call(now):
            plan = choose_span(now.view, now.budget)
            if plan and is_worthwhile(plan, now.budget):
                self.jobs.start("rescue", lambda: self._summarise(plan, now))
                await self.jobs.finish_in_step()

    async def request(self) -> bool:
        """As a request is about to leave. False if it cannot fit, and we can mend that."""
        now = await self._read()
        self.gauge.note_sent(now)
        if not now or now.budget.fits(now.view) or not self.settings.automatic:
            return True
        return not (self._may_recover() and _forced_plan(now))

    async def request_failed(self, failure: dict[str, object], is_ours: bool) -> bool:
        """Returns whether to send the request again."""
        if not is_ours:
            is_overflow = model_error(failure).code is Failure.OVERFLOW
            if not (is_overflow and self.settings.automatic and self._may_recover()):
                return False
        self._recoveries = self.gauge.replies, self._recoveries[1] + 1
        before = (await self.gauge.view()).checkpoint_id
        await self.jobs.finish_in_step()  # what is under way may be all that it takes
        has_shrunk = (await self.gauge.view()).checkpoint_id != before
        refusal = None if is_ours or has_shrunk else str(failure.get("message"))
        if not (has_shrunk and (now := await self._read()) and now.budget.fits(now.view)):
            self.jobs.start("overflow", lambda: self._make_room(refusal))
            await self.jobs.finish_in_step()
        has_shrunk = (await self.gauge.view()).checkpoint_id != before
        return is_ours or has_shrunk

    async def idle(self) -> None:
        """After a turn. What this starts runs in the background, and holds up no prompt."""
        self._recoveries = (0, 0)
        if self.jobs.gate.is_idle and await self.rotation.consider(self.settings):
            return
        now = await self._read()
        is_ours = self.settings.mode == "direct" or self._stock_cannot_run == self.gauge.header.model
        # A subagent that has finished will not be prompted again.
        if not (now and is_ours and self.settings.automatic) or self.is_child:
            return
        is_due = now.budget.is_due(now.view)
        if not (is_due or now.view.history_tokens > now.budget.prepare) or not await self._may_call(now):
            return
        if job := self.jobs.running:
            if job.trigger == "ahead" and is_due:
                await asyncio.wait([job.task])
                if self.jobs.gate.is_idle:
                    await self.idle()
        elif plan := choose_span(now.view, now.budget):
            if is_due and is_worthwhile(plan, now.budget):
                self.jobs.start("pressure", lambda: self._summarise(plan, now))
            else:
                self.jobs.start("ahead", lambda: self._write_ahead(plan, now))

    def compact(self, focus: str, *, with_own_model: bool = False, command: str | None = None) -> Running:
        """On the user's word: now, or at the turn's next step."""

        async def work() -> Report | None:
            await self.jobs.wait_for_gate()
            await self.gauge.catch_up()
            if self.gauge.route_error:
                raise CompactionError(Failure.NO_MODEL, self.gauge.route_error)
            if not self.gauge.header.model:
                return None
            now = await self.gauge.read(self.configured)
            model = now.model if with_own_model else _summary_model(now)
            if model is None:
                raise CompactionError(Failure.NO_MODEL, NO_MODEL)
            plan = choose_span(now.view, now.budget, can_fold=False)
            if plan is None:
                return None
            report = await self.jobs.compact(plan, await self.jobs.work_for(now, model, focus), command=command)
            await self._recovered()
            return report

        if (job := self.jobs.running) and job.trigger in ("manual", "overflow", "rescue"):
            return job
        job = self.jobs.start("manual", work)
        job.is_waiting = not self.jobs.gate.is_open
        return job

    async def _summarise(self, plan: Plan, now: Reading, *, is_probe: bool = False) -> Report | None:
        model = _summary_model(now)
        assert model
        if is_probe:
            once = {"transport_retries": 0, "truncation_retries": 0}
            now = replace(now, settings=now.settings.model_copy(update=once))
        try:
            report = await self.jobs.compact(plan, await self.jobs.work_for(now, model))
        except CompactionError as error:
            if now.settings.mode == "rescue" and error.code is not Failure.STALE:
                await self.jobs.set_fact("failed_rescue", _signature(now))
            raise
        await self._recovered()
        return report

    async def _write_ahead(self, plan: Plan, now: Reading) -> None:
        if model := _summary_model(now):
            await self.jobs.compactor.write_ahead(plan, await self.jobs.work_for(now, model))

    async def _make_room(self, refusal: str | None) -> Report | None:
        reading = (
            self.gauge.read(self.configured) if refusal is None else self.gauge.read_refused(self.configured, refusal)
        )
        now = await reading
        if now.budget.fits(now.view) or not (plan := _forced_plan(now)):
            return None
        failure: BackscrollError = CompactionError(Failure.NO_MODEL, NO_MODEL)
        may_call, backoff = await self._may_call(now), await self.jobs.compactor.backoff()
        # A digest loses much, so a model that fails fast gets one try even while we back off from it.
        is_probe = now.settings.mode == "direct" and not may_call and bool(backoff and backoff.code in _WORTH_PROBING)
        if may_call or is_probe:
            try:
                return await self._summarise(plan, now, is_probe=is_probe)
            except BackscrollError as error:
                if isinstance(error, CompactionError) and error.code is Failure.STALE:
                    raise  # the next try starts from what is there now
                failure = error
        elif backoff and _summary_model(now):
            failure = CompactionError(backoff.code, backoff.error)
        if not now.settings.last_resort:
            raise failure
        await self.jobs.note_error(failure, "overflow")
        return await self.jobs.compact(plan, None)

    async def _read(self) -> Reading | None:
        try:
            now = await self.gauge.read(self.configured)
        except BackscrollError as error:
            if self.gauge.header.model and self.problem != str(error):
                log.warning("%s", error)
                self.problem = str(error)
            return None
        self.problem = None
        return now

    async def _may_call(self, now: Reading) -> bool:
        model, backoff = _summary_model(now), await self.jobs.compactor.backoff()
        if model is None or (backoff and backoff.holds(model)):
            return False
        return bool(now.settings.mode == "direct" or await self.jobs.fact("failed_rescue") != _signature(now))

    def _may_recover(self) -> bool:
        if self._recoveries[0] != self.gauge.replies:
            self._recoveries = self.gauge.replies, 0
        return self._recoveries[1] < _RECOVERIES

    async def _recovered(self) -> None:
        self._stock_failures = 0
        await self.jobs.set_fact("failed_rescue", None)


def _summary_model(now: Reading) -> str | None:
    return now.settings.summary_model or (now.model if now.settings.mode == "direct" else None)


def _forced_plan(now: Reading) -> Plan | None:
    return choose_span(now.view, now.budget, can_fold=False) or whole_view(now.view, now.budget)


def _signature(now: Reading) -> str:
    """A failed rescue is tried again only once the settings have changed."""
    return hashlib.sha256(now.settings.model_dump_json(exclude={"python"}).encode()).hexdigest()
