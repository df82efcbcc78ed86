from backscroll.compaction.digest import grow_digests
from tests.support.talk import assistant, chat_events, tool_step, user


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


def test_a_turn_with_no_conclusion_keeps_its_last_words():
    messages = [user("Fix it."), *step("Looking."), *step("Found it."), user("Stop."), assistant("Stopped.")]
    assert digest(messages) == [
        "#0 user: Fix it.",
        "#3 assistant: Found it.",
        "#5 user: Stop.",
        "#6 assistant: Stopped.",
    ]


def test_older_requests_are_sampled_with_their_answers():
    lines = digest([message for n in range(16) for message in (user(f"Ask {n}"), assistant(f"Answer {n}"))])
    asked, answered = ([line.split()[-1] for line in lines if word in line] for word in ("Ask", "Answer"))
    assert asked == answered
    assert asked[0] == "0"
    assert len(lines) <= 24
