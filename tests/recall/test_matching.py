import json

import pytest
import Stemmer

from backscroll.recall import languages
from tests.support.talk import assistant, prose, tool_step, turns, user

RECEIPT = "Todos have been modified successfully. Ensure that you continue to use the todo list to track your progress."


@pytest.fixture
def session(db):
    noisy = db.session("s")
    noisy.extend(user(prose(n, 40)) for n in range(30))
    return noisy


def escaped(text, depth):
    for _ in range(depth):
        text = json.dumps({"output": text}).replace("/", "\\/")
    return text


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
@pytest.mark.parametrize("place", ["arguments", "result"])
@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("数据库迁移失败了", "迁移"),
        ("他叫𠮷田", "𠮷田"),
        ("the Café in Málaga", "cafe in malaga"),
        ('say "hello there" twice', 'say "hello there"'),
        ("/srv/billing/table.py", "/srv/billing/table.py"),
        (r"C:\new\table\report.txt", r"C:\new\table\report.txt"),
        (r"C:\new\table\report.txt", "new table"),
        ("first\nzebra\tcrossing", '"first zebra crossing"'),
        ("first\nzebra\tcrossing", r"first\nzebra"),
    ],
)
def test_text_is_found_whatever_its_escapes(session, text, query, place, depth):
    before = f"{prose(1, 200)} é\n" * 3
    stored = escaped(f"{before}START {text} END {prose(2, 200)}", depth)
    step = tool_step("a", "bash", {}, stored if place == "result" else "ok")
    if place == "arguments":
        step[0]["tool_calls"][0]["function"]["arguments"] = stored
    seq = session.extend(step)[place == "result"]
    hit = session.search(query)[0]
    assert (hit.seq, hit.exact) == (seq, True)
    assert hit.score > 0  # from the index, and not by a scan
    assert "START" in hit.snippet
    assert "END" in hit.snippet
    assert session.expand(seq=seq, offset=hit.offset).text.startswith(hit.snippet.strip("…"))


def test_json_that_was_cut_short_is_read_too(session):
    seq = session.extend(tool_step("a", "bash", {}, '{"output": "first\\nzebra crossing\\nand so o'))[1]
    assert [(hit.seq, hit.exact) for hit in session.search("first zebra", limit=1)] == [(seq, True)]


def test_origin_filter_reads_escapes(db):
    session = db.session("s", format="anthropic")
    result = {"type": "tool_result", "tool_use_id": "a", "content": escaped("数据库迁移", 1)}
    call = {"type": "tool_use", "id": "a", "name": "bash", "input": {}}
    session.extend([user("go"), assistant([call]), user([result, {"type": "text", "text": "thanks"}])])
    assert [hit.seq for hit in session.search("迁移", origin="tool")] == [2]
    assert session.search("迁移", origin="user") == []


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Wir haben das Haus verkauft", "Häusern"),
        ("Die Bücher sind nicht hier", "Buch"),
        ("Datenbank kopiert", "Datenbanken"),
        ("Nous avons vendu les chevaux", "cheval"),
        ("Hemos cambiado la canción", "canciones"),
        ("Abbiamo cambiato il libro", "libri"),
        ("Nós não mudamos os arquivos", "mudaram"),
        ("Wij hebben het boek verkocht", "boeken"),
        ("Jag har inte sålt bilen", "bilarna"),
        ("Tämä on myös talossa", "talosta"),
        ("Bu kitap çok güzel", "kitapları"),
        ("Kami sudah membaca laporan itu", "dibaca"),
        ("Мы удалили старые таблицы", "таблицей"),
        ("Αλλάξαμε τους πίνακες", "πίνακας"),
        ("قرأت الكتاب أمس", "بالكتاب"),
        ("लड़कों ने काम किया", "लड़का"),
        ("We bought it on Monday", "buy"),
    ],
)
def test_other_forms_of_a_word_are_found(session, text, query):
    seq = session.append(user(text))
    assert [hit.seq for hit in session.search(query)] == [seq]


def test_snippet_is_at_the_other_form(session):
    session.append(user(f"{prose(1, 300)} Мы удалили старые таблицы {prose(2, 300)}"))
    assert "таблицы" in session.search("таблицей")[0].snippet


