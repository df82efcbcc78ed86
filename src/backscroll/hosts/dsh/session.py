"""A session in DSH, whose steps can be held for us, and which has an engine of its own."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from backscroll.compaction.checkpoint.pins import emptied
from backscroll.engine.policy import Action, Reading, Trigger, decide
from backscroll.errors import BackscrollError, CompactionError, Failure
from backscroll.formats.fields import mapping
from backscroll.history.events import Event, Origin
from backscroll.hosts.core.contract import AfterReply, Call, HostSettings
from backscroll.hosts.core.jobs import Compaction
from backscroll.hosts.core.session import HostedSession
from backscroll.hosts.dsh.log import DshLog
from backscroll.hosts.dsh.neighbours import Route
from backscroll.hosts.dsh.reader import DshReader
from backscroll.hosts.dsh.rotation import Rotation
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.record import pins

_PINS_SOURCE = "backscroll-pins"  # the kind of the message that shows them, in the host's log


class DshSession(HostedSession):
    reader: DshReader

    def __init__(self, reader: DshReader) -> None:
        super().__init__(reader, DshLog)
        self.gate = reader.gate
        self.rotation = Rotation(reader.host.peer, self.store, self.worker, Path(reader.facts.log), self.jobs)
        self._is_step_wanted = False
        self._checkpoint_at_failure: int | None = None  # at the first failure of this step

    def update(self, call: Call, settings: HostSettings, params: dict[str, Any]) -> None:
        """A changed route makes a job stale at its next call. One whose owner is gone cancels it now."""
        super().update(call, settings, params)
        told, old = params["session"], self.reader.route
        route, error = Route.of(told.get("route")), told.get("routeError")
        if old and not error and (route is None or route.owner != old.owner):
            self.jobs.cancel()
        self.reader.route, self.reader.route_error = route, error
        self.rotation.events = told.get("events", 0)
        self.gate.set_idle(call.session.idle)

    def stop(self) -> None:
        super().stop()
        self.rotation.cancel()

    async def step(self, *, is_held: bool) -> dict[str, Any]:
        """Before each step. Says whether the stock engine may look at it, and whether to hold the next one for us."""
        self.rotation.cancel()
        self._checkpoint_at_failure = None
        if is_held and (job := self.jobs.running) and job.trigger is Trigger.MANUAL and job.is_waiting:
            await self.finish_job()
        if is_held and self._is_step_wanted:
            self._is_step_wanted = False
            await self._act_in_step()
        reader = self.reader
        stock = not self._is_automatic or (reader.settings.mode == "rescue" and not reader.header.is_implausible)
        return {"stock": stock, "holdNext": stock or self.jobs.running is not None}

    async def stock_ended(self, error: str | None, cannot_run: bool) -> None:
        """After the stock engine has compacted, or failed to."""
        if not self._is_automatic:
            return
        if error is None:
            self.state.engine_cannot_run = None
            await self.log().note_success()
        elif cannot_run:
            self.state.engine_cannot_run = self.reader.header.model
        else:
            self.state.engine_failures += 1
            failure = CompactionError(Failure.REJECTED, f"the stock engine failed: {error}")
            await self.jobs.note_error(failure.worded_as("failure.stock"))
        await self._act_in_step()

    async def after_reply(self, reply: AfterReply) -> dict[str, Any]:
        """Covered instructions are sent again once a step: if the request does not fit with them, it must go out."""
        checkpoint = (await self.reader.view()).checkpoint_id
        if self._checkpoint_at_failure is None:
            self._checkpoint_at_failure = checkpoint
        return {**await super().after_reply(reply), "resend": checkpoint == self._checkpoint_at_failure}

    async def idle(self) -> None:
        if not (self.gate.is_idle and self._is_automatic and await self.rotation.consider(self._settings)):
            await super().idle()

    async def pins_due(self) -> dict[str, Any]:
        """The message of pins that the next request needs, and the seq of the one that it replaces; or nothing.

        It is put right before each request, so it makes no difference who compacted the last one away.
        """
        if not self.reader.facts.fork and await self.worker.read(self.store.pins.last_id) == 0:
            return {}
        old, budget = next(filter(_shows_pins, (await self.reader.view()).live), None), None
        with suppress(BackscrollError):
            budget = (await self.reader.read()).budget
        shown = await self.worker.read(lambda: pins.shown(self.store, budget))
        images = [mapping(part.media.block or {}, "attachment") for part in shown.attachments if part.media.is_image]
        due = {"text": shown.text or emptied(), "images": images, "source": _PINS_SOURCE}
        if old is None:
            return due if shown.text else {}
        return {} if due["text"] == old.parts[0].text else {**due, "replaces": old.seq}

    async def finish_job(self) -> None:
        with self.gate.step_held():
            await super().finish_job()

    async def extra_status(self) -> dict[str, Any]:
        return await self.rotation.status(self._settings)

    @property
    def can_begin(self) -> bool:
        return self.gate.is_open

    async def wait_to_begin(self, job: Compaction) -> None:
        await self.gate.opened(job)

    def look_ahead(self, now: Reading) -> None:
        if now.can_clear and decide(now, Trigger.STEP).action is Action.CLEAR:
            self.clear_soon()

    def clear_soon(self) -> None:
        """Only a step that waits for us can be cleared."""
        self._is_step_wanted = True
        self.reader.host.peer.notify("holdNextStep", session=self.store.name)

    async def _act_in_step(self) -> None:
        """Not under a summary that is being written, which would then be stale."""
        action, job = await self.next_action(Trigger.STEP), self.jobs.running
        if action is not Action.NOTHING and (job is None or job.trigger is Trigger.PREPARE):
            self.start(Trigger.STEP)
            await self.finish_job()

    @property
    def _is_automatic(self) -> bool:
        return self.reader.settings.automatic

    @property
    def _settings(self) -> PluginSettings:
        settings = self.reader.settings
        assert isinstance(settings, PluginSettings)
        return settings


def _shows_pins(event: Event) -> bool:
    return event.origin is Origin.HOST and event.message["data"].get("source", {}).get("kind") == _PINS_SOURCE
