"""The rows of a transcript file, read a line at a time and as often as needed."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats.reader import streams
from backscroll.formats.reader.values import JsonReader, Torn
from backscroll.history.events import Message

_LIST_KEYS = ("messages", "history")
_DOCUMENT_KEYS = (*_LIST_KEYS, "role", "session", "items", "system")
_BLOCK_BYTES = 1 << 16


class Position(NamedTuple):
    """The start of a line of a file."""

    byte: int = 0
    line: int = 1
    content_bytes: int = 0  # before it, once they are decompressed


class _Document(NamedTuple):
    """Where a file that is one JSON document keeps its messages."""

    key: str | None  # None if the document is the list itself
    header: Message | None = None


class Rows:
    """Each iteration starts again from `start`, and ends the one before it.

    All stop where the file ended when it was opened, so they agree while a host appends to it.
    """

    def __init__(self, file: BinaryIO, start: Position | None = None) -> None:
        self.place = ""  # the words that lead a person to the row that was read last
        self.warnings: list[str] = []  # each pass adds its own
        self.end: Position | None = None  # known after a pass, if the file ends with a whole line of JSON Lines
        self._file, self._start = file if file.seekable() else streams.held(file), start or Position()
        self._last_byte = self._file.seek(0, io.SEEK_END)
        if self._last_byte > limits.MAX_FILE_BYTES:
            raise InvalidInput(f"the file is {limits.past(limits.MAX_FILE_BYTES)}")
        self._is_compressed = streams.is_compressed(self._file)
        self._size = self._last_byte - self._start.byte
        if self._is_compressed:
            self._measure_frames()
        self._salvages, self._is_lines = False, start is not None
        self._document: _Document | None = None

    def salvage(self) -> None:
        """From now on, read each line by itself, and pass over those that are damaged."""
        self._salvages, self._is_lines, self._document = True, True, None
        self.warnings[:] = [warning for warning in self.warnings if warning.startswith("byte")]

    def __iter__(self) -> Iterator[Message]:
        if not (self._is_lines or self._document):
            self._document = self._outline()
            self._is_lines = self._document is None
        for place, row in self._listed(self._document) if self._document else self._lines():
            if not isinstance(row, dict):
                raise InvalidInput(f"{place}: a message must be a JSON object, not {type(row).__name__}")
            self.place = place
            yield row

    def _lines(self) -> Iterator[tuple[str, Any]]:
        reader, last_line = self._reader(), 0
        try:
            rows = reader.salvaged(self.warnings) if self._salvages else _values(reader)
            for number, (line, row) in enumerate(rows, 1):
                yield f"line {line}, record {number}" if line == last_line else f"line {line}", row
                last_line = line
        except Torn:
            self.warnings.append(f"line {reader.line}: the last line is incomplete and was left out")
        else:
            if reader.ends_in_newline:
                self.end = Position(self._last_byte, reader.next_line, self._start.content_bytes + self._size)

    def _listed(self, document: _Document) -> Iterator[tuple[str, Any]]:
        reader = self._reader()
        for key in reader.keys() if document.key else ():
            if key == document.key and reader.peek() == "[":
                break
            _outlined(reader)
        if document.header is not None:
            yield "message 0", document.header
        for index, row in enumerate(reader.items(), int(document.header is not None)):
            yield f"message {index}", row

    def _outline(self) -> _Document | None:
        """Look through the first value without holding its lists. Return None if the file is JSON Lines."""
        reader = self._reader()
        if not (opener := reader.peek()):
            raise InvalidInput("the file is empty")
        if opener != "{":
            return _Document(None) if isinstance(_outlined(reader), list) and not reader.peek() else None
        outlined = ((key, _outlined(reader)) for key in reader.keys())  # noqa: SIM118
        fields = {key: value for key, value in outlined if key in _DOCUMENT_KEYS}
        if reader.peek() or "role" in fields:
            return None
        if isinstance(fields.get("session"), dict) and isinstance(fields.get("items"), list):  # the first Codex
            return _Document("items", fields["session"])
        if not (lists := [key for key in _LIST_KEYS if isinstance(fields.get(key), list)]):
            return None
        if fields.get("system"):
            self.warnings.append('the "system" field is not one of the messages and was left out')
        return _Document(next(filter(fields.get, lists), lists[0]))

    def _reader(self) -> JsonReader:
        content = streams.content(self._file, self._start.byte, self._size, self._is_compressed, _BLOCK_BYTES)
        return JsonReader(io.TextIOWrapper(content, "utf-8-sig", "surrogateescape", newline="\n"), self._start.line)

    def _measure_frames(self) -> None:
        file_size, self._last_byte, self._size = self._last_byte, self._start.byte, 0
        for _, end, size in streams.whole_frames(self._file, self._start.byte):
            self._last_byte, self._size = end, self._size + size
            streams.check_size(self._start.content_bytes + self._size)
        if not self._last_byte:
            raise InvalidInput("byte 0: the file ends inside its first zstd frame")
        if self._last_byte < file_size:
            self.warnings.append(f"byte {self._last_byte}: the last zstd frame is incomplete and was left out")


def _values(reader: JsonReader) -> Iterator[tuple[int, Any]]:
    while reader.peek():
        yield reader.line, reader.value()


def _outlined(reader: JsonReader) -> Any:
    """Read the next value. Of a list, keep only whether it has any item."""
    if reader.peek() != "[":
        return reader.value()
    return [...] if sum(1 for _ in reader.items()) else []
