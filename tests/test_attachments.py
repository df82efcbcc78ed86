"""Images and documents are listed when they leave the view, can be pinned and recalled, and a PDF's text is found."""

import io
import json
import sqlite3
from contextlib import closing

import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

import backscroll
from backscroll.record import indexing
from backscroll.store import blobs
from tests.formats.test_media_prices import claude_block, document, encoded, image_url, pdf, png
from tests.store.test_migrations import thaw
from tests.store.test_repricing import NEWEST
from tests.support.talk import assistant, turns, user

CLAUSE = "The tenant pays 4471 guilders for the lighthouse."
PICTURE = png(300, 200)
FORMATS = ["anthropic", "openai-chat", "openai-responses"]


def written_pdf(*pages, repeat=1):
    def names(**fields):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})

    writer, file = pypdf.PdfWriter(), io.BytesIO()
    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for at, text in enumerate(pages):
        page, stream = writer.add_blank_page(612, 792), DecodedStreamObject()
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        stream.set_data(f"BT /F1 12 Tf 72 700 Td ({text}) Tj ET\n".encode() * (1 if at else repeat))
        page.replace_contents(stream.flate_encode())
    writer.write(file)
    return file.getvalue()


LEASE = written_pdf("Preamble.", CLAUSE)


def image_in(format):
    url = image_url(PICTURE)
    responses = {"type": "input_image", "detail": "auto", "image_url": url["image_url"]["url"]}
    return {"anthropic": claude_block(PICTURE), "openai-chat": url}.get(format, responses)


def document_in(format, data):
    file = {"filename": "lease.pdf", "file_data": f"data:application/pdf;base64,{encoded(data)}"}
    blocks = {"anthropic": document(data) | {"title": "lease.pdf"}, "openai-chat": {"type": "file", "file": file}}
    return blocks.get(format, {"type": "input_file", **file})


def said(format, text, *blocks):
    return user([{"type": "input_text" if format == "openai-responses" else "text", "text": text}, *blocks])


def tool_step(id, name, arguments, content):
    call = {"type": "tool_use", "id": id, "name": name, "input": arguments}
    return [assistant([call]), user([{"type": "tool_result", "tool_use_id": id, "content": content}])]


def compacted(db, format, *messages, **settings):
    session = db.session("s", format=format, **{"context_window": 64_000, "retain_tokens": 300} | settings)
    session.extend([*messages, assistant("Seen."), *turns(20)])
    session.compact()
    return session


def listing(session):
    return json.dumps(session.context()).partition("<attachments>")[2].partition("</attachments>")[0]


@pytest.mark.parametrize("format", FORMATS)
def test_a_checkpoint_lists_them_and_recall_gives_them_back(db, format):
    session = compacted(db, format, user([image_in(format)]), assistant("A cat."), user([document_in(format, LEASE)]))
    session.extend(turns(20, start=20))
    session.compact()
    assert "#0 image/png (user)" in listing(session)
    assert "#2 application/pdf lease.pdf (user)" in listing(session)
    assert [(one.media_type, one.data) for one in session.attachments(0)] == [("image/png", PICTURE)]
    reply = session.recall_with_media({"seq": 2})
    assert reply.text == session.recall({"seq": 2})
    assert [(one.name, one.data) for one in reply.attachments] == [("lease.pdf", LEASE)]
    for arguments in ({"seq": 2, "offset": 5}, {"query": "guilders"}, {"seq": 999}):
        assert not session.recall_with_media(arguments).attachments


def test_screenshots_do_not_push_out_the_users_image_and_what_recall_returned_is_no_news(db):
    shots = [one for n in range(50) for one in tool_step(f"c{n}", "see", {"path": "a.png"}, [claude_block(PICTURE)])]
    again = tool_step("r", "lcm_recall", {"seq": 0}, [document(LEASE)])
    session = compacted(db, "anthropic", user([document(LEASE)]), *shots, *again)
    assert "#0 application/pdf (user)" in (listed := listing(session))
    assert "#100 image/png (see a.png)" in listed
    assert "#102" not in listed
    assert "44 more" in listed
    assert [hit.seq for hit in session.search("guilders")] == [0]


