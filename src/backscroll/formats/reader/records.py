"""The JSON values of a file, however they are laid out: one document, one a line, or pretty-printed."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats.encoding import TOO_DEEP
from backscroll.formats.reader.lines import too_large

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


def parse_records(blocks: Iterable[bytes], warnings: list[str]) -> Iterator[Parsed]:
    """Parse a file that comes in blocks of whole lines. A torn last record is left out, and noted in `warnings`."""
    texts = _decoded(blocks)
    line, is_first = 1, True
    for text in texts:
        start = end = 0
        while found := _NEXT_VALUE.search(text, end):
            line += text.count("\n", start, found.start())
            start = found.start()
            try:
                value, end = _DECODER.raw_decode(text, start)
            except json.JSONDecodeError as error:
                if ran_out(error) and len(text) - start > limits.MAX_EVENT_BYTES:
                    raise too_large(f"line {line}", "message") from None
                if ran_out(error) and (more := more_text(texts, len(text) - start)):
                    line_start = text.rfind("\n", 0, start) + 1
                    text = text[line_start:] + more
                    start = end = start - line_start
                    continue
                if is_first or not _is_torn(error, start):
                    raise InvalidInput(_explain(error, start, line)) from None
                warnings.append(f"line {line}: the last line is incomplete and was left out")
                return
            except RecursionError:
                raise InvalidInput(f"line {line}: {TOO_DEEP}") from None
            except ValueError:
                raise InvalidInput(f"line {line}: a number has too many digits") from None
            yield Parsed(line, value)
            is_first = False
        line += text.count("\n", start)


def _decoded(blocks: Iterable[bytes]) -> Iterator[str]:
    """Each block's text. White space at its end goes to the start of the next, so the file's own is dropped."""
    # An incremental decoder holds back a last character that is only half written.
    decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogatepass")
    line, space = 1, ""
    for block in blocks:
        try:
            text = decoder.decode(block)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InvalidInput(
                f"line {line}: byte {error.object[error.start]:#04x} is not UTF-8; "
                "the file is binary, or must be saved again as UTF-8"
            ) from None
        line += block.count(b"\n")
        if content := text.rstrip(" \t\r\n"):
            yield space + content
            space = ""
        space += text[len(content) :]
        if len(space) > limits.MAX_EVENT_BYTES:
            raise too_large(f"line {line}", "white space before it")


def more_text(texts: Iterator[str], held: int) -> str:
    """For a value that goes on past the `held` characters. Doubling them keeps the work linear, up to the limit."""
    taken = []
    chars = max(1, min(held, limits.MAX_EVENT_BYTES + 1 - held))
    while chars > 0 and (text := next(texts, "")):
        taken.append(text)
        chars -= len(text)
    return "".join(taken)


def ran_out(error: json.JSONDecodeError) -> bool:
    """Whether more text might mend the error."""
    return error.msg.startswith("Unterminated") or bool(_HALF_TOKEN.fullmatch(error.doc, error.pos))


def _is_torn(error: json.JSONDecodeError, start: int) -> bool:
    """Whether the record is an object cut short by the end of the file, with no other after it."""
    return ran_out(error) and error.doc[start] == "{" and error.doc.find("\n{", start) < 0


def _explain(error: json.JSONDecodeError, start: int, first_line: int) -> str:
    line = first_line + error.doc.count("\n", start, error.pos)
    place = f"line {line}, column {error.colno}"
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
    within = f", in the value that starts on line {first_line}" if first_line != line else ""
    return f"{place}: not valid JSON ({cause[0].lower()}{cause[1:]}){within}"
