"""Cutting text into search terms: stemmed words, the parts of identifiers, and grams of unspaced scripts.

The terms are part of the database's format: a change to them needs a migration that rebuilds the index.
"""

import re
import unicodedata
from itertools import filterfalse
from typing import Literal

from backscroll.recall import languages

# Scripts that join their words, or glue particles to them: Thai and its neighbours, kana, Han, Hangul.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U000323af"
)
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
# A table for UTF-8 that turns ASCII's punctuation into spaces. With `split`, it is several times as fast as a pattern.
_SPACED = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_BEYOND_ASCII = re.compile("[^\x00-\x7f][^A-Za-z0-9]*")
_WORD = re.compile(f"[{_UNSPACED}]+|(?:[^\\W_{_UNSPACED}]+|[{_MARKS}])+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_RUN_OF_MARKS = re.compile(r"((?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64})")  # or of symbols, which are not harmed
_ACCENTS = dict.fromkeys([*range(0x300, 0x370), *range(0x591, 0x5C8), *range(0x64B, 0x660)], "")
_ACCENTS |= {ord(letter): plain for letter, plain in zip("øłđıæœ", ("o", "l", "d", "i", "ae", "oe"), strict=True)}
_LONGEST_TERM = 48
_STEM_MARK = "·"  # keeps the stems of other languages apart from English words that are spelt alike
_CACHED_WORDS = 60_000


def is_unspaced(text: str) -> bool:
    return bool(_IS_UNSPACED.match(text))


def plain(text: str) -> str:
    """The text without case or accents."""
    if text.isascii():
        return text.lower()
    return _normalised("NFC", _normalised("NFKD", text).casefold().translate(_ACCENTS))


def words(text: str) -> list[str]:
    if not text.isascii():
        text = _BEYOND_ASCII.sub(_words_apart, _normalised("NFKC", text))
    return text.encode().translate(_SPACED).decode().split()


def _words_apart(stretch: re.Match[str]) -> str:
    """Put spaces between a stretch's words. The added letters show whether its ends join the words around it."""
    return " ".join(_WORD.findall(f"a{stretch[0]}a"))[1:-1]


def _normalised(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """Python sorts a run of combining marks in quadratic time, so a long one is taken in pieces."""
    if unicodedata.is_normalized(form, text):
        return text
    return "".join(unicodedata.normalize(form, piece) for piece in _RUN_OF_MARKS.split(text))


def parts(word: str) -> list[str]:
    return [word] if word.islower() or len(word) > 4 * _LONGEST_TERM else _HUMP.split(word)


def term(word: str) -> str:
    word = plain(word)[:_LONGEST_TERM]
    return languages.stem(word, "english") if word.isalpha() and word.isascii() else word


def stem_term(stem: str) -> str:
    """The term for a stem that `languages` gave."""
    return _STEM_MARK + plain(stem)


def grams(run: str) -> list[str]:
    """Every pair of characters, then the last alone: so each character starts a term."""
    return [run[at : at + 2] for at in range(len(run))]


class _Terms(dict[str, str]):
    """Each word's terms, remembered: most words have been seen before."""

    def __missing__(self, word: str) -> str:
        if not word.isascii() and is_unspaced(word):
            return " ".join(grams(word))
        if len(word) > 4 and word.isascii() and not word.isalpha() and word == word.lower():
            return word[:_LONGEST_TERM]  # a hash or a number, which would only push the real words out
        if len(self) > _CACHED_WORDS:
            self.clear()
        terms = " ".join(map(term, parts(word)))
        if len(word) <= _LONGEST_TERM:
            self[word] = terms
        return terms


_terms = _Terms()


def cut(text: str) -> str:
    """The terms of a text, in order, between spaces."""
    found = words(text)
    distinct = set(found)
    # A camelCase name is also a term as a whole. It goes last, as other languages' stems do, not to break a phrase.
    wholes = [word for word in filterfalse(str.islower, distinct) if word.isascii() and " " in _terms[word]]
    is_ascii = text.isascii()
    if not is_ascii:
        distinct -= {word for word in filterfalse(str.isascii, distinct) if is_unspaced(word)}
    stems = languages.stems_in_text(distinct, is_ascii=is_ascii)
    return " ".join([*map(_terms.__getitem__, found), *map(term, sorted(wholes)), *map(stem_term, sorted(stems))])
