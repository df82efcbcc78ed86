"""The rows of a transcript file, read a few lines at a time and as often as needed."""

import io
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats.reader import zstd
from backscroll.formats.reader.damage import salvage_records
from backscroll.formats.reader.large_document import Items, LargeDocument
from backscroll.formats.reader.lines import TooLarge, chunks_of, whole_lines
from backscroll.formats.reader.records import parse_records
from backscroll.history.events import Message

_LIST_KEYS = ("messages", "history")
_DOCUMENT_KEYS = (*_LIST_KEYS, "role", "session", "items", "system")  # all that `_message_list` looks at
_BLOCK_BYTES = 1 << 16


class Rows:
    """Each iteration starts again from the top, and ends the one before it.

    All stop where the file ended when it was opened, so they agree while a host appends to it.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.place = ""  # the words that lead a person to the row that was read last
        self.warnings: list[str] = []  # each pass adds its own
        self._file = file if file.seekable() else _held(file)
        self._size = self._file.seek(0, io.SEEK_END)
        if self._size > limits.MAX_FILE_BYTES:
            raise InvalidInput(f"the file is {limits.past(limits.MAX_FILE_BYTES)}")
        self._file.seek(0)
        self._is_compressed = self._file.read(len(zstd.MAGIC)) == zstd.MAGIC
        if self._is_compressed:
            self._size = self._decompressed_size()
        self._salvages = False
        self._listed: list[Any] | None = None  # of a file that is one JSON document; `Items` if it is a large one

    def salvage(self) -> None:
        """From now on, read each line by itself, and pass over those that are damaged."""
        self._salvages, self._listed = True, None
        self.warnings[:] = [warning for warning in self.warnings if warning.startswith("byte")]

    def __iter__(self) -> Iterator[Message]:
        for place, row in self._placed():
            if not isinstance(row, dict):
                raise InvalidInput(f"{place}: a message must be a JSON object, not {type(row).__name__}")
            self.place = place
            yield row

    def _placed(self) -> Iterator[tuple[str, Any]]:
        if self._salvages:
            blocks = whole_lines(self._chunks(), self.warnings)
            yield from ((f"line {line}", row) for line, row in salvage_records(blocks, self.warnings))
            return
        if self._listed is None:
            records = parse_records(whole_lines(self._chunks()), self.warnings)
            try:
                first = list(islice(records, 2))
            except TooLarge as error:
                self._listed = self._outline_list(error.with_traceback(None))
            else:
                if not first:
                    raise InvalidInput("the file is empty")
                self._listed = _message_list(first[0].value, self.warnings) if len(first) == 1 else None
        if self._listed is not None:
            rows = chain.from_iterable(
                LargeDocument(self._chunks()).items(row) if isinstance(row, Items) else [row] for row in self._listed
            )
            yield from ((f"message {index}", row) for index, row in enumerate(rows))
            return
        last_line = 0
        for number, (line, row) in enumerate(chain(first, records), 1):
            yield f"line {line}, record {number}" if line == last_line else f"line {line}", row
            last_line = line

    def _outline_list(self, refusal: TooLarge) -> list[Any]:
        """A document may be past the limit on an event, if it is a list of messages that are each within it."""
        listed = _message_list(LargeDocument(self._chunks()).outline(_DOCUMENT_KEYS), self.warnings)
        if listed is None:
            raise refusal
        return listed

    def _chunks(self) -> Iterator[bytes]:
        self._file.seek(0)
        return chunks_of(zstd.reader(self._file, 0) if self._is_compressed else self._file, self._size, _BLOCK_BYTES)

    def _decompressed_size(self) -> int:
        self._file.seek(0)
        whole = total = 0
        for _, end, size in zstd.whole_frames(self._file):
            whole, total = end, total + size
            zstd.check_size(total)
        if not whole:
            raise InvalidInput("byte 0: the file ends inside its first zstd frame")
        if whole < self._size:
            self.warnings.append(f"byte {whole}: the last zstd frame is incomplete and was left out")
        return total


def _held(pipe: BinaryIO) -> BinaryIO:
    """A pipe can be read only once, so its bytes are kept: all, or enough to show that it is past the limit."""
    held = io.BytesIO()
    while held.tell() <= limits.MAX_FILE_BYTES and (chunk := pipe.read(_BLOCK_BYTES)):
        held.write(chunk)
    return held


def _message_list(document: Any, warnings: list[str]) -> list[Any] | None:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or "role" in document:
        return None
    if isinstance(document.get("session"), dict) and isinstance(document.get("items"), list):  # the first Codex
        return [document["session"], *document["items"]]
    lists = [document[key] for key in _LIST_KEYS if isinstance(document.get(key), list)]
    if lists and document.get("system"):
        warnings.append('the "system" field is not one of the messages and was left out')
    return next(filter(None, lists), []) if lists else None
