"""Promises 1 to 5 and 8, over random edits, model faults, races and restarts."""

import copy
import json
import time
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import backscroll
from tests.support import checker
from tests.support.faulty_model import FAULTS, GOOD, FaultyModel
from tests.support.script import count_tokens
from tests.support.slow import slow_after
from tests.support.turns import KINDS, Turns
from tests.support.wire import WIRES, thinking

FORMATS = [wire.api for wire in WIRES]
SYSTEM = "You are a careful engineer. " * 20
MOST_REFUSALS = 3
PAST_ANY_BACKOFF = 2 * 3600

# Without shrinking, which takes minutes here. A failure still prints its steps.
RUNS = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
    max_examples=7,
    stateful_step_count=12,
)


@pytest.fixture(autouse=True)
def same_examples_in_any_run(monkeypatch):
    """Hypothesis draws on the constants of whichever modules are loaded, so other tests would change its examples."""
    monkeypatch.setattr(providers, "_get_local_constants", Constants)


turns = st.tuples(st.sampled_from(KINDS), st.sampled_from([300, 120, 600, 30, 3, 300, 120, 3000]))
stretches = st.lists(turns, min_size=2, max_size=5)
places = st.sampled_from([0.9, 0.7, 0.5, 0.2, 0])
edits = st.tuples(st.sampled_from(["retract", "rewrite", "pop", "append", "clear", "compact elsewhere"]), places)


