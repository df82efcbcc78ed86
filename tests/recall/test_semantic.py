"""Search by meaning, through the library."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib.util import find_spec

import pytest

import backscroll
from backscroll.recall.semantic import loading
from backscroll.recall.semantic.background import Embedder
from backscroll.recall.semantic.embedding import pieces_of
from backscroll.store import connect_to
from tests.support.embedding import ANSWER, MODEL, OTHERS, QUESTION, TALK, save_static_model, semantic  # noqa: F401
from tests.support.host import wait_until
from tests.support.talk import assistant, chinese, prose, tool_step, user

SECRET = "sk-" + "Zq8xT3vLm9Rb2Kd7Wf4Yh6Nc"


@pytest.fixture
def on(semantic, monkeypatch):  # noqa: F811
    """With no background, so that a test says when events are embedded."""
    monkeypatch.setattr(Embedder, "watch", lambda *arguments: None)
    return semantic


def embedded(db, settings, messages, id="s"):
    session = db.session(id, **settings)
    session.extend(messages)
    session.embed()
    return session


def seqs(session, query=QUESTION, **filters):
    return [hit.seq for hit in session.search(query, **filters)]


def vectors(location):
    with closing(connect_to(location)) as raw, raw.reading():
        return dict(raw.execute("SELECT seq, vector FROM vectors WHERE vector_set > 0"))


def test_answer_that_shares_no_word_is_found_only_with_the_setting(db, on, location):
    session = embedded(db, on, TALK)
    assert [(hit.snippet, hit.exact) for hit in session.search(QUESTION)] == [(ANSWER, False)]
    assert ANSWER in session.recall({"query": QUESTION})
    with backscroll.connect(location) as other:
        assert not other.session("s").search(QUESTION)


def test_static_model_in_a_folder_has_vectors_of_its_own(db, on, tmp_path):
    embedded(db, on, TALK)
    save_static_model(tmp_path / "model", " ".join([QUESTION, ANSWER, *OTHERS]))
    session = db.session("s", semantic=True, semantic_model=str(tmp_path / "model"))
    assert not seqs(session)
    session.append(user("无"))  # it knows nothing of this
    session.embed()
    assert seqs(session)[0] == 4


def test_writes_and_searches_go_on_while_the_model_is_stuck(db, semantic, monkeypatch):  # noqa: F811
    encoder, is_stuck, may_go = loading.load(MODEL), threading.Event(), threading.Event()
    encode = encoder.encode

    def slowly(text):
        if text == OTHERS[0]:
            is_stuck.set()
            may_go.wait(30)
        return encode(text)

    monkeypatch.setattr(encoder, "encode", slowly)
    session = db.session("s", **semantic)
    session.extend(TALK[:-1])
    assert is_stuck.wait(30)
    session.append(TALK[-1])
    assert (seqs(session, "postgresql"), seqs(session)) == ([4], [])
    may_go.set()
    wait_until(lambda: seqs(session) == [4])


def test_model_that_is_loading_holds_up_only_the_search_that_waits_for_it(db, on, monkeypatch):
    session, encoder = embedded(db, on, TALK), loading.load(MODEL)
    is_loading, may_go = threading.Event(), threading.Event()

    def slowly(folder, weights):
        is_loading.set()
        assert may_go.wait(10)
        return encoder

    monkeypatch.setattr(loading, "_loaded", {})
    monkeypatch.setattr(loading, "_next_try", {})
    monkeypatch.setattr(loading, "_encoder", slowly)
    with ThreadPoolExecutor() as pool:
        found = pool.submit(seqs, session)
        assert is_loading.wait(10)
        session.append(user("Tea is ready."))
        assert "violin" in session.recall({"query": "violin strings and rosin"})
        may_go.set()
        assert found.result() == [4]


def test_static_model_needs_no_onnxruntime(db, on, tmp_path, monkeypatch):
    save_static_model(tmp_path / "model", " ".join([QUESTION, ANSWER, *OTHERS]))
    monkeypatch.setattr(loading, "_loaded", {})
    monkeypatch.setattr(loading, "find_spec", lambda name: None if name == "onnxruntime" else find_spec(name))
    assert seqs(embedded(db, {**on, "semantic_model": str(tmp_path / "model")}, TALK))[0] == 4
    with pytest.raises(backscroll.InvalidInput, match="needs onnxruntime"):
        embedded(db, on, TALK, "other")


def test_event_that_is_not_embedded_yet_keeps_its_rank_by_words(db, on):
    session = embedded(db, on, [*TALK, user("Nobody would pick a green tomato.")])
    session.append(user("They did pick that database."))
    assert seqs(session)[0] == 6


def test_exact_names_and_phrases_come_first(db, on):
    named = [user("Lunch is in db/pick_database.py, oddly."), user("The cat asked which database did they pick?")]
    session = embedded(db, on, [*TALK, *named])
    assert seqs(session, "db/pick_database.py") == [5]
    assert seqs(session, "PostgreSQL db/pick_database.py")[0] == 5
    assert seqs(session)[0] == 6
    assert 4 in seqs(session)
    assert not seqs(session, "mysql_9f3a")


def test_long_event_opens_at_the_piece_that_matched(db, on):
    text = f"{' '.join(OTHERS * 12)}\n{' '.join([ANSWER] * 12)}\n{' '.join(OTHERS * 12)}"
    session = embedded(db, on, [assistant(text)])
    (hit,) = session.search(QUESTION)
    assert "PostgreSQL" in hit.snippet
    assert text[hit.offset :].startswith(hit.snippet.strip("…"))


@pytest.mark.parametrize("text", [prose(1, 3000), chinese(1, 3000), "x" * 100_000, "short"], ids=len)
def test_pieces_cover_the_whole_text(text):
    pieces = list(pieces_of(text))
    assert "".join(piece for _, piece in pieces) == text
    assert all(text.startswith(piece, start) for start, piece in pieces)


def test_filters_and_retractions_hold(db, on):
    step = tool_step("c", "read", {"path": "notes"}, ANSWER)
    session = embedded(db, on, [user(ANSWER), assistant(ANSWER), *step, user(ANSWER)])
    assert sorted(seqs(session)) == [0, 1, 3, 4]
    assert sorted(seqs(session, origin="user")) == [0, 4]
    assert seqs(session, tool="read") == [3]
    assert seqs(session, first_seq=1, last_seq=2) == [1]
    session.retract(2)
    assert sorted(seqs(session)) == [0, 1]


def test_since_and_until_hold(db, on):
    session = db.session("s", **on)
    for day in (1, 2, 3):
        session.append(user(ANSWER), time=datetime(2026, 3, day, 12, tzinfo=UTC))
    session.embed()
    assert seqs(session, since=datetime(2026, 3, 2, tzinfo=UTC), until=datetime(2026, 3, 3, tzinfo=UTC)) == [1]


def test_narrow_filter_finds_what_hundreds_of_nearer_events_hide(db, on):
    step = tool_step("c", "read", {"path": "notes"}, ANSWER)
    session = embedded(db, on, [*step, *[user("Chosen SQL DB")] * 450])
    assert seqs(session, tool="read") == [1]


def test_event_that_is_unlike_its_session_gains_nothing_from_that(db, on):
    (session := db.session("s")).extend([*[assistant(ANSWER)] * 20, user("Pick flowers.")])
    by_words = session.search(QUESTION)[0].score
    session = embedded(db, on, [])
    scores = {hit.seq: hit.score for hit in session.search(QUESTION, limit=30)}
    assert scores[20] - by_words < scores[0]


def test_search_across_many_sessions_reaches_one_with_no_word_of_the_query(db, on):
    for number in range(25):
        embedded(db, on, [user("Pick up the kids.")], f"errand{number}")
    embedded(db, on, TALK)
    hits = db.search(QUESTION)
    assert (hits[0].session, hits[0].snippet) == ("s", ANSWER)


def test_forget_takes_the_vectors_out_of_the_store(db, on, location, tmp_path):
    session = embedded(db, on, TALK)
    vector = vectors(location)[4]
    assert seqs(session) == [4]
    db.forget("s")
    assert not vectors(location)
    assert not any(vector in file.read_bytes() for file in tmp_path.glob("test.db*"))
    session.extend(map(user, OTHERS * 2))
    session.embed()
    assert not seqs(session)


def test_late_redaction_replaces_the_vectors(db, on, location):
    embedded(db, on, [user(f"The key is {SECRET}")])
    session = db.session("s", redact=True, **on)
    assert not vectors(location)
    session.embed()
    assert vectors(location) == {0: loading.load(MODEL).encode(session.search("key")[0].snippet)}


@pytest.mark.parametrize("interrupt", [lambda db: db.session("s", redact=True), lambda db: db.forget("s")])
def test_text_that_was_read_before_redaction_or_forget_leaves_no_vector(db, on, location, monkeypatch, interrupt):
    encoder = loading.load(MODEL)
    encode, text = encoder.encode, f"The key is {SECRET}"

    def interrupted(piece):
        if piece == text:
            with backscroll.connect(location) as other:
                worker = threading.Thread(target=interrupt, args=[other])
                worker.start()
                worker.join()
        return encode(piece)

    monkeypatch.setattr(encoder, "encode", interrupted)
    with suppress(backscroll.NotFound):  # which says that it was forgotten meanwhile
        embedded(db, on, [user(text)])
    assert encode(text) not in vectors(location).values()


def test_missing_model_is_named_and_search_goes_by_words(db, tmp_path, caplog):
    session = db.session("s", semantic=True, semantic_model=str(tmp_path / "absent"))
    session.extend(TALK)
    assert seqs(session, "violin strings and rosin")[0] == 2
    with pytest.raises(backscroll.InvalidInput, match=r"absent.*cannot be loaded"):
        session.embed()
    wait_until(lambda: "words alone" in caplog.text)


def test_missing_extra_says_how_to_install_it(db, monkeypatch):
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    with pytest.raises(backscroll.InvalidInput, match=r"\[semantic\]"):
        db.session("s", semantic=True)
