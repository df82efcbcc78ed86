"""Follow a log while its host writes it, a whole frame at a time."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from backscroll import limits
from backscroll.errors import InvalidInput, NotFound
from backscroll.formats.reader import streams
from backscroll.history.events import Message


class Frame(NamedTuple):
    offset: int
    end: int  # where the next frame starts
    rows: list[Message]


def read_frames(path: Path, offset: int = 0) -> Iterator[Frame]:
    """The frames from byte `offset` on, short of a torn tail. Uncompressed, each line is a frame."""
    try:
        with path.open("rb") as file:
            yield from _frames(file, offset) if streams.is_compressed(file) else _lines(file, offset)
    except FileNotFoundError:
        raise NotFound(f"{path}: the log is gone") from None
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror or error}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def rows_at(path: Path, offset: int) -> list[Message]:
    """Return the rows of the frame at byte `offset`, or none if no frame starts there."""
    try:
        return next((frame.rows for frame in read_frames(path, offset)), [])
    except InvalidInput:
        return []


def _frames(file: BinaryIO, offset: int) -> Iterator[Frame]:
    for start, end, size in streams.whole_frames(file, offset):
        content = streams.content(file, start, size, is_compressed=True)
        yield _parse(start, end, iter(partial(_line, content, start), b""))


def _lines(file: BinaryIO, start: int) -> Iterator[Frame]:
    file.seek(start)
    while (line := _line(file, start)).endswith(b"\n"):
        yield _parse(start, start + len(line), [line])
        start += len(line)


def _line(stream: BinaryIO, start: int) -> bytes:
    line = stream.readline(limits.MAX_EVENT_BYTES + 1)
    if len(line) > limits.MAX_EVENT_BYTES and not line.endswith(b"\n"):
        raise InvalidInput(f"byte {start}: the line is {limits.past(limits.MAX_EVENT_BYTES)}")
    return line


def _parse(start: int, end: int, lines: Iterable[bytes]) -> Frame:
    try:
        rows = [json.loads(line) for line in lines if line.strip()]
    except InvalidInput:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"byte {start}: a row is not valid JSON ({error})") from None
    if not all(isinstance(row, dict) for row in rows):
        raise InvalidInput(f"byte {start}: a row is not a JSON object")
    return Frame(start, end, rows)
