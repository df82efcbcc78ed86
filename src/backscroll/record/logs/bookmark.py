"""How far a host's log has been read, with checksums that tell whether it is still the same log."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from backscroll.errors import InvalidInput
from backscroll.formats.logs.frames import Frame

_CHUNK_BYTES = 1 << 20


class Bookmark(NamedTuple):
    end: int = 0  # in bytes
    checksum: int = 0  # of all bytes before `end`
    last_frame: int = 0  # its offset
    last_checksum: int = 0
    next_seq: int = 0  # one past the last event before `end`

    def after(self, log: Path, frames: Sequence[Frame], next_seq: int) -> Self:
        last = frames[-1]
        checksum = _checksum(log, self.end, last.end, self.checksum)
        return type(self)(last.end, checksum, last.offset, _checksum(log, last.offset, last.end), next_seq)

    def matches_end(self, log: Path) -> bool:
        """Cheap enough for every step. Rows hold their seq and time, so another history has another last frame."""
        return _checksum(log, self.last_frame, self.end) == self.last_checksum

    def matches_all(self, log: Path) -> bool:
        return _checksum(log, 0, self.end) == self.checksum


def _checksum(log: Path, start: int, end: int, so_far: int = 0) -> int:
    """A CRC-32, which can be carried on from a stored value; or -1 if the file ends too soon."""
    try:
        with log.open("rb") as file:
            file.seek(start)
            while start < end and (chunk := file.read(min(end - start, _CHUNK_BYTES))):
                start, so_far = start + len(chunk), zlib.crc32(chunk, so_far)
    except OSError as error:
        raise InvalidInput(f"{log}: {error.strerror or error}") from None
    return so_far if start >= end else -1
