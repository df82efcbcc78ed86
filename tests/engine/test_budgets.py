"""Odd windows and settings, and what is learnt from a refusal."""

import pytest

import backscroll
from tests.support.talk import checkpoint_of, chinese, prose, tokens_of, turns, user


def test_refusals_of_a_short_view_never_leave_the_session_without_room(db):
    session = db.session("s", context_window=8000)
    session.append(user("Hello."))
    for _ in range(5):
        session.context(system="Be brief.")
        session.report_overflow()
    session.extend(turns(3))
    assert session.context(system="Be brief.")


def test_refusal_is_not_held_against_another_window(db):
    wrong = db.session("s", context_window=200_000)
    wrong.extend(turns(12))
    wrong.context()
    wrong.report_overflow()
    assert db.session("s", context_window=16_000).context(system=prose(0, 1000)) == turns(12)


def test_overstated_window_does_not_starve_the_summariser(db, model, server):
    session = db.session("s", context_window=1_000_000, summary_model=model)
    session.extend(turns(24))
    session.context()
    session.report_overflow()
    assert "DIGEST" not in checkpoint_of(session.context())
    assert len(server.summaries) < 20


@pytest.mark.parametrize(
    ("settings", "system"),
    [
        ({}, None),
        ({"threshold_ratio": 0.3, "retain_tokens": 9000}, None),
        ({"threshold_ratio": 0.5, "retain_ratio": 0.3}, prose(0, 3500)),
    ],
    ids=["defaults", "long tail", "heavy prompt"],
)
def test_compaction_leaves_room_for_the_next_turn_and_a_useful_checkpoint(db, model, settings, system):
    session = db.session("s", context_window=20_000, summary_model=model, **settings)
    session.extend(turns(100))
    view = session.context(system=system)
    assert "Step 0:" in checkpoint_of(view)
    assert tokens_of(view[:1]) > 300
    session.extend(turns(1, start=100))
    assert session.context(system=system)[: len(view)] == view


@pytest.mark.slow
def test_hundred_turns_change_the_start_of_the_view_only_a_few_times(db, model):
    session = db.session("s", context_window=16_000, summary_model=model, leaf_tokens=1000)
    view, changes = [], 0
    for turn in range(100):
        session.extend(turns(1, start=turn))
        session.prepare()
        before, view = view, session.context()
        changes += view[: len(before)] != before
    assert 1 <= changes <= 5


def test_han_text_is_weighed_by_its_script_for_the_tail(db):
    session = db.session("s", context_window=32_000, retain_tokens=2000)
    session.extend([user(chinese(0, 5000)), user("继续")])
    session.compact()
    assert session.context()[2:] == [user("继续")]  # after the checkpoint and its acknowledgement


def test_open_call_that_cannot_fit_names_what_is_in_the_way(db):
    session = db.session("s", format="anthropic", context_window=1000)
    thinking = {"type": "thinking", "thinking": prose(0, 3000), "signature": "c2ln"}
    call = {"type": "tool_use", "id": "t", "name": "run", "input": {}}
    session.extend([user("Go."), {"role": "assistant", "content": [thinking, call]}])
    with pytest.raises(backscroll.ContextTooSmall, match="newest turn"):
        session.context()
    session.append(user([{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]))
    assert checkpoint_of(session.context())
