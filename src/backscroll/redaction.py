"""Masking credentials. A mask is as long as what it hides, so offsets into the text still hold."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from backscroll.errors import InvalidInput

Span = tuple[int, int]

_MASK = "[redacted]"
_WINDOW, _OVERLAP = 2000, 400  # some of the detector's patterns are quadratic on a long line
_TOKEN_END = re.compile(r"(?:[\w+/=]|-(?!----END))*+")  # short of a private key's last line
# The detector finds only a key's first line.
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:[A-Za-z0-9+/=\s]|\\[nr]){40,})")
# What it has no pattern for: model providers' keys, bearer tokens, and any password in a URL.
_MORE = (
    r"(?:(?<![A-Za-z0-9_])|(?<=\\[nrt]))(?:sk-[\w-]{20,}|github_pat_\w{20,}|Bearer ([\w.~+/-]{16,}=*))",
    r"://[^\s/:@]*:([^\s/]+)@",
)
# The detector's way to write an assignment is cubic in a run of spaces. The second matches the same text.
_SLOW_ASSIGNMENT, _QUICK_ASSIGNMENT = "(?: *)(?:=|:|:=|=>| +|::)(?: *)", " *+(?:=|:|:=|=>|::|(?<= )) *+"

_GRAM, _SHORTEST_PART, _SHORTEST_WORD = 4, 6, 10
_PLAIN_WORDS = re.compile(r"[A-Z]?[a-z_. ]*")
_BEFORE_CUT, _AFTER_CUT = ("…", "\n["), ("…", "]\n")  # what an excerpt or a fold puts where it cuts


@cache
def patterns() -> list[re.Pattern[str]]:
    try:
        from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
        from detect_secrets.plugins.keyword import DENYLIST
    except ImportError:
        raise InvalidInput('redact needs its extra: in the clone, run pip install ".[redact]"') from None
    detectors: Iterable[type] = get_mapping_from_secret_type_to_class().values()
    known = [
        re.compile(pattern.pattern.replace(_SLOW_ASSIGNMENT, _QUICK_ASSIGNMENT), pattern.flags)
        for detector in detectors
        if detector.__name__ not in ("IPPublicDetector", "PrivateKeyDetector")
        for pattern in getattr(detector, "denylist", ())
    ]
    # Its own assignment patterns run to the end of the line, and know neither JSON escapes nor Chinese.
    names = "|".join([*DENYLIST, "(?:access|auth|api|bot)_?token", "密码", "密钥"])
    value = r"""(?:\\?["'`]([^"'`\n\\]{4,})|([!#-&(-+\--:<-\[\]-_a-~]{6,}))"""
    assignment = re.compile(rf"""(?:{names})\w{{0,20}}\\?["']?(?: *[:=：是] *| is (?=\S*\d)){value}""", re.IGNORECASE)
    return [*known, assignment, *map(re.compile, _MORE)]


def redact(text: str) -> str:
    return _masked(text, secret_spans(text))


class KnownSecrets:
    """Masks these secrets wherever they stand, whole or in part."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._whole = set(secrets)
        self._grams = {secret[at : at + _GRAM] for secret in self._whole for at in range(len(secret) - _GRAM + 1)}

    def mask(self, text: str) -> str:
        return _masked(text, (span for span in self._shared(text) if self._is_telling(text, *span)))

    def _shared(self, text: str) -> list[Span]:
        spans: list[Span] = []
        for at in range(len(text) if self._grams else 0):
            if text[at : at + _GRAM] in self._grams:
                start = spans.pop()[0] if spans and at < spans[-1][1] else at
                spans.append((start, at + _GRAM))
        return spans

    def _is_telling(self, text: str, start: int, end: int) -> bool:
        """Ordinary code can pass for a secret, so a plain word is left alone, unless a cut made it."""
        if text.startswith(_BEFORE_CUT, end) or text.endswith(_AFTER_CUT, 0, start):
            return True
        part = text[start:end]
        if _PLAIN_WORDS.fullmatch(part):
            return len(part) >= _SHORTEST_WORD and part in self._whole
        return len(part) >= _SHORTEST_PART


def _masked(text: str, spans: Iterable[Span]) -> str:
    """The spans must be in order, and apart."""
    pieces, at = [], 0
    for start, end in spans:
        pieces += [text[at:start], (_MASK if end - start >= len(_MASK) else "").ljust(end - start, "*")]
        at = end
    return "".join([*pieces, text[at:]])


def secret_spans(text: str) -> Iterator[Span]:
    """In order, and apart. Each runs to the end of its token, since a pattern may match only the start of a key."""
    at = 0
    for start, end in sorted(_matches(text)):
        if end > at:
            rest = _TOKEN_END.match(text, end)
            assert rest
            yield max(start, at), rest.end()
            at = rest.end()


def _matches(text: str) -> Iterator[Span]:
    yield from (match.span(1) for match in _PRIVATE_KEY.finditer(text))
    for window in range(0, len(text), _WINDOW - _OVERLAP):
        for pattern in patterns():
            for match in pattern.finditer(text, window, window + _WINDOW):
                # A group after the start is the value of an assignment; one at the start is only a key's prefix.
                group = match.lastindex if match.lastindex and match.start(match.lastindex) > match.start() else 0
                yield match.span(group)
