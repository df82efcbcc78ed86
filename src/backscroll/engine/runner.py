"""Carrying out the policy's decisions. Every compaction, through any front door, passes through `carry_out`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.plan import Plan
from backscroll.engine.compactor import Compactor, Job
from backscroll.engine.lease import LeaseLost
from backscroll.engine.observing import OnCompaction, job_span, notify, observed
from backscroll.engine.policy import NOTHING, UNTRIED, Action, Decision, Reading, Tried, Trigger, decide, is_stale
from backscroll.errors import BackscrollError

Write = Callable[[Plan], Awaitable[Draft]]

_LEASED = (Action.WRITE_AHEAD, Action.SUMMARISE, Action.DIGEST)  # a digest would make another's paid work stale


class FrontDoor(Protocol):
    """What differs between a session that we store and one that a host does."""

    compactor: Compactor

    async def read(self) -> Reading: ...

    async def job(self) -> Job:
        """The summary model and its settings, as of the last reading."""

    async def commit(self, decision: Decision, write: Write) -> Report | None:
        """Have the decision's plan written, and make the draft live. None if it would shrink nothing."""

    async def clear(self, batch: Batch) -> Report | None:
        """Put the batch's stubs into the view. None if that cannot be done now."""

    async def ask_host(self) -> bool:
        """Whether the host's own engine has dealt with it."""


async def carry_out(
    door: FrontDoor, trigger: Trigger, tried: Tried = UNTRIED, *, on_compaction: OnCompaction | None = None
) -> Report | None:
    """Read, decide and act, until nothing is left to do. Returns the report of the last commit."""
    report = None
    while True:
        committed = next_tried = None
        try:
            async with _decided(door, trigger, tried) as decision:
                committed, next_tried = await _act(door, decision, trigger, replace(tried, steps=tried.steps + 1))
        except LeaseLost:
            continue
        finally:
            if committed and on_compaction:  # once the lease is given up, so that no other process waits for this
                await notify(on_compaction, committed)
        report = committed or report
        if next_tried is None:
            return report
        tried = next_tried


async def draft_on_demand(door: FrontDoor) -> Draft | None:
    """What a manual compaction would commit, if anything. Its summaries are cached, for that compaction to reuse."""
    while True:
        with suppress(LeaseLost):
            async with _decided(door, Trigger.MANUAL, UNTRIED) as decision:
                if decision.action is Action.FAIL and decision.cause:
                    raise decision.cause
                if decision.plan is None:
                    return None
                with job_span(door.compactor.session, "preview", "manual"):
                    if decision.action is Action.DIGEST:
                        return await door.compactor.digest(decision.plan)
                    return await door.compactor.summarise(decision.plan, await door.job())


@asynccontextmanager
async def _decided(door: FrontDoor, trigger: Trigger, tried: Tried) -> AsyncIterator[Decision]:
    """The next step, under the lease if it writes summaries. While another process has that, go on or wait."""

    async def decision_on(now: Reading) -> Decision:
        return await door.compactor.worker.run(partial(decide, now, trigger, tried))

    while True:
        now = await door.read()
        decision, lease = await decision_on(now), door.compactor.lease
        if decision.action is Action.WRITE_AHEAD and not await _has_work_ahead(door, decision):
            decision = NOTHING
        if lease is None or decision.action not in _LEASED:
            yield decision
            return
        async with lease.held() as is_ours:
            if is_ours:
                yield await decision_on(await door.read())  # the last holder may have only just finished
                return
        if trigger is not Trigger.MANUAL and (now.fits or not trigger.must_fit):
            yield NOTHING
            return
        await lease.wait()


async def _act(
    door: FrontDoor, decision: Decision, trigger: Trigger, tried: Tried
) -> tuple[Report | None, Tried | None]:
    """What was committed; and what has now been tried, or None if there is no more to do."""
    observe = partial(observed, door.compactor.session, decision.action.name.lower(), trigger.name.lower())
    match decision:
        case Decision(Action.NOTHING):
            return None, None
        case Decision(Action.FAIL, cause=BackscrollError() as cause):
            raise cause
        case Decision(Action.ASK_HOST):
            return None, None if await door.ask_host() else replace(tried, host=True)
        case Decision(Action.CLEAR, batch=Batch() as batch):
            return await observe(partial(door.clear, batch)), replace(tried, clearing=True)
    try:
        report = await observe(partial(_compact, door, decision, trigger))
    except BackscrollError as error:
        has_no_fallback = decision.action is Action.DIGEST and not is_stale(error)
        if has_no_fallback or isinstance(error, LeaseLost):
            raise
        return None, replace(tried, failure=error)
    return report, tried if report else None


async def _has_work_ahead(door: FrontDoor, decision: Decision) -> bool:
    assert decision.plan
    return await door.compactor.has_work_ahead(decision.plan, await door.job())


async def _compact(door: FrontDoor, decision: Decision, trigger: Trigger) -> Report | None:
    assert decision.plan
    if decision.action is Action.DIGEST:
        return await door.commit(decision, door.compactor.digest)
    job = replace(await door.job(), is_awaited=trigger.must_fit, is_probe=decision.is_probe)
    if decision.action is Action.WRITE_AHEAD:
        await door.compactor.write_ahead(decision.plan, job)
        return None
    return await door.commit(decision, partial(door.compactor.summarise, job=job))
