"""What `sync` must not lose, and must not bring back."""

import json

import pytest

from tests.support.talk import assert_covered, assistant, checkpoint_of, turns, user

SYSTEM = {"role": "system", "content": "Be brief."}
FACT = user("The heron table lives in Oslo.")
OLD = [FACT, assistant("Noted, with the quokka."), *turns(25)]


@pytest.fixture
def session(db, model, location):
    yield db.session("s", context_window=6000, summary_model=model)
    assert_covered(location, "s")


@pytest.mark.parametrize(
    ("opening", "new"),
    [
        ([], [user("Hello again.")]),
        ([SYSTEM], [user("Hello again."), assistant("Hello.")]),
        ([SYSTEM], []),
        ([assistant("How can I help?")], [user("Hello again.")]),
        ([], [FACT]),
        ([], [OLD[4]]),
    ],
    ids=["one message", "same prompt", "empty", "same greeting", "same first message", "a message that it had"],
)
def test_list_that_starts_anew_keeps_the_earlier_conversation(session, db, run, caplog, opening, new):
    session.sync([*opening, *OLD])
    session.context()
    session.sync([*opening, *new])
    assert session.messages() == session.context() == [*opening, *new]
    assert "earlier conversation" in caplog.text
    (hit,) = session.search("quokka")
    assert hit.earlier
    assert db.search("quokka")[0].earlier
    assert session.expand(seq=hit.seq).earlier
    assert 'state="earlier conversation"' in session.recall({"query": "quokka"})
    assert 'state="earlier conversation"' in session.recall({"seq": hit.seq})
    assert "earlier conversation" in session.describe().lower()
    assert "earlier conversation" in run("search", "quokka").out
    exported = run("export", "--session", "s").json
    assert all(message in exported for message in [*opening, *OLD, *new])
    assert "earlier conversation" in json.dumps(exported[0])

    assert run("doctor", "--rebuild-index").code == 0
    session.pop()
    assert session.search("quokka")
    session.clear()
    assert not session.search("quokka")
    assert run("export", "--session", "s").json == []


def test_large_session_keeps_it_too(session):
    session.sync([*OLD, *turns(300, start=30)])
    session.sync([user("Hello again.")])
    assert session.search("quokka")[0].earlier


def test_conversations_can_take_turns(session, caplog):
    other = [user("About the walrus."), assistant("Yes."), *turns(3, start=50)]
    session.sync(OLD)
    saved = session.context()
    session.sync(other)
    assert session.sync(saved) == []
    assert session.context() == saved
    assert [session.search(word)[0].earlier for word in ("heron", "walrus")] == [False, True]
    session.sync([*OLD[:4], user("An edit.")])
    assert session.search("walrus")
    assert not [hit for hit in session.search('"Step 20"') if hit.exact]


@pytest.mark.parametrize("new", [[FACT, assistant("Another reply.")], [user("An edit."), *OLD[1:]], OLD[:3]])
def test_edit_or_regeneration_is_no_new_conversation(session, caplog, new):
    session.sync(OLD)
    session.sync(new)
    assert not any(hit.earlier for hit in session.search(limit=50))
    assert not caplog.text


def test_retract_drops_an_earlier_conversation_from_its_event_on(session):
    session.sync(OLD)
    session.sync([user("Hello again.")])
    session.retract(1)
    assert session.search("heron")
    assert not session.search("quokka")


@pytest.mark.parametrize("holds", ["originals", "the rejected view"])
@pytest.mark.parametrize("is_cleared", [False, True])
def test_undo_stands_when_a_retracted_message_returns(db, model, location, holds, is_cleared):
    session = db.session("s", context_window=60_000, summary_model=model, retain_tokens=500)
    session.sync([*OLD, user("continue")])
    session.pop()
    session.compact()
    rejected = session.context()
    assert checkpoint_of(rejected)
    session.undo()
    if is_cleared:
        session.clear()
    session.sync([*(OLD if holds == "originals" else rejected), user("continue")])
    assert session.context() == session.messages() == [*OLD, user("continue")]
    assert_covered(location, "s")
