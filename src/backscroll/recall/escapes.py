r"""Reading text through its JSON escapes, however deeply nested: `\u4e2d` is 中, and `\\\"` is a quote."""

import re
from bisect import bisect_right
from typing import NamedTuple

_HEX = "[0-9a-fA-F]"
_CODE = rf"u(?:[dD][89abAB]{_HEX}{{2}}\\++u[dD][c-fC-F]{_HEX}{{2}}|{_HEX}{{4}})"
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_ONE_LAYER = re.compile(rf'\\({_CODE}|["\\/bfnrt])')
_CODES = re.compile(rf"\\(?<!\\\\)\\*+({_CODE})")
_SAFE = re.compile(rf'\\++({_CODE}|["/])?')
_ALL = re.compile(rf'\\++({_CODE}|["/nrt])?')
# A string where JSON or code would have one, perhaps cut short. One that starts as a Windows path is not escaped.
_STRING = re.compile(
    rf'((?:\A|[\[\]{{(:,=])\s*+")((?>(?:[^"\\\n]++|\\["\\/bfnrt]|\\u{_HEX}{{4}})*))("|\\?$)',
    re.MULTILINE,
)
_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\[^\\]")
_DEEPEST = 6


def meant(text: str) -> str:
    r"""For cutting into terms. `\n` is a line break only inside a string, since `C:\new` has none."""
    return _CODES.sub(_character, _strings_read(text, _DEEPEST)) if "\\" in text else text


def _strings_read(text: str, depth: int) -> str:
    def read(match: re.Match[str]) -> str:
        opening, body, closing = match.groups()
        if "\\" not in body or _WINDOWS_PATH.match(body):
            return match[0]
        return opening + _strings_read(_ONE_LAYER.sub(_character, body), depth - 1) + closing

    return _STRING.sub(read, text) if depth and "\\" in text else text


def _character(match: re.Match[str]) -> str:
    escape = match[1] or "\\"
    if escape[0] != "u":
        return _CONTROLS.get(escape, escape)
    return bytes.fromhex(escape.replace("\\", "").replace("u", "")).decode("utf-16-be", "replace")


class Unescaped(NamedTuple):
    """A text with one character for each escape, and the way back to its own offsets."""

    text: str
    ends: list[int]  # of each escape, in `text`
    source_ends: list[int]

    def source_offset(self, offset: int) -> int:
        before = bisect_right(self.ends, offset)
        return offset + (self.source_ends[before - 1] - self.ends[before - 1] if before else 0)


def unescaped(text: str, *, breaks: bool = False) -> Unescaped:
    r"""For comparing with a query that is read in the same way, so it needs no context and suits an excerpt.

    Any run of backslashes counts as one. With `breaks`, `\n`, `\r` and `\t` are read too.
    """
    ends: list[int] = []
    source_ends: list[int] = []

    def read(match: re.Match[str]) -> str:
        ends.append(match.start() + 1 - (source_ends[-1] - ends[-1] if ends else 0))
        source_ends.append(match.end())
        return _character(match)

    return Unescaped((_ALL if breaks else _SAFE).sub(read, text) if "\\" in text else text, ends, source_ends)
