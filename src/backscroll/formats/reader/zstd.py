"""Zstandard files of many frames, the last of which may be half written."""

from collections.abc import Iterator
from typing import BinaryIO

import zstandard

from backscroll import limits
from backscroll.errors import InvalidInput

MAGIC = b"\x28\xb5\x2f\xfd"

# The decoder takes no cap on its output, but this much input cannot grow past about 16 MiB.
_STEP = 512


def whole_frames(file: BinaryIO) -> Iterator[tuple[int, int, int]]:
    """The start, end and decompressed size of each whole frame from the file's position on.

    The output is measured and dropped, so that a decompression bomb is refused before it is held.
    """
    decompressor = zstandard.ZstdDecompressor()
    start = file.tell()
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


def reader(file: BinaryIO, start: int) -> BinaryIO:
    """The content of the frames from byte `start` on. Read no more of it than `whole_frames` has measured."""
    file.seek(start)
    return zstandard.ZstdDecompressor().stream_reader(file, read_size=8192, read_across_frames=True, closefd=False)


def check_size(size: int) -> None:
    if size > limits.MAX_DECOMPRESSED_BYTES:
        raise InvalidInput(f"decompressed, it is {limits.past(limits.MAX_DECOMPRESSED_BYTES)}")
