"""A host's session. Each hook becomes a trigger, and the policy says what comes of it."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from backscroll.compaction.draft import Report
from backscroll.engine import driver
from backscroll.engine.drafter import Drafter
from backscroll.engine.driver import Order
from backscroll.engine.policy import UNTRIED, Action, Reading, Tried, Trigger, decide, may_act
from backscroll.errors import BackscrollError, Failure
from backscroll.hosts.core.contract import AfterReply, Call, HostSettings
from backscroll.hosts.core.jobs import Compaction, Jobs
from backscroll.hosts.core.log import HostedLog, HostState
from backscroll.hosts.core.previews import Previews
from backscroll.hosts.core.reader import SessionReader

logger = logging.getLogger("backscroll")

AWAITED = (Trigger.REQUEST, Trigger.STEP)  # a turn waits for such a job


class HostedSession:
    def __init__(self, reader: SessionReader, log_type: Callable[..., HostedLog]) -> None:
        self.reader, self.store, self.worker = reader, reader.store, reader.worker
        self.jobs, self.state = Jobs(self.worker, self.store), HostState()
        self.previews = Previews(self.log, self.jobs)
        self.asked: Compaction | None = None  # the job that the user last started or joined
        self._drafter, self._log_type = Drafter(self.worker, self.store, is_shared=False), log_type
        self._problem: str | None = None  # why there is no budget; logged once
        self._tried_since = (0, UNTRIED)  # about the request under way, and the reply before it

    def log(self, **fields: Any) -> HostedLog:
        return self._log_type(self.reader, self._drafter, self.jobs, self.state, **fields)

    def update(self, call: Call, settings: HostSettings, params: dict[str, Any]) -> None:
        """Take in what each call says of the session. `params` has an adapter's own fields too."""
        self.reader.facts, self.reader.configured = call.session, settings
        self.reader.model = call.model or call.session.model

    def stop(self) -> None:
        self.previews.discard()
        self.jobs.cancel()

    async def before_request(self) -> dict[str, Any]:
        """As a request is about to leave. It is held back if we can make it fit, which `after_reply` then does."""
        self.jobs.move_on()
        log = self.log()
        now = await self._read(log)
        self.reader.sent = log.request if now else None
        action = self._before_request(now, Tried(refusals=self._tried.refusals))
        if now and action is Action.NOTHING:
            asyncio.get_running_loop().call_soon(self.look_ahead, now)  # once the request has left
        if action is Action.ASK_HOST:
            return {"holdBack": not await log.provider_would_refuse()}
        return {"holdBack": action in (Action.CLEAR, Action.SUMMARISE, Action.DIGEST)}

    async def after_reply(self, reply: AfterReply) -> dict[str, Any]:
        """After a request has failed. Says whether to send it again."""
        tried, reader = self._tried, self.reader
        if not (failure := reply.failure):
            return {"retry": False}
        is_overflow = reader.host.error_of(failure).code is Failure.OVERFLOW
        may_shrink = is_overflow and may_act(Trigger.REQUEST, tried, is_automatic=reader.settings.automatic)
        if not (reply.held_back or may_shrink):
            return {"retry": False}
        log, before = self.log(was_held_back=reply.held_back), (await reader.view()).checkpoint_id

        async def has_shrunk() -> bool:
            return log.has_host_compacted or log.has_cleared or (await reader.view()).checkpoint_id != before

        async def make_it_fit(job: Compaction) -> Report | None:
            if not (reply.held_back or await has_shrunk()):
                log.window = await reader.note_refusal(failure.message)
            return await self._run(log, job, tried)

        await self._await_help()
        if not await has_shrunk() or await self.next_action(Trigger.REQUEST) is not Action.NOTHING:
            self.jobs.start(Trigger.REQUEST, make_it_fit)
            await self.finish_job()
        tried = replace(tried, refusals=tried.refusals + 1, host=tried.host or log.has_host_compacted)
        self._tried_since = reader.replies, tried
        return {"retry": reply.held_back or await has_shrunk()}

    async def idle(self) -> None:
        """After a turn. What this starts runs in the background, and holds up no prompt."""
        self._tried_since = (0, UNTRIED)
        action = await self.next_action(Trigger.IDLE)
        if action is Action.CLEAR:
            self.clear_soon()
        if job := self.jobs.running:
            if job.trigger is Trigger.PREPARE and action is Action.SUMMARISE:
                await asyncio.wait([job.task])
                if self.reader.facts.idle:
                    await self.idle()
        elif action in (Action.SUMMARISE, Action.WRITE_AHEAD):
            self.start(Trigger.IDLE if action is Action.SUMMARISE else Trigger.PREPARE)

    def compact(self, focus: str, *, with_own_model: bool = False, command: str | None = None) -> Compaction:
        """On the user's word. A new focus replaces their earlier job, but never one that a turn is waiting for."""
        log = self.log(command=command, with_own_model=with_own_model)

        async def work(job: Compaction) -> Report | None:
            await self.wait_to_begin(job)
            await self.reader.catch_up()
            self.reader.check_models()
            return await self._run(log, job) if self.reader.header.model else None

        job = self.jobs.running
        if not (job and (job.trigger in AWAITED or (job.trigger is Trigger.MANUAL and focus in ("", job.focus)))):
            job = self.jobs.start(Trigger.MANUAL, work, focus=focus)
            job.is_waiting = not self.can_begin
        self.asked = job
        return job

    async def retry(self, *, with_own_model: bool) -> None:
        """Do again what last failed."""
        error = await self.jobs.dismiss_error()
        if error and error.job != "compact":
            await self.previews.begin(error.job, error.focus, with_own_model=with_own_model)
        else:
            self.compact(error.focus if error else "", with_own_model=with_own_model)

    def start(self, trigger: Trigger) -> None:
        self.jobs.start(trigger, lambda job: self._run(self.log(), job))

    async def finish_job(self) -> None:
        """Keep the host's turn waiting until the running job has ended, one way or another."""
        while job := self.jobs.running:
            try:
                await asyncio.wait([job.task])
            except asyncio.CancelledError:  # the user stopped the turn
                if job.trigger in AWAITED:
                    job.task.cancel()
                raise

    async def next_action(self, trigger: Trigger) -> Action:
        now = await self._read(self.log())
        return decide(now, trigger).action if now else Action.NOTHING

    async def extra_status(self) -> dict[str, Any]:
        """An adapter's own part of the status. Its `lines` follow the others."""
        return {}

    # The moments at which a host lets us act. These suit one that always does.

    @property
    def can_begin(self) -> bool:
        return True

    async def wait_to_begin(self, job: Compaction) -> None:
        return

    def look_ahead(self, now: Reading) -> None:
        return

    def clear_soon(self) -> None:
        if not self.jobs.running:
            self.start(Trigger.IDLE)

    @property
    def _tried(self) -> Tried:
        replies, tried = self._tried_since
        return tried if replies == self.reader.replies else UNTRIED

    async def _await_help(self) -> None:
        """For a request that does not fit, the job under way may be all that it takes. A clearing need not wait."""
        if self.jobs.running and await self.next_action(Trigger.REQUEST) is Action.CLEAR:
            self.jobs.give_way()
        await self.finish_job()

    def _before_request(self, now: Reading | None, tried: Tried) -> Action:
        """A request that fits never waits for a job that is under way."""
        return (
            decide(now, Trigger.REQUEST, tried).action
            if now and not (now.fits and self.jobs.running)
            else Action.NOTHING
        )

    async def _read(self, log: HostedLog) -> Reading | None:
        """Returns None if the session has no budget to go by."""
        try:
            now = await log.read()
        except BackscrollError as error:
            if self.reader.header.model and self._problem != str(error):
                logger.warning("%s", error)
                self._problem = str(error)
            return None
        self._problem = None
        return now

    async def _run(self, log: HostedLog, job: Compaction, tried: Tried = UNTRIED) -> Report | None:
        log.job = job
        return await driver.run(log, Order(job.trigger, job.focus, tried=tried, on_progress=log.note_progress))
