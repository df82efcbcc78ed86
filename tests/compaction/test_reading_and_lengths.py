"""What the summariser is shown, how much it is asked for, and how many calls that takes."""

import re

import pytest

from backscroll import ModelReply
from tests.support.talk import assert_covered, assistant, checkpoint_of, prose, tokens_of, tool_step, turns, user


class Obliging:
    """Writes as much as it is asked for, unless `reply(prompt)` has something else."""

    name, context_window = "obliging", 128_000

    def __init__(self, reply=lambda prompt: None):
        self.reply, self.prompts = reply, []

    async def complete(self, request):
        self.prompts.append(request.prompt)
        return ModelReply(text=self.reply(request.prompt) or prose(request.prompt, words_asked(request.prompt)))


def words_asked(prompt):
    return int(re.findall(r"about (\d+) words", prompt)[-1])


def lines(label, count):
    return [f"{label} {number}: {prose(f'{label}{number}', 20)}" for number in range(count)]


def read_of(db, messages, **settings):
    model = Obliging()
    session = db.session("s", context_window=128_000, summary_model=model, retain_tokens=0, **settings)
    session.extend([user("Go."), *messages, *turns(20)])
    session.compact()
    return "\n".join(model.prompts)


@pytest.mark.parametrize(
    ("tool", "count"), [("Task", 200), ("AskUserQuestion", 200), ("wait_agent", 200), ("ask_the_lawyer", 40)]
)
def test_reports_and_answers_are_read_whole(db, tool, count):
    findings = lines("Finding", count)
    read = read_of(db, tool_step("c", tool, {}, "\n".join(findings)))
    assert all(finding in read for finding in findings)


def test_plan_is_read_whole(db):
    steps = lines("Step", 200)
    read = read_of(db, tool_step("c", "ExitPlanMode", {"plan": " ".join(steps)}, "User has approved your plan."))
    assert all(step in read for step in steps)


def test_logs_are_folded_only_as_far_as_needed(db):
    short, long = lines("Short", 14), lines("Long", 400)
    read = read_of(db, [*tool_step("a", "bash", {}, "\n".join(short)), *tool_step("b", "bash", {}, "\n".join(long))])
    assert all(line in read for line in short)
    assert long[0] in read
    assert long[200] not in read


def test_hosts_boilerplate_is_left_out_and_its_news_is_not(db):
    reminder = user("Carry on.\n<system-reminder>The todo list is empty.</system-reminder>")
    notice = user("<task-notification>The build has finished.</task-notification>")
    read = read_of(db, [reminder, assistant("ok"), user("<environment_context>zsh</environment_context>"), notice])
    assert "Carry on." in read
    assert "The build has finished." in read
    assert "todo list" not in read
    assert "zsh" not in read


@pytest.mark.slow
def test_length_follows_the_size_of_the_input_and_never_exceeds_it(db):
    model = Obliging()
    session = db.session("s", context_window=128_000, summary_model=model, retain_tokens=0, leaf_tokens=80_000)
    session.extend(turns(280))
    session.compact()
    assert len(model.prompts) == 2
    large, small = sorted(model.prompts, key=len, reverse=True)
    assert words_asked(large) > 2000 > 3 * words_asked(small)
    for start in range(300, 400, 5):
        session.extend(turns(5, start=start))
        session.compact(focus="refunds" if start % 10 else None)
    assert all(words_asked(prompt) < len(prompt.split()) for prompt in model.prompts)


@pytest.mark.slow
def test_new_work_that_fits_one_call_always_takes_one(db, location):
    model = Obliging()
    session = db.session("s", context_window=16_000, summary_model=model)
    for start in range(0, 1200, 30):
        session.extend(turns(30, start=start))
        assert session.compact().calls == 1
    roots = re.findall(r"^n[0-9a-f]{12} ", session.describe(), re.MULTILINE)
    assert 1 <= len(roots) <= 5
    assert sum('origin="summary"' in prompt and 'seq="0-' in prompt for prompt in model.prompts) <= 8
    assert_covered(location, "s")


def test_summaries_that_fit_are_not_merged(db):
    model = Obliging(lambda prompt: f"Fact {len(model.prompts)}.")
    session = db.session("s", context_window=16_000, summary_model=model, leaf_tokens=2000)
    session.extend(turns(50))
    session.compact()
    assert not any('origin="summary"' in prompt for prompt in model.prompts)
    assert all(f"Fact {number + 1}." in checkpoint_of(session.context()) for number in range(len(model.prompts)))


@pytest.mark.parametrize("count", [50, 300])
def test_good_leaves_stand_when_the_merge_is_only_a_copy(db, location, count):
    model = Obliging(lambda prompt: prompt if 'origin="summary"' in prompt else prose(prompt, 200))
    session = db.session("s", context_window=16_000, summary_model=model, leaf_tokens=2000)
    session.extend(turns(count))
    assert not session.compact().digest
    view = session.context()
    assert prose(model.prompts[0], 200) in checkpoint_of(view)
    assert 0 < sum('origin="summary"' in prompt for prompt in model.prompts) <= 4
    assert tokens_of(view) < 8000
    assert_covered(location, "s")


def test_checkpoint_says_that_details_are_missing_and_when_to_search(db):
    session = db.session("s", context_window=16_000)
    session.extend(turns(60))
    assert re.search("details are missing.*call lcm_recall", checkpoint_of(session.context()))
