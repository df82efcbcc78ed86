"""A session's index owes nothing to the other sessions, and yet their hits compare."""

import sqlite3
from contextlib import closing

import pytest

from backscroll.store import connect_to
from backscroll.store.index import Phrase, Scope
from tests.support.talk import prose, user

TALK = [
    *(user(prose(seq, 10 + seq)) for seq in range(30)),
    user("The zeppelin zeppelin is moored at the north mast."),
    {"role": "assistant", "content": "A zeppelin needs a mast, and 订单 needs a number."},
    user("Which mast? The north one, zeppelins and all."),
]


def scored(session, query):
    return [(hit.seq, pytest.approx(hit.score)) for hit in session.search(query)]


def test_scores_are_the_same_beside_other_sessions(db):
    (session := db.session("s")).extend(TALK)
    alone = scored(session, "where is the zeppelin moored?")
    for number in range(40):
        db.session(f"other {number}").extend([user("zeppelin moored")] * 10)
    assert scored(session, "where is the zeppelin moored?") == alone != []


@pytest.mark.parametrize("erased", [[], [30]])
def test_scores_are_those_of_fts5_on_the_session_alone(tmp_path, erased):
    entries = {seq: " ".join(message["content"].lower().replace(".", "").replace(",", "").replace("?", "").split())
               for seq, message in enumerate(TALK)}  # fmt: skip
    queries = {
        "zeppelin": [Phrase(("zeppelin",))],
        "zepp*": [Phrase(("zepp",), is_prefix=True)],
        "订*": [Phrase(("订",), is_prefix=True)],
        '"the north"': [Phrase(("the", "north"))],
        "mast north": [Phrase(("mast",)), Phrase(("north",))],
    }
    with closing(connect_to(tmp_path / "test.db")) as db, db.writing(), closing(sqlite3.connect(":memory:")) as plain:
        own = db.dialect.search_index(db, 1)
        for session in range(2, 70):
            db.dialect.search_index(db, session).add(0, "zeppelin north mast " * session)
        plain.execute("CREATE VIRTUAL TABLE plain USING fts5 (text, tokenize = 'ascii')")
        for seq, terms in entries.items():
            own.add(seq, terms)
            if seq not in erased:
                plain.execute("INSERT INTO plain (rowid, text) VALUES (?, ?)", (seq, terms))
        own.erase(erased)
        assert own.numbers() == set(entries) - set(erased)
        assert not own.scores([Phrase(("eppelin",))], Scope(), 5)
        assert [own.count(), own.count(queries["zeppelin"][0])] == [len(TALK) - len(erased), 2 - len(erased)]
        for match, phrases in queries.items():
            expected = dict(plain.execute("SELECT rowid, -bm25(plain) FROM plain (?)", (match,)))
            assert own.scores(phrases, Scope(), 5) == pytest.approx(expected) != {}
            assert set(own.scores(phrases, Scope(first_seq=31, last_seq=31), 5)) == expected.keys() & {31}
        assert not list(db.faults())


@pytest.mark.parametrize("others", [3, 60])
def test_one_event_that_answers_beats_a_long_session_with_one_of_the_words(db, others):
    db.session("short").append(user("We moored the zeppelin at dusk."))
    db.session("long").extend([*TALK[:30], user("The ferry is moored.")])
    for number in range(others):
        db.session(f"other {number}").append(user(f"The boat was moored, like the {number} before it."))
    assert db.search("when was that zeppelin moored?")[0].session == "short"
    assert db.search("where is a ferry moored?")[0].session == "long"
