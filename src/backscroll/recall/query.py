"""What to look for, given what someone typed."""

import re
from dataclasses import dataclass
from typing import Self

from backscroll.errors import InvalidInput
from backscroll.history.quoting import well_formed
from backscroll.limits import MAX_QUERY_CHARS
from backscroll.recall import terms
from backscroll.recall.stop_words import STOP_WORDS
from backscroll.store.index import Phrase

_MOST_CLAUSES = 48
_QUOTED = re.compile(r'"([^"]+)"|“([^“”]+)”|`([^`]+)`')
_ASCII_RUN = re.compile(r"[!-~]+")
_APOSTROPHE = re.compile(r"\w'\w")


@dataclass(frozen=True)
class Query:
    literal: str  # as typed, less any quotes around the whole
    whole: Phrase | None
    phrases: list[Phrase]  # identifiers, paths and quoted stretches inside it
    words: list[Phrase]
    needles: list[str]  # what to look for in a hit's plain text

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_QUERY_CHARS:
            raise InvalidInput(f"the query is longer than the limit of {MAX_QUERY_CHARS:,} characters")
        literal = well_formed(text).strip()
        if quoted := _QUOTED.fullmatch(literal):
            literal = quoted[quoted.lastindex or 0]
        whole = phrase_of(literal)
        stretches = ["".join(groups) for groups in _QUOTED.findall(literal)]
        stretches += [name for name in _ASCII_RUN.findall(literal) if not _APOSTROPHE.search(name)]
        phrases = [p for stretch in stretches if (p := phrase_of(stretch)) and len(p.terms) > 1 and p != whole]
        pieces = [piece for word in terms.words(literal) for piece in _pieces(word)]
        telling = [piece for piece in pieces if piece.lower() not in STOP_WORDS] or pieces
        telling = list(dict.fromkeys(telling))[:_MOST_CLAUSES]
        words = [Phrase((_term(piece),), len(piece) == 1 and terms.is_unspaced(piece)) for piece in telling]
        needles = [_needle(piece) for piece in telling]
        return cls(literal, whole, list(dict.fromkeys(phrases))[:8], list(dict.fromkeys(words)), needles)

    @property
    def has_punctuation(self) -> bool:
        """Terms drop it, so that `a.b` and `a::b` tie until the text is read."""
        return not (self.literal.isalnum() and len(self.words) == 1)

    @property
    def is_one_name(self) -> bool:
        """A word, a path or an identifier, as opposed to a sentence."""
        return len(self.literal.split()) == 1 and (
            len(self.literal) <= 4 or not any(map(terms.is_unspaced, self.literal))
        )


def phrase_of(text: str) -> Phrase | None:
    words = terms.words(text)[: 2 * _MOST_CLAUSES]
    found = [term for word in words for term in _terms_in_order(word)]
    if not found:
        return None
    if not terms.is_unspaced(words[-1]):
        return Phrase(tuple(found[: 2 * _MOST_CLAUSES]))
    # In the text, the run may go on past the query's last character.
    return (
        Phrase(tuple(found), is_prefix=True) if len(words[-1]) == 1 else Phrase(tuple(found[:-1][: 2 * _MOST_CLAUSES]))
    )


def _terms_in_order(word: str) -> list[str]:
    return terms.grams(word) if terms.is_unspaced(word) else [terms.term(part) for part in terms.parts(word)]


def _pieces(word: str) -> list[str]:
    if terms.is_unspaced(word):
        return terms.grams(word)[:-1] or [word]
    parts = terms.parts(word)
    return parts if len(parts) == 1 else [*parts, word]


def _term(piece: str) -> str:
    return piece if terms.is_unspaced(piece) else terms.term(piece)


def _needle(piece: str) -> str:
    """What every form of a word starts with: "studies" has the stem "studi", and "study" does not hold it."""
    word, stem = terms.plain(piece), _term(piece)
    return stem if word.startswith(stem) and not (stem.endswith("i") and len(stem) > 3) else stem[:-1] or word
