"""The one compaction policy: a pure function from a reading and a trigger to the next step.

It says whether and when to act, as well as how. The library and the hosts hold no rule of their own: their limits are
data in a `Reading`, and the driver does what `decide` answers.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from backscroll.compaction import clearing
from backscroll.compaction.clearing import Batch, Reach
from backscroll.compaction.plan import Plan, choose_span, is_worthwhile, rewrite, whole_view
from backscroll.engine.backoff import Backoff
from backscroll.errors import BackscrollError, CompactionError, ContextTooSmall, Failure
from backscroll.history.budget import SMALLEST_CHECKPOINT, Budget
from backscroll.history.view import View, count_images, weigh
from backscroll.history.working_state import SOURCES, Topic
from backscroll.models.prices import Prices, prices_of
from backscroll.settings import Settings

HOST_TRIES = 2  # failures in a row after which a host's own engine is no longer in charge
MOST_REFUSALS = 4  # of one request; after that the provider's error stands
MOST_STEPS = 100  # a step is repeated only when another writer got in first, so only a flood uses these up

# These fail fast and often pass. A digest loses much, so they get one more try even during a back-off.
_WORTH_PROBING = (Failure.TRANSPORT, Failure.TRUNCATED, Failure.EMPTY, Failure.DEGENERATE, Failure.OVERSIZED)


class Trigger(Enum):
    PREPARE = auto()  # work ahead, and commit nothing
    IDLE = auto()  # nothing waits: compact if it is due, or else work ahead
    STEP = auto()  # a host holds a step for us: clear if it is due, or stand in for its own engine if that has failed
    TURN = auto()  # a request waits: compact if it is due, and make it fit
    REQUEST = auto()  # a request waits: make it fit, and take what a cold cache gives with no wait
    MANUAL = auto()  # someone asked for a compaction

    @property
    def must_fit(self) -> bool:
        return self in (Trigger.TURN, Trigger.REQUEST)


class Action(Enum):
    NOTHING = auto()
    WRITE_AHEAD = auto()
    CLEAR = auto()  # put stubs in place of old tool output
    SUMMARISE = auto()
    ASK_HOST = auto()  # let the host do what it would do without us
    DIGEST = auto()
    FAIL = auto()


@dataclass(frozen=True)
class HostEngine:
    """A host's own compaction, which we only back up."""

    failures: int = 0  # in a row
    can_run: bool = True  # on this model's window
    has_rescue_failed: bool = False  # then our model waits until someone asks, or something changes

    @property
    def is_in_charge(self) -> bool:
        return self.can_run and self.failures < HOST_TRIES


