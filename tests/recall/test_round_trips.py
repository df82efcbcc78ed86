"""On a server, reading more events must not take more round trips, but for a few as the batches grow."""

import random

import pytest

import backscroll
from tests.support.proxy import proxy_to
from tests.support.talk import assistant, prose, tool_step, user

FEW, MANY = 5, 100


def behind(proxy, postgres):
    return postgres.new_store().replace(str(postgres.port), str(proxy.port))


@pytest.fixture
def trips(postgres, server):
    """Of an action, on a session of so many turns."""

    model = backscroll.OpenAIChatModel("summariser", base_url=server.url, context_window=128_000)

    def count(length, action, prepare=lambda session: None, words=12, **settings):
        session = db.session(str(length), summary_model=model, **settings)
        for n in range(length):
            work = tool_step(f"c{n}", "bash", {}, prose(n, words))
            session.extend([user(f"painted zebra {n}"), *work, assistant("ok")])
        prepared = prepare(session)
        before = proxy.round_trips
        action(session, length, prepared)
        return proxy.round_trips - before

    with proxy_to(postgres.port) as proxy, backscroll.connect(behind(proxy, postgres)) as db:
        yield count


@pytest.mark.parametrize(
    ("query", "filters"),
    [
        ("zebra", {}),
        ('"painted zebra"', {}),
        ("who painted a zebra?", {}),
        ("zebra", {"origin": "user"}),
        ("ebra", {}),
        (None, {}),
    ],
)
def test_search_and_listing(trips, query, filters):
    def search(session, length, _):
        assert len(session.search(query, limit=length, **filters)) == length

    assert trips(MANY, search) <= trips(FEW, search) + 6


def test_words_of_a_question_are_looked_up_together(trips):
    def asking(question):
        return lambda session, *_: session.search(question)

    assert trips(FEW, asking("ok, who painted a zebra by bash 1 2 3?")) <= trips(FEW + 1, asking("zebra or bash?"))


def test_expanding_a_node(trips):
    def compact(session):
        session.compact()
        return session.describe().splitlines()[2].split()[0]

    def expand(session, length, node):
        assert "painted zebra 1" in session.expand(node=node).text

    settings = {"words": 100, "context_window": 8000}
    assert trips(MANY, expand, compact, **settings) <= trips(4 * FEW, expand, compact, **settings) + 6


def test_compacting_cleared_events(trips):
    def clear(session):
        assert "[Cleared " in str(session.context(background=False))

    def compact(session, length, _):
        assert session.compact().events > 2 * length

    settings = {"words": 1000, "context_window": 64_000, "clearing": "early"}
    assert trips(MANY, compact, clear, **settings) <= trips(4 * FEW, compact, clear, **settings) + 20


def test_event_too_large_for_a_batch_is_read_by_itself(db):
    session, text = db.session("s"), f"zebra {random.Random(0).randbytes(100_000).hex()}"
    session.extend([user(text), user("zebra")])
    assert sorted(hit.snippet[:10] for hit in session.search("zebra")) == ["zebra", text[:10]]


def test_search_across_sessions_takes_a_few_for_each_session(postgres):
    with proxy_to(postgres.port) as proxy, backscroll.connect(behind(proxy, postgres)) as db:
        for n in range(10):
            db.session(str(n)).extend(user(f"painted {n} zebra") for _ in range(10))
        before = proxy.round_trips
        assert len(db.search("who painted a zebra?", limit=50)) == 50
        assert proxy.round_trips - before < 10 * 10