@pytest.mark.parametrize("format", FORMATS)
def test_pinned_ones_stay_as_themselves_and_the_view_syncs(db, format):
    image, lease = image_in(format), document_in(format, LEASE)
    session = compacted(db, format, user([image]), assistant("A cat."), said(format, "Read this.", lease))
    pins = [session.pin(seq=0), session.pin(seq=2)]
    view, before = session.context(), session.messages()
    assert view[0]["content"][1:] == [image, lease]
    session.sync([*view, user("Next.")])
    assert session.messages() == [*before, user("Next.")]
    for pin in pins:
        session.unpin(pin)
    assert encoded(PICTURE) not in json.dumps(session.context())


def test_a_pinned_document_without_room_is_named_and_its_words_stay(db):
    session = compacted(db, "anthropic", said("anthropic", "Sign it.", document(pdf(8))), user([document(pdf(9))]))
    session.pin(seq=0)
    assert "Sign it." in (pins := session.context()[0]["content"])
    assert "too large for this window: #0" in pins
    with pytest.raises(backscroll.InvalidInput, match="room for"):
        session.pin(seq=1)


def test_a_pinned_image_counts_towards_the_limit_on_images(db):
    session = compacted(db, "openai-chat", user([image_url(PICTURE)]))
    session.pin(seq=0)
    session.append(user([image_url(png(10, 10)), image_url(png(20, 20))]))
    session.context()
    assert session.report_overflow(Exception("At most 2 image(s) may be provided in one request."))
    assert (sent := json.dumps(session.context())).count("data:image/png") == 2
    assert encoded(PICTURE) in sent


def test_citations_count_a_pinned_document(db):
    session = compacted(db, "anthropic", user([document(LEASE)]))
    source = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Grass is green."}}
    place = {"document_index": 0, "start_char_index": 0, "end_char_index": 15}
    citation = {"type": "char_location", "cited_text": "Grass is green.", **place}
    session.extend([user([source]), assistant([{"type": "text", "text": "Green.", "citations": [citation]}])])
    session.pin(seq=0)
    assert session.context()[-1]["content"][0]["citations"][0]["document_index"] == 1


@pytest.mark.parametrize("is_result", [False, True])
def test_the_text_of_a_pdf_is_found_and_is_not_the_users_word(db, location, run, is_result):
    given = tool_step("c", "fetch", {}, [document(LEASE)]) if is_result else [user([document(LEASE)])]
    session = compacted(db, "anthropic", user("Hello."), *given)
    for _ in range(2):
        hit = session.search("4471 guilders")[0]
        assert (hit.seq, hit.origin) == (len(given), "tool" if is_result else "host")
        assert f"[page 2]\n{CLAUSE}" in session.expand(seq=hit.seq).text
        assert run("doctor", "--rebuild-index").code == 0
    assert session.messages()[1 : 1 + len(given)] == given


def test_a_bad_pdf_fails_no_append_and_says_what_was_not_read(db, monkeypatch):
    session = db.session("s", format="anthropic")

    def text_of(data):
        return session.expand(seq=session.append(user([document(data)]))).text

    for data in (b"%PDF-1.7 nothing", LEASE[:200], pdf(2, user_password="secret")):
        assert "could not be read from page 1" in text_of(data)
    assert f"not be read.)\n[page 2]\n{CLAUSE}" in text_of(written_pdf("Bomb.", CLAUSE, repeat=500_000))
    monkeypatch.setattr(indexing, "_PDF_SECONDS", 0.001)
    assert "on.)" in text_of(written_pdf("Slow.", CLAUSE, repeat=2000))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("earlier", [0, 20])
