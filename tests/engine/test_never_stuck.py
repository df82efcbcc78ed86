"""After any one refusal, outage or bad setting, the session carries on, and gets well again."""

import asyncio
import json
import re
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

import backscroll
from backscroll import Failure, ModelError, ModelReply
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assert_covered, assistant, checkpoint_of, prose, tokens_of, turns, user
from tests.support.upgrading import upgrade_again


class Counting:
    """A model that keeps its prompts. `fails(prompt)` gives the error for one, if any."""

    name, context_window = "counting", 8000

    def __init__(self, fails=lambda prompt: None):
        self.fails, self.answered, self.calls = fails, [], 0

    async def complete(self, request):
        self.calls += 1
        await asyncio.sleep(0)
        if error := self.fails(request.prompt):
            raise error
        self.answered.append(request.prompt)
        return ModelReply(text=f"Goal: {prose(request.prompt, 12)}")

    @property
    def seqs_read(self):
        return Counter(int(seq) for prompt in self.answered for seq in re.findall(r'<event seq="(\d+)"', prompt))


def test_refusal_of_a_short_view_is_not_held_against_the_session(location):
    with backscroll.connect(location) as db:
        session = db.session("s", context_window=128_000)
        session.extend(turns(3))
        session.context()
        assert session.report_overflow()
    with backscroll.connect(location) as db:
        session = db.session("s", context_window=128_000)
        assert tokens_of(session.context(system=prose(0, 5000))) < tokens_of(turns(3))
        session.extend(turns(100, start=3))
        assert session.context(system=prose(0, 5000))[-200:] == turns(100, start=3)


def test_each_refusal_makes_the_next_view_smaller(db):
    session = db.session("s", context_window=128_000)
    session.extend(turns(100))
    sizes = []
    for _ in range(3):
        sizes.append(tokens_of(session.context()))
        session.report_overflow()
    assert sizes[0] > 1.15 * sizes[1] > 1.3 * sizes[2]


@pytest.mark.parametrize(("stored", "is_kept"), [(212.3456, False), (3.14159, False), (0.01, False), (3.0, True)])
@pytest.mark.sqlite_only
def test_only_a_measured_scale_of_format_1_is_believed(db, tmp_path, stored, is_kept):
    db.session("s").extend(turns(30))
    with closing(sqlite3.connect(tmp_path / "test.db")) as raw, raw:
        raw.execute("INSERT INTO facts VALUES (1, 'scale:20000', ?)", (json.dumps(stored),))
    upgrade_again(tmp_path / "test.db")
    assert (db.session("s", context_window=20_000).context() != turns(30)) == is_kept


def test_calibration_is_kept_by_model_and_never_leaves_no_room(db):
    session = db.session("s", context_window=20_000, model="a/hungry")
    session.extend(turns(10))
    session.report_usage(round(3.9 * tokens_of(session.context())))
    assert session.context(system=prose(0, 5000))
    plain = db.session("s", context_window=20_000, model="a/plain")
    for _ in range(8):
        plain.report_usage(tokens_of(plain.context(system=prose(0, 300))) + 550)
    plain.extend(turns(20, start=10))
    assert plain.context()[-40:] == turns(20, start=10)
    assert len(session.context()) < 40


def test_backlog_of_an_outage_is_caught_up_in_bounded_steps_with_new_work_first(db, location):
    options = {"context_window": 4000, "leaf_tokens": 400}
    db.session("s").extend(turns(260))
    assert "DIGEST" in checkpoint_of(db.session("s", **options).context())
    model, turn, steps = Counting(), 260, []
    session = db.session("s", summary_model=model, **options)
    while "DIGEST" in checkpoint_of(session.context()) or not steps:
        calls = model.calls
        session.extend(turns(8, start=turn))
        turn += 8
        session.context()
        steps.append(model.calls - calls)
        assert len(steps) < 30
    assert min(map(int, re.findall(r'seq="(\d+)"', model.answered[0]))) > 500
    assert max(steps) < 120
    assert set(model.seqs_read.values()) == {1}
    assert set(model.seqs_read) >= set(range(520))
    assert_covered(location, "s")


