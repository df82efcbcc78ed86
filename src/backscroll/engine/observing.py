"""What a compaction shows of itself: a span, a log line and a callback."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, replace

from opentelemetry.trace import Span

from backscroll.compaction.draft import Report
from backscroll.errors import InvalidInput
from backscroll.tracing import traced

OnCompaction = Callable[[Report], object]

log = logging.getLogger("backscroll")

_TRACED = ("tokens_before", "tokens_after", "events", "calls", "reused", "input_tokens", "output_tokens", "partial")


def job_span(session: str, action: str, trigger: str) -> AbstractContextManager[Span]:
    return traced(f"backscroll {action}", {"gen_ai.conversation.id": session, "backscroll.trigger": trigger})


async def observed(
    session: str, action: str, trigger: str, work: Callable[[], Awaitable[Report | None]]
) -> Report | None:
    """Do the work in a span, and log it if it commits."""
    with job_span(session, action, trigger) as span:
        report = await work()
        span.set_attribute("backscroll.committed", report is not None)
        if report is None:
            return None
        # Not under gen_ai.usage, or a dashboard would add these tokens to those of the calls.
        span.set_attributes({f"backscroll.{name}": value for name, value in asdict(report).items() if name in _TRACED})
        log.info(
            "compacted %r: %d events, about %d -> %d tokens, %s, in %.1f s",
            session, report.events, report.tokens_before, report.tokens_after, _means(report), report.seconds,
        )  # fmt: skip
        return replace(report, session=session)


def check_callback(callback: object) -> None:
    if callback is not None and not callable(callback):
        raise InvalidInput("on_compaction must be a function that takes a Report")


async def notify(callback: OnCompaction, report: Report) -> None:
    """The commit stands, and the turn goes on, whatever the callback raises."""
    try:
        if inspect.isawaitable(result := callback(report)):
            await result
    except Exception:
        log.exception("on_compaction failed for %r", report.session)


def _means(report: Report) -> str:
    if report.cleared or report.digest:
        return "by clearing tool output" if report.cleared else "by a digest"
    spent = f"calls={report.calls} reused={report.reused} input={report.input_tokens} output={report.output_tokens}"
    return f"by {report.model} ({spent})"
