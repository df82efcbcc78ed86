"""What to look for, given what someone typed."""

import re
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple, Self

from backscroll.errors import InvalidInput
from backscroll.history.quoting import well_formed
from backscroll.limits import MAX_QUERY_CHARS
from backscroll.recall import languages, terms
from backscroll.recall.english import OTHER_FORMS, STOP_WORDS
from backscroll.recall.escapes import meant, unescaped
from backscroll.store.index import Phrase

_MOST_CLAUSES = 48
_PHRASE_WORDS = range(3, 6)
_SHORTEST_ROOT = 5
_QUOTED = re.compile(r'"([^"]+)"|“([^“”]+)”|`([^`]+)`')
_ASCII_RUN = re.compile(r"[!-~]+")
_APOSTROPHE = re.compile(r"\w'\w")


class Word(NamedTuple):
    """One of a query's telling words."""

    phrase: Phrase
    forms: list[str]  # the terms under which the index may hold its other forms
    root: str  # what its forms start with, if it is not English; empty if too little is left
    needles: list[str]  # what to look for in a hit's plain text: the first, or failing that the next


@dataclass(frozen=True)
class Query:
    literal: str  # as typed, less any quotes around the whole
    whole: Phrase | None
    phrases: list[Phrase]  # identifiers, paths and quoted stretches inside it
    telling: list[Word]
    is_quoted: bool = False  # then only that very text is an exact match
    unescaped: Phrase | None = None  # the whole, if it reads otherwise as a piece of a JSON string

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_QUERY_CHARS:
            raise InvalidInput(f"the query is longer than the limit of {MAX_QUERY_CHARS:,} characters")
        literal = well_formed(text).strip()
        if quoted := _QUOTED.fullmatch(literal):
            literal = quoted[quoted.lastindex or 0]
        read = meant(literal)
        whole, in_string = phrase_of(read), phrase_of(unescaped(literal, breaks=True).text)
        stretches = ["".join(groups) for groups in _QUOTED.findall(read)]
        stretches += [name for name in _ASCII_RUN.findall(read) if not _APOSTROPHE.search(name)]
        phrases = [p for stretch in stretches if (p := phrase_of(stretch)) and len(p.terms) > 1 and p != whole]
        pieces = [piece for word in terms.words(read) for piece in _pieces(word)]
        telling = [piece for piece in pieces if piece.lower() not in STOP_WORDS] or pieces
        telling = list(dict.fromkeys(telling))[:_MOST_CLAUSES]
        words = {word.phrase: word for word in map(_word, telling)}
        return cls(
            literal, whole, list(dict.fromkeys(phrases))[:8], list(words.values()),
            is_quoted=bool(quoted), unescaped=None if in_string == whole else in_string,
        )  # fmt: skip

    @property
    def words(self) -> list[Phrase]:
        return [word.phrase for word in self.telling]

    @property
    def needles(self) -> list[str]:
        """What the words start with in a hit's plain text. `snippets.matches` also finds their other forms."""
        return [word.needles[0] for word in self.telling]

    @property
    def pairs(self) -> list[str]:
        """Each two words in a row, if it looks like a phrase from memory: a few words, and no question."""
        words = self.literal.split()
        if len(words) not in _PHRASE_WORDS or self.literal.endswith(("?", "？")):
            return []
        return [" ".join(pair) for pair in pairwise(words) if not STOP_WORDS.issuperset(map(str.lower, pair))]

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


def _word(piece: str) -> Word:
    if terms.is_unspaced(piece):
        return Word(Phrase((piece,), len(piece) == 1), [], "", [piece])
    term, plain = terms.term(piece), terms.plain(piece)
    irregular, stems = OTHER_FORMS.get(term, []), languages.stems_of_word(piece)
    starts = {commonprefix([plain, terms.plain(stem)]) for stem in stems}  # noqa: RUF071 (words, not paths)
    starts = {start for start in starts if len(start) >= max(3, len(plain) // 2)}
    roots = [start for start in starts if max(_SHORTEST_ROOT, len(plain) - 3) <= len(start) < len(term)]
    needles = [_needle(plain, term), *irregular, *sorted(starts, key=len, reverse=True)]
    forms = [*irregular, *dict.fromkeys(map(terms.stem_term, stems))]
    return Word(Phrase((term,)), forms, min(roots, key=len, default=""), list(dict.fromkeys(needles)))


def _needle(word: str, stem: str) -> str:
    """What every form of a word starts with: "studies" has the stem "studi", and "study" does not hold it."""
    return stem if word.startswith(stem) and not (stem.endswith("i") and len(stem) > 3) else stem[:-1] or word
