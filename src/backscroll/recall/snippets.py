"""Finding the best stretch of a hit."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from backscroll.recall import terms
from backscroll.recall.escapes import unescaped
from backscroll.recall.query import Query

SNIPPET_CHARS = 480
_MATCHES_PER_NEEDLE = 40
_SEPARATORS = r"[\\/]++"

Stretch = tuple[int, int]  # offsets in the text as it is stored


class _Plain(dict[int, str]):
    """Like `terms.plain`, but one character for one, so that offsets hold."""

    def __missing__(self, code: int) -> str:
        self[code] = terms.plain(chr(code))[:1] or chr(code)
        return self[code]


_PLAIN = _Plain()


def flatten(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_PLAIN)


def verbatim(text: str, query: Query, *, same_case: bool = False) -> Iterator[Stretch]:
    """Where the query itself stands, whatever the escapes and the kind of white space in either."""
    if "\\u" not in text and _longest_word(query.literal) not in flatten(text):
        return  # as for nearly every event of a scan
    fold = str if same_case else flatten
    for breaks in (False, True) if "\\" in text or "\\" in query.literal else (False,):
        read, pieces = unescaped(text, breaks=breaks), fold(unescaped(query.literal, breaks=breaks).text).split()
        if pieces and pieces[0] in (flat := fold(read.text)):
            match = None
            for match in re.finditer(r"\s+".join(map(re.escape, pieces)), flat):
                yield read.source_offset(match.start()), read.source_offset(match.end())
            if match:
                return


@lru_cache(maxsize=1)
def _longest_word(literal: str) -> str:
    return max(re.split(r"\W", flatten(unescaped(literal, breaks=True).text)), key=len)


def as_path(text: str, query: Query) -> Iterator[Stretch]:
    """Where a query with slashes or backslashes stands with either kind, and whether or not one ends it."""
    if len(steps := list(filter(None, re.split(_SEPARATORS, flatten(query.literal))))) > 1:
        yield from (match.span() for match in re.finditer(_SEPARATORS.join(map(re.escape, steps)), flatten(text)))


def holds(text: str, query: Query, *, same_case: bool = False) -> bool:
    return any(verbatim(text, query, same_case=same_case))


def matches(text: str, query: Query) -> list[Stretch]:
    """In order: the query itself wherever it stands, or else the starts of its words."""
    return list(verbatim(text, query)) or sorted(at for found in _words_in(text, query, None) for at in found)


def locate(text: str, query: Query) -> Stretch:
    """Where the query itself stands in the text; or else the stretch that holds most of its words."""
    if (at := text.find(query.literal)) >= 0:
        return at, at + len(query.literal)
    if whole := next(verbatim(text, query), None) or next(as_path(text, query), None):
        return whole
    found = _words_in(text, query, _MATCHES_PER_NEEDLE)
    found += [list(islice(verbatim(text, replace(query, literal=pair)), _MATCHES_PER_NEEDLE)) for pair in query.pairs]
    places = sorted((start, end, word) for word, stretches in enumerate(found) for start, end in stretches)
    best, best_score = (0, 0), 0.0
    for first, (start, _, _) in enumerate(places):
        near = [place for place in places[first : first + 60] if place[0] < start + SNIPPET_CHARS * 2 // 3]
        score = sum(1 + 1 / len(found[word]) for word in {word for _, _, word in near})
        if score > best_score:
            best, best_score = (start, near[-1][1]), score
    return best


def _words_in(text: str, query: Query, most: int | None) -> list[list[Stretch]]:
    read = unescaped(text)
    flat = flatten(read.text)
    found = []
    for word in query.telling:
        own, *others = map(re.escape, word.needles)
        # Other forms can be short, so they count only at the start of a word, which may follow an escaped break.
        for pattern in (own, *(rf"{other}(?:(?<!\w{other})|(?<=\\[nt]{other}))" for other in others)):
            if places := list(islice(re.finditer(pattern, flat), most)):
                found.append([(read.source_offset(at.start()), read.source_offset(at.end())) for at in places])
                break
    return found


def snippet(text: str, query: Query) -> tuple[str, int]:
    """A stretch centred on the match, and its offset."""
    if len(text) <= SNIPPET_CHARS:
        return text, 0
    first, last = locate(text, query)
    start = max(0, min(first, (first + last - SNIPPET_CHARS) // 2, len(text) - SNIPPET_CHARS))
    return stretch(text, start), start


def stretch(text: str, start: int) -> str:
    end = start + SNIPPET_CHARS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
