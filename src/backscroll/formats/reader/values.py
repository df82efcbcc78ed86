"""The JSON values in a text of any size and layout, with no more than the limit on an event parsed at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats.encoding import TOO_DEEP

_DECODER = json.JSONDecoder()
_NEXT = re.compile(r"[^ \t\r\n\ufeff]")  # files that were joined have a byte-order mark each
_HALF_TOKEN = re.compile(r"[\w.+\\-]{0,12}\s*")  # of a literal, a number or an escape
_NUMBER_GOES_ON = re.compile(r"[\d.eE+-]*")
_BAD_BYTE = re.compile("[\udc80-\udcff]")  # as the "surrogateescape" handler leaves one
_ROW_START = re.compile(r'\{"(?:parentUuid|type|timestamp)":')
_MOST_TRIES = 200  # each can read the rest of the line
# What people leave in a file, by the character at which the parser stops.
_STRAY = {
    "": "the file ends too soon",
    "`": "a Markdown code fence",
    "\0": "a NUL byte; save the file again as UTF-8",
    **dict.fromkeys("/#", "a comment"),
    **dict.fromkeys("\r\n", "the line ends inside a string"),
}


class Torn(InvalidInput):
    """The end of the file cuts an object short."""


class JsonReader:
    """A cursor that moves through a text once, and holds only the lines of the value that it is reading."""

    def __init__(self, text: IO[str], line: int = 1) -> None:
        self._stream = text
        self._text, self._at = "", 0
        self._first_line = self.next_line = line  # those of the held text, and of what follows it
        self._has_bad_bytes = False
        self.ends_in_newline = True

    @property
    def line(self) -> int:
        return self._first_line + self._text.count("\n", 0, self._at)

    def peek(self) -> str:
        """Move to the next character that is not white space, and return it. At the end, return ""."""
        while not (found := _NEXT.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_on():
                return ""
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or _HALF_TOKEN.fullmatch(self._text, error.pos)
                if ran_out and self._read_on():
                    continue
                if ran_out and self._text.startswith("{", self._at) and self._text.find("\n{", self._at) < 0:
                    raise Torn(self._explain(error.pos, error.msg)) from None
                raise self._fault(error.pos, error.msg) from None
            except RecursionError:
                raise InvalidInput(f"line {self.line}: {TOO_DEEP}") from None
            except ValueError:
                raise InvalidInput(f"line {self.line}: a number has too many digits") from None
            if not (isinstance(value, int | float) and _NUMBER_GOES_ON.fullmatch(self._text, end) and self._read_on()):
                self._refuse_bad_bytes(end)
                self._at = end
                return value

    def items(self) -> Iterator[Any]:
        """Read the list at the cursor, one item at a time."""
        return (self.value() for _ in self._members("[", "]"))

    def keys(self) -> Iterator[str]:
        """Read the object at the cursor. The caller reads each key's value before it asks for the next key."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise self._fault(self._at, "expecting property name enclosed in double quotes")
            key = self.value()
            self._expect(":")
            yield key

    def salvaged(self, warnings: list[str]) -> Iterator[tuple[int, Any]]:
        """Read each line by itself, and yield its number with each whole object. Damage is noted in `warnings`."""
        while self.peek():
            line, text, self._at = self.line, self._text, len(self._text)
            if len(text) > limits.MAX_EVENT_BYTES and not self.ends_in_newline:
                warnings.append(f"line {line}: the line is {limits.past(limits.MAX_EVENT_BYTES)}; it was left out")
                while not self.ends_in_newline and self._read_on():
                    self._at = len(self._text)
                continue
            rows, is_whole = _objects_in(_BAD_BYTE.sub("\ufffd", text) if self._has_bad_bytes else text)
            if not is_whole:
                warnings.append(f"line {line}: {'a part of ' * bool(rows)}the line is damaged and was left out")
            elif self._has_bad_bytes:
                warnings.append(f"line {line}: bytes that are not UTF-8 were replaced")
            yield from ((line, row) for row in rows)

    def _members(self, opener: str, closer: str) -> Iterator[None]:
        self._expect(opener)
        if self.peek() != closer:
            yield
            while self.peek() == ",":
                self._at += 1
                if self.peek() == closer:
                    raise self._fault(self._at, "a trailing comma")
                yield
        self._expect(closer)

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._fault(self._at, f"expecting {mark!r}")
        self._at += 1

    def _read_on(self) -> bool:
        """Drop what has been read, and take at least a line more. Doubling what is held keeps the work linear."""
        held = self._text[self._at :]
        if (room := limits.MAX_EVENT_BYTES + 1 - len(held)) <= 0:
            raise InvalidInput(f"line {self.line}: the message is {limits.past(limits.MAX_EVENT_BYTES)}")
        first_line, lines, chars = self.line if held else self.next_line, [], 0
        while chars <= len(held) and chars < room and (line := self._stream.readline(room - chars)):
            lines.append(line)
            chars += len(line)
            self.ends_in_newline = line.endswith("\n")
            self.next_line += self.ends_in_newline
        if lines:
            self._text, self._at, self._first_line = held + "".join(lines), 0, first_line
            self._has_bad_bytes = not _is_unicode(self._text)
        return bool(lines)

    def _refuse_bad_bytes(self, end: int) -> None:
        if self._has_bad_bytes and (bad := _BAD_BYTE.search(self._text, self._at, end)):
            self._at = bad.start()
            raise InvalidInput(
                f"line {self.line}: byte {ord(bad[0]) & 0xFF:#04x} is not UTF-8; "
                "the file is binary, or must be saved again as UTF-8"
            )

    def _fault(self, at: int, cause: str) -> InvalidInput:
        self._refuse_bad_bytes(at + 1)
        return InvalidInput(self._explain(at, cause))

    def _explain(self, at: int, cause: str) -> str:
        text, first = self._text, self.line
        line, column = first + text.count("\n", self._at, at), at - text.rfind("\n", 0, at)
        if text.startswith(("]", "}"), at) and text[:at].rstrip().endswith(","):
            cause = "a trailing comma"
        cause = _STRAY.get(text[at : at + 1], cause.removesuffix(" at").removesuffix(" starting"))
        within = f", in the value that starts on line {first}" if first != line else ""
        return f"line {line}, column {column}: not valid JSON ({cause[0].lower()}{cause[1:]}){within}"


def _is_unicode(text: str) -> bool:
    """Encoding is several times faster than a search for a bad byte."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _objects_in(line: str) -> tuple[list[Any], bool]:
    """Return the whole objects on a line, and whether it holds nothing else."""
    rows = []
    with suppress(ValueError, RecursionError):
        while (line := line.strip(" \t\r\n\0\ufeff")).startswith("{"):
            row, end = _DECODER.raw_decode(line)
            rows.append(row)
            line = line[end:]
    # A host that starts again appends its next row to the torn one. Unlike the objects inside it, a row has a time.
    for start in islice(_ROW_START.finditer(line, 1), _MOST_TRIES):
        with suppress(ValueError, RecursionError):
            row, end = _DECODER.raw_decode(line, start.start())
            if end == len(line) and ("timestamp" in row or "time" in row):
                return [*rows, row], False
    return rows, not line
