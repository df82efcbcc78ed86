"""Where a query's matches stand in a text."""

import re

from backscroll.recall.query import Query
from backscroll.recall.snippets import flatten

_MOST_MARKS = 300


def marked(text: str, query: Query | None, start: int = 0, end: int | None = None) -> list[str]:
    """`text[start:end]` in pieces, of which every second is a match. Offsets would count otherwise in JavaScript."""
    end = len(text) if end is None else min(end, len(text))
    cuts = [start]
    if query and query.literal:
        margin = len(query.literal)  # a match may lie across the edge of a page
        left = max(0, start - margin)
        flat = flatten(text[left : end + margin])
        for match in re.finditer(_pattern(flat, query), flat):
            first, last = max(start, left + match.start()), min(end, left + match.end())
            if first < last and len(cuts) < 2 * _MOST_MARKS:
                cuts += first, last
    return [text[first:last] for first, last in zip(cuts, [*cuts[1:], end], strict=True)]


def _pattern(flat: str, query: Query) -> str:
    """The query itself if it is there, or else its words, whose needles are only their stems."""
    literal = flatten(query.literal)
    if literal in flat or not query.needles:
        return re.escape(literal)
    return f"(?:{'|'.join(map(re.escape, sorted(query.needles, key=len, reverse=True)))})[a-z]{{0,5}}"