def test_a_newest_pdf_that_is_past_the_window_is_named_and_can_be_read(db, model, format, earlier):
    session = db.session("s", format=format, context_window=16_000, summary_model=model)
    asked = said(format, "What is the rent?", document_in(format, written_pdf(*["Filler."] * 9, CLAUSE)))
    session.extend(turns(earlier))
    seq = session.append(asked)
    view = session.context()
    question, stub = view[-1]["content"]
    assert question == asked["content"][0]
    assert "lease.pdf" in stub["text"]
    assert f"expand seq={seq}" in stub["text"]
    reply = session.recall_with_media({"seq": seq})
    assert CLAUSE in reply.text
    assert "cannot be shown here: 1 of 1" in reply.text
    session.sync([*view, assistant("4471."), user("Thanks.")])
    assert session.messages()[seq:] == [asked, assistant("4471."), user("Thanks.")]
    assert f"#{seq} application/pdf lease.pdf" in listing(session)


@pytest.mark.sqlite_only
def test_the_migration_reads_the_pdfs_that_were_stored(tmp_path):
    body = blobs.compress(json.dumps(user([document(LEASE)])).encode())
    with closing(sqlite3.connect(path := thaw(2, tmp_path))) as raw, raw:
        raw.execute(f"UPDATE bodies SET body = ? WHERE id = {NEWEST}", (body,))
        raw.execute(f"UPDATE events SET tokens = 1610, origin = 'user' WHERE id = {NEWEST}")
    with backscroll.connect(path) as db:
        hit = db.session("summarised").search("tenant lighthouse")[0]
        assert CLAUSE in hit.snippet


def test_the_first_page_of_a_long_pdf_comes_with_the_words_before_it(db):
    session = db.session("s", format="anthropic", context_window=4000)
    session.append(said("anthropic", "Read this.", document(written_pdf(CLAUSE + " 1,2;3" * 20, repeat=600))))
    assert "Read this." in (reply := session.recall({"seq": 0}))
    assert CLAUSE in reply


def test_the_model_can_page_through_all_of_a_messages_images(db):
    pictures = [png(300, 200 + n) for n in range(10)]
    session = db.session("s", format="anthropic")
    session.append(said("anthropic", "Compare these.", *map(claude_block, pictures)))
    seen, call = [], '{"seq":0}'
    while call:
        reply = session.recall_with_media(call)
        seen += [attachment.data for attachment in reply.attachments]
        call = reply.text.partition("More attachments: ")[2]
    assert seen == pictures
    assert "outside the text" in session.recall_with_media({"seq": 0, "offset": 10_000}).text


def test_an_image_that_the_model_drew_is_an_attachment(db):
    picture = png(300, 200) + bytes(range(256)) * 40
    drawn = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": encoded(picture)}
    session = compacted(db, "openai-responses", user("Draw a logo."), drawn)
    assert "#1 " in listing(session)
    assert [(one.media_type, one.data) for one in session.recall_with_media({"seq": 1}).attachments] == [
        ("image/png", picture)
    ]
    session.pin(seq=1)
    assert f'"image_url": "data:image/png;base64,{encoded(picture)}"' in json.dumps(session.context())


@pytest.mark.parametrize(
    "source", [{"type": "text", "data": CLAUSE}, {"type": "content", "content": [{"type": "text", "text": CLAUSE}] * 2}]
)
def test_document_that_was_sent_as_text_is_listed_once(db, source):
    lease = {"type": "document", "source": source, "title": "lease.txt"}
    wrapper = {"type": "document", "source": {"type": "content", "content": "Try again."}}
    session = compacted(db, "anthropic", said("anthropic", "Read this.", lease), assistant("Read."), user([wrapper]))
    assert listing(session).endswith(":\\n#0 text/plain lease.txt (user)\\n")
    assert CLAUSE in session.expand(seq=0).text
