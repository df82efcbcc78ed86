"""Images and documents: what one costs in a request, from its pixels or its pages, and the text of a PDF."""

import binascii
import io
import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

MEDIA_TOKENS = 1600  # for what cannot be measured, such as a link, a file's id or a sound
PAGE_TOKENS = 2500  # a PDF's page is sent as its text and as a picture

# The most that an image costs, since providers scale a larger one down.
LOW_DETAIL_TOKENS = 400
CLAUDE_IMAGE_TOKENS = 4784
GPT_IMAGE_TOKENS = 12_000

_LEAST_IMAGE_TOKENS = 260  # models that count in tiles charge a whole one
_PAGE_BYTES = 100_000  # a guess, for a PDF whose pages cannot be counted
_TEXT_BYTES_PER_TOKEN = 3

_STREAM_BYTES = 2_000_000  # a page's instructions are parsed in one step, which cannot be interrupted
_STREAM_LIMITS = (
    "maximum_declared_stream_length", "array_based_stream_maximum_output_length", "zlib_maximum_output_length",
    "lzw_maximum_output_length", "run_length_maximum_output_length", "ascii85_maximum_output_length",
)  # fmt: skip

_is_reading_pdf = ContextVar("is_reading_pdf", default=False)


@dataclass(frozen=True)
class Media:
    """What a message holds of an image or a file. It is decoded only when its price is first asked for."""

    encoded: str = field(default="", repr=False)  # base64, bare or in a data URL
    is_text: bool = False
    pixels: tuple[int, int] | None = None  # the width and height, where a host states them
    most_image_tokens: int = GPT_IMAGE_TOKENS
    type: str = ""  # its media type, or else the type of its block
    name: str = ""
    block: dict[str, Any] | None = field(default=None, repr=False, compare=False)  # if it is an image or a document

    @property
    def data(self) -> bytes:
        return _decoded(self.encoded)

    @property
    def is_image(self) -> bool:
        return self.type.startswith(("image", "input_image", "computer_screenshot"))

    @property
    def is_pdf(self) -> bool:
        return b"%PDF-" in _decoded(self.encoded[:1500])

    @cached_property
    def tokens(self) -> int:
        data = _decoded(self.encoded)
        if self.is_text and data:
            return math.ceil(len(data) / _TEXT_BYTES_PER_TOKEN)
        if b"%PDF-" in data[:1024]:
            return PAGE_TOKENS * (_pages(data) or math.ceil(len(data) / _PAGE_BYTES))
        width, height = self.pixels or _pixels(data)
        if width <= 0 or height <= 0:
            return min(MEDIA_TOKENS, self.most_image_tokens)
        return _image_tokens(width, height, self.most_image_tokens)


def _image_tokens(width: int, height: int, most: int) -> int:
    """The dearer of Claude's price, a token for each patch of 28 pixels, and GPT's, 1.2 for each of 32."""

    def patches(side: int) -> int:
        return min(-(-width // side) * -(-height // side), most)

    price = max(min(patches(28), CLAUDE_IMAGE_TOKENS), math.ceil(patches(32) * 6 / 5), _LEAST_IMAGE_TOKENS)
    return min(price, most)


def _decoded(encoded: str) -> bytes:
    payload = encoded.rpartition(",")[2].replace("-", "+").replace("_", "/")
    try:
        return binascii.a2b_base64(payload + "==")
    except ValueError:
        return b""


def _pixels(data: bytes) -> tuple[int, int]:
    """The width and height, which are not positive if the data is no image."""
    if not data:
        return 0, 0
    import imagesize

    width, height = imagesize.get(io.BytesIO(data), exif_rotation=False)
    return width, height


class _OutOfTime(BaseException):
    """Not an `Exception`, which pypdf would catch and go on from."""


def pdf_text(pdf: bytes, deadline: float) -> str:
    """The text of each page under its number, as far as it is read by a deadline on this thread's processor clock.

    It says which pages could not be read, and never raises.
    """
    import pypdf

    def check_time(*_: object) -> None:
        if time.thread_time() > deadline:
            raise _OutOfTime

    pages: list[str] = []
    limits: dict[str, Any] = dict.fromkeys(_STREAM_LIMITS, _STREAM_BYTES)
    try:
        check_time()
        with _quietly(), pypdf.apply_configuration(**limits):
            for page in pypdf.PdfReader(io.BytesIO(pdf)).pages:
                check_time()
                text = "(This page could not be read.)"
                with suppress(Exception):
                    text = page.extract_text(visitor_operand_before=check_time).strip() or "(No text.)"
                pages.append(f"[page {len(pages) + 1}]\n{text}")
    except (Exception, _OutOfTime):  # a damaged file can raise nearly anything
        pages.append(f"(The text could not be read from page {len(pages) + 1} on.)")
    return "\n".join(pages)


def _pages(pdf: bytes) -> int:
    """The number of pages, or zero if the file is damaged or locked."""
    import pypdf

    try:
        with _quietly():
            return len(pypdf.PdfReader(io.BytesIO(pdf)).pages)
    except Exception:
        return 0


@contextmanager
def _quietly() -> Iterator[None]:
    """Drop what pypdf logs of each flaw that it meets here, and nothing that it logs for the program itself."""
    for name in [name for name in sys.modules.copy() if name.partition(".")[0] == "pypdf"]:
        logging.getLogger(name).addFilter(_is_not_ours)
    reading = _is_reading_pdf.set(True)
    try:
        yield
    finally:
        _is_reading_pdf.reset(reading)


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not _is_reading_pdf.get()