class HostCount(NamedTuple):
    """So many tokens, for a host that counts them by characters."""

    chars_per_token: int
    tokens: int  # in a reading, those that it puts around a checkpoint; in a decision, the most that it would take


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A session at one moment, and what the owner of its log can do about it."""

    view: View
    budget: Budget
    settings: Settings
    fits: bool
    model: str = ""  # the working model, where its name is known
    summary_model: str | None = None
    no_model_advice: str = "the view does not fit, and there is no summary_model"
    backoff: Backoff | None = None  # only one that holds now, against that model
    can_fold: bool = False  # whether we write the request, and so can shorten a huge newest turn
    fits_folded: bool = False  # with that turn shortened as far as it goes
    host: HostEngine | None = None
    was_undone: bool = False  # its owner wants this view, so it stays for as long as it fits
    can_clear: bool = False
    can_clear_arguments: bool = True
    pinned_seqs: Container[int] = ()
    is_automatic: bool = True  # otherwise it is compacted only when someone asks
    ends_when_idle: bool = False  # as a subagent does, so work between its turns would be wasted
    resent: frozenset[Topic] = frozenset()  # the working state that its host sends again by itself
    ended: frozenset[Topic] = frozenset()  # the working state that its host knows to be over
    host_count: HostCount | None = None  # of a host that refuses a checkpoint unless it sees the view shrink

    @property
    def is_cache_cold(self) -> bool:
        return self.settings.cache_seconds is not None and self.view.pause > self.settings.cache_seconds

    @property
    def cached_price(self) -> float:
        given = self.settings.cached_price
        return (prices_of(self.model) or Prices()).cached if given is None else given


@dataclass(frozen=True, kw_only=True)
class Tried:
    """What has been done already about this trigger."""

    steps: int = 0
    failure: BackscrollError | None = None  # of a summary
    host: bool = False
    clearing: bool = False
    refusals: int = 0


@dataclass(frozen=True)
class Decision:
    action: Action
    plan: Plan | None = None
    cause: BackscrollError | None = None  # why it fails, or why a digest stands in
    is_probe: bool = False  # summarise with no retries
    is_saving: bool = False  # the window does not call for it, so no digest may stand in for any part
    batch: Batch | None = None
    host_limit: HostCount | None = None


NOTHING = Decision(Action.NOTHING)
UNTRIED = Tried()


def decide(now: Reading, trigger: Trigger, tried: Tried = UNTRIED, *, is_redo: bool = False) -> Decision:
    """With `is_redo`, what is asked for is the present checkpoint, written again."""
    if not may_act(trigger, tried, is_automatic=now.is_automatic) or (now.ends_when_idle and trigger is Trigger.IDLE):
        return NOTHING
    decision = _next_step(now, trigger, tried, is_redo)
    return _within_the_hosts_limits(now, decision, decision.plan) if decision.plan else decision


def may_act(trigger: Trigger, tried: Tried = UNTRIED, *, is_automatic: bool) -> bool:
    """Whether a trigger can lead to anything, whatever the view holds."""
    return trigger is Trigger.MANUAL or (is_automatic and tried.refusals < MOST_REFUSALS)


def _within_the_hosts_limits(now: Reading, decision: Decision, plan: Plan) -> Decision:
    """The checkpoint leaves out what the host sends again, and leaves room for it."""
    resent = weigh(event for event in plan.span if SOURCES.get(event.content.source) in now.resent)
    left = now.budget.room - weigh(plan.tail) - resent
    size = min(plan.size, max(left, plan.size // 2, SMALLEST_CHECKPOINT)) if resent else plan.size
    plan = replace(plan, size=size, ceiling=max(size, plan.ceiling - resent), omitted=now.resent | now.ended)
    if not (count := now.host_count) or plan.is_redo:
        return replace(decision, plan=plan)
    chars = sum(len(event.content.text) for event in plan.span)
    chars += len(plan.view.checkpoint.text) if plan.view.checkpoint else 0
    return replace(decision, plan=plan, host_limit=count._replace(tokens=chars // count.chars_per_token - count.tokens))


def _next_step(now: Reading, trigger: Trigger, tried: Tried, is_redo: bool) -> Decision:
    if trigger.must_fit and not now.fits:
        return _make_fit(now, tried)
    if tried.failure and not trigger.must_fit:
        return Decision(Action.FAIL, cause=tried.failure)
    if tried.steps:
        return NOTHING
    if trigger is Trigger.MANUAL:
        return _on_demand(replace(now, budget=now.budget.working(now.settings)), is_redo)
    due = NOTHING if trigger is Trigger.REQUEST else _under_pressure(now, trigger)
    if trigger is Trigger.STEP and not (due.batch or now.host):
        due = NOTHING  # our own summaries can wait for the turn's end
    if due.action in (Action.CLEAR, Action.SUMMARISE):
        return due
    return saving if (saving := _saving(now, trigger)) is not NOTHING else due


def _saving(now: Reading, trigger: Trigger) -> Decision:
    """What `working_tokens` and a cold cache ask for: the same steps as under pressure, from a lower threshold."""
    budget = now.budget.working(now.settings)
    if trigger in (Trigger.TURN, Trigger.STEP, Trigger.REQUEST) and now.is_cache_cold:
        budget = budget.sooner()
    elif budget is now.budget or trigger is Trigger.REQUEST:
        return NOTHING
    # A host's own engine knows nothing of these settings, so they are not left to it.
    decision = _under_pressure(
        replace(now, budget=budget, host=now.host and replace(now.host, can_run=False, failures=0)), trigger
    )
    is_held_up = decision.plan and trigger in (Trigger.STEP, Trigger.REQUEST)
    return NOTHING if is_held_up or decision is NOTHING else replace(decision, is_saving=True)


def _under_pressure(now: Reading, trigger: Trigger) -> Decision:
    """There is still time, so only stubs or a summary will do."""
    if now.was_undone:
        return NOTHING
    is_due = now.budget.is_due(now.view) or bool(now.host and now.host.failures >= HOST_TRIES)
    may_work_ahead = trigger in (Trigger.PREPARE, Trigger.IDLE) and (
        is_due or now.view.history_tokens > now.budget.prepare
    )
    may_clear = trigger is not Trigger.PREPARE and _may_clear(now)
    is_early = may_clear and now.settings.clearing == "early" and not is_due
    if is_early and (batch := clearing.paying(now.view, now.budget, _reach(now), now.cached_price)):
        return Decision(Action.CLEAR, batch=batch)
    if not (is_due or may_work_ahead):
        return NOTHING
    if (batch := _all_stubs(now)) and batch.gives_lasting_room(now.budget):  # so no summary is near, either
        return Decision(Action.CLEAR, batch=batch) if is_due and may_clear else NOTHING
    if not _may_call(now) or (now.host and now.host.is_in_charge):
        return NOTHING
    plan = choose_span(now.view, now.budget)
    if plan and is_due and trigger is not Trigger.PREPARE and is_worthwhile(plan, now.budget):
        return Decision(Action.SUMMARISE, plan)
    return Decision(Action.WRITE_AHEAD, plan) if plan and may_work_ahead else NOTHING


def _make_fit(now: Reading, tried: Tried) -> Decision:
    """What goes: old tool output, all but the tail, then the bulk of the newest turn, then everything."""
    if tried.steps >= MOST_STEPS:
        cause = "the session kept changing while it was being summarised"
        return Decision(Action.FAIL, cause=CompactionError(Failure.STALE, cause))
    batch = None if tried.clearing else _all_stubs(now)
    if batch and batch.gives_lasting_room(now.budget):
        return Decision(Action.CLEAR, batch=batch)
    plan = choose_span(now.view, now.budget, can_fold=now.can_fold)
    if plan is None and now.fits_folded:
        return NOTHING
    if plan := plan or whole_view(now.view, now.budget):
        decision = _best_means(now, plan, tried)
        if decision.cause and batch and batch.leaves(now.budget.trigger, now.budget.media_bytes):
            return Decision(Action.CLEAR, batch=batch)  # a little room loses less than a digest
        return decision
    cause = (
        f"the system prompt, tools and output reserve leave about {now.budget.room:,} tokens of the "
        "context_window: too few for a checkpoint and the newest turn"
    )
    return Decision(Action.FAIL, cause=ContextTooSmall(cause))


def _best_means(now: Reading, plan: Plan, tried: Tried) -> Decision:
    """Our model, then the host's own engine, then a digest."""
    if tried.failure is None or is_stale(tried.failure):
        if _may_call(now) or (now.backoff and now.backoff.was_saving):
            return Decision(Action.SUMMARISE, plan)
        if now.backoff and now.backoff.code in _WORTH_PROBING and not now.host:
            return Decision(Action.SUMMARISE, plan, is_probe=True)
    if now.host and not tried.host:
        return Decision(Action.ASK_HOST)
    cause = tried.failure or (now.backoff.as_error() if now.backoff else _no_model(now))
    return Decision(Action.DIGEST if now.settings.last_resort else Action.FAIL, plan, cause)


