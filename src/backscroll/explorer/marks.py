"""Where a query's matches stand in a text."""

import re
from bisect import bisect_right
from itertools import islice

from backscroll.errors import InvalidInput
from backscroll.explorer.arguments import number, string
from backscroll.explorer.rows import Json
from backscroll.recall import snippets
from backscroll.recall.expand import PAGE_CHARS
from backscroll.recall.query import Query
from backscroll.recall.snippets import Stretch, locate

_MOST_MARKS = 100_000
_ENDING = re.compile("[a-z]{0,5}")


def matches(text: str, query: Query) -> list[Stretch]:
    """Of the query itself if it is there, or else of its words, each to its end. None overlaps another."""
    if not query.literal:
        return []
    if whole := list(islice(snippets.verbatim(text, query), _MOST_MARKS)):
        return whole
    marks: list[Stretch] = []
    for start, end in snippets.matches(text, query)[:_MOST_MARKS]:
        end = ending.end() if (ending := _ENDING.match(text, end)) else end
        if marks and start < marks[-1][1]:
            marks[-1] = marks[-1][0], max(end, marks[-1][1])
        else:
            marks.append((start, end))
    return marks


def pieces(text: str, marks: list[Stretch], start: int, end: int) -> list[str]:
    """`text[start:end]` in pieces, of which every second is a match. Offsets would count otherwise in JavaScript."""
    inner = [max(start, min(end, cut)) for mark in marks if mark[0] < end and mark[1] > start for cut in mark]
    return [text[first:last] for first, last in zip([start, *inner], [*inner, end], strict=True)]


def text_page(text: str, request: Json) -> Json:
    """The page that holds the match numbered `match`, or the character `at`, or else the best match of `query`."""
    query = Query.parse(string(request, "query", ""))
    marks = matches(text, query)
    if marks and "match" in request:
        at = marks[min(number(request, "match"), len(marks) - 1)][0]
    else:
        at = number(request, "at", locate(text, query)[0] if marks else 0)
    if at > len(text):
        raise InvalidInput(f"`at` is outside the text, which has {len(text):,} characters")
    offset, ends = at - at % PAGE_CHARS, [end for _, end in marks]
    return {
        "pieces": pieces(text, marks, offset, offset + PAGE_CHARS),
        "offset": offset,
        "size": PAGE_CHARS,
        "total": len(text),
        "matches": len(marks),
        "match": min(bisect_right(ends, at), len(marks) - 1),
        "earlier": bisect_right(ends, offset),  # matches on the pages before
    }
