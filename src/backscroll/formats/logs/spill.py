"""Tool output that DSH cut before logging it, read back from the file that its notice names.

A tool can print such a notice too. So a file is taken only if it holds the very text that the log shows.
"""

import re
from bisect import bisect_left
from collections import deque
from pathlib import Path

from backscroll.history.events import Content, Kind
from backscroll.limits import MAX_EVENT_BYTES

_MIDDLE_CUT = re.compile(
    r"\n\n\(Omitted (\d+) bytes\. Full formatted result stored at: (?>(.+?)\. Use read )[^\n]*\)\Z"
)
_GAP = re.compile(r"\n\n\[\.\.\.\]\n\n")
_START_CUT = re.compile(r"\n\[output truncated; full output: (.+)\]")  # by the shell tool, before the other cut
_STDERR = "[stderr]\n"
_PROOF_CHARS = 100
_MOST_NOTICES = 16  # the host writes two at most, and each one tried costs a read of a file


def unspilled(content: Content) -> Content | None:
    """The content with its result whole; or None if nothing was cut, or the file is gone."""
    parts = tuple(
        part._replace(text=_with_starts(_with_middle(part.text))) if part.kind is Kind.RESULT else part
        for part in content.parts
    )
    return content._replace(parts=parts) if parts != content.parts else None


def _with_middle(text: str) -> str:
    notice = _MIDDLE_CUT.search(text, max(0, len(text) - 2000))
    if not notice or len(shown := text[: notice.start()]) < _PROOF_CHARS:
        return text
    whole = _read(notice[2])
    # The output may hold gaps of its own. If any gap fits, the last one with a true head does.
    gaps = list(_GAP.finditer(shown))
    true_heads = bisect_left(gaps, True, key=lambda gap: not whole.startswith(shown[: gap.start()]))
    if not true_heads:
        return text
    gap = gaps[true_heads - 1]
    head, tail = shown[: gap.start()], shown[gap.end() :]
    size = len((head + tail).encode(errors="replace")) + int(notice[1])
    return whole if whole.endswith(tail) and len(whole.encode()) == size else text


def _with_starts(text: str) -> str:
    """Standard output and standard error are each cut by themselves."""
    pieces, at = [], 0
    for notice in deque(_START_CUT.finditer(text), _MOST_NOTICES):
        before = text[at : notice.start()]
        tail = before.rpartition(_STDERR)[2].lstrip("\ufffd")
        if len(tail) >= _PROOF_CHARS and (whole := _read(notice[1])).endswith(tail):
            pieces += [before.removesuffix(tail).rstrip("\ufffd"), whole]
            at = notice.end()
    return "".join([*pieces, text[at:]])


def _read(name: str) -> str:
    try:
        path = Path(name)
        is_fit = path.is_absolute() and path.is_file() and path.stat().st_size <= MAX_EVENT_BYTES
        return path.read_bytes().decode(errors="replace") if is_fit else ""
    except (OSError, ValueError):
        return ""
