"""What we write in the user role, and how it is known when it comes back as a message."""

import re
from collections.abc import Iterator

from backscroll.history.events import Content, Kind
from backscroll.history.fold import pointer
from backscroll.history.quoting import tagged

QUOTED_RESULT = "[Result of an earlier tool call]"
NEW_TURN = "[Your earlier reasoning is not shown. Carry on with the task.]"
STILL_LOADED = "[Earlier searches for tools are repeated here, so that those tools stay loaded.]"
# These two are written in the assistant's role.
ACKNOWLEDGEMENT = "[Read and noted.]"
NO_THINKING = "[Reasoning not shown.]"

_STRAY_RESULT = "[A tool result with no call; "
_DSH_PREAMBLE = r"This is an automatically generated checkpoint [^<]{0,500}"
# The tag alone may be the user asking about it. Our closing tags are escaped inside, so the first one ends it.
_CHECKPOINT = r"<backscroll-checkpoint>\s[^<]{0,240}<summary>.*?(?:</backscroll-checkpoint>|\Z)"
_PINS = r"<backscroll-pins>\n[^<]{0,200}<pinned .*?(?:</backscroll-pins>|\Z)"
_OWN_TEXT = re.compile(
    rf"(?:(?:{_DSH_PREAMBLE})?<compacted-summary>\s*+)?(?P<checkpoint>{_CHECKPOINT})(?:\s*+</compacted-summary>)?"
    rf"|{_DSH_PREAMBLE}<compacted-summary>.*?(?:</compacted-summary>|\Z)"
    rf"|{_PINS}"
    rf"|{re.escape(NEW_TURN)}|{re.escape(STILL_LOADED)}"
    rf"|{re.escape(_STRAY_RESULT)}[^\n]{{0,60}}\n(?>(?:<event seq=.*?(?:</event>|\Z))+)"
    rf"|{re.escape(QUOTED_RESULT)}(?>(?:\n>[^\n]*+)+)",
    re.DOTALL,
)


def quoted_result(text: str) -> str:
    """Quote a result that answers no call, for the view of an agent's log."""
    return "\n> ".join([QUOTED_RESULT, *text.split("\n")])


def stray_result(content: Content, seq: int) -> str:
    """Quote an event whose result answers no call, for the view of a stored session."""
    quotes = (tagged("event", passage.text, seq=seq, origin=passage.origin) for passage in content.passages)
    return stray_heading(seq) + "".join(quotes)


def stray_heading(seq: int) -> str:
    return f"{_STRAY_RESULT}{pointer(seq)}\n"


def own_spans(text: str) -> Iterator[tuple[int, int, Kind]]:
    """Where the text holds a checkpoint, with DSH's wrapper if it has one, or pins, a quoted result or a note."""
    for match in _OWN_TEXT.finditer(text):
        yield match.start(), match.end(), Kind.CHECKPOINT if match["checkpoint"] else Kind.REMINDER


def is_pins(text: str) -> bool:
    """Whether the text is a view's pins, and nothing else."""
    match = re.match(_PINS, text := text.strip(), re.DOTALL)
    return match is not None and match.end() == len(text)


def bare_checkpoint(text: str) -> str:
    """The text of a checkpoint part, less a host's wrapper."""
    match = _OWN_TEXT.match(text)
    return (match and match["checkpoint"]) or text
