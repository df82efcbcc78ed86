"""A file's bytes, plain or in Zstandard frames, the last of which may be half written."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import zstandard

from backscroll import limits
from backscroll.errors import InvalidInput

_MAGIC = b"\x28\xb5\x2f\xfd"

# The decoder takes no cap on its output, but this much input cannot grow past about 16 MiB.
_STEP = 512


def is_compressed(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(len(_MAGIC)) == _MAGIC


def whole_frames(file: BinaryIO, start: int) -> Iterator[tuple[int, int, int]]:
    """Yield the start, end and decompressed size of each whole frame from byte `start` on.

    The output is measured and dropped, so that a decompression bomb is refused before it is held.
    """
    decompressor = zstandard.ZstdDecompressor()
    while True:
        file.seek(start)
        frame, size = decompressor.decompressobj(), 0
        while not frame.eof:
            if not (chunk := file.read(_STEP)):
                return
            try:
                size += len(frame.decompress(chunk))
            except zstandard.ZstdError as error:
                raise InvalidInput(f"byte {start}: the zstd frame is damaged ({error})") from None
            check_size(size)
        end = file.tell() - len(frame.unused_data)
        yield start, end, size
        start = end


def content(file: BinaryIO, start: int, size: int, is_compressed: bool, buffer: int = 1 << 16) -> BinaryIO:
    """Return a stream of `size` bytes of content, which begins at byte `start` of the file."""
    file.seek(start)
    if is_compressed:
        file = zstandard.ZstdDecompressor().stream_reader(file, read_size=8192, read_across_frames=True, closefd=False)
    return io.BufferedReader(_Slice(file, size), buffer)


def held(pipe: BinaryIO) -> BinaryIO:
    """A pipe can be read only once, so its bytes are kept: all, or enough to show that it is past the limit."""
    kept = io.BytesIO()
    while kept.tell() <= limits.MAX_FILE_BYTES and (chunk := pipe.read(1 << 16)):
        kept.write(chunk)
    return kept


class _Slice(io.RawIOBase):
    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._left = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._stream.read(min(len(buffer), self._left)) if self._left > 0 else b""
        buffer[: len(chunk)] = chunk
        self._left -= len(chunk)
        return len(chunk)


def check_size(size: int) -> None:
    if size > limits.MAX_DECOMPRESSED_BYTES:
        raise InvalidInput(f"decompressed, it is {limits.past(limits.MAX_DECOMPRESSED_BYTES)}")
