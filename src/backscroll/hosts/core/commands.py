"""What a person's commands answer: `/compact`, at once and again when a queued job has ended, and pinning."""

import asyncio
from typing import Any

from backscroll.errors import BackscrollError
from backscroll.hosts.core.contract import CodedText, phrase, phrase_of
from backscroll.hosts.core.jobs import INTERRUPTED, Compaction
from backscroll.hosts.core.session import HostedSession
from backscroll.hosts.core.status import report_phrase
from backscroll.record import pins

_CANCELLED = phrase("reply.cancelled", "Compaction was cancelled; nothing changed.")
_NOTHING = phrase("reply.nothing", "Nothing to compact yet.")
_FOR_NEXT_TURN = phrase("reply.queued_turn", "Compaction is queued, for the next turn.")
_FOR_NEXT_STEP = phrase("reply.queued_step", "Compaction is queued, for the next step or the end of this turn.")
_FOCUS_UNUSED = phrase("reply.focus_unused", "A compaction was already under way, so your focus was not used.")


async def compact(session: HostedSession, focus: str, command: str | None) -> dict[str, Any]:
    """The job outlives this call, and so a page's reload."""
    await session.jobs.dismiss_error()
    job = session.compact(focus, command=command)
    notes = [_FOCUS_UNUSED] if focus and focus != job.focus else []
    while not job.task.done():
        if job.is_waiting:
            queued = _FOR_NEXT_TURN if session.reader.facts.idle else _FOR_NEXT_STEP
            return {**_reply("success", queued, *notes), "isQueued": True}
        await asyncio.wait([job.task], timeout=0.2)
    return _reply(*_outcome(job), *notes)


async def when_ended(session: HostedSession) -> dict[str, Any]:
    if (job := session.asked) is None:  # it was asked of an earlier sidecar
        return _reply("error", phrase_of(INTERRUPTED))
    await asyncio.wait([job.task])
    return _reply(*_outcome(job))


async def pin(session: HostedSession, *, seq: int | None = None, text: str | None = None) -> dict[str, Any]:
    store, worker = session.store, session.worker
    try:
        budget = (await session.reader.read()).budget
        id = await worker.write(lambda: pins.pin(store, budget, seq=seq, text=text))
    except BackscrollError as error:
        return {"error": phrase_of(error)}
    return {"id": id}


async def unpin(session: HostedSession, id: int) -> dict[str, Any]:
    try:
        await session.worker.write(lambda: pins.unpin(session.store, id))
    except BackscrollError as error:
        return {"error": phrase_of(error)}
    return {"id": id}


def _outcome(job: Compaction) -> tuple[str, CodedText]:
    if job.task.cancelled():
        return "success", _CANCELLED
    if error := job.task.exception():
        cause = phrase_of(error)
        code, means = ("reply.model_failed", f" with {job.model}") if job.model else ("reply.failed", "")
        message = f"Compaction{means} failed: {cause['message'].rstrip('.')}.\nNothing changed."
        return "error", phrase(code, message, model=job.model, cause=cause)
    if report := job.task.result():
        told = report_phrase(report)
        return "success", phrase("reply.compacted", f"Compacted {told['message']}", report=told)
    return "success", _NOTHING


def _reply(kind: str, *lines: CodedText) -> dict[str, Any]:
    return {"kind": kind, "lines": lines}