def test_slow_model_commits_what_it_has_time_for(db, location, monkeypatch):
    clock, real = [0.0], time.monotonic

    def thirty_seconds_two_at_a_time(prompt):
        clock[0] += 15

    monkeypatch.setattr("backscroll.compaction.summary_tree.monotonic", lambda: real() + clock[0])
    model = Counting(thirty_seconds_two_at_a_time)
    session = db.session("s", context_window=8000, summary_model=model, leaf_tokens=400)
    session.extend(turns(100))
    assert "DIGEST" in checkpoint_of(session.context())
    assert clock[0] < 600
    assert min(model.seqs_read) > 100
    while session.compact().partial:
        assert model.calls < 200
    assert "DIGEST" not in checkpoint_of(session.context())
    assert set(model.seqs_read.values()) == {1}
    assert_covered(location, "s")


def test_failure_late_in_a_long_job_loses_none_of_it(db, monkeypatch):
    model = Counting(lambda prompt: ModelError(Failure.QUOTA, "spent") if model.calls == 150 else None)
    session = db.session("s", context_window=8000, summary_model=model, leaf_tokens=400)
    session.extend(turns(200))
    with pytest.raises(backscroll.CompactionError):
        session.compact()
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    session.compact()
    assert sum(count > 1 for count in model.seqs_read.values()) <= 4  # the calls in flight


@pytest.mark.parametrize("words", ["Content Exists Risk", "Bad request."])
@pytest.mark.parametrize("turn", [3, 29])
def test_filter_on_one_message_costs_only_that_messages_summary(db, location, words, turn):
    model = Counting(lambda prompt: ModelError(Failure.REJECTED, words) if "FORBIDDEN" in prompt else None)
    session = db.session("s", context_window=16_000, summary_model=model, retain_tokens=0, leaf_tokens=2000)
    session.extend(turns(2))
    session.compact()
    session.extend([*turns(turn, start=2), user(f"FORBIDDEN {prose(0, 120)}"), *turns(29 - turn, start=40)])
    session.append(assistant("Done."))
    for round in range(6):
        assert not session.compact().partial
        calls = model.calls - len(model.answered)
        session.extend(turns(12, start=100 + 12 * round))
    assert "Goal:" in checkpoint_of(session.context())
    assert [seq for seq in range(4, 60) if seq not in model.seqs_read and seq != 4 + 2 * turn] == []
    assert calls < 10
    assert_covered(location, "s")


def test_filter_on_everything_is_a_failure_after_few_calls(db):
    model = Counting(lambda prompt: ModelError(Failure.REJECTED, "content_filter"))
    session = db.session("s", context_window=16_000, summary_model=model)
    session.extend(turns(60))
    with pytest.raises(backscroll.CompactionError, match="content_filter"):
        session.compact()
    assert model.calls < 20


def test_summary_cap_that_leaves_the_model_no_room_is_refused_on_opening(db, model):
    with pytest.raises(backscroll.InvalidInput, match="summary_tokens"):
        db.session("s", context_window=16_000, summary_model=model, summary_tokens=7900)


def test_back_off_does_not_outlast_its_maximum_when_the_clock_goes_back(db, model, server, monkeypatch):
    server.on_summary = lambda request: Reply(status=401)
    session = db.session("s", context_window=8000, summary_model=model)
    session.extend(turns(18))
    session.context()
    assert session.backoff().seconds_left > 0
    server.on_summary = plausible_summary
    yesterday = time.time() - 86_400
    monkeypatch.setattr(time, "time", lambda: yesterday)
    assert "Goal:" in checkpoint_of(session.context())


async def test_closing_during_context_is_an_error_of_ours(location, model, server):
    server.on_summary = lambda request: Reply("late", hold=threading.Event())
    db = await backscroll.connect_async(location)
    session = await db.session("s", context_window=8000, summary_model=model)
    await session.extend(turns(40))
    waiting = asyncio.gather(session.context(), session.context(), session.compact(), return_exceptions=True)
    await asyncio.to_thread(server.wait_until, lambda: server.in_flight)
    await db.close()
    assert [type(error) for error in await waiting] == [backscroll.StoreError] * 3
