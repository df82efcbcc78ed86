"""A preview that a person can read and then apply; and a redo, which is a preview that applies itself.

Only applying is one of the session's jobs, so a Retry never answers a failed preview with a compaction.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from backscroll.compaction.draft import Draft, Report
from backscroll.engine import driver
from backscroll.engine.policy import Trigger
from backscroll.engine.scheduler import Job
from backscroll.errors import BackscrollError
from backscroll.hosts.core.contract import phrase_of
from backscroll.hosts.core.jobs import Compaction, Jobs
from backscroll.hosts.core.log import HostedLog
from backscroll.masking import Mask

METHODS = ("editing", "preview", "discardPreview", "compactAsPreviewed", "redo")


@dataclass
class _Preview:
    """It keeps the draft, so that what is applied is the text that was shown, with no further call."""

    log: HostedLog
    job: Job[None]
    redact: bool | None  # the setting that it was written under
    draft: Draft | None = None
    failure: BackscrollError | None = None

    async def current_draft(self) -> Draft | None:
        reader = self.log.reader
        applies = self.draft and self.draft.applies_to(await reader.view()) and self.redact == reader.configured.redact
        return self.draft if applies else None

    async def state(self) -> dict[str, Any]:
        reader = self.log.reader
        if not self.job.task.done():
            return {"state": "writing", "done": self.job.progress.done, "total": self.job.progress.total}
        self.job.task.result()  # a fault of ours must not read as "nothing to compact"
        if error := self.failure:
            message = await reader.worker.read(lambda: Mask(reader.store).text(str(error)))
            return {"state": "failed", "cause": {**phrase_of(error), "message": message}}
        if not (draft := await self.current_draft()):
            return {"state": "stale" if self.draft else "nothing"}
        report, then, now = (await self.log.measured(draft)).report, self.log.request.view, await reader.view()
        has_moved_on = [event.seq for event in now.live] != [event.seq for event in then.live]
        sizes = {"before": report.tokens_before, "after": report.tokens_after}
        return {"state": "ready", "text": draft.checkpoint.text, "hasMovedOn": has_moved_on, **sizes}


class Previews:
    def __init__(self, new_log: Callable[[], HostedLog], jobs: Jobs) -> None:
        self._new_log, self._jobs = new_log, jobs
        self._preview: _Preview | None = None

    async def answer(self, method: str, focus: str) -> dict[str, Any]:
        """Every method answers with the state. None of them interrupts a compaction."""
        log = self._new_log()
        match method:
            case "discardPreview":
                self.discard()
            case "preview" | "redo" if self._is_free:
                self.discard()
                self._jobs.cancel()  # or both would pay for the same leaves
                preview = self._preview = _Preview(log, Job(Trigger.MANUAL, focus), log.reader.configured.redact)
                preview.job.task = asyncio.create_task(self._write(preview, is_redo=method == "redo"))
            case "compactAsPreviewed":
                await self._apply()
        has_checkpoint = (await log.reader.view()).checkpoint is not None
        return {"preview": self._preview and await self._preview.state(), "hasCheckpoint": has_checkpoint}

    def discard(self) -> None:
        if self._preview:
            self._preview.job.task.cancel()
        self._preview = None

    @property
    def _is_free(self) -> bool:
        job = self._jobs.running
        return job is None or job.trigger is Trigger.PREPARE

    async def _write(self, preview: _Preview, *, is_redo: bool) -> None:
        order = driver.Order(Trigger.MANUAL, preview.job.focus, is_redo, on_progress=preview.job.note_progress)
        try:
            preview.draft = await driver.preview(preview.log, order)
        except BackscrollError as error:
            preview.failure = error
        if is_redo:
            await self._apply()

    async def _apply(self) -> None:
        preview = self._preview
        if not (preview and (draft := await preview.current_draft()) and self._is_free and preview is self._preview):
            return

        async def apply(job: Compaction) -> Report | None:
            preview.log.job = job
            report = await driver.apply(preview.log, draft)
            await preview.log.note_success()
            return report

        self._preview = None
        self._jobs.start(Trigger.MANUAL, apply)
