"""What can be saved of JSON Lines that a crash, a full disk or two writers have damaged."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from backscroll.formats.reader.records import Parsed
from backscroll.history.events import Message

_DECODER = json.JSONDecoder()
_PADDING = " \t\r\0\ufeff"
_ROW_START = re.compile(r'\{"(?:parentUuid|type|timestamp)":')
_MOST_TRIES = 200  # each can read the rest of the line


def salvage_records(blocks: Iterable[bytes], warnings: list[str]) -> Iterator[Parsed]:
    """The objects of a file that comes in blocks of whole lines. Each damaged line is noted in `warnings`."""
    lines = (line for block in blocks for line in block.removesuffix(b"\n").split(b"\n"))
    for number, line in enumerate(lines, 1):
        try:
            text, is_utf8 = line.decode(errors="surrogatepass"), True
        except UnicodeDecodeError:
            text, is_utf8 = line.decode(errors="replace"), False
        rows, rest = _leading_rows(text)
        if rest:
            rows += _row_after_tear(rest)
            warnings.append(f"line {number}: {'a part of ' * bool(rows)}the line is damaged and was left out")
        elif not is_utf8:
            warnings.append(f"line {number}: bytes that are not UTF-8 were replaced")
        yield from (Parsed(number, row) for row in rows)


def _leading_rows(text: str) -> tuple[list[Message], str]:
    """The whole objects with which the text starts, and the rest of it."""
    rows = []
    with suppress(ValueError, RecursionError):
        while (text := text.strip(_PADDING)).startswith("{"):
            row, end = _DECODER.raw_decode(text)
            rows.append(row)
            text = text[end:]
    return rows, text


def _row_after_tear(text: str) -> list[Message]:
    """A host that starts again appends its next row to the torn one. Unlike the objects inside it, a row has a time."""
    for start in islice(_ROW_START.finditer(text, 1), _MOST_TRIES):
        with suppress(ValueError, RecursionError):
            row, end = _DECODER.raw_decode(text, start.start())
            if end == len(text) and ("timestamp" in row or "time" in row):
                return [row]
    return []
