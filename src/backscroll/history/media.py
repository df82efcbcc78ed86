"""What an image or a document costs in a request, from its pixels or its pages."""

import binascii
import io
import logging
import math
import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property

MEDIA_TOKENS = 1600  # for what cannot be measured, such as a link, a file's id or a sound
PAGE_TOKENS = 2500  # a PDF's page is sent as its text and as a picture

# The most that an image costs, since providers scale a larger one down.
LOW_DETAIL_TOKENS = 400
CLAUDE_IMAGE_TOKENS = 4784
GPT_IMAGE_TOKENS = 12_000

_LEAST_IMAGE_TOKENS = 260  # models that count in tiles charge a whole one
_PAGE_BYTES = 100_000  # a guess, for a PDF whose pages cannot be counted
_TEXT_BYTES_PER_TOKEN = 3

_is_counting_pages = ContextVar("is_counting_pages", default=False)


@dataclass(frozen=True)
class Media:
    """What a message holds of an image or a file. It is decoded only when its price is first asked for."""

    encoded: str = field(default="", repr=False)  # base64, bare or in a data URL
    is_text: bool = False
    pixels: tuple[int, int] | None = None  # the width and height, where a host states them
    most_image_tokens: int = GPT_IMAGE_TOKENS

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


def _pages(pdf: bytes) -> int:
    """The number of pages, or zero if the file is damaged or locked."""
    import pypdf

    # pypdf logs each flaw that it meets. The filter drops those of this call, and none of the program's own.
    for name in [name for name in sys.modules.copy() if name.partition(".")[0] == "pypdf"]:
        logging.getLogger(name).addFilter(_is_not_ours)
    counting = _is_counting_pages.set(True)
    try:
        return len(pypdf.PdfReader(io.BytesIO(pdf)).pages)
    except Exception:  # a damaged file can raise nearly anything
        return 0
    finally:
        _is_counting_pages.reset(counting)


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not _is_counting_pages.get()
