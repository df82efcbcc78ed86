"""The one driver of compactions: read, decide, draft, commit. A preview is the same run, stopped before the commit."""

import inspect
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Protocol

from opentelemetry.trace import Span

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.summary_calls import Progress
from backscroll.engine.drafter import Drafter, Summariser
from backscroll.engine.lease import LeaseLost
from backscroll.engine.policy import NOTHING, UNTRIED, Action, Decision, Reading, Tried, Trigger, decide, is_stale
from backscroll.errors import BackscrollError, InvalidInput
from backscroll.history.budget import SMALLEST_CHECKPOINT
from backscroll.tracing import traced

OnCompaction = Callable[[Report], object]

logger = logging.getLogger("backscroll")

_LEASED = (Action.WRITE_AHEAD, Action.SUMMARISE, Action.DIGEST)  # a digest would make another's paid work stale
_TRACED = ("tokens_before", "tokens_after", "events", "calls", "reused", "input_tokens", "output_tokens", "partial")


@dataclass(frozen=True)
class Order:
    """What one run is for."""

    trigger: Trigger
    focus: str = ""
    is_redo: bool = False  # write the present checkpoint again
    tried: Tried = UNTRIED
    on_progress: Callable[[Progress], object] | None = None
    on_compaction: OnCompaction | None = None


class Log(Protocol):
    """The owner of a session's log: our own store, or a host."""

    drafter: Drafter

    async def read(self) -> Reading: ...

    async def summariser(self) -> Summariser:
        """The summary model and its settings, as of the last reading."""

    def attempt(self, decision: Decision) -> AbstractAsyncContextManager[None]:
        """Surrounds the drafting and the commit of a checkpoint, so that the owner can report how they went."""

    async def measured(self, draft: Draft) -> Draft:
        """The draft, with the sizes of the requests before and after it in its report."""

    async def commit(self, draft: Draft) -> Report:
        """Make the draft live, or raise if the log has changed under it."""

    async def clear(self, batch: Batch) -> Report | None:
        """Put the batch's stubs into the view. Returns None if that cannot be done now."""

    async def own_compact(self) -> bool:
        """Let a host's own engine make room. Returns whether it has dealt with the request."""


async def run(log: Log, order: Order) -> Report | None:
    """Take steps until the policy has none left. Returns the report of the last commit."""
    report, tried = None, order.tried
    while True:
        committed = next_tried = None
        try:
            async with _decided(log, order, tried) as decision:
                committed, next_tried = await _step(log, order, decision, replace(tried, steps=tried.steps + 1))
        except LeaseLost:
            continue
        finally:
            if committed and order.on_compaction:  # once the lease is given up, so that no other process waits for it
                await _notify(order.on_compaction, committed)
        report = committed or report
        if next_tried is None:
            return report
        tried = next_tried


async def preview(log: Log, order: Order) -> Draft | None:
    """The checkpoint that `run` would commit first, if any. Its summaries are cached for that run."""
    while True:
        with suppress(LeaseLost):
            async with _decided(log, order, order.tried) as decision:
                if decision.action is Action.FAIL and decision.cause:
                    raise decision.cause
                if decision.plan is None:
                    return None
                with _span(log, "preview", order.trigger):
                    return await _draft(log, order, decision)


async def apply(log: Log, draft: Draft) -> Report | None:
    """Commit a draft that `preview` returned."""
    with _span(log, "apply", Trigger.MANUAL) as span:
        return _announce(log, span, await log.commit(await log.measured(draft)))


def check_callback(callback: object) -> None:
    if callback is not None and not callable(callback):
        raise InvalidInput("on_compaction must be a function that takes a Report")


