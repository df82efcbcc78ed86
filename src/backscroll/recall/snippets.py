"""Finding the best stretch of a hit."""

from backscroll.recall import terms
from backscroll.recall.query import Query

SNIPPET_CHARS = 480
_MATCHES_PER_NEEDLE = 40


class _Plain(dict[int, str]):
    """Like `terms.plain`, but one character for one, so that offsets hold."""

    def __missing__(self, code: int) -> str:
        self[code] = terms.plain(chr(code))[:1] or chr(code)
        return self[code]


_PLAIN = _Plain()


def flatten(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_PLAIN)


def locate(text: str, query: Query) -> tuple[int, int]:
    """Where the query itself stands in the text; or else the stretch that holds most of its words."""
    at = text.find(query.literal)
    if at < 0:
        text = flatten(text)
        at = text.find(flatten(query.literal))
    if at >= 0:
        return at, at + len(query.literal)
    found = {needle: starts for needle in query.needles if (starts := occurrences(text, needle))}
    matches = sorted((start, needle) for needle, starts in found.items() for start in starts)
    best, best_score = (0, 0), 0.0
    for first, (start, _) in enumerate(matches):
        near = [match for match in matches[first : first + 60] if match[0] < start + SNIPPET_CHARS * 2 // 3]
        score = sum(1 + 1 / len(found[needle]) for needle in {needle for _, needle in near})
        if score > best_score:
            best, best_score = (start, near[-1][0] + len(near[-1][1])), score
    return best


def occurrences(flat: str, needle: str) -> list[int]:
    starts: list[int] = []
    at = flat.find(needle)
    while at >= 0 and len(starts) < _MATCHES_PER_NEEDLE:
        starts.append(at)
        at = flat.find(needle, at + max(1, len(needle)))
    return starts


def snippet(text: str, query: Query) -> tuple[str, int]:
    """A stretch centred on the match, and its offset."""
    if len(text) <= SNIPPET_CHARS:
        return text, 0
    first, last = locate(text, query)
    start = max(0, min(first, (first + last - SNIPPET_CHARS) // 2, len(text) - SNIPPET_CHARS))
    end = start + SNIPPET_CHARS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text)), start
