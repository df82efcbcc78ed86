"""A host's session's state, as data for a page and as lines for a command."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from backscroll.compaction.draft import Report
from backscroll.engine.backoff import backoff_of
from backscroll.engine.policy import Trigger
from backscroll.errors import BackscrollError
from backscroll.history.budget import Budget
from backscroll.history.fold import one_line
from backscroll.hosts.core.contract import CodedText, phrase, phrase_of
from backscroll.hosts.core.jobs import LAST_ERROR
from backscroll.hosts.core.log import FAILED_RESCUE
from backscroll.hosts.core.session import HostedSession
from backscroll.masking import Mask
from backscroll.record import pins
from backscroll.record.catalogue import usage_of
from backscroll.store.session import SessionStore


async def status_of(session: HostedSession) -> dict[str, Any]:
    reader, jobs, now, problem = session.reader, session.jobs, None, None
    try:
        now = await reader.read()
        reader.check_models()
    except BackscrollError as error:
        problem = phrase_of(error) if reader.header.model else None
    stored = await session.worker.read(lambda: _stored(session.store, now.budget if now else None))
    extra, preview = await session.extra_status(), await session.previews.state()
    if reader.summary_model and (failure := stored["error"]):
        if failure["cause"]["code"] == "failure.no_model":
            stored["error"] = None  # one has been chosen since
        elif failure["model"] not in (None, reader.summary_model, reader.working_model):
            failure["dismissed"] = True
    job = jobs.running if jobs.running and jobs.running.trigger is not Trigger.PREPARE else session.previews.writing
    status = {
        "mode": reader.settings.mode,
        "automatic": reader.settings.automatic,
        "model": reader.header.model,
        "summaryModel": reader.summary_model,
        "estimate": now and now.tokens,
        "window": now and now.settings.context_window,
        "implausible": reader.header.is_implausible,
        "hasDigest": bool(now and any(root.awaits_summary for root in now.view.roots)),
        "problem": problem,
        "job": job and {"trigger": job.trigger.name.lower(), "queued": job.is_waiting, **asdict(job.progress)},
        "last": jobs.last and asdict(jobs.last),
        **stored,
        "preview": preview,
        "hasCheckpoint": bool(now and now.view.checkpoint),
    }
    return {**status, **extra, "lines": [*_lines(status), *extra.get("lines", ())]}


def _stored(store: SessionStore, budget: Budget | None) -> dict[str, Any]:
    clearings, backoff, found, error = store.clearings.history(), backoff_of(store), pins.listed(store), None
    left_out = {pin.id for pin in pins.shown(store, budget).left_out} if found and budget else set()
    if last := store.get(LAST_ERROR):
        message = Mask(store).text(last.message)
        error = {**last.model_dump(), "message": message, "cause": {**last.wording, "message": message}}
    return {
        "clearings": {"count": len(clearings), "saved": sum(one.saved for one in clearings)} if clearings else None,
        "usage": asdict(usage_of(store)),
        "error": error,
        "backoffSeconds": round(backoff.seconds_left) if backoff else 0,
        "pins": [{"line": _pin_line(pin), "fits": pin.id not in left_out} for pin in found],
        "rescuePaused": bool(store.get(FAILED_RESCUE)),
    }


def _pin_line(pin: pins.Pin) -> CodedText:
    code = "status.note_pin" if pin.seq is None else "status.event_pin"
    return phrase(code, pins.line_of(pin), id=str(pin.id), seq=str(pin.seq), text=one_line(pin.text, 100))


def _lines(status: dict[str, Any]) -> Iterator[CodedText]:
    mode, model = phrase(f"mode.{status['mode']}", status["mode"]), status["summaryModel"]
    if status["automatic"]:
        yield phrase("status.mode", f"Backscroll: {status['mode']} mode.", mode=mode)
    else:
        yield phrase("status.manual_mode", f"Backscroll: {status['mode']} mode, automatic compaction off.", mode=mode)
    yield phrase("status.model" if model else "status.no_model", f"Summary model: {model or 'none'}.", model=model)
    if used := status["estimate"]:
        message = f"Context: about {used:,} of {status['window']:,} tokens (estimated)."
        yield phrase("status.context", message, used=used, window=status["window"])
    if status["implausible"]:
        yield phrase("status.implausible", "The provider's usage figure is implausible, so the estimate is used.")
    if problem := status["problem"]:
        yield phrase("status.problem", f"Problem: {problem['message']}.", cause=problem)
    yield from _job_lines(status)
    yield from _failure_lines(status)
    for pin in status["pins"]:
        line = pin["line"]
        too_large = phrase("status.large_pin", f"{line['message']} [too large for this window]", pin=line)
        yield line if pin["fits"] else too_large


def report_phrase(report: Report) -> CodedText:
    means = "a digest" if report.digest else f"{report.calls} summary call{'s' * (report.calls != 1)}"
    before, after, seconds = report.tokens_before, report.tokens_after, f"{report.seconds:.1f}"
    if report.cleared:
        message = f"cleared old tool output in {report.events} events, about {before:,} → {after:,} tokens (estimated)."
        return phrase("report.cleared", message, events=report.events, before=before, after=after)
    message = f"{report.events} events, about {before:,} → {after:,} tokens (estimated), by {means} in {seconds} s."
    code = "report.digest" if report.digest else "report.summary"
    return phrase(code, message, events=report.events, before=before, after=after, calls=report.calls, seconds=seconds)


def _job_lines(status: dict[str, Any]) -> Iterator[CodedText]:
    if (job := status["job"]) and job["queued"]:
        yield phrase("status.queued", "A compaction is queued.")
    elif job:
        count = f"{job['done']}/{job['total']}"
        yield phrase("status.working", f"Compacting: {count}.", count=count)
    if status["last"] and status["last"]["report"]:
        report = report_phrase(Report(**status["last"]["report"]))
        code, what = (
            ("status.last_step", "step") if report["code"] == "report.cleared" else ("status.last", "compaction")
        )
        yield phrase(code, f"Last {what}: {report['message']}", report=report)
    if clearings := status["clearings"]:
        message = f"Clearings: {clearings['count']}, which saved about {clearings['saved']:,} tokens (estimated)."
        yield phrase("status.clearings", message, **clearings)
    if (usage := status["usage"])["calls"]:
        message = "Summary calls: {calls:,}, with {input_tokens:,} tokens in and {output_tokens:,} out."
        yield phrase(
            "status.usage",
            message.format(**usage),
            calls=usage["calls"],
            input=usage["input_tokens"],
            output=usage["output_tokens"],
        )
    if status["hasDigest"]:
        yield phrase("status.digest", "A digest stands in for part of the summary, until the next good compaction.")


def _failure_lines(status: dict[str, Any]) -> Iterator[CodedText]:
    if error := status["error"]:
        age, model = round(time.time() - error["time"]), error.get("model")
        code, means = ("status.model_error", f", with {model}") if model else ("status.error", "")
        message = f"Last error ({error['code']}, {age} s ago{means}): {error['message']}"
        yield phrase(code, message, age=age, model=model, cause=error["cause"])
    else:
        yield phrase("status.no_error", "Last error: none.")
    if seconds := status["backoffSeconds"]:
        yield phrase("status.backoff", f"Back-off: {seconds} s left.", seconds=seconds)
    else:
        yield phrase("status.no_backoff", "Back-off: none.")
    if status["rescuePaused"]:
        yield phrase("status.rescue_paused", "Rescue failed, and waits for /compact or a change of settings.")
