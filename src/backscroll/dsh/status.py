"""A linked session's state, for the page and for `/backscroll`."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from backscroll.compaction.draft import Report
from backscroll.dsh import pins
from backscroll.dsh.hooks import Hooks
from backscroll.dsh.rotation import LONGEST_WAIT
from backscroll.engine.backoff import seconds_until
from backscroll.errors import BackscrollError
from backscroll.limits import MIB


async def status_of(hooks: Hooks) -> dict[str, Any]:
    jobs, rotation = hooks.jobs, hooks.rotation
    try:
        now, problem = await hooks.reader.read(), None
    except BackscrollError as error:
        now, problem = None, str(error) if hooks.reader.header.model else None
    settings, header, compactor = hooks.reader.settings, hooks.reader.header, hooks.session.compactor
    backoff = await compactor.worker.read(compactor.backoff)
    error_fact = await jobs.masked_fact("error", "message")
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
        "problem": hooks.reader.route_error or problem,
        "job": job and {"trigger": job.trigger, "queued": job.is_waiting, **asdict(job.progress)},
        "last": jobs.last and asdict(jobs.last),
        "error": error_fact,
        "backoffSeconds": round(backoff.seconds_left) if backoff else 0,
        "size": {"events": rotation.events, "bytes": rotation.log_bytes, "isLong": rotation.is_long(settings)},
        "rotation": await jobs.masked_fact("rotation", "error"),
        "pins": await pins.status(hooks, now.budget if now else None),
        "rescuePaused": bool(await jobs.fact("failed_rescue")),
    }


def status_text(status: dict[str, Any]) -> str:
    automatic = "" if status["automatic"] else ", automatic compaction off"
    lines = [f"Backscroll: {status['mode']} mode{automatic}.", f"Summary model: {status['summaryModel'] or 'none'}."]
    if status["estimate"]:
        lines.append(f"Context: about {status['estimate']:,} of {status['window']:,} tokens (estimated).")
    if status["implausible"]:
        lines.append("The provider's usage figure is implausible, so the estimate is used.")
    if status["problem"]:
        lines.append(f"Problem: {status['problem']}.")
    if job := status["job"]:
        lines.append("A compaction is queued." if job["queued"] else f"Compacting: {job['done']}/{job['total']}.")
    if status["last"] and status["last"]["report"]:
        lines.append(f"Last compaction: {report_text(Report(**status['last']['report']))}")
    if status["hasDigest"]:
        lines.append("A digest stands in for part of the summary, until the next good compaction.")
    if error := status["error"]:
        lines.append(f"Last error ({error['code']}, {time.time() - error['time']:.0f} s ago): {error['message']}")
    else:
        lines.append("Last error: none.")
    seconds = status["backoffSeconds"]
    lines.append(f"Back-off: {seconds} s left." if seconds else "Back-off: none.")
    if status["rescuePaused"]:
        lines.append("Rescue failed, and waits for /compact or a change of settings.")
    lines += [pin["line"] + ("" if pin["fits"] else " [too large for this window]") for pin in status["pins"]]
    return "\n".join([*lines, *_size_lines(status["size"], status["rotation"] or {})])


def _size_lines(size: dict[str, Any], rotation: dict[str, Any]) -> Iterator[str]:
    if size["isLong"]:
        yield f"This session is long: {size['events']:,} events, in a log of {size['bytes'] / MIB:.1f} MiB."
    if "next" in rotation:
        yield f"The conversation has moved to {rotation['next']}."
    elif rotation:
        minutes = math.ceil((seconds_until(rotation.get("until", 0), most=LONGEST_WAIT)) / 60)
        when = (
            "a change of settings" if "signature" in rotation else f"{minutes} min" if minutes > 0 else "the next turn"
        )
        yield f"Rotation failed ({rotation['error']}), and waits for {when}."


def report_text(report: Report) -> str:
    means = "a digest" if report.digest else f"{report.calls} summary call{'s' * (report.calls != 1)}"
    sizes = f"about {report.tokens_before:,} → {report.tokens_after:,} tokens (estimated)"
    return f"{report.events} events, {sizes}, by {means} in {report.seconds:.1f} s."
