"""Images and documents are priced by their pixels and pages."""

import base64
import io
import logging
import random
import struct
import subprocess
import sys
import zlib

import pypdf
import pytest

from tests.support.talk import assistant, tool_step, user


def png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header)) + bytes(64)


def jpeg(width, height):
    """Its size comes after long metadata, as a camera's does."""
    metadata = b"\xff\xe2\xff\xff" + bytes(0xFFFD)
    return b"\xff\xd8" + metadata * 3 + b"\xff\xc0" + struct.pack(">HBHHB", 17, 8, height, width, 3) + bytes(64)


def pdf(pages, **lock):
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(612, 792)
    if lock:
        writer.encrypt(**lock)
    writer.write(file)
    return file.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


def claude_block(data, kind="image", media_type="image/png"):
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": encoded(data)}}


def document(data):
    return claude_block(data, "document", "application/pdf")


def image_url(data, **fields):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(data)}", **fields}}


def price(db, block):
    session = db.session("s", context_window=10_000_000)
    session.append(user([block]))
    return session.compact().tokens_before


UHD = png(3840, 2160)
PRICES = {
    "4K on Claude": (claude_block(UHD), 4784),
    "4K on GPT": (image_url(UHD), 9792),
    "4K in a response": ({"type": "input_image", "image_url": image_url(UHD)["image_url"]["url"]}, 9792),
    "a photograph": (image_url(jpeg(3840, 2160)), 9792),
    "a poster": (image_url(png(2**31 - 1, 2**31 - 1)), 12_000),
    "low detail": (image_url(UHD, detail="low"), 400),
    "a small screen": (claude_block(png(1024, 768)), 1036),
    "an icon": (claude_block(png(16, 16)), 260),
    "base64 for URLs": ({"type": "image", "base64": base64.urlsafe_b64encode(jpeg(3840, 2160)).decode()}, 9792),
    "a stated size": ({"type": "image", "attachment": {"bytes": 9, "width": 1920, "height": 1080}}, 2691),
    "a tool's image": ({"type": "tool_result", "content": [claude_block(UHD)]}, 4784),
    "a link": ({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}, 1600),
    "a torn image": (claude_block(UHD[:12]), 1600),
    "no base64": ({"type": "image", "source": {"type": "base64", "data": "不是"}}, 1600),
    "a report": (document(pdf(40)), 100_000),
    "a bare file": ({"type": "file", "file": {"filename": "a.pdf", "file_data": encoded(pdf(3))}}, 7500),
    "a report that may not be printed": (document(pdf(4, user_password="", owner_password="o")), 10_000),
    "a locked report": (document(pdf(4, user_password="secret")), 2500),
    "a torn report": (document(pdf(4)[:300] + bytes(250_000)), 7500),
    "a table": (claude_block(b"12,apples\n" * 9000, "file", "text/csv"), 30_000),
}


@pytest.mark.parametrize("name", PRICES)
def test_media_is_priced_by_what_it_holds(db, name, caplog):
    block, tokens = PRICES[name]
    assert tokens <= price(db, block) <= tokens * 1.06 + 60
    assert not caplog.records


def test_damaged_media_is_taken_in_silence(db, caplog, capfd):
    chance, session, messages = random.Random(0), db.session("s"), []
    for sound in (pdf(3), pdf(2, user_password=""), png(900, 900)) * 30:
        data = bytearray(sound)
        for _ in range(8):
            data[chance.randrange(8, len(data))] = chance.randrange(256)
        messages.append(user([document(data)]))
    session.extend(messages)
    assert session.messages() == messages
    assert (caplog.records, capfd.readouterr().err) == ([], "")


def test_the_programs_own_use_of_pypdf_is_still_logged(db, caplog):
    flawed = pdf(2).replace(b"startxref\n", b"startxref\n1")
    assert price(db, document(flawed)) >= 5000
    with caplog.at_level(logging.WARNING):
        pypdf.PdfReader(io.BytesIO(flawed))
    assert caplog.records


def test_screenshots_are_kept_within_the_window_at_their_real_price(db):
    session = db.session("s", context_window=64_000)
    for step in range(12):
        session.extend([user([{"type": "text", "text": f"Screen {step}"}, image_url(UHD)]), assistant("Seen.")])
        assert 0 < str(session.context()).count(";base64,") * 9792 < 64_000


def test_clearing_counts_the_real_price_of_a_results_image(db):
    session = db.session("s", context_window=100_000)
    session.append(user("Watch the screen."))
    for step in range(12):
        session.extend(tool_step(f"c{step}", "screenshot", {}, [image_url(UHD)]))
        view = session.context()
    assert len(view) == 25
    assert 0 < str(view).count(";base64,") * 9792 < 100_000


def test_the_readers_are_loaded_only_for_a_new_message_that_needs_them(tmp_path):
    program = f"""
import sys, backscroll
with backscroll.connect({str(tmp_path / "test.db")!r}) as db:
    session = db.session("s", context_window=100_000)
    session.append({{"role": "user", "content": eval(sys.argv[1])}})
    session.context()
print(sorted({{"pypdf", "imagesize"}} & sys.modules.keys()))
"""

    def loaded(content):
        return subprocess.check_output([sys.executable, "-c", program, repr(content)], text=True).strip()

    assert loaded([document(pdf(1))]) == "['pypdf']"
    assert loaded("And now?") == "[]"