@asynccontextmanager
async def _decided(log: Log, order: Order, tried: Tried) -> AsyncIterator[Decision]:
    """The next step, under the lease if it writes summaries. While another process has that, go on or wait."""

    async def next_step() -> tuple[Reading, Decision]:
        now = await log.read()
        return now, await log.drafter.worker.run(partial(decide, now, order.trigger, tried, is_redo=order.is_redo))

    while True:
        (now, decision), lease = await next_step(), log.drafter.lease
        is_ahead = decision.action is Action.WRITE_AHEAD
        if is_ahead and decision.plan and not await log.drafter.has_work_ahead(decision.plan, await log.summariser()):
            decision = NOTHING
        if lease is None or decision.action not in _LEASED:
            yield decision
            return
        async with lease.held() as is_ours:
            if is_ours:
                yield (await next_step())[1]  # the last holder may have only just finished
                return
        if order.trigger is not Trigger.MANUAL and (now.fits or not order.trigger.must_fit):
            yield NOTHING
            return
        await lease.wait()


async def _step(log: Log, order: Order, decision: Decision, tried: Tried) -> tuple[Report | None, Tried | None]:
    """Returns what was committed, and what has now been tried. That is None if there is no more to do."""
    if decision.action is Action.NOTHING:
        return None, None
    if decision.action is Action.FAIL and decision.cause:
        raise decision.cause
    if decision.action is Action.ASK_HOST:
        return None, None if await log.own_compact() else replace(tried, host=True)
    try:
        with _span(log, decision.action.name.lower(), order.trigger) as span:
            if decision.batch:
                return _announce(log, span, await log.clear(decision.batch)), replace(tried, clearing=True)
            async with log.attempt(decision):
                draft = await _draft(log, order, decision)
                report = _announce(log, span, await log.commit(draft) if draft else None)
    except BackscrollError as error:
        has_no_fallback = decision.batch or (decision.action is Action.DIGEST and not is_stale(error))
        if has_no_fallback or isinstance(error, LeaseLost):
            raise
        return None, replace(tried, failure=error)
    return report, tried if report else None


async def _draft(log: Log, order: Order, decision: Decision) -> Draft | None:
    """Returns None for work ahead, and for a checkpoint that the host would not see shrink."""
    plan = decision.plan
    assert plan
    write = log.drafter.digest
    if decision.action is not Action.DIGEST:
        summariser = replace(
            await log.summariser(), focus=order.focus, on_progress=order.on_progress,
            is_awaited=order.trigger.must_fit, is_probe=decision.is_probe, is_saving=decision.is_saving,
        )  # fmt: skip
        if decision.action is Action.WRITE_AHEAD:
            await log.drafter.write_ahead(plan, summariser)
            return None
        write = partial(log.drafter.summarise, summariser=summariser)
    draft = await write(plan)
    if (limit := decision.host_limit) and len(draft.checkpoint.text) // limit.chars_per_token > limit.tokens:
        if limit.tokens < SMALLEST_CHECKPOINT:
            return None
        draft = await write(replace(plan, size=limit.tokens, ceiling=limit.tokens))
    return await log.measured(draft)


def _span(log: Log, action: str, trigger: Trigger) -> AbstractContextManager[Span]:
    attributes = {"gen_ai.conversation.id": log.drafter.session, "backscroll.trigger": trigger.name.lower()}
    return traced(f"backscroll {action}", attributes)


def _announce(log: Log, span: Span, report: Report | None) -> Report | None:
    """Put a commit into its span and the log, and name its session in the report."""
    span.set_attribute("backscroll.committed", report is not None)
    if report is None:
        return None
    # Not under gen_ai.usage, or a dashboard would add these tokens to those of the calls.
    span.set_attributes({f"backscroll.{name}": value for name, value in asdict(report).items() if name in _TRACED})
    spent = f"calls={report.calls} reused={report.reused} input={report.input_tokens} output={report.output_tokens}"
    means = "clearing tool output" if report.cleared else "a digest" if report.digest else f"{report.model} ({spent})"
    logger.info(
        "compacted %r: %d events, about %d -> %d tokens, by %s, in %.1f s",
        log.drafter.session, report.events, report.tokens_before, report.tokens_after, means, report.seconds,
    )  # fmt: skip
    return replace(report, session=log.drafter.session)


async def _notify(callback: OnCompaction, report: Report) -> None:
    """The commit stands, and the turn goes on, whatever the callback raises."""
    try:
        if inspect.isawaitable(result := callback(report)):
            await result
    except Exception:
        logger.exception("on_compaction failed for %r", report.session)
