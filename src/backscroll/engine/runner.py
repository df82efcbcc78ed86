"""Carrying out the policy's decisions. Every compaction, through any front door, passes through `carry_out`."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.plan import Plan
from backscroll.engine.compactor import Compactor, Job
from backscroll.engine.policy import UNTRIED, Action, Decision, Reading, Tried, Trigger, decide, is_stale
from backscroll.errors import BackscrollError

Write = Callable[[Plan], Awaitable[Draft]]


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


async def carry_out(door: FrontDoor, trigger: Trigger, tried: Tried = UNTRIED) -> Report | None:
    """Read, decide and act, until nothing is left to do. Returns the report of the last commit."""
    report = None
    while True:
        decision = await door.compactor.worker.run(partial(decide, await door.read(), trigger, tried))
        tried = replace(tried, steps=tried.steps + 1)
        match decision:
            case Decision(Action.NOTHING):
                return report
            case Decision(Action.FAIL, cause=BackscrollError() as cause):
                raise cause
            case Decision(Action.ASK_HOST):
                if await door.ask_host():
                    return report
                tried = replace(tried, host=True)
            case Decision(Action.CLEAR, batch=Batch() as batch):
                report = await door.clear(batch) or report
                tried = replace(tried, clearing=True)
            case _:
                try:
                    if (committed := await _compact(door, decision, trigger)) is None:
                        return report
                    report = committed
                except BackscrollError as error:
                    if decision.action is Action.DIGEST and not is_stale(error):
                        raise  # there is nothing to fall back to
                    tried = replace(tried, failure=error)


async def draft_on_demand(door: FrontDoor) -> Draft | None:
    """What a manual compaction would commit, if anything. Its summaries are cached, for that compaction to reuse."""
    match await door.compactor.worker.run(partial(decide, await door.read(), Trigger.MANUAL)):
        case Decision(Action.SUMMARISE, Plan() as plan):
            return await door.compactor.summarise(plan, await door.job())
        case Decision(Action.DIGEST, Plan() as plan):
            return await door.compactor.digest(plan)
        case Decision(Action.FAIL, cause=BackscrollError() as cause):
            raise cause
    return None


async def _compact(door: FrontDoor, decision: Decision, trigger: Trigger) -> Report | None:
    assert decision.plan
    if decision.action is Action.DIGEST:
        return await door.commit(decision, door.compactor.digest)
    job = replace(await door.job(), is_awaited=trigger.must_fit, is_probe=decision.is_probe)
    if decision.action is Action.WRITE_AHEAD:
        await door.compactor.write_ahead(decision.plan, job)
        return None
    return await door.commit(decision, partial(door.compactor.summarise, job=job))
