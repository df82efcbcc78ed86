"""The policy as a table: a session, a trigger, what was tried, and the answer."""

import time
from dataclasses import replace

import pytest

from backscroll import CompactionError, ContextTooSmall, Failure, InvalidInput
from backscroll.engine.backoff import Backoff
from backscroll.engine.policy import MOST_REFUSALS, MOST_STEPS, Action, HostEngine, Reading, Tried, Trigger, decide
from backscroll.history.budget import Budget
from backscroll.history.events import Content, Event, Kind, Origin, Part
from backscroll.history.nodes import Node, NodeKind, Source
from backscroll.history.view import Checkpoint, View
from backscroll.settings import Settings

SETTINGS = Settings(context_window=10_000, max_output_tokens=0)
BUDGET = Budget.of(SETTINGS, overhead=0)


def session(*sizes, checkpoint=None, **fields):
    content = Content(Origin.USER, (Part(Kind.TEXT, "text"),))
    view = View.of([], checkpoint, [Event(seq, {}, content, size, b"") for seq, size in enumerate(sizes)])
    given = {"settings": SETTINGS, "summary_model": "m", **fields}
    return Reading(view=view, budget=BUDGET, fits=BUDGET.fits(view), **given)


def backoff(code):
    return Backoff(model="m", code=code, error="down", failures=1, until=time.time() + 30)


def failed(code):
    return Tried(steps=1, failure=CompactionError(code, "failed"))


QUIET, FILLING, DUE, FULL = ([500] * count for count in (4, 14, 18, 24))
DIGESTED = Checkpoint("", 300, (Node.of(NodeKind.DIGEST, "", sources=[Source(0)]),), "")
STOCK, FAILING_STOCK, UNFIT_STOCK = HostEngine(), HostEngine(failures=2), HostEngine(can_run=False)
NO_DIGEST = SETTINGS.model_copy(update={"last_resort": False})
FRESH = Tried()

