"""Turning the host's hooks into the policy's triggers. Each public method answers one hook."""

import asyncio
import logging
from dataclasses import replace

from backscroll.compaction.draft import Report
from backscroll.engine.policy import MOST_REFUSALS, UNTRIED, Action, Decision, Reading, Tried, Trigger, decide
from backscroll.engine.runner import carry_out
from backscroll.errors import BackscrollError, CompactionError, Failure
from backscroll.hosts.dsh.editing import Editing
from backscroll.hosts.dsh.host import model_error
from backscroll.hosts.dsh.jobs import Running
from backscroll.hosts.dsh.linked_door import LinkedDoor, LinkedSession
from backscroll.hosts.dsh.rotation import Rotation
from backscroll.hosts.dsh.routes import Route

log = logging.getLogger("backscroll")


class Hooks:
    def __init__(self, session: LinkedSession, rotation: Rotation, *, is_child: bool) -> None:
        self.session, self.rotation = session, rotation
        self.reader, self.jobs = session.reader, session.jobs
        self.editing = Editing(session)
        self.asked: Running | None = None  # the job that the user last started or joined
        self._is_clearing_due = False  # only a step that waits for us can have it
        self._is_child = is_child
        self._problem: str | None = None  # why there is no budget; logged once
        self._tried_since = (0, UNTRIED)  # about the request under way, and the reply before it

    def note_route(self, route: Route | None, error: str | None) -> None:
        """A changed route makes a job stale at its next call. One whose owner is gone cancels it now."""
        old = self.reader.route
        if old and not error and (route is None or route.owner != old.owner):
            self.jobs.cancel()
        self.reader.route, self.reader.route_error = route, error

    def stop(self) -> None:
        self.editing.discard()
        self.jobs.cancel()
        self.rotation.cancel()

    async def step(self, *, is_held: bool) -> bool:
        """Before each step. Returns whether the stock engine may look at it."""
        self.rotation.cancel()
        if is_held and (job := self.jobs.running) and job.trigger == "manual" and job.is_waiting:
            await self.jobs.finish_in_step()
        if is_held and self._is_clearing_due:
            await self._clear_if_due()
        settings = self.reader.settings
        return not settings.automatic or (settings.mode == "rescue" and not self.reader.header.is_implausible)

    async def stock_ended(self, error: str | None, cannot_run: bool) -> None:
        """After the stock engine has compacted, or failed to."""
        if not self.reader.settings.automatic:
            return
        if error is None:
            self.session.stock_cannot_run = None
            await self.session.note_success()
        elif cannot_run:
            self.session.stock_cannot_run = self.reader.header.model
        else:
            self.session.stock_failures += 1
            failure = CompactionError(Failure.REJECTED, f"the stock engine failed: {error}")
            await self.jobs.note_error(failure.worded_as("failure.stock"), "stock")
        door = LinkedDoor(self.session)
        if await self._next_action(door, Trigger.IDLE) in (Action.SUMMARISE, Action.CLEAR) and not self.jobs.running:
            self.jobs.start("rescue", lambda: carry_out(door, Trigger.IDLE))
            await self.jobs.finish_in_step()

    async def request(self) -> bool:
        """As a request is about to leave. False to hold it back, since we can make it fit."""
        door = LinkedDoor(self.session)
        action = await self._next_action(door, Trigger.REQUEST, Tried(refusals=self._tried.refusals))
        self.reader.sent = door.request if action else None
        if not self.reader.settings.automatic:
            return True
        if action is Action.NOTHING and door.reading.can_clear:
            asyncio.get_running_loop().call_soon(self._look_ahead, door.reading)
        if action is Action.ASK_HOST:
            return await door.provider_would_refuse()
        return action not in (Action.CLEAR, Action.SUMMARISE, Action.DIGEST)

    async def request_failed(self, failure: dict[str, object], was_held_back: bool) -> bool:
        """Returns whether to send the request again."""
        tried = self._tried
        if not was_held_back:
            is_overflow = model_error(failure).code is Failure.OVERFLOW
            if not (is_overflow and self.reader.settings.automatic and tried.refusals < MOST_REFUSALS):
                return False
        door, before = LinkedDoor(self.session, was_held_back=was_held_back), (await self.reader.view()).checkpoint_id

        async def has_shrunk() -> bool:
            return door.has_host_compacted or door.has_cleared or (await self.reader.view()).checkpoint_id != before

        async def make_it_fit() -> Report | None:
            if not (was_held_back or await has_shrunk()):
                door.window = await self.reader.note_refusal(str(failure.get("message")))
            return await carry_out(door, Trigger.REQUEST, tried)

        await self.jobs.finish_in_step()  # what is under way may be all that it takes
        if not await has_shrunk() or await self._next_action(door, Trigger.REQUEST) is not Action.NOTHING:
            self.jobs.start("overflow", make_it_fit)
            await self.jobs.finish_in_step()
        tried = replace(tried, refusals=tried.refusals + 1, host=tried.host or door.has_host_compacted)
        self._tried_since = self.reader.replies, tried
        return was_held_back or await has_shrunk()

    async def idle(self) -> None:
        """After a turn. What this starts runs in the background, and holds up no prompt."""
        self._tried_since = (0, UNTRIED)
        if self.jobs.gate.is_idle and await self.rotation.consider(self.reader.settings):
            return
        door = LinkedDoor(self.session)
        action = await self._next_action(door, Trigger.IDLE)
        # A subagent that has finished will not be prompted again.
        if self._is_child or not self.reader.settings.automatic:
            return
        if action is Action.CLEAR:
            self._ask_for_next_step()
        if job := self.jobs.running:
            if job.trigger == "ahead" and action is Action.SUMMARISE:
                await asyncio.wait([job.task])
                if self.jobs.gate.is_idle:
                    await self.idle()
        elif action is Action.SUMMARISE:
            self.jobs.start("pressure", lambda: carry_out(door, Trigger.IDLE))
        elif action is Action.WRITE_AHEAD:
            self.jobs.start("ahead", lambda: carry_out(door, Trigger.PREPARE))

    def compact(self, focus: str, *, with_own_model: bool = False, command: str | None = None) -> Running:
        """On the user's word: now, or at the turn's next step. A new focus replaces their earlier job."""
        door = LinkedDoor(self.session, is_manual=True, focus=focus, command=command, with_own_model=with_own_model)

        async def work() -> Report | None:
            await self.jobs.wait_for_gate()
            await self.reader.catch_up()
            if self.reader.route_error:
                raise CompactionError(Failure.NO_MODEL, self.reader.route_error).worded_as("failure.route")
            return await carry_out(door, Trigger.MANUAL) if self.reader.header.model else None

        job = self.jobs.running
        if job is None or not _serves(job, focus):
            job = self.jobs.start("manual", work, focus=focus)
            job.is_waiting = not self.jobs.gate.is_open
        self.asked = job
        return job

    def _look_ahead(self, now: Reading) -> None:
        """Runs once the request has left, so that it delays nothing."""
        if decide(now, Trigger.TURN).action is Action.CLEAR:
            self._ask_for_next_step()

    def _ask_for_next_step(self) -> None:
        self._is_clearing_due = True
        self.session.host.peer.notify("holdNextStep", session=self.session.store.name)

    async def _clear_if_due(self) -> None:
        """Not under a summary that is being written, which would then be stale."""
        self._is_clearing_due = False
        if not self.reader.settings.automatic or ((job := self.jobs.running) and job.trigger != "ahead"):
            return
        door = LinkedDoor(self.session)
        if (decision := await self._next_decision(door, Trigger.TURN)) and (batch := decision.batch):
            self.jobs.start("clearing", lambda: door.clear(batch))
            await self.jobs.finish_in_step()

    @property
    def _tried(self) -> Tried:
        replies, tried = self._tried_since
        return tried if replies == self.reader.replies else UNTRIED

    async def _next_action(self, door: LinkedDoor, trigger: Trigger, tried: Tried = UNTRIED) -> Action | None:
        decision = await self._next_decision(door, trigger, tried)
        return decision.action if decision else None

    async def _next_decision(self, door: LinkedDoor, trigger: Trigger, tried: Tried = UNTRIED) -> Decision | None:
        """What the policy would do now; None if the session has no budget to go by."""
        try:
            now = await door.read()
        except BackscrollError as error:
            if self.reader.header.model and self._problem != str(error):
                log.warning("%s", error)
                self._problem = str(error)
            return None
        self._problem = None
        return decide(now, trigger, tried)


def _serves(job: Running, focus: str) -> bool:
    """Whether a user who asks for a compaction joins this one. A job that a turn is waiting for is never replaced."""
    return job.trigger in ("overflow", "rescue") or (job.trigger == "manual" and focus in ("", job.focus))
