import json
import re

import pytest

import backscroll
from tests.support.talk import assistant, prose, tool_step, turns, user


@pytest.fixture
def session(db):
    session = db.session("s", context_window=8000)
    for n in range(12):
        tool = "deploy" if n % 4 == 1 else "bash"
        session.extend(
            [
                user(f"Order {n}: check the gateway."),
                *tool_step(f"c{n}", tool, {"n": n}, f"gateway {n} {prose(n, 200)}"),
            ]
        )
    session.compact()
    return session


def seqs_in(reply):
    return [int(seq) for seq in re.findall(r'<event seq="(\d+)"', reply)]


def next_call(reply):
    found = re.search(r"^Next: (\{.*\})$", reply, re.MULTILINE)
    return found and json.loads(found[1])


def test_no_query_lists_the_latest_call_of_a_tool_and_a_range(session):
    (call,) = session.search(tool="deploy", origin="assistant", newest=True, limit=1)
    assert (call.seq, call.snippet) == (28, '[call deploy] {"n": 9}')
    assert [hit.seq for hit in session.search(first_seq=4, last_seq=7)] == [4, 5, 6, 7]


@pytest.mark.parametrize("newest", [False, True])
def test_following_next_lists_each_of_the_users_messages_once(session, newest):
    call, seen = {"origin": "user", "limit": 5, "newest": newest}, []
    while call:
        seen += seqs_in(reply := session.recall(call))
        call = next_call(reply)
    assert seen == sorted(range(0, 36, 3), reverse=newest)


def test_a_listing_that_outgrows_the_reply_goes_on_where_it_stopped(session):
    reply = session.recall({"limit": 50})
    assert next_call(reply)["first_seq"] == seqs_in(reply)[-1] + 1 < 36


def test_a_listing_leaves_out_what_was_retracted(session):
    session.retract(30)
    assert session.search(newest=True)[0].seq == 29


@pytest.mark.parametrize(
    ("filters", "seq"),
    [
        ({"query": "gateway", "tool": "deploy", "newest": True}, 29),
        ({"query": "gateway", "origin": "user", "first_seq": 14, "last_seq": 16}, 15),
        ({"tool": "deploy", "newest": True}, 29),
    ],
)
def test_expand_goes_by_its_filters(session, filters, seq):
    assert session.expand(**filters).seq == seq
    assert seqs_in(session.recall({"action": "expand", **filters})) == [seq]


def test_expand_says_when_its_filters_leave_nothing(session):
    with pytest.raises(backscroll.NotFound, match="those filters"):
        session.expand(query="gateway", tool="browser")


def test_a_node_is_expanded_through_its_filters_on_every_page(db):
    session = db.session("s", context_window=4000)
    session.extend([*turns(30), assistant("Done.")])
    session.compact()
    call, text = {"node": re.search(r"^n[0-9a-f]+", session.describe(), re.MULTILINE)[0], "origin": "user"}, ""
    while call:
        text += (reply := session.recall(call))
        call = next_call(reply)
    assert text.count("<node") > 1
    assert set(re.findall(r"--- #\d+ (\w+)\b[^\n]* ---", text)) == {"user"}