# fmt: off
CASES = {
    "quiet": (session(*QUIET), Trigger.IDLE, FRESH, Action.NOTHING),
    "filling, idle": (session(*FILLING), Trigger.IDLE, FRESH, Action.WRITE_AHEAD),
    "filling, a turn waits": (session(*FILLING), Trigger.TURN, FRESH, Action.NOTHING),
    "due, idle": (session(*DUE), Trigger.IDLE, FRESH, Action.SUMMARISE),
    "due, a turn waits": (session(*DUE), Trigger.TURN, FRESH, Action.SUMMARISE),
    "due, only preparing": (session(*DUE), Trigger.PREPARE, FRESH, Action.WRITE_AHEAD),
    "due, a request is leaving": (session(*DUE), Trigger.REQUEST, FRESH, Action.NOTHING),
    "due, but the span is a sliver": (session(600, 8000), Trigger.TURN, FRESH, Action.NOTHING),
    "due, no model": (session(*DUE, summary_model=None), Trigger.TURN, FRESH, Action.NOTHING),
    "due, backing off": (session(*DUE, backoff=backoff(Failure.TRANSPORT)), Trigger.TURN, FRESH, Action.NOTHING),
    "due, failed in a turn": (session(*DUE), Trigger.TURN, failed(Failure.AUTH), Action.NOTHING),
    "due, failed while idle": (session(*DUE), Trigger.IDLE, failed(Failure.AUTH), Action.FAIL),
    "due, compacted once already": (session(*DUE), Trigger.IDLE, Tried(steps=1), Action.NOTHING),
    "full": (session(*FULL), Trigger.REQUEST, FRESH, Action.SUMMARISE),
    "full, idle, no model": (session(*FULL, summary_model=None), Trigger.IDLE, FRESH, Action.NOTHING),
    "full, no model": (session(*FULL, summary_model=None), Trigger.TURN, FRESH, Action.DIGEST),
    "full, failed": (session(*FULL), Trigger.REQUEST, failed(Failure.QUOTA), Action.DIGEST),
    "full, bad settings": (session(*FULL), Trigger.TURN, Tried(failure=InvalidInput("no room")), Action.DIGEST),
    "full, stale": (session(*FULL), Trigger.TURN, failed(Failure.STALE), Action.SUMMARISE),
    "full, stale for ever": (session(*FULL), Trigger.TURN, Tried(steps=MOST_STEPS), Action.FAIL),
    "full, key refused": (session(*FULL, backoff=backoff(Failure.AUTH)), Trigger.TURN, FRESH, Action.DIGEST),
    "full, model slow": (session(*FULL, backoff=backoff(Failure.TIMEOUT)), Trigger.TURN, FRESH, Action.DIGEST),
    "full, no last resort": (session(*FULL, settings=NO_DIGEST), Trigger.TURN, failed(Failure.AUTH), Action.FAIL),
    "full, refused too often": (session(*FULL), Trigger.REQUEST, Tried(refusals=MOST_REFUSALS), Action.NOTHING),
    "huge turn, foldable": (session(20_000, can_fold=True, fits_folded=True), Trigger.TURN, FRESH, Action.NOTHING),
    "huge turn, folding is not enough": (session(20_000, can_fold=True), Trigger.TURN, FRESH, Action.SUMMARISE),
    "huge turn, the host writes the request": (session(20_000), Trigger.REQUEST, FRESH, Action.SUMMARISE),
    "stock works": (session(*DUE, host=STOCK), Trigger.IDLE, FRESH, Action.NOTHING),
    "stock failed once": (session(*DUE, host=HostEngine(failures=1)), Trigger.IDLE, FRESH, Action.NOTHING),
    "stock failed twice": (session(*FILLING, host=FAILING_STOCK), Trigger.IDLE, FRESH, Action.SUMMARISE),
    "stock cannot run": (session(*DUE, host=UNFIT_STOCK), Trigger.IDLE, FRESH, Action.SUMMARISE),
    "rescue failed before": (
        session(*DUE, host=replace(UNFIT_STOCK, has_rescue_failed=True)), Trigger.IDLE, FRESH, Action.NOTHING),
    "full, stock behind our model": (session(*FULL, host=STOCK), Trigger.REQUEST, FRESH, Action.SUMMARISE),
    "full, stock before the digest": (
        session(*FULL, host=STOCK, summary_model=None), Trigger.REQUEST, FRESH, Action.ASK_HOST),
    "full, stock after our failure": (
        session(*FULL, host=STOCK), Trigger.REQUEST, failed(Failure.AUTH), Action.ASK_HOST),
    "full, stock has tried": (
        session(*FULL, host=STOCK, summary_model=None), Trigger.REQUEST, Tried(host=True), Action.DIGEST),
    "asked": (session(*FILLING, backoff=backoff(Failure.AUTH), host=STOCK), Trigger.MANUAL, FRESH, Action.SUMMARISE),
    "asked, nothing old": (session(500), Trigger.MANUAL, FRESH, Action.NOTHING),
    "asked, only a digest to replace": (session(500, checkpoint=DIGESTED), Trigger.MANUAL, FRESH, Action.SUMMARISE),
    "asked, no model": (session(*FILLING, summary_model=None), Trigger.MANUAL, FRESH, Action.DIGEST),
    "asked, no model, in a host": (
        session(*FILLING, summary_model=None, host=STOCK), Trigger.MANUAL, FRESH, Action.FAIL),
    "not automatic": (session(*FULL, is_automatic=False), Trigger.REQUEST, FRESH, Action.NOTHING),
    "not automatic, asked": (session(*FULL, is_automatic=False), Trigger.MANUAL, FRESH, Action.SUMMARISE),
    "due, a subagent has finished": (session(*DUE, ends_when_idle=True), Trigger.IDLE, FRESH, Action.NOTHING),
    "due, a step is held": (session(*DUE), Trigger.STEP, FRESH, Action.NOTHING),
    "a step is held, stock failed twice": (session(*DUE, host=FAILING_STOCK), Trigger.STEP, FRESH, Action.SUMMARISE),
    "asked, failed": (session(*FULL), Trigger.MANUAL, failed(Failure.AUTH), Action.FAIL),
}
# fmt: on


@pytest.mark.parametrize(("now", "trigger", "tried", "action"), CASES.values(), ids=CASES)
def test_decision(now, trigger, tried, action):
    decision = decide(now, trigger, tried)
    assert decision.action is action
    assert not decision.is_probe
    assert decision.plan or action not in (Action.WRITE_AHEAD, Action.SUMMARISE, Action.DIGEST)
    assert decision.cause or action is not Action.FAIL


def test_model_that_fails_fast_is_probed_once_before_a_digest():
    now = session(*FULL, backoff=backoff(Failure.TRANSPORT))
    assert decide(now, Trigger.TURN).is_probe
    assert decide(now, Trigger.TURN, failed(Failure.TRANSPORT)).action is Action.DIGEST


def test_view_that_nothing_can_shrink_is_too_small():
    assert isinstance(decide(replace(session(100), fits=False), Trigger.TURN).cause, ContextTooSmall)
