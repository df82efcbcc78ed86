"""A session's index owes nothing to the other sessions, and yet their hits compare."""

from contextlib import closing

import pytest

import backscroll
from backscroll.record.catalogue import find_session
from backscroll.store import connect_to
from backscroll.store.index import Phrase, Scope
from backscroll.store.sqlite import index
from tests.support.talk import prose, user

TALK = [
    *(user(prose(seq, 10 + seq)) for seq in range(30)),
    user("The zeppelin zeppelin is moored at the north mast."),
    {"role": "assistant", "content": "A zeppelin needs a mast, and 订单 needs a number."},
    user("Which mast? The north one, zeppelins and all."),
]


def scored(session, query):
    return [(hit.seq, pytest.approx(hit.score)) for hit in session.search(query)]


@pytest.mark.parametrize("large_bytes", [index.LARGE_BYTES, 1000])
def test_scores_are_the_same_beside_other_sessions(db, monkeypatch, large_bytes):
    monkeypatch.setattr(index, "LARGE_BYTES", large_bytes)
    (session := db.session("s")).extend(TALK)
    alone = scored(session, "where is the zeppelin moored?")
    db.session("other").extend([user("zeppelin moored")] * 100)
    assert scored(session, "where is the zeppelin moored?") == alone != []


@pytest.mark.parametrize("erased", [[], [30]])
def test_session_is_scored_alike_before_and_after_it_grows_large(tmp_path, monkeypatch, erased):
    queries = [
        [Phrase(("zeppelin",))],
        [Phrase(("zepp",), is_prefix=True)],
        [Phrase(("订",), is_prefix=True)],
        [Phrase(("the", "north"))],
        [Phrase(("mast",)), Phrase(("north",))],
    ]
    scopes = [Scope(), Scope(origin="user"), Scope(first_seq=31, last_seq=31)]

    def scores(large_bytes):
        monkeypatch.setattr(index, "LARGE_BYTES", large_bytes)
        with backscroll.connect(path := tmp_path / f"{large_bytes}.db") as db:
            db.session("s").extend(TALK)
        with closing(connect_to(path)) as db, db.writing():
            own = find_session(db, "s").index
            own.erase(erased)
            assert own.numbers() == set(range(len(TALK))) - set(erased)
            assert not own.scores([Phrase(("eppelin",))], Scope(), 5)
            assert [own.count(), own.count(queries[0][0])] == [len(TALK) - len(erased), 3 - len(erased)]
            return [own.scores(phrases, scope, 2) for phrases in queries for scope in scopes]

    small, large = scores(10**6), scores(1000)
    assert all(small[:: len(scopes)])
    assert small == [pytest.approx(each) for each in large]


@pytest.mark.parametrize("others", [3, 60])
def test_one_event_that_answers_beats_a_long_session_with_one_of_the_words(db, monkeypatch, others):
    monkeypatch.setattr(index, "LARGE_BYTES", 1000)
    db.session("short").append(user("We moored the zeppelin at dusk."))
    db.session("long").extend([*TALK[:30], user("The ferry is moored.")])
    for number in range(others):
        db.session(f"other {number}").append(user(f"The boat was moored, like the {number} before it."))
    assert db.search("when was that zeppelin moored?")[0].session == "short"
    assert db.search("where is a ferry moored?")[0].session == "long"


@pytest.mark.sqlite_only
def test_room_that_a_large_session_left_is_used_again(db, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "LARGE_BYTES", 2000)

    def rows_after(name):
        db.session(name).extend(TALK)
        with closing(connect_to(tmp_path / "test.db")) as raw, raw.reading():
            return raw.execute("SELECT count(*) FROM terms").fetchone()[0]

    assert rows_after("first") == rows_after("second") > 0
    db.session("third").extend(TALK[:5])
    assert db.session("third").search(TALK[4]["content"])[0].seq == 4