def test_a_word_as_typed_comes_before_its_other_forms(session):
    seqs = session.extend([user("Мы нашли таблицу"), user("Мы удалили таблицы")])
    assert [(hit.seq, hit.exact) for hit in session.search("таблицу")] == [(seqs[0], True), (seqs[1], False)]


def test_english_is_not_stemmed_as_another_language(session):
    session.append(user("the car is in the garden"))
    assert session.search("caring") == []


def test_every_language_of_the_stemmer_is_known():
    known = {language for script in languages._BY_SCRIPT for language in script}
    assert set(Stemmer.algorithms()) - known <= {"english", "porter", "dutch_porter"}


@pytest.mark.parametrize("receipts", [1, 80])
@pytest.mark.parametrize("query", ["todo list", "What did we decide about the todo list?", "todos"])
def test_receipt_does_not_outrank_a_decision(session, query, receipts):
    seq = session.append(assistant(f"{prose(1, 60)} We will keep the todo list in SQLite. {prose(2, 60)}"))
    for n in range(receipts):
        session.extend(tool_step(f"c{n}", "TodoWrite", {}, RECEIPT))
    assert session.search(query, limit=3)[0].seq == seq


def test_any_tool_that_keeps_saying_the_same_gives_receipts(session):
    seq = session.append(assistant(f"{prose(1, 60)} Thoughts go in the journal. {prose(2, 60)}"))
    for n in range(4):
        session.extend(tool_step(f"c{n}", "muse", {}, "Thoughts recorded."))
    assert session.search("thoughts")[0].seq == seq


def test_hit_with_none_of_the_words_is_a_neighbour(session):
    asked, answered = session.extend([assistant("Where shall the offsite party be?"), user("Lisbon.")])
    neighbours = {hit.seq: hit.neighbour for hit in session.search("where is our party offsite")}
    assert (neighbours[asked], neighbours[answered]) == (False, True)


@pytest.mark.parametrize("newest", [False, True])
@pytest.mark.parametrize("query", ['"painted zebras"', '"zebra crossing"', '"painted, zebra"', '"a painted horse"'])
def test_quoted_phrase_that_is_absent_is_no_match(session, query, newest):
    seq = session.append(user("We saw a painted zebra. Crossing the road took ages."))
    hits = session.search(query, newest=newest)
    assert hits[0].seq == seq
    assert not any(hit.exact for hit in hits)


def test_quoted_phrase_is_found_among_many_that_are_alike(session):
    seq = session.append(user(f"{prose(1, 100)} Painted\n  zebras {prose(2, 100)}"))
    session.extend(user("paint zebra") for _ in range(400))
    assert [hit.seq for hit in session.search('"painted zebras"') if hit.exact] == [seq]


@pytest.mark.parametrize("query", ["release called", "What was the release called again?", "release codename"])
def test_huge_event_with_the_words_goes_before_events_with_none(session, query):
    huge = session.append(user(f"The release is called Kestrel.\n{prose(0, 50_000)}"))
    for n, text in enumerate(["A tool is called twice.", "The release ships today."]):
        session.extend([*turns(3, start=3 * n), user(text)])
    session.extend(turns(3, start=6))
    assert huge in [hit.seq for hit in session.search(query, limit=3)]


def test_neighbour_follows_the_event_whose_words_it_borrows(session):
    seq = session.extend([assistant(f"{prose(1, 150)} The offsite is a party. {prose(2, 150)}"), user("Fine.")])[0]
    assert session.search("where is our party offsite")[0].seq == seq


def test_secret_behind_escapes_is_not_indexed(db):
    key = "ghp_" + "a1B2c3D4e5F6" * 3
    session = db.session("s", redact=True)
    session.extend(tool_step("a", "bash", {}, '{"output": "zebra \\u0067' + key[1:] + '"}'))
    assert session.search("zebra")
    assert not any(hit.score for hit in session.search(key))


def test_phrase_that_is_nearly_remembered_is_found_in_a_long_result(session):
    session.extend([assistant("A large pack."), user("Pack it."), assistant("Large?")])
    text = f"large pack {prose(1, 2000)} the pack is too large for it {prose(2, 2000)}"
    seq = session.extend(tool_step("a", "bash", {}, text))[1]
    hit = session.search("pack too large")[0]
    assert (hit.seq, hit.exact) == (seq, False)
    assert "pack is too large" in hit.snippet
