import re

from backscroll.compaction.digest import grow_digests, merge_digests
from tests.support.talk import assistant, chat_events, checkpoint_of, prose, tool_step, user


def digest(messages):
    roots, _ = grow_digests([], chat_events(messages))
    return "\n".join(root.text for root in roots).split("\n")


def step(remark):
    call, result = tool_step("c", "bash", {"command": "ls"}, "tax.py")
    return [{**call, "content": remark}, result]


def test_a_turn_keeps_its_conclusion_and_not_its_announcements():
    own_message = [assistant("Next I read it."), *step(None)]
    conclusion = assistant("It rounds twice in [tax.py](/home/ada/shop/tax.py:9).")
    assert digest([user("Review it."), *step("I'm now checking."), *own_message, conclusion]) == [
        "#0 user: Review it.",
        "#6 assistant: It rounds twice in [tax.py].",
    ]


def test_words_announce_a_call_even_if_the_host_speaks_before_it():
    late = user("<system-reminder>A file has changed.</system-reminder>")
    messages = [user("Fix it."), assistant("Now update tax.py:"), late, *step(None), assistant("Fixed.")]
    assert digest(messages) == ["#0 user: Fix it.", "#5 assistant: Fixed."]


def test_a_turn_with_no_conclusion_keeps_its_last_words():
    messages = [user("Fix it."), *step("Looking."), *step("Found it."), user("Stop."), assistant("Stopped.")]
    assert digest(messages) == [
        "#0 user: Fix it.",
        "#3 assistant: Found it.",
        "#5 user: Stop.",
        "#6 assistant: Stopped.",
    ]


def turns(numbers):
    return [message for n in numbers for message in (user(f"Ask {n}"), assistant(f"Answer {n}"))]


def test_every_turn_after_one_that_is_shown_is_shown_and_the_rest_are_said_to_be_skipped():
    gap, *lines = digest(turns(range(16)))
    assert gap.startswith("#0-#9 skipped")
    assert [line.partition(": ")[2] for line in lines] == [message["content"] for message in turns(range(5, 16))]


def test_a_merge_shows_nothing_from_before_a_gap():
    events = chat_events(turns(range(17)))
    (first,), (second,) = grow_digests([], events[:2])[0], grow_digests([], events[2:])[0]
    assert merge_digests([first, second]).text.split("\n")[:2] == [
        "#0-#11 skipped, and may change what came before: use lcm_recall",
        "#12 user: Ask 6",
    ]


def test_excerpts_that_are_cut_for_room_say_which_events_they_skip(db):
    session = db.session("s", context_window=6000, retain_tokens=0)
    session.extend(speaker(prose(turn, 100)) for turn in range(10) for speaker in (user, assistant))
    session.compact()
    last_skipped, first_shown = re.search(r"#0-#(\d+) skipped.*\n#(\d+) ", checkpoint_of(session.context())).groups()
    assert int(last_skipped) + 1 == int(first_shown)
