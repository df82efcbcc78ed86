"""A linked session's state, for the page and for `/backscroll`."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from backscroll.compaction.draft import Report
from backscroll.engine.backoff import seconds_until
from backscroll.errors import BackscrollError
from backscroll.hosts.dsh import pins
from backscroll.hosts.dsh.hooks import Hooks
from backscroll.hosts.dsh.phrases import CodedText, phrase, phrase_of
from backscroll.hosts.dsh.rotation import LONGEST_WAIT
from backscroll.limits import MIB
from backscroll.record.catalogue import usage_of


async def status_of(hooks: Hooks) -> dict[str, Any]:
    jobs, rotation = hooks.jobs, hooks.rotation
    try:
        now, problem = await hooks.reader.read(), None
    except BackscrollError as error:
        now, problem = None, phrase_of(error) if hooks.reader.header.model else None
    if hooks.reader.route_error:
        problem = phrase("failure.route", hooks.reader.route_error)
    settings, header, compactor = hooks.reader.settings, hooks.reader.header, hooks.session.compactor
    backoff = await compactor.worker.read(compactor.backoff)
    error_fact = await jobs.masked_fact("error", "message")
    clearings = await compactor.worker.read(hooks.session.store.clearings.history)
    usage = await compactor.worker.read(lambda: usage_of(hooks.session.store))
    job = jobs.running if jobs.running and jobs.running.trigger != "ahead" else None
    return {
        "mode": settings.mode,
        "automatic": settings.automatic,
        "model": header.model,
        "summaryModel": settings.summary_model or (header.model if settings.mode == "direct" else None),
        "estimate": now and now.tokens,
        "window": now and now.settings.context_window,
        "implausible": header.is_implausible,
        "hasDigest": bool(now and any(root.awaits_summary for root in now.view.roots)),
        "problem": problem and problem["message"],
        "problemCause": problem,
        "job": job and {"trigger": job.trigger, "queued": job.is_waiting, **asdict(job.progress)},
        "last": jobs.last and asdict(jobs.last),
        "clearings": {"count": len(clearings), "saved": sum(one.saved for one in clearings)} if clearings else None,
        "usage": asdict(usage),
        "error": error_fact and {**error_fact, "cause": _cause_of(error_fact)},
        "backoffSeconds": round(backoff.seconds_left) if backoff else 0,
        "size": {"events": rotation.events, "bytes": rotation.log_bytes, "isLong": rotation.is_long(settings)},
        "rotation": await jobs.masked_fact("rotation", "error"),
        "pins": await pins.status(hooks, now.budget if now else None),
        "rescuePaused": bool(await jobs.fact("failed_rescue")),
    }


def status_lines(status: dict[str, Any]) -> Iterator[CodedText]:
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
    if status["problem"]:
        yield phrase("status.problem", f"Problem: {status['problem']}.", cause=status["problemCause"])
    yield from _job_lines(status)
    yield from _failure_lines(status)
    for pin in status["pins"]:
        line = pin["line"]
        too_large = phrase("status.large_pin", f"{line['message']} [too large for this window]", pin=line)
        yield line if pin["fits"] else too_large
    yield from _size_lines(status["size"], status["rotation"] or {})


def report_phrase(report: Report) -> CodedText:
    means = "a digest" if report.digest else f"{report.calls} summary call{'s' * (report.calls != 1)}"
    before, after, seconds = report.tokens_before, report.tokens_after, f"{report.seconds:.1f}"
    if report.cleared:
        message = f"cleared old tool output in {report.events} events, about {before:,} → {after:,} tokens (estimated)."
        return phrase("report.cleared", message, events=report.events, before=before, after=after)
    message = f"{report.events} events, about {before:,} → {after:,} tokens (estimated), by {means} in {seconds} s."
    code = "report.digest" if report.digest else "report.summary"
    return phrase(code, message, events=report.events, before=before, after=after, calls=report.calls, seconds=seconds)


def _cause_of(error: dict[str, Any]) -> CodedText:
    """An error that an earlier release stored has no wording."""
    wording = error.get("wording") or {"code": f"failure.{error['code']}", "values": {}}
    return phrase(wording["code"], error["message"], **wording["values"])


def _job_lines(status: dict[str, Any]) -> Iterator[CodedText]:
    if (job := status["job"]) and job["queued"]:
        yield phrase("status.queued", "A compaction is queued.")
    elif job:
        count = f"{job['done']}/{job['total']}"
        yield phrase("status.working", f"Compacting: {count}.", count=count)
    if status["last"] and status["last"]["report"]:
        report = report_phrase(Report(**status["last"]["report"]))
        yield phrase("status.last", f"Last compaction: {report['message']}", report=report)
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


def _size_lines(size: dict[str, Any], rotation: dict[str, Any]) -> Iterator[CodedText]:
    if size["isLong"]:
        mib = f"{size['bytes'] / MIB:.1f}"
        message = f"This session is long: {size['events']:,} events, in a log of {mib} MiB."
        yield phrase("status.long", message, events=size["events"], mib=mib)
    if "next" in rotation:
        yield phrase("status.moved", f"The conversation has moved to {rotation['next']}.", next=rotation["next"])
    elif rotation:
        wait = _rotation_wait(rotation)
        message = f"Rotation failed ({rotation['error']}), and waits for {wait['message']}."
        yield phrase("status.rotation_failed", message, detail=rotation["error"], wait=wait)


def _rotation_wait(rotation: dict[str, Any]) -> CodedText:
    if "signature" in rotation:
        return phrase("wait.settings", "a change of settings")
    minutes = math.ceil(seconds_until(rotation.get("until", 0), most=LONGEST_WAIT) / 60)
    if minutes > 0:
        return phrase("wait.minutes", f"{minutes} min", minutes=minutes)
    return phrase("wait.turn", "the next turn")
