"""Knowing a host's notice by its shape, under a tag that we have never seen."""

import re
from collections.abc import Iterator, Sequence

from backscroll.history.events import Kind, Part

_OPENER = re.compile(r"(?<!\s)\s*+<([A-Za-z][\w-]{0,60}+)(?:\s[^<>]{0,500}+)?>")
_PLAIN_ELEMENT = re.compile(r"^<([A-Za-z][\w-]{0,60}+)(?: [^<>]{0,500}+)?>[^<]*+</\1>$", re.MULTILINE)
_NOTICE_TAG = re.compile(r"^ide[-_]|[-_](?:reminder|notification|notice|caveat|hook|warning|details|metadata)$", re.I)
# People and hosts put the user's own request in these.
_REQUEST_TAG = re.compile(
    r"(?:(?:user|human|my)[-_]?)?(?:task|request|query|question|prompt|message|input|instructions?|feedback|answer"
    r"|goal|rules|issue|problem)(?:[-_](?:description|statement))?|user|human"
    r"|html|body|div|span|p|a|ul|ol|table|form|svg|script|style|template|section|button|pre|code",
    re.IGNORECASE,
)


def mark_notices(parts: Sequence[Part]) -> tuple[Part, ...]:
    """A message that is only elements is a host's. Beside a request, only what looks like no pasted markup is."""
    texts = [part.text for part in parts if part.kind is Kind.TEXT and part.text.strip()]
    if all(map(_is_only_notices, texts)):
        return tuple(p._replace(kind=Kind.REMINDER) if p.kind is Kind.TEXT and p.text.strip() else p for p in parts)
    return tuple(piece for part in parts for piece in _beside_request(part))


def _is_only_notices(text: str) -> bool:
    position, end = 0, len(text.rstrip())
    while position < end:
        opener = _OPENER.match(text, position)
        if not opener or _REQUEST_TAG.fullmatch(opener[1]):
            return False
        if (close := text.find(f"</{opener[1]}>", opener.end())) < 0:
            return False
        position = close + len(f"</{opener[1]}>")
    return True


def _beside_request(part: Part) -> Iterator[Part]:
    text, done, length = part.text, 0, len(part.text.strip())

    def piece(kind: Kind, end: int) -> Part:
        return part._replace(kind=kind, text=text[done:end], continues=part.continues or done > 0)

    if part.kind is Kind.TEXT and "</" in text and "```" not in text:
        for found in _PLAIN_ELEMENT.finditer(text):
            tag = found[1]
            fills_block = len(found[0]) == length and ("-" in tag or "_" in tag)
            if _NOTICE_TAG.search(tag) or (fills_block and not _REQUEST_TAG.fullmatch(tag)):
                if done < found.start():
                    yield piece(Kind.TEXT, found.start())
                    done = found.start()
                yield piece(Kind.REMINDER, found.end())
                done = found.end()
    if done < len(text) or not done:
        yield piece(part.kind, len(text))
