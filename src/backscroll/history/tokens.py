"""Measuring text by its scripts: a conservative token estimate with no tokenizer, and the text's language.

A BPE tokenizer spends about one token per word, more on long and mixed-case ones, and a fixed
share of a token on each character of other scripts. So the estimate sorts UTF-8 bytes into classes
and counts classes and their boundaries, which runs at C speed.
"""

import json
import math
import re
from typing import Any

from backscroll.history.events import Content, Kind

MESSAGE_TOKENS = 5  # role and separators
CALL_TOKENS = 12  # the id and framing of a call or a result
_SHORT_NAME_CHARS = 16  # so much of a tool's name is within CALL_TOKENS
OPAQUE_BYTES_PER_TOKEN = 6  # encrypted reasoning is billed as the text that it hides

_SCRIPTS = {
    "Japanese": re.compile("[\u3040-\u30ff]"),
    "Korean": re.compile("[\uac00-\ud7af]"),
    "Chinese": re.compile("[\u4e00-\u9fff]"),
}
_OTHER_WORD = re.compile(r"[A-Za-z\u00c0-\u06ff]+")


def _classes(default: bytes, **members: bytes | range) -> bytes:
    table = bytearray(default * 256)
    for name, values in members.items():
        for value in values:
            table[value] = ord(name)
    return bytes(table)


_CLASS = _classes(
    b"p",  # punctuation
    l=range(ord("a"), ord("z") + 1),
    u=range(ord("A"), ord("Z") + 1),
    d=b"0123456789",
    s=b" ",
    n=b"\n\r\t",
    c=range(0x80, 0xC0),  # continues a character
    a=range(0xC0, 0xCE),  # accented Latin
    r=range(0xCE, 0xE0),  # Greek, Cyrillic, Hebrew, Arabic
    i=b"\xe0\xe1",  # Indic scripts, Thai, Vietnamese
    y=b"\xe2\xee\xef",  # symbols and full-width forms
    k=b"\xe3",  # kana and CJK punctuation
    h=range(0xE4, 0xEA),  # Han
    g=range(0xEA, 0xEE),  # Hangul
    e=range(0xF0, 0x100),  # emoji and rare Han
)
_ASCII_COSTS = {
    b"l": 0.095,
    b"u": 0.25,
    b"d": 0.36,
    b"p": 0.6,
    b"s": 0.03,
    b"n": 0.7,
    b"sl": 0.72,
    b"su": 0.6,
    b"pl": 0.7,
    b"pu": 0.6,
    b"nl": 0.7,
    b"lu": 1.1,
    b"sd": 1.6,
    b"pd": 1.0,
    b"nd": 0.8,
    b"ld": 1.0,
    b"dl": 0.9,
    b"ud": 1.0,
    b"du": 0.9,
    b"sp": 0.3,
}
_SCRIPT_COSTS = {b"a": 1.5, b"r": 0.5, b"i": 0.8, b"y": 1.0, b"k": 0.85, b"h": 0.65, b"g": 1.0, b"e": 3.0}
_RARE_HAN_COST = 1.1
_HAN = re.compile("[\u4e00-\u9fff]+")


def estimate(text: str) -> int:
    classes = text.encode(errors="replace").translate(_CLASS)
    total = sum(classes.count(pattern) * cost for pattern, cost in _ASCII_COSTS.items())
    if not text.isascii():
        total += sum(classes.count(pattern) * cost for pattern, cost in _SCRIPT_COSTS.items())
        total += _RARE_HAN_COST * _rare_han(text)
    # No tokenizer keeps whole the very long words of DNA, minified code or gibberish.
    total += 3.5 * classes.count(b"l" * 12)
    # Small vocabularies, and hosts that count for themselves, need at least this much for plain prose.
    return math.ceil(max(total, len(text) / 4))


def _rare_han(text: str) -> int:
    """Han characters outside everyday simplified Chinese, which vocabularies seldom merge."""
    han = "".join(_HAN.findall(text))
    return len(han) - len(han.encode("gb2312", errors="ignore")) // 2


def estimate_content(content: Content) -> int:
    total = MESSAGE_TOKENS + content.unread_tokens
    for part in content.parts:
        total += estimate(part.text)
        if part.kind is Kind.MEDIA:
            total += part.media.tokens
        elif part.kind is Kind.REASONING:
            total += part.size // OPAQUE_BYTES_PER_TOKEN
        elif part.kind in (Kind.CALL, Kind.RESULT):
            total += CALL_TOKENS + max(0, len(part.tool) - _SHORT_NAME_CHARS) // 3
    return total


def estimate_json(value: Any) -> int:
    """Estimate what goes beside the messages: a system prompt in any shape, or tool definitions."""
    if not value:
        return 0
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return MESSAGE_TOKENS + estimate(text)


def head(text: str, tokens: int) -> str:
    """A start of `text` that is estimated at no more than `tokens`."""
    text = text[: max(0, tokens) * 4]
    while (cost := estimate(text)) > tokens and text:
        text = text[: int(len(text) * tokens / cost * 0.98)]
    return text


def language_of(text: str) -> str:
    """Name the language if it is Chinese, Japanese or Korean. It is "" for any that the script does not settle."""
    counts = {name: len(script.findall(text)) for name, script in _SCRIPTS.items()}
    total = sum(counts.values())
    # People mix in English code and paths, so half as many characters as words is enough.
    if total * 2 <= len(_OTHER_WORD.findall(text)):
        return ""
    return next(name for name, count in counts.items() if count > total / 5)
