"""A JSON document that is too large to parse whole, read one message at a time."""

import codecs
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats.reader.lines import too_large
from backscroll.formats.reader.records import more_text, ran_out

_DECODER = json.JSONDecoder()
_NEXT = re.compile(r"[^ \t\r\n]")
_NUMBER_GOES_ON = re.compile(r"[\d.eE+-]*")


class Items(NamedTuple):
    """In an outline, it stands for all the items of a list: that under `key`, or the document itself."""

    key: str | None


class LargeDocument:
    """It is read once, by `outline` or by `items`."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._texts = codecs.iterdecode(chunks, "utf-8-sig", "surrogatepass")
        self._text, self._at, self._line = "", 0, 1

    def outline(self, keys: Collection[str]) -> Any:
        """The document with `Items` in its lists, and only these of its fields. None if more follows it."""
        outline: Any = None
        if self._peek() == "[":
            outline = self._outlined(None)
        elif self._peek() == "{":
            fields = ((key, self._outlined(key)) for key in self._keys())
            outline = {key: value for key, value in fields if key in keys}
        return None if self._peek() else outline

    def items(self, wanted: Items) -> Iterator[Any]:
        if wanted.key is not None:
            for key in self._keys():
                if key == wanted.key and self._peek() == "[":
                    break
                self._outlined(key)
        return self._items()

    def _outlined(self, key: str | None) -> Any:
        if self._peek() != "[":
            return self._value()
        return [Items(key)] if sum(1 for _ in self._items()) else []

    def _items(self) -> Iterator[Any]:
        return (self._value() for _ in self._members("[", "]"))

    def _keys(self) -> Iterator[str]:
        """The caller reads each key's value before it asks for the next key."""
        for _ in self._members("{", "}"):
            if not isinstance(key := self._value(), str):
                raise InvalidInput(f"{self._place()}: not valid JSON (a key must be a string)")
            self._expect(":")
            yield key

    def _members(self, opener: str, closer: str) -> Iterator[None]:
        self._expect(opener)
        if self._peek() != closer:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closer)

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if ran_out(error) and self._read_on():
                    continue
                self._at = min(error.pos, len(self._text))
                raise InvalidInput(f"{self._place()}: not valid JSON ({error.msg.removesuffix(' at')})") from None
            except ValueError:
                raise InvalidInput(f"{self._place()}: a number has too many digits") from None
            if not (isinstance(value, int | float) and _NUMBER_GOES_ON.fullmatch(self._text, end) and self._read_on()):
                self._at = end
                return value

    def _expect(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            cause = f"expected {mark!r}" if found else "the file ends too soon"
            raise InvalidInput(f"{self._place()}: not valid JSON ({cause})")
        self._at += 1

    def _peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while not (found := _NEXT.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_on():
                return ""
        self._at = found.start()
        return found[0]

    def _read_on(self) -> bool:
        if (held := len(self._text) - self._at) > limits.MAX_EVENT_BYTES:
            raise too_large(self._place(), "message")
        try:
            more = more_text(self._texts, held)
        except UnicodeDecodeError:
            raise InvalidInput(f"after {self._place()}: the file is not UTF-8") from None
        if more:
            self._line += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _place(self) -> str:
        line = self._line + self._text.count("\n", 0, self._at)
        return f"line {line}"
