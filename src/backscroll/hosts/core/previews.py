"""A preview that a person can read and then apply; and a redo, which is a preview that applies itself.

It is written beside the session's jobs, so that it never holds up a compaction. Its failure is recorded as theirs are.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from backscroll.compaction.draft import Draft, Report
from backscroll.engine import driver
from backscroll.engine.policy import Trigger
from backscroll.engine.scheduler import Job
from backscroll.hosts.core.jobs import LAST_ERROR, Compaction, Jobs, Outcome
from backscroll.hosts.core.log import HostedLog


@dataclass
class _Preview:
    """It keeps the draft, so that what is applied is the text that was shown, with no further call."""

    log: HostedLog
    redact: bool | None  # the setting that it was written under
    draft: Draft

    async def still_applies(self) -> bool:
        reader = self.log.reader
        return self.draft.applies_to(await reader.view()) and self.redact == reader.configured.redact


class Previews:
    def __init__(self, new_log: Callable[..., HostedLog], jobs: Jobs) -> None:
        self._new_log, self._jobs = new_log, jobs
        self._job: Compaction | None = None
        self._preview: _Preview | None = None

    @property
    def writing(self) -> Compaction | None:
        return self._job if self._job and not self._job.task.done() else None

    async def state(self) -> dict[str, Any] | None:
        if not (preview := self._preview):
            return None
        if not await preview.still_applies():
            return {"state": "stale"}
        log, draft = preview.log, preview.draft
        report, then, now = (await log.measured(draft)).report, log.request.view, await log.reader.view()
        has_moved_on = [event.seq for event in now.live] != [event.seq for event in then.live]
        sizes = {"before": report.tokens_before, "after": report.tokens_after}
        return {"state": "ready", "text": draft.checkpoint.text, "hasMovedOn": has_moved_on, **sizes}

    async def begin(self, kind: str, focus: str, *, with_own_model: bool = False) -> None:
        """`kind` is "preview" or "redo". Neither interrupts a compaction."""
        await self._jobs.dismiss_error()
        if self._is_free:
            self.discard()
            self._jobs.cancel()  # or both would pay for the same leaves
            job = self._job = Job(Trigger.MANUAL, focus)
            job.task = asyncio.create_task(
                self._write(self._new_log(job=job, with_own_model=with_own_model), job, kind)
            )

    def discard(self) -> None:
        if job := self.writing:
            job.task.cancel()
        self._job = self._preview = None

    async def give_up(self) -> None:
        """The user's Cancel, which is for whatever is shown: a preview, a job or a failure."""
        if self.writing:
            self._jobs.last = Outcome(time.time(), is_cancelled=True)
        self.discard()
        await self._jobs.give_up()

    async def apply(self) -> None:
        preview = self._preview
        if not (preview and await preview.still_applies() and self._is_free and preview is self._preview):
            return

        async def commit(job: Compaction) -> Report | None:
            preview.log.job = job
            report = await driver.apply(preview.log, preview.draft)
            await preview.log.note_success()
            return report

        self._preview = None
        self._jobs.start(Trigger.MANUAL, commit)

    @property
    def _is_free(self) -> bool:
        job = self._jobs.running
        return job is None or job.trigger is Trigger.PREPARE

    async def _write(self, log: HostedLog, job: Compaction, kind: str) -> None:
        order = driver.Order(Trigger.MANUAL, job.focus, is_redo=kind == "redo", on_progress=job.note_progress)
        redact = log.reader.configured.redact
        try:
            draft = await driver.preview(log, order)
        except Exception as error:
            await self._jobs.note_error(error, focus=job.focus, model=job.model, job=kind)
            return
        if draft is None:
            self._jobs.last = Outcome(time.time())
            return
        await self._jobs.put(LAST_ERROR, None)
        self._preview = _Preview(log, redact, draft)
        if order.is_redo:
            await self.apply()
