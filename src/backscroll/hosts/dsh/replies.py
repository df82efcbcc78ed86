"""What `/compact` answers: at once, and again when a job that it left queued has ended."""

import asyncio
from typing import Any

from backscroll.hosts.dsh.hooks import Hooks
from backscroll.hosts.dsh.jobs import INTERRUPTED, Running
from backscroll.hosts.dsh.phrases import CodedText, phrase, phrase_of
from backscroll.hosts.dsh.status import report_phrase

_CANCELLED = phrase("reply.cancelled", "Compaction was cancelled; nothing changed.")
_NOTHING = phrase("reply.nothing", "Nothing to compact yet.")
_FOR_NEXT_TURN = phrase("reply.queued_turn", "Compaction is queued, for the next turn.")
_FOR_NEXT_STEP = phrase("reply.queued_step", "Compaction is queued, for the next step or the end of this turn.")
_FOCUS_UNUSED = phrase("reply.focus_unused", "A compaction was already under way, so your focus was not used.")


async def compact(hooks: Hooks, focus: str, command: str | None) -> dict[str, Any]:
    """The job outlives this call, and so a page's reload."""
    await hooks.jobs.dismiss_error()
    job = hooks.compact(focus, command=command)
    notes = [_FOCUS_UNUSED] if focus and focus != job.focus else []
    while not job.task.done():
        if job.is_waiting:
            queued = _FOR_NEXT_TURN if hooks.jobs.gate.is_idle else _FOR_NEXT_STEP
            return {**_reply("success", queued, *notes), "isQueued": True}
        await asyncio.wait([job.task], timeout=0.2)
    return _reply(*_outcome(job), *notes)


async def when_ended(hooks: Hooks) -> dict[str, Any]:
    if (job := hooks.asked) is None:  # it was asked of an earlier sidecar
        return _reply("error", phrase_of(INTERRUPTED))
    await asyncio.wait([job.task])
    return _reply(*_outcome(job))


def _outcome(job: Running) -> tuple[str, CodedText]:
    if job.task.cancelled():
        return "error", _CANCELLED
    if error := job.task.exception():
        cause = phrase_of(error)
        code, means = ("reply.model_failed", f" with {job.model}") if job.model else ("reply.failed", "")
        # The chat cuts a long row short, and lets it be opened only if it has a second line.
        message = f"Compaction{means} failed: {cause['message']}\nNothing changed."
        return "error", phrase(code, message, model=job.model, cause=cause)
    if report := job.task.result():
        told = report_phrase(report)
        return "success", phrase("reply.compacted", f"Compacted {told['message']}", report=told)
    return "success", _NOTHING


def _reply(kind: str, *lines: CodedText) -> dict[str, Any]:
    """`text` is for a bundle that is older than `lines`."""
    return {"kind": kind, "lines": lines, "text": "\n".join(line["message"] for line in lines)}
