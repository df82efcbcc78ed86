"""Shows what a search found: its hits as a list, and the matches in a text."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import islice

from backscroll.errors import InvalidInput
from backscroll.explorer.rows import Json, event_line, node_line, number, string
from backscroll.explorer.seen import Seen
from backscroll.limits import SEQ_LIMIT
from backscroll.recall import snippets
from backscroll.recall.expand import PAGE_CHARS
from backscroll.recall.query import Query
from backscroll.recall.search import Hit, Hits
from backscroll.recall.snippets import Stretch, locate

_MOST_HITS = 100
_MOST_PHRASES = 4
_LEAD_CHARS = 40
_PHRASE = re.compile(r'"[^"]+"|“[^“”]+”|`[^`]+`')
_MOST_MARKS = 100_000
_SEQ = re.compile(r"[#＃](\d[\d,]{0,10})")
_ENDING = re.compile("[a-z]{0,5}")


def found(text: str, find: Callable[[str, int], Hits], seen_in: Callable[[str], Seen]) -> Json:
    query, hits = Query.parse(text), find(text, _MOST_HITS)
    absent = [
        phrase[1:-1]
        for phrase in _PHRASE.findall(text)[:_MOST_PHRASES]
        if not any(hit.exact for hit in hits) and not any(hit.exact for hit in find(phrase, 1))
    ]
    rows = [_hit_line(seen_in(hit.session), hit, query) for hit in hits if hit.snippet.strip()]
    rows.sort(key=lambda row: row["holds"] == "neighbour")
    more = len(hits) == _MOST_HITS
    return {"query": text, "rows": rows, "absent": absent, "more": more, "stoppedAt": hits.scan_stopped_at}


def event_named(seen: Seen, text: str) -> Json | None:
    """The event that a query such as `#25000` names. A host's log has gaps in its seqs, so it may be the nearest."""
    if not (named := _SEQ.fullmatch(text)):
        return None
    events, seq = seen.store.events, int(named[1].replace(",", ""))
    within = min(seq, SEQ_LIMIT - 1)
    around = [*islice(events.between(within), 1), *islice(events.between(last=within, newest_first=True), 1)]
    nearest = min(around, key=lambda row: abs(row.seq - seq), default=None)
    return nearest and {"asked": seq, "line": event_line(seen, nearest)}


def _hit_line(seen: Seen, hit: Hit, query: Query) -> Json:
    store, snippet = seen.store, hit.snippet
    line = node_line(seen.reading.node(hit.node)) if hit.node else event_line(seen, store.event_row(hit.seq))
    marks, at = matches(snippet, query), locate(snippet, query)[0]
    # A list shows only the start of a snippet, so the match is moved there.
    start = max(0, at - _LEAD_CHARS)
    lead, *rest = pieces(snippet, marks, start, len(snippet))
    is_cut = hit.offset > 0 and snippet.startswith("…")
    return {
        **line,
        "session": hit.session,
        "pieces": ["…" * bool(start) + lead, *rest],
        "start": hit.offset + max(0, at - is_cut),
        "holds": "whole" if hit.exact else "words" if marks else "neighbour" if hit.neighbour else "related",
    }


def matches(text: str, query: Query) -> list[Stretch]:
    """Find the query in a text, or if it is not there its words, each to its end. No match overlaps another."""
    if not query.literal:
        return []
    for find in (snippets.verbatim, snippets.as_path):
        if whole := list(islice(find(text, query), _MOST_MARKS)):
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