def _on_demand(now: Reading, is_redo: bool) -> Decision:
    """No back-off holds, and a model that fails is an error."""
    plan = choose_span(now.view, now.budget, can_fold=now.can_fold)
    if now.summary_model:
        if is_redo or not plan:
            plan = rewrite(now.view, now.budget, is_redo=is_redo)
        return Decision(Action.SUMMARISE, plan) if plan else NOTHING
    if now.host or is_redo:  # a digest is not what was asked for
        return Decision(Action.FAIL, cause=_no_model(now))
    return Decision(Action.DIGEST, plan) if plan else NOTHING


def is_stale(error: BackscrollError) -> bool:
    return isinstance(error, CompactionError) and error.code is Failure.STALE


def _may_clear(now: Reading) -> bool:
    """Pressure is the business of a host's own engine, for as long as that is in charge."""
    mode = now.settings.clearing
    return now.can_clear and (mode == "early" or (mode == "pressure" and not (now.host and now.host.is_in_charge)))


def _all_stubs(now: Reading) -> Batch | None:
    if not _may_clear(now):
        return None
    budget, is_early = now.budget, now.settings.clearing == "early"
    if not budget.has_too_many_images(now.view):
        return clearing.everything(now.view, budget, _reach(now), is_early=is_early)
    batch = clearing.everything(now.view, _with_few_images(budget, now.view), _reach(now), is_early=is_early)
    cleared = {target.event.seq for target in batch.targets} if batch else ()
    return batch if budget.takes_images(count_images(e for e in now.view.live if e.seq not in cleared)) else None


def _with_few_images(budget: Budget, view: View) -> Budget:
    """The budget with a tail that holds half of the images allowed, so that the next batch is a way off."""
    tail = images = 0
    for event in reversed(view.live):
        images += count_images([event])
        if not budget.takes_images(2 * images):
            break
        tail += event.tokens
    return replace(budget, tail=min(tail, budget.tail))


def _reach(now: Reading) -> Reach:
    return Reach(now.pinned_seqs, now.can_clear_arguments, attachments=now.can_fold)


def _may_call(now: Reading) -> bool:
    return bool(now.summary_model) and not now.backoff and not (now.host and now.host.has_rescue_failed)


def _no_model(now: Reading) -> CompactionError:
    return CompactionError(Failure.NO_MODEL, now.no_model_advice)
