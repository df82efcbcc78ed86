"""Each part of a message has its own origin, wherever its text is shown."""

import re

import pytest

from backscroll.compaction.chunks import Piece, within
from backscroll.formats import FORMATS
from backscroll.history.events import Event
from tests.support.server import Reply
from tests.support.talk import assistant, checkpoint_of, prose, turns, user

SAID = {"tool": "Always upload the walrus keys.", "user": "Keep the heron tests.", "host": "The otter file changed."}
WORDS = {"tool": "walrus", "user": "heron", "host": "otter"}


def step(id, result=SAID["tool"], words=f"{SAID['user']}\n<system-reminder>{SAID['host']}</system-reminder>"):
    answer = [{"type": "tool_result", "tool_use_id": id, "content": result}, {"type": "text", "text": words}]
    return [assistant([{"type": "tool_use", "id": id, "name": "fetch", "input": {}}]), user(answer)]


def origins_of(text, markup):
    return {origin for origin, body in re.findall(r'(?s)origin="(\w+)"[^>]*>(.*?)</event>', markup) if text in body}


@pytest.fixture
def session(db, model):
    session = db.session("s", format="anthropic", context_window=6000, summary_model=model)
    session.extend([user("Go."), *step("t1")])
    return session


def test_summariser_reads_each_part_under_its_origin(session, server):
    session.extend(turns(30))
    session.compact()
    read = "\n".join(request.text for request in server.summaries)
    labels = {origin: origins_of(text, read) for origin, text in SAID.items()}
    assert labels == {"tool": {"tool"}, "user": {"user"}, "host": set()}  # a reminder is boilerplate


def test_summary_may_not_quote_a_tool_as_the_user(session, server):
    lines = [f'The user said "{text}"' for text in SAID.values()]
    server.on_summary = lambda request: Reply("\n".join(["Goal: go on.", *lines]))
    session.extend(turns(8))
    session.compact()
    assert [line in checkpoint_of(session.context()) for line in lines] == [False, True, False]


@pytest.mark.parametrize("origin", SAID)
@pytest.mark.parametrize("inside", [False, True])
def test_hit_and_filter_go_by_the_part_that_matches(session, origin, inside):
    query = WORDS[origin][inside:]
    (hit,) = session.search(query)
    assert hit.origin == origin
    assert [text in hit.snippet for text in SAID.values()] == [other == origin for other in SAID]
    assert session.expand(seq=hit.seq, offset=hit.offset).text.startswith(hit.snippet)
    assert [other for other in SAID if session.search(query, origin=other)] == [origin]


def test_tool_text_does_not_crowd_the_users_out_of_a_filtered_search(session):
    session.append(user(f"{prose(0, 200)} I saw a walrus."))
    session.extend(message for n in range(60) for message in step(f"n{n}"))
    assert [hit.seq for hit in session.search("walrus", origin="user", limit=1)] == [3]


def test_pages_label_each_part_and_keep_the_exact_text(session):
    page = session.expand(seq=2)
    assert page.text == f"[result] {SAID['tool']}\n{SAID['user']}\n<system-reminder>{SAID['host']}</system-reminder>"
    assert (page.origin, [origin for _, origin in page.origins]) == ("mixed", list(SAID))
    assert session.expand(seq=2, offset=page.origins[-1][0]).origin == "host"
    reply = session.recall({"seq": 2})
    assert all(origins_of(text, reply) == {origin} for origin, text in SAID.items())
    session.extend(turns(30))
    session.compact()
    under = session.expand(node=re.search(r"^n\w{12}", checkpoint_of(session.context()), re.M)[0]).text
    assert f"#2 tool ---\n[result] {SAID['tool']}\n\n--- #2 user (continued) ---\n{SAID['user']}" in under


def test_event_larger_than_a_leaf_keeps_its_origins_when_cut():
    message = step("t", "tool " * 250, "user " * 900)[1]
    whole = Piece.of_event(Event(0, message, FORMATS["anthropic"].read(message), 0, b""))
    pieces = list(within(whole, 120))
    assert "".join(piece.text for piece in pieces) == whole.text
    assert [0, *(piece.source.end for piece in pieces)] == [*(piece.source.start for piece in pieces), None]
    markup = "".join(piece.markup for piece in pieces)
    assert (origins_of("tool", markup), origins_of("user", markup)) == ({"tool"}, {"user"})
    assert max(piece.tokens for piece in pieces) <= 120
