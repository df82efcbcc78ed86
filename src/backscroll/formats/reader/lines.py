"""A file's bytes in blocks of whole lines, with no more of a line in memory than the limit on an event."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from backscroll import limits
from backscroll.errors import InvalidInput


class TooLarge(InvalidInput):
    """A line or a JSON value goes on past the limit on an event."""


def too_large(place: str, what: str) -> TooLarge:
    return TooLarge(f"{place}: the {what} is {limits.past(limits.MAX_EVENT_BYTES)}")


def chunks_of(stream: BinaryIO, size: int, step: int) -> Iterator[bytes]:
    """The next `size` bytes, `step` at a time."""
    while size and (chunk := stream.read(min(size, step))):
        size -= len(chunk)
        yield chunk


def whole_lines(chunks: Iterable[bytes], warnings: list[str] | None = None) -> Iterator[bytes]:
    """A line past the limit raises `TooLarge`; or, given `warnings`, is noted there and comes out blank."""
    pieces: list[bytes] = []
    line, size, is_dropped = 1, 0, False
    for chunk in chunks:
        end = chunk.find(b"\n")
        size += len(chunk) if end < 0 else end
        if size > limits.MAX_EVENT_BYTES and not is_dropped:
            pieces, is_dropped = [], True
            if warnings is None:
                raise too_large(f"line {line}", "line")
            warnings.append(f"{too_large(f'line {line}', 'line')}; it was left out")
        if end >= 0:
            cut = chunk.rfind(b"\n") + 1
            block, pieces = b"".join([*pieces, chunk[end if is_dropped else 0 : cut]]), [chunk[cut:]]
            line, size, is_dropped = line + chunk.count(b"\n"), len(chunk) - cut, False
            yield block
        elif not is_dropped:
            pieces.append(chunk)
    block, pieces = b"".join(pieces), []
    yield block
