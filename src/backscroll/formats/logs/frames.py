"""Follow a DSH log while its host writes it, a whole frame at a time."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from backscroll import limits
from backscroll.errors import InvalidInput, NotFound
from backscroll.formats.reader import zstd
from backscroll.formats.reader.lines import TooLarge, chunks_of, too_large, whole_lines
from backscroll.history.events import Message


class Frame(NamedTuple):
    offset: int
    end: int  # where the next frame starts
    rows: list[Message]


def read_frames(path: Path, offset: int = 0) -> Iterator[Frame]:
    """The frames from byte `offset` on, short of a torn tail. Uncompressed, each line is a frame."""
    try:
        with path.open("rb") as file:
            compressed = file.read(len(zstd.MAGIC)) == zstd.MAGIC
            file.seek(offset)
            yield from _frames(file) if compressed else _lines(file)
    except FileNotFoundError:
        raise NotFound(f"{path}: the log is gone") from None
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror or error}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def _frames(file: BinaryIO) -> Iterator[Frame]:
    for start, end, size in zstd.whole_frames(file):
        yield _parse(start, end, whole_lines(chunks_of(zstd.reader(file, start), size, limits.MIB)))


def _lines(file: BinaryIO) -> Iterator[Frame]:
    start = file.tell()
    while (line := file.readline(limits.MAX_EVENT_BYTES + 1)).endswith(b"\n"):
        yield _parse(start, start + len(line), [line])
        start += len(line)
    if len(line) > limits.MAX_EVENT_BYTES:
        raise too_large(f"byte {start}", "line")


def _parse(start: int, end: int, blocks: Iterable[bytes]) -> Frame:
    try:
        rows = [json.loads(line) for block in blocks for line in block.split(b"\n") if line.strip()]
    except TooLarge:
        raise too_large(f"byte {start}", "line") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"byte {start}: a row is not valid JSON ({error})") from None
    if not all(isinstance(row, dict) for row in rows):
        raise InvalidInput(f"byte {start}: a row is not a JSON object")
    return Frame(start, end, rows)
