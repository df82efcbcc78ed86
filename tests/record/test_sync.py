"""What `sync` takes for an edit, and what it does not."""

import random

import pytest

import backscroll
from backscroll.history.nodes import NodeKind
from backscroll.record.reconcile.alignment import match_lengths
from tests.support.talk import assert_covered, assistant, checkpoint_of, prose, turns, user

FACT = user("The heron table lives in Oslo.")
LANGCHAIN = "Here is a summary of the conversation to date:\n\n"


def system(text):
    return {"role": "system", "content": text}


def stored(session):
    """How many events it holds, retracted or not."""
    count = 0
    while True:
        try:
            session.expand(seq=count)
        except backscroll.NotFound:
            return count
        count += 1


def read_by(server):
    return sum(len(request.text) for request in server.summaries)


@pytest.fixture
def session(db, model, location):
    yield db.session("s", context_window=6000, summary_model=model)
    assert_covered(location, "s")


@pytest.mark.parametrize(
    "trim",
    [
        lambda whole: whole[:1] + whole[1:][-7:],
        lambda whole: whole[-6:],
        lambda whole: whole[:2] + whole[2:][-4:],
        lambda whole: whole[:1] + whole[1:][(len(whole) - 3) // 10 * 10 * (len(whole) > 3) :],
        lambda whole: whole[:1] + whole[1:][-2:],
    ],
    ids=["sliding", "without the system prompt", "first and last", "in batches", "one old message"],
)
def test_dropped_prefix_stays_and_nothing_is_stored_twice(session, trim):
    whole = [system("Be brief."), FACT, assistant("Noted.")]
    session.sync(whole)
    for turn in range(30):
        question, answer = turns(1, start=turn)
        whole.append(question)
        assert session.sync(trim(whole)) == [len(whole) - 1]
        assert session.sync(trim(whole)) == []
        view = session.context()
        whole.append(answer)
        session.append(answer)
    assert session.messages() == whole
    assert FACT["content"] in checkpoint_of(view)
    assert session.search("heron", origin="user")[0].seq == 1


@pytest.mark.parametrize("answer", [lambda turn: f"Done {turn}.", lambda turn: "Done."])
def test_window_slides_over_repeated_messages(session, answer):
    whole = [FACT, assistant("Noted.")]
    for turn in range(20):
        whole.append(user("continue"))
        session.sync(whole[-5:])
        whole.append(assistant(answer(turn)))
        session.append(whole[-1])
    assert (session.messages(), stored(session)) == (whole, len(whole))


@pytest.mark.parametrize("place", range(10, 16))
def test_edit_inside_a_window_retracts_only_from_there(session, place):
    whole = turns(8)
    session.sync(whole[:12])
    session.sync(whole[10:])
    whole[place] = {**whole[place], "content": "Edited."}
    session.sync(whole[10:])
    assert session.messages() == whole


@pytest.mark.parametrize(
    "edit",
    [
        lambda whole: [user("Edited."), *whole[1:]],
        lambda whole: [whole[0], assistant("Edited."), *whole[2:]],
        lambda whole: [user("Edited."), assistant("This too."), *whole[2:]],
        lambda whole: [user("Put first."), *whole],
        lambda whole: whole[:1] + whole[2:],
        lambda whole: whole[:4] + whole[6:],
        lambda whole: whole[:3],
        lambda whole: [whole[0], whole[-1]],
        lambda whole: [user("Another talk."), whole[-1]],
        lambda whole: [whole[4], assistant("Another answer.")],
        lambda whole: turns(3, start=50),
        lambda whole: [],
    ],
)
def test_real_edit_retracts(session, edit):
    whole = [*turns(5), user("Thanks."), assistant("ok")]
    session.sync(whole)
    session.sync(edit(whole))
    assert session.messages() == session.context() == edit(whole)


def test_cleared_prefix_stays_dropped(session):
    whole = [FACT, *turns(4)]
    session.sync(whole)
    session.sync(whole[3:])
    session.clear()
    session.sync(whole[3:])
    assert (session.messages(), session.search("heron")) == (whole[3:], [])


def test_first_message_cut_short_by_a_trim_is_no_summary(session):
    whole = turns(6)
    session.sync(whole)
    session.sync([user(whole[6]["content"][-90:]), *whole[7:]])
    assert session.context() == whole


def test_match_lengths_agree_with_plain_comparison():
    chance = random.Random(0)
    for _ in range(300):
        start, history = ([bytes([c]) for c in chance.choices(b"aab", k=chance.randrange(12))] for _ in range(2))
        plain = [
            max(n for n in range(len(start) + 1) if history[at : at + n] == start[:n]) for at in range(len(history))
        ]
        assert match_lengths(start, history) == plain


def test_changing_system_prompt_changes_no_history(db, model, server):
    costs = []
    for name, prompt in [("still", lambda turn: "It is 00:00."), ("timed", lambda turn: f"It is 00:{turn:02}.")]:
        session, whole = db.session(name, context_window=6000, summary_model=model), []
        before = read_by(server)
        for turn in range(40):
            whole += turns(1, start=turn)
            session.sync([system(prompt(turn)), *whole])
            assert session.context()[0] == system(prompt(turn))
        assert session.messages() == [system(prompt(39)), *whole]
        costs.append((stored(session), read_by(server) - before))
    assert costs[0] == costs[1]


@pytest.mark.parametrize("first", range(3))
@pytest.mark.parametrize("then", range(3))
def test_system_prompt_may_come_and_go(session, location, first, then):
    prompts = [[], [system("A")], [system("A"), system("B")]]
    session.sync([*prompts[first], FACT])
    assert session.sync([*prompts[then], FACT]) == []
    with backscroll.connect(location) as other:
        assert other.session("s", context_window=6000).context() == session.context() == [*prompts[then], FACT]
    assert session.messages(limit=2) == [*prompts[then], FACT][-2:]
    session.clear()
    assert session.messages() == session.context() == []


def test_changed_system_prompt_outlasts_its_history(session):
    session.sync([system("A"), FACT])
    session.sync([system("B"), FACT])
    assert [session.pop() for _ in range(3)] == [FACT, system("B"), None]


def test_bad_system_prompt_is_refused_by_its_place(session):
    session.sync([system("A"), FACT])
    with pytest.raises(backscroll.InvalidInput, match="message 0"):
        session.sync([system(object()), FACT, assistant("ok")])
    assert session.messages() == [system("A"), FACT]


def test_system_message_at_the_edge_of_a_window_stays_history(session):
    whole = [system("A"), *turns(2), system("A note."), *turns(2, start=2)]
    session.sync(whole)
    session.sync([whole[0], *whole[5:]])
    assert session.context() == whole


@pytest.mark.parametrize("undo", ["clear", "replace", "nothing"])
def test_saved_view_stands_again_under_another_system_prompt(session, undo):
    session.sync([system("A"), FACT, *turns(30)])
    saved = [system("B"), *session.context()[1:]]
    if undo == "clear":
        session.clear()
    elif undo == "replace":
        session.sync([system("C"), user("Another talk.")])
    assert session.sync(saved) == []
    assert session.context() == saved
    assert session.messages() == [system("B"), FACT, *turns(30)]


@pytest.mark.parametrize(
    "summarised",
    [
        lambda text, whole: [user(LANGCHAIN + text), *whole[-4:]],
        lambda text, whole: [user(LANGCHAIN + text)],
        lambda text, whole: [assistant(text), *whole[-4:]],
        lambda text, whole: [user("Summarise our talk."), assistant(text), *whole[-4:]],
        lambda text, whole: [whole[0], user(text), *whole[-4:]],
    ],
    ids=["langchain", "nothing kept", "an app's", "a pair", "after the first message"],
)
def test_another_compactors_summary_becomes_an_external_node(session, summarised):
    whole = [FACT, assistant("Noted.")]
    held = list(whole)
    for round in range(3):
        for turn in range(4):
            new = turns(1, words=20, start=4 * round + turn)
            whole, held = whole + new, held + new
            session.sync(held)
        held = summarised(f"Summary {round} of the pelican work.", whole)
        assert session.sync(held) == []
        view = session.context()
        assert f"Summary {round}" in view[0]["content"]
        assert session.sync(view) == session.sync(held) == []
        assert session.context() == view
    assert (session.messages(), stored(session)) == (whole, len(whole))
    assert NodeKind.EXTERNAL in session.describe()
    assert any(hit.node for hit in session.search("pelican"))
    session.sync([*held, *turns(30, start=50)])
    assert FACT["content"] in checkpoint_of(session.context())


def test_summary_of_less_than_our_checkpoint_covers_changes_nothing(session):
    whole = turns(30)
    session.sync(whole)
    view = session.context()
    for _ in range(2):
        assert session.sync([user(LANGCHAIN + "Little."), *whole[4:]]) == []
        assert session.context() == view


def test_fixed_notice_does_not_bring_back_a_cleared_conversation(session):
    for whole in (turns(5), turns(5, start=50)):
        session.clear()
        session.sync(whole)
        session.sync([user("[Older messages were dropped.]"), *whole[4:]])
        assert session.messages() == whole


@pytest.mark.parametrize("shared", [0, 4, 60])
def test_switching_branches_reuses_events_and_summaries(session, server, shared):
    trunk = [system("A"), *turns(30)[:shared]]
    branches = [[*trunk, *turns(30, start=start)] for start in (100, 200)]
    views = []
    for branch in branches:
        session.sync(branch)
        views.append(session.context())
    cost = stored(session), read_by(server)
    for _ in range(2):
        for branch, view in zip(branches, views, strict=True):
            assert session.sync(branch) == []
            assert (session.messages(), session.context()) == (branch, view)
    assert (stored(session), read_by(server)) == cost
    best = session.search("Step 100", origin="user", limit=50)[0]
    assert best.exact is best.earlier is (shared == 0)  # with nothing shared, the other branch is a conversation


def test_branches_that_begin_with_the_same_reply_are_both_reused(session):
    question, reply = user(prose(0, 9)), assistant("Same.")
    branches = [[question, reply, *turns(3, start=start)] for start in (10, 20)]
    for branch in branches:
        session.sync([question])
        session.extend(branch[1:])
    for branch in branches * 2:
        assert (session.sync(branch), session.messages()) == ([], branch)


@pytest.mark.parametrize("comes_back", ["after clear", "trimmed"])
def test_view_without_its_stale_thinking_still_stands_for_the_originals(db, comes_back):
    session, whole = db.session("s", format="anthropic", context_window=6000), turns(30)
    for at, reply in enumerate(whole[1::2]):
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": f"signed {at}"}
        reply["content"] = [thinking, {"type": "text", "text": reply["content"]}]
    whole.append(user("Go on."))
    session.sync(whole)
    view = session.context()
    assert view[-2] != whole[-2]
    if comes_back == "after clear":
        session.clear()
    assert session.sync(view[-3:] if comes_back == "trimmed" else view) == []
    assert session.messages() == whole


@pytest.mark.parametrize("on_purpose", [False, True])
def test_trimmed_list_brings_back_its_whole_branch_unless_that_was_dropped_on_purpose(session, on_purpose):
    branches = [[FACT, assistant("Noted."), *turns(5, start=start)] for start in (100, 200)]
    for branch in branches:
        session.sync(branch)
        session.sync(branch[-4:])
    if on_purpose:
        session.clear()
    for branch in branches * (1 if on_purpose else 2):
        assert session.sync(branch[-4:]) == []
        assert session.messages() == (branch[-4:] if on_purpose else branch)
