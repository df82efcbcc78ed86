"""The JSON values of a file, however they are laid out: one document, one a line, or pretty-printed."""

import codecs
import json
import re
from typing import Any, NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.encoding import TOO_DEEP

_DECODER = json.JSONDecoder()
_NEXT_VALUE = re.compile(r"[^ \t\r\n\ufeff]")  # joined files have a BOM each
_HALF_TOKEN = re.compile(r"[\w.+\\-]{0,12}")  # of a literal, a number or an escape
# What people leave in a file, by the character at which the parser stops.
_STRAY = {
    "`": "a Markdown code fence",
    **dict.fromkeys("/#", "a comment"),
    **dict.fromkeys("\r\n", "the line ends inside a string"),
}


class Parsed(NamedTuple):
    line: int
    value: Any


def parse_records(data: bytes, warnings: list[str]) -> list[Parsed]:
    """Parse all of `data`. A torn last record is left out, and noted in `warnings`."""
    text = _decode(data).rstrip(" \t\r\n")
    records: list[Parsed] = []
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if not (records and _is_torn(error, start)):
                raise InvalidInput(_explain(error, line)) from None
            warnings.append(f"line {line}: the last line is incomplete and was left out")
            break
        except RecursionError:
            raise InvalidInput(f"line {line}: {TOO_DEEP}") from None
        except ValueError:
            raise InvalidInput(f"line {line}: a number has too many digits") from None
        records.append(Parsed(line, value))
    return records


def _decode(data: bytes) -> str:
    try:
        # An incremental decoder holds back a last character that is only half written.
        return codecs.getincrementaldecoder("utf-8-sig")("surrogatepass").decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"line {line}: byte {error.object[error.start]:#04x} is not UTF-8; "
            "the file is binary, or must be saved again as UTF-8"
        ) from None


def _ran_out(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or bool(_HALF_TOKEN.fullmatch(error.doc, error.pos))


def _is_torn(error: json.JSONDecodeError, start: int) -> bool:
    """Whether the record is an object cut short by the end of the file, with no other after it."""
    return _ran_out(error) and error.doc[start] == "{" and error.doc.find("\n{", start) < 0


def _explain(error: json.JSONDecodeError, first_line: int) -> str:
    place = f"line {error.lineno}, column {error.colno}"
    if error.doc.startswith("\0", error.pos):
        return f"{place}: a NUL byte; the file is binary, or must be saved again as UTF-8"
    if error.pos == len(error.doc):
        cause = "the file ends too soon"
    elif error.doc[error.pos] in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        cause = "a trailing comma"
    elif error.doc[error.pos] in _STRAY:
        cause = _STRAY[error.doc[error.pos]]
    else:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
    within = f", in the value that starts on line {first_line}" if first_line != error.lineno else ""
    return f"{place}: not valid JSON ({cause[0].lower()}{cause[1:]}){within}"