class Agent(RuleBasedStateMachine):
    """Uses a session as an agent does, and keeps its own account of the conversation."""

    def __init__(self, format, location=None):
        super().__init__()
        self.format = format
        self.conversation = {}  # the standing messages, by seq
        self.given = []  # every message, retracted or not
        self.dag = checker.Dag()
        self.model = FaultyModel()
        self.is_calibrated = False
        self.skipped_seconds = 0
        self.resources = ExitStack()
        self.path = location or Path(self.resources.enter_context(TemporaryDirectory())) / "test.db"
        clock = time.time
        self.resources.enter_context(patch("time.time", lambda: clock() + self.skipped_seconds))

    def teardown(self):
        self.resources.close()

    @initialize(window=st.sampled_from([3000, 4000, 6000]), texts=st.integers(0, 999), opening=stretches)
    def begin(self, window, texts, opening):
        self.window, self.turns = window, Turns(self.format, texts)
        self.clearing = ("pressure", "early", "off")[texts % 3]
        self.db, self.session = self.open(self.model)
        self.beside = {"tools": [self.session.tool]}
        if self.format == "anthropic":
            self.beside["system"] = SYSTEM
        else:
            self.extend([{"role": "system", "content": SYSTEM}])
        self.extend(self.messages_of(opening))

    @invariant()
    def the_source_is_unchanged(self):
        assert self.session.messages() == list(self.conversation.values()), "the source changed"

    @invariant()
    def the_dag_covers_the_oldest_messages(self):
        self.covered()

    @invariant()
    def prompts_are_delimited(self):
        while self.model.prompts:
            checker.assert_delimited(self.model.prompts.pop())

    @rule(stretch=stretches, background=st.booleans())
    def talk(self, stretch, background):
        for turn in stretch:
            self.extend(self.turns.turn(*turn))
            self.send(background=background)

    @precondition(lambda self: self.format != "openai-responses")
    @rule(steps=st.integers(1, 4), words=st.sampled_from([30, 300, 3000]))
    def think_in_a_tool_loop(self, steps, words):
        self.extend(self.turns.turn("user", 30))
        for _ in range(steps):
            view = self.send()
            self.extend(self.turns.thought(thinking.signature(self.beside, view), words))
        self.send()

    @rule()
    def change_the_tools(self):
        self.beside["tools"] = [self.session.tool, *([] if self.beside["tools"][1:] else [{"name": "run"}])]
        self.send()

    @rule()
    def pin_or_unpin(self):
        if pins := self.session.pins():
            self.session.unpin(pins[0].id)
        else:
            with suppress(backscroll.InvalidInput):  # a reported refusal can leave no room for it
                self.session.pin(text="Keep the ledger.")
        self.send()

    @rule(stretch=stretches)
    def sync_the_whole_conversation(self, stretch):
        self.sync(list(self.conversation.values()), self.messages_of(stretch))
        self.send()

    @rule(stretch=stretches)
    def sync_the_view(self, stretch):
        self.sync(self.send(), self.messages_of(stretch))

    @precondition(lambda self: len(self.conversation) > 4)
    @rule(stretch=stretches, window=st.sampled_from([3, 4, 9]))
    def slide_a_window(self, stretch, window):
        for turn in stretch:
            whole = list(self.conversation.values())
            system = [message for message in whole if message.get("role") == "system"]
            self.sync(system + whole[len(system) :][-window:], self.turns.turn(*turn))
        self.send()

    @precondition(lambda self: len(self.conversation) > 1)
    @rule()
    def change_the_system_prompt_and_back(self):
        whole, covered = list(self.conversation.values()), self.covered()
        if whole[0].get("role") == "system":
            changed = [{"role": "system", "content": "It is noon."}, *whole[1:]]
            self.sync(changed, [])
            assert self.session.messages() == changed
            self.sync(whole, [])
            assert self.covered() == covered, "a new system prompt cost a summary"

    @rule(place=places)
    def visit_another_branch(self, place):
        here, covered = dict(self.conversation), self.covered()
        self.edit_and_send(("rewrite", place))
        self.sync(list(here.values()), [])
        self.conversation = here
        assert self.covered() >= covered, "the branch lost its summaries"
        self.send()

    @rule(edit=edits)
    def edit_and_send(self, edit):
        self.edit(*edit)
        self.send()

    @rule()
    def restart(self):
        view = self.send()
        self.db.close()
        self.db, self.session = self.open(self.model)
        assert self.covered() == checker.last_covered(view, self.format), "a restart changed what is covered"
        self.send()

    @rule(fault=st.sampled_from(FAULTS), share=st.sampled_from([1, 0.5, 0.2]), stretch=stretches)
    def break_the_model(self, fault, share, stretch):
        self.model.fault, self.model.share = fault, share
        self.skipped_seconds += PAST_ANY_BACKOFF
        self.extend(self.messages_of(stretch))
        self.compact()
        self.send()

    @rule()
    def compact(self):
        before = self.dag.roots(self.session)
        try:
            self.session.compact()
        except backscroll.CompactionError:
            assert self.dag.roots(self.session) == before, "a failed compaction changed the DAG"

    @rule(how=st.sampled_from(["context", "compact"]))
    def a_good_summary_commits(self, how):
        self.mend_the_model()
        before = self.covered()
        for _ in range(6):  # a low calibration lets a view hold more than twice the window
            self.extend(self.turns.plain(self.window // 5))
            self.extend(newest := self.turns.plain(8))
            if how == "compact":
                self.session.compact()
            _, checkpoint, tail = checker.split(self.send(), self.format)
            if how == "compact" or self.covered() > before:
                break
        assert self.covered() > before, "nothing was committed"
        assert list(self.dag.roots(self.session).values())[-1] != "digest", "a digest stands in for a working model"
        assert GOOD in checkpoint, "the checkpoint holds no summary"
        assert tail[-1:] == newest[-1:], "the newest message is not live"

    @rule(how=st.sampled_from(["compact", "context", "background"]), edit=edits)
    def edit_during_a_summary(self, how, edit):
        self.mend_the_model()
        self.send()
        work = {"compact": self.compact_unless_stale, "context": self.checked_view, "background": self.work_behind}
        for _ in range(12):  # in small steps: work goes behind the conversation only while the view fits
            self.extend(self.turns.plain(self.window // 20))
            if self.model.race(work[how], lambda: self.edit(*edit)):
                break
        self.send()

    @rule(ratio=st.sampled_from([1, 1.3, 0.7, 2, 0.01, 50]))
    def report_usage(self, ratio):
        self.session.report_usage(int(self.tokens(self.send()) * ratio))
        self.is_calibrated = True
        self.send()

    @rule()
    def report_a_refusal_of_a_view_that_fitted(self):
        self.send()
        assert self.session.report_overflow()
        self.send()

    @precondition(lambda self: self.given)
    @rule(place=places)
    def expand(self, place):
        seq = int(place * len(self.given))
        text = checker.whole_text(self.session, seq=seq)
        for said in checker.said_in(self.given[seq], self.format):
            assert said in text, f"expand does not return #{seq} as it was given"
        assert self.session.expand(seq=seq).retracted == (seq not in self.conversation)

    def open(self, model):
        db = self.resources.enter_context(backscroll.connect(self.path))
        return db, db.session(
            "s", format=self.format, context_window=self.window, summary_model=model, clearing=self.clearing
        )

    def mend_the_model(self):
        self.model.share = 0
        self.skipped_seconds += PAST_ANY_BACKOFF

    def messages_of(self, stretch):
        return [message for turn in stretch for message in self.turns.turn(*turn)]

    def extend(self, messages):
        self.note(messages, self.session.extend(copy.deepcopy(messages)))

    def sync(self, known, new):
        self.note(new, self.session.sync(copy.deepcopy(known + new)))

    def note(self, messages, seqs):
        assert seqs == list(range(len(self.given), len(self.given) + len(messages))), "the wrong seqs were added"
        self.given += messages
        self.conversation.update(zip(seqs, messages, strict=True))

    def edit(self, kind, place):
        """`place` is the share of the conversation that a retraction or a rewrite keeps."""
        seqs = list(self.conversation)
        kept = {"pop": len(seqs) - 1, "clear": 0}.get(kind, int(place * len(seqs)))
        if kind == "append":
            self.extend(self.turns.plain(20))
        elif kind == "compact elsewhere":
            db, session = self.open(model=None)
            session._async._session.drafter.lease = None  # or it would wait; the commit must be safe without one
            session.compact()
            db.close()
        elif seqs:
            newest = self.conversation[seqs[-1]]
            self.conversation = {seq: self.conversation[seq] for seq in seqs[:kept]}
            if kind == "retract":
                self.session.retract(seqs[kept])
            elif kind == "rewrite":
                self.sync(list(self.conversation.values()), self.turns.plain(20))
            elif kind == "pop":
                assert self.session.pop() == newest
            else:
                self.session.clear()

    def context(self, background=False):
        try:
            return self.session.context(**self.beside, background=background)
        except backscroll.BackscrollError as error:
            raise AssertionError(f"the session is stuck: {error!r}") from error

    def checked_view(self):
        self.check(self.context())

    def compact_unless_stale(self):
        try:
            self.session.compact()
        except backscroll.CompactionError as error:
            assert error.code is backscroll.Failure.STALE, f"a working model's compaction failed: {error}"

    def work_behind(self):
        """A view, once the work that it began is over."""
        view = self.context(background=True)
        with suppress(backscroll.CompactionError):
            self.session.prepare()  # waits for the running job, and commits nothing itself
        return view

    def send(self, background=False):
        """A checked view that the provider takes. It counts Chinese higher than we do, so it may refuse a few."""
        for _ in range(1 + MOST_REFUSALS):
            view = self.work_behind() if background else self.context()
            self.check(view)
            if not background:
                assert self.covered() == checker.last_covered(view, self.format), "the DAG and the tail do not meet"
            if self.tokens(view) <= self.usable:
                return view
            assert self.session.report_overflow()
        raise AssertionError("the view is still too long after each refusal was reported")

    def check(self, view):
        checker.assert_shows(view, self.conversation, self.format)
        awaited = checker.awaited_calls(view, self.format)
        checker.assert_paired(view + self.turns.results(awaited, str), self.format)
        checker.assert_accepted({**self.beside, "messages": view}, self.format)
        if not self.is_calibrated:
            assert len(self.request_text(view)) / 4 <= self.usable, "the view is over its budget"

    def covered(self):
        return self.dag.assert_covers(self.session, self.conversation)

    def request_text(self, view):
        return checker.text_in(view, self.format) + self.beside.get("system", "") + json.dumps(self.beside["tools"])

    def tokens(self, view):
        return count_tokens(self.request_text(view))

    @property
    def usable(self):
        return self.window - self.window // 8


@pytest.fixture(params=FORMATS)
def agent(request):
    agent = Agent(request.param)
    agent.begin(window=4000, texts=0, opening=[("user", 30), ("tools", 120)])
    yield agent
    agent.teardown()


def test_background_summaries_commit_before_any_view_has_to_wait(agent):
    commits = 0
    for _ in range(20):
        agent.extend(agent.turns.plain(100))
        before = agent.covered()
        assert checker.last_covered(agent.send(background=True), agent.format) == before, "the view had to wait"
        commits += agent.covered() > before
    assert commits >= 2
    assert "digest" not in agent.dag.roots(agent.session).values()


@pytest.mark.parametrize(("fault", "agent"), list(zip(FAULTS, cycle(FORMATS))), indirect=["agent"])
def test_each_fault_leads_to_a_digest_and_then_to_a_summary(agent, fault):
    agent.break_the_model(fault, share=1, stretch=[("user", 600), ("assistant", 600)] * 5)
    assert "digest" in agent.dag.roots(agent.session).values()
    agent.a_good_summary_commits("context")


@pytest.mark.parametrize(
    ("edit", "agent"),
    list(zip(["retract", "rewrite", "clear", "compact elsewhere", "append"], cycle(FORMATS))),
    indirect=["agent"],
)
def test_a_summary_commits_only_if_its_span_is_unchanged(agent, edit):
    agent.extend(agent.messages_of([("user", 300), ("tools", 120)] * 5))
    if edit == "append":
        assert agent.model.race(agent.session.compact, lambda: agent.edit(edit, 0.2))
        assert agent.covered() > 0
    else:
        with pytest.raises(backscroll.CompactionError) as raised:
            agent.model.race(agent.session.compact, lambda: agent.edit(edit, 0.2))
        assert raised.value.code is backscroll.Failure.STALE
    agent.the_source_is_unchanged()
    agent.send()


@pytest.mark.parametrize("run", slow_after(1, range(2)))
@pytest.mark.parametrize("format", FORMATS)
def test_promises_hold_whatever_the_agent_and_the_model_do(format, run):
    run_state_machine_as_test(seed(f"{format} {run}")(lambda: Agent(format)), settings=RUNS)


@pytest.mark.parametrize("format", slow_after(1, FORMATS))
@pytest.mark.slow
def test_promises_hold_on_postgresql(format, postgres):
    run_state_machine_as_test(seed(f"{format} server")(lambda: Agent(format, postgres.new_store())), settings=RUNS)


def test_a_quote_after_the_note_of_a_new_turn_is_not_the_users_second_turn(location):
    agent = Agent("anthropic", location)
    with agent.resources:
        agent.begin(window=3000, opening=[("user", 600), ("assistant", 120), ("assistant", 600)], texts=442)
        agent.talk([("user", 600), ("user", 300), ("user", 30), ("stray result", 300), ("tools", 3)], background=False)
        agent.talk([("stray result", 300), ("user", 3), ("tools", 3)], background=False)
        work = [("user", 30), ("tools", 3000), ("tools", 120), ("assistant", 300), ("tools", 3)]
        agent.break_the_model(fault="truncated", share=1, stretch=work)
        agent.talk([("tools", 3), ("stray result", 120), ("stray result", 300), ("tools", 120)], background=False)
