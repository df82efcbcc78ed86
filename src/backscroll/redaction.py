"""Masking credentials. A mask is as long as what it hides, so offsets into the text still hold.

`mask_shapes` hides what can only be a credential, and needs no extra. `redact` also hides what may be one.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from backscroll.errors import InvalidInput

Span = tuple[int, int]

_MASK = "[redacted]"
# How providers' keys and tokens begin. The rest may be short, since an excerpt may have cut it.
_PREFIXES = (
    "sk-|[sr]k_(?:live|test)_|sk_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt|oas)-|xox[abeprs]-|xapp-|AIza|ya29[.]"
    "|GOCSPX-|hf_|gsk_|xai-|pplx-|r8_|nvapi-|tvly-|lsv2_|npm_|pypi-AgE|dckr_pat_|do[opr]_v1_|shp(?:at|ca|pa|ss)_|sbp_"
    "|sb_secret_|hv[sb][.]|lin_api_|ntn_|ATATT3|AGE-SECRET-KEY-"
)
_LOOKS_RANDOM = r"(?=[\w.~+/-]{0,80}?(?:\d|[a-z][A-Z][a-z]{0,3}[A-Z]))"  # as the words of a name do not
_NOT_A_BOUNDARY, _BASE64_LINE = "(?:(?!-----).)", "[A-Za-z0-9+/=]{20,}+"
_SECRET_NAME = r"(?:api|access|secret|private|account)[_-]?key|secret|pass(?:word|wd)|token"
_BARE_VALUE = r"[!#-&*+\--:=?-Z^_a-z~]"
# Letters and digits, or the two cases, take turns in it more quickly than in a name that code would put there.
_RANDOM_VALUE = (
    r"(?=[\w+/-]{0,60}?(?:\d[A-Za-z]++\d|[a-z][A-Z]++[a-z]{1,2}[A-Z]++[a-z]{1,2}[A-Z\d]))([\w+/%-]{12,}+=*+)(?![.(]\w)"
)
_AT_A_WORD = "|".join((
    rf"(?:{_PREFIXES}){_LOOKS_RANDOM}(?=[\w-]{{0,40}}?[A-Za-z0-9]{{10}})[\w-]{{12,}}+(?>(?:\.[\w-]{{12,}}+)*)",
    r"A[KS]IA[A-Z0-9]{16}|dapi[0-9a-f]{32}|SG\.[\w-]{20,30}\.[\w-]++|\d{8,10}:AA[\w-]{30,}+",
    r"eyJ[\w-]{10,400}+\.eyJ[\w.-]{10,}+",
    rf"(?i:Bearer|Authorization: Basic) {_LOOKS_RANDOM}([\w.~+/-]{{16,}}+=*+)",
    r"(?:aws_secret_access_key|AccountKey) ?= ?([A-Za-z0-9+/]{20,}+=*+)",
    r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,}+)",
))  # fmt: skip
_ESCAPES = r"(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?:\x1b|\\u001b)\[[\d;]{0,20}+[mK]"  # which end in a letter or a digit
# The secret part is the group that starts last.
_SHAPES = [
    re.compile(rf"(?:(?<![A-Za-z0-9])|{_ESCAPES})({_AT_A_WORD})", re.ASCII),
    # A line of a .env file, whatever its value, for the keys that have no prefix.
    re.compile(
        r"(?:(?:API|ACCESS|SECRET|PRIVATE)_KEY|SECRET|TOKEN|PASSWORD|_PASS)="
        rf"""(?:\\?"(?![$<{{%])([^\s"\\]{{8,}}+)|'(?![<{{%]|\$[{{A-Z_]++[}}'])([^\s'\\]{{8,}}+)"""
        rf"|(?![$<{{%]|\w+\()({_BARE_VALUE}{{8,}}+))"
    ),
    # Any other setting with such a name, if its value is random.
    re.compile(rf"""(?:(?i:{_SECRET_NAME})|_KEY(?:_BASE)?|[?&]sig)\\?["']? ?[=:] ?\\?["']?{_RANDOM_VALUE}""", re.ASCII),
    re.compile(r"[?&;](?i:password|pwd)=(?![$<{%])([^\s&;\"'\\]{4,}+)"),
    re.compile(
        r":\\?/\\?/[^\s/:@\"']{0,100}+:(?![$<{]|\d++\\?[/?])([^\s\"\\]{1,300}?(?=@[^@\s\"/]*+(?!@))|(?!\d*…)[^\s/]{1,300}(?=…))"
    ),
    re.compile(
        r"PRIVATE KEY(?: BLOCK)?-----([A-Za-z0-9+/=\s]{40,}+(?=-----END)"  # or with headers, escapes or line numbers:
        rf"|{_NOT_A_BOUNDARY}{{0,120}}?{_BASE64_LINE}"
        rf"(?>(?:{_NOT_A_BOUNDARY}{{0,40}}?{_BASE64_LINE})*)(?:(?>{_NOT_A_BOUNDARY}{{0,100}})(?=-----END))?)",
        re.DOTALL,
    ),
]
_WINDOW, _OVERLAP = 2000, 400  # some of the detector's patterns are quadratic on a long line
_TOKEN_END = re.compile(r"(?>(?:[\w+/=]++|-(?!----END))*)")  # short of a private key's last line
_ANY_LONG_TOKEN = r"(?:(?<![A-Za-z0-9_])|(?<=\\[nrt]))(?:sk-[\w-]{20,}|github_pat_\w{20,}|Bearer ([\w.~+/-]{16,}=*))"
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
    return [*known, assignment, re.compile(_ANY_LONG_TOKEN)]


def mask_shapes(text: str) -> str:
    return _masked(text, _apart(_shapes_in(text)))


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
    for start, end in _apart(_matches(text)):
        if end > at and (rest := _TOKEN_END.match(text, end)):
            yield max(start, at), rest.end()
            at = rest.end()


def _apart(spans: Iterable[Span]) -> Iterator[Span]:
    at = 0
    for start, end in sorted(spans):
        if end > at:
            yield max(start, at), end
            at = end


def _shapes_in(text: str) -> Iterator[Span]:
    matches = (match for shape in _SHAPES for match in shape.finditer(text))
    return (max(map(match.span, range(match.re.groups + 1))) for match in matches)


def _matches(text: str) -> Iterator[Span]:
    yield from _shapes_in(text)
    for window in range(0, len(text), _WINDOW - _OVERLAP):
        for pattern in patterns():
            for match in pattern.finditer(text, window, window + _WINDOW):
                # A group after the start is the value of an assignment; one at the start is only a key's prefix.
                group = match.lastindex if match.lastindex and match.start(match.lastindex) > match.start() else 0
                yield match.span(group)
