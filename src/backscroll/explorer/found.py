"""A search's hits as a list, each saying how it matches and where to open it."""

import re
from collections.abc import Callable

from backscroll.explorer.marks import matches, pieces
from backscroll.explorer.rows import Json, event_line, node_line
from backscroll.explorer.seen import Seen
from backscroll.recall.query import Query
from backscroll.recall.search import Hit, Hits
from backscroll.recall.snippets import locate

_MOST_HITS = 100
_MOST_PHRASES = 4
_LEAD_CHARS = 40
_PHRASE = re.compile(r'"[^"]+"|“[^“”]+”|`[^`]+`')


def found(text: str, find: Callable[[str, int], Hits], seen_in: Callable[[str], Seen]) -> Json:
    query, hits = Query.parse(text), find(text, _MOST_HITS)
    absent = [
        phrase[1:-1]
        for phrase in _PHRASE.findall(text)[:_MOST_PHRASES]
        if not any(hit.exact for hit in hits) and not any(hit.exact for hit in find(phrase, 1))
    ]
    rows = [_hit_line(seen_in(hit.session), hit, query) for hit in hits if hit.snippet.strip()]
    rows.sort(key=lambda row: row["holds"] == "neighbour")
    return {"rows": rows, "absent": absent, "more": len(hits) == _MOST_HITS, "stoppedAt": hits.scan_stopped_at}


def _hit_line(seen: Seen, hit: Hit, query: Query) -> Json:
    store, snippet = seen.store, hit.snippet
    line = node_line(seen.mask, store.node(hit.node)) if hit.node else event_line(seen, store.event_row(hit.seq))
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
