"""The popup's preview and redo, which is a preview that applies itself.

Only applying is one of the session's jobs, so the popup's Retry never answers a failed preview with a compaction.
"""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.plan import Plan
from backscroll.compaction.summary_calls import Progress
from backscroll.engine.compactor import Job
from backscroll.engine.observing import observed
from backscroll.engine.policy import Decision, Trigger
from backscroll.engine.runner import Write, carry_out
from backscroll.errors import BackscrollError
from backscroll.history.view import View
from backscroll.hosts.dsh.linked_door import LinkedDoor, LinkedSession
from backscroll.hosts.dsh.phrases import phrase_of
from backscroll.masking import Mask

METHODS = ("editing", "preview", "discardPreview", "compactAsPreviewed", "redo")


@dataclass
class PreviewDoor(LinkedDoor):
    """A door that keeps the draft, so that what is applied is the text that was shown, with no further call."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.progress = Progress(0, 1, "leaves")
        self.written: tuple[Draft, Plan] | None = None
        self.failure: BackscrollError | None = None
        self.was_redacting = self.session.reader.configured.redact

    async def write(self) -> None:
        try:
            await carry_out(self, Trigger.MANUAL)
        except BackscrollError as error:
            self.failure = error

    async def job(self) -> Job:
        return replace(await super().job(), on_progress=lambda progress: setattr(self, "progress", progress))

    async def commit(self, decision: Decision, write: Write) -> None:
        assert decision.plan
        self.written = await self._write(decision.plan, write)

    def applies_to(self, view: View) -> bool:
        is_masked_alike = self.was_redacting == self.session.reader.configured.redact
        return bool(self.written and self.written[0].applies_to(view) and is_masked_alike)

    async def apply(self) -> Report:
        assert self.written
        draft, plan = self.written
        draft = replace(draft, report=self._report(await self.session.reader.view()))
        report = await self._commit(draft, plan)
        await self.session.note_success()
        return report

    async def outcome(self) -> dict[str, Any]:
        if error := self.failure:
            message = await self.compactor.worker.read(lambda: Mask(self.session.store).text(str(error)))
            return {"state": "failed", "cause": {**phrase_of(error), "message": message}}
        if self.written is None:
            return {"state": "nothing"}
        if not self.applies_to(view := await self.session.reader.view()):
            return {"state": "stale"}
        (draft, plan), report = self.written, self._report(view)
        has_moved_on = [event.seq for event in view.live] != [event.seq for event in plan.view.live]
        sizes = {"before": report.tokens_before, "after": report.tokens_after}
        return {"state": "ready", "text": draft.checkpoint.text, "hasMovedOn": has_moved_on, **sizes}

    def _report(self, view: View) -> Report:
        """With what has been said since counted on both sides."""
        assert self.written
        draft, plan = self.written
        report, added = draft.report, view.tokens - plan.view.tokens
        return replace(report, tokens_before=report.tokens_before + added, tokens_after=report.tokens_after + added)


class Editing:
    def __init__(self, session: LinkedSession) -> None:
        self._session = session
        self._preview: tuple[PreviewDoor, asyncio.Task[None]] | None = None

    async def answer(self, method: str, focus: str) -> dict[str, Any]:
        """Every method answers with the state. None of them interrupts a compaction."""
        match method:
            case "discardPreview":
                self.discard()
            case "preview" | "redo" if self._is_free:
                self.discard()
                self._session.jobs.cancel()  # or both would pay for the same leaves
                preview = PreviewDoor(self._session, is_manual=True, focus=focus, is_redo=method == "redo")
                self._preview = preview, asyncio.create_task(self._write(preview))
            case "compactAsPreviewed":
                await self._apply()
        has_checkpoint = (await self._session.reader.view()).checkpoint is not None
        return {"preview": await self._state_of_preview(), "hasCheckpoint": has_checkpoint}

    def discard(self) -> None:
        if self._preview:
            self._preview[1].cancel()
        self._preview = None

    @property
    def _is_free(self) -> bool:
        job = self._session.jobs.running
        return job is None or job.trigger == "ahead"

    async def _write(self, preview: PreviewDoor) -> None:
        await preview.write()
        if preview.is_redo:
            await self._apply()

    async def _apply(self) -> None:
        view = await self._session.reader.view()
        if self._is_free and self._preview and (preview := self._preview[0]).applies_to(view):
            self._preview = None
            self._session.jobs.start(
                "manual", lambda: observed(self._session.store.name, "apply", "manual", preview.apply)
            )

    async def _state_of_preview(self) -> dict[str, Any] | None:
        if self._preview is None:
            return None
        preview, writing = self._preview
        if not writing.done():
            return {"state": "writing", "done": preview.progress.done, "total": preview.progress.total}
        writing.result()  # a fault of ours must not read as "nothing to compact"
        return await preview.outcome()
