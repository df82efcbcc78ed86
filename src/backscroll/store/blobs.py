"""Compressed JSON, as the store's large columns hold it."""

import json
import threading
from typing import Any

import zstandard

from backscroll.errors import StoreError


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=3, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def compress(encoded: bytes) -> bytes:
    return _codec.compress(encoded)


def pack(value: Any) -> bytes:
    return compress(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace"))


def unpack(blob: bytes) -> Any:
    try:
        return json.loads(_codec.decompress(blob))
    except (zstandard.ZstdError, ValueError, TypeError) as error:
        raise StoreError(f"a stored value is damaged ({error})") from None
