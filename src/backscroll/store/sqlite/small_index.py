"""A small session's index: each entry's terms as they were given, which a search reads through."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from backscroll.limits import SEQ_LIMIT
from backscroll.store.connection import Connection
from backscroll.store.events import Events
from backscroll.store.index import Phrase, Scope, rarity
from backscroll.store.sessions import HAS_RETRACTIONS, Facts
from backscroll.store.sqlite import sieve

SIEVE = 2 * SEQ_LIMIT - 1  # the number under which the session's sieve lies among its entries
_K1, _B = 1.2, 0.75  # as in FTS5
_MOST_PADDING = 1.25


class Totals(NamedTuple):
    entries: int = 0
    terms: int = 0
    bytes: int = 0
    is_large: bool = False


class SmallIndex:
    """Its rows are in the heap `terms`."""

    def __init__(self, db: Connection, session: int, totals: Totals) -> None:
        self._db, self._session, self._base, self._totals = db, session, session << 32, totals
        self._ids = self._base, self._base + SIEVE - 1

    def add(self, number: int, terms: str) -> None:
        words = terms.encode().split()
        text = b" %b " % b" ".join(words)
        self._put(number, text, longest=int(len(text) * _MOST_PADDING))
        self._tally(1, len(words), len(text))
        if (old := self._sieve()) and not sieve.is_full(new := sieve.with_terms(old, set(words))):
            self._db.execute("UPDATE terms SET text = ? WHERE id = ?", (new, self._base + SIEVE))
        else:
            self._make_sieve()

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, newest: bool) -> dict[int, float]:
        if not self._may_hold(phrases):
            return {}
        scores = self._scores(phrases[0])
        for phrase in phrases[1:]:
            more = self._scores(phrase) if scores else {}
            scores = {number: score + more[number] for number, score in scores.items() if number in more}
        best = sorted(self._within(scope, scores), key=lambda n: (0 if newest else scores[n], n), reverse=True)
        return {number: scores[number] for number in best[:limit]}

    def count(self, phrase: Phrase | None) -> int:
        if phrase is None:
            return self._totals.entries
        return len(self._holders(phrase)) if self._may_hold([phrase]) else 0

    def numbers(self) -> set[int]:
        return {n for (n,) in self._db.execute("SELECT id - ?1 FROM terms WHERE id BETWEEN ?1 AND ?2", self._ids)}

    def entries(self) -> list[tuple[int, bytes]]:
        rows = self._db.execute("SELECT id - ?1, text FROM terms WHERE id BETWEEN ?1 AND ?2 ORDER BY id", self._ids)
        return [(number, text.rstrip(b"\0")) for number, text in rows]

    def erase(self, numbers: Iterable[int]) -> None:
        texts = dict(self.entries())
        for number in texts.keys() & numbers:
            self._db.execute("DELETE FROM terms WHERE id = ?", (self._base + number,))
            self._tally(-1, -_length(texts[number]), -len(texts[number]))
        self._make_sieve()

    def erase_all(self) -> None:
        self._db.execute("DELETE FROM terms WHERE id BETWEEN ? AND ?", (self._base, self._base + SIEVE))

    def is_sound(self) -> bool:
        texts, bits = [text for _, text in self.entries()], self._sieve()
        terms = {term for text in texts for term in text.split()}
        is_sieved = not terms or (bool(bits) and bits == sieve.with_terms(bits or b"", terms))
        return is_sieved and self._totals == Totals(len(texts), sum(map(_length, texts)), sum(map(len, texts)))

    def _scores(self, phrase: Phrase) -> dict[int, float]:
        holders, needle = self._holders(phrase), _needle(phrase)
        weight = rarity(len(holders), self._totals.entries) * (_K1 + 1)
        scores = {}
        for number, text in holders:
            times, length = _occurrences(needle, text), _length(text) * self._totals.entries / self._totals.terms
            scores[number] = weight * times / (times + _K1 * (1 - _B + _B * length))
        return scores

    def _holders(self, phrase: Phrase) -> list[tuple[int, bytes]]:
        needle = _needle(phrase)
        query = "SELECT id - ?1, text FROM terms WHERE id BETWEEN ?1 AND ?2 AND instr(text, ?3)"
        rows = self._db.execute(query, (*self._ids, needle[1:]))  # `instr` would stop to compare at every space
        return [(number, text) for number, text in rows if needle in text] if needle.strip() else []

    def _within(self, scope: Scope, numbers: Iterable[int]) -> Iterable[int]:
        if scope == Scope() and not Facts(self._db, self._session).get(HAS_RETRACTIONS):
            return numbers
        rows = Events(self._db, self._session).among(number for number in numbers if number < SEQ_LIMIT)
        held = [seq for seq, row in rows.items() if not row.is_dropped and scope.holds(row)]
        return held + [number for number in numbers if number >= SEQ_LIMIT and scope == Scope()]

    def _may_hold(self, phrases: Sequence[Phrase]) -> bool:
        bits = self._sieve()
        return bits is not None and all(sieve.has_marks(bits, marks_of(phrase)) for phrase in phrases)

    def _sieve(self) -> bytes | None:
        row = self._db.execute("SELECT text FROM terms WHERE id = ?", (self._base + SIEVE,)).fetchone()
        return row[0] if row else None

    def _make_sieve(self) -> None:
        bits = sieve.sieve_of({term for _, text in self.entries() for term in text.split()})
        self._db.execute("DELETE FROM terms WHERE id = ?", (self._base + SIEVE,))
        self._put(SIEVE, bits, longest=len(bits))

    def _put(self, number: int, text: bytes, longest: int) -> None:
        """Over an erased row if one fits, since every session that grows large leaves some."""
        id = self._base + number
        erased = self._db.execute(
            # The row must keep its size, and an integer takes two more bytes from 2 ** 47 on.
            """SELECT rowid, length(text) FROM terms INDEXED BY terms_erased
               WHERE id < 0 AND length(text) BETWEEN ? AND ? AND (~id >> 47 > 0) = ? LIMIT 1""",
            (len(text), longest, id >> 47 > 0),
        ).fetchone()
        if erased is None:
            self._db.execute("INSERT INTO terms VALUES (?, ?)", (id, text))
            return
        rowid, size = erased
        self._db.execute("UPDATE terms SET id = ?, text = ? WHERE rowid = ?", (id, text.ljust(size, b"\0"), rowid))
        self._db.execute("UPDATE waste SET bytes = bytes - ?", (size,))

    def _tally(self, entries: int, terms: int, size: int) -> None:
        self._db.execute(
            """INSERT INTO term_totals (session, entries, terms, bytes) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
               SET entries = entries + ?2, terms = terms + ?3, bytes = bytes + ?4""",
            (self._session, entries, terms, size),
        )


def marks_of(phrase: Phrase) -> list[int]:
    """A sieve knows only whole terms."""
    whole = phrase.terms[:-1] if phrase.is_prefix else phrase.terms
    return [mark for term in " ".join(whole).encode().split() for mark in sieve.marks_of(term)]


def _needle(phrase: Phrase) -> bytes:
    return b" " + b" ".join(" ".join(phrase.terms).encode().split()) + (b"" if phrase.is_prefix else b" ")


def _length(text: bytes) -> int:
    return text.count(b" ") - 1


def _occurrences(needle: bytes, text: bytes) -> int:
    """`bytes.count` would miss one that starts at the space where the last one ends."""
    times, at = 0, -1
    while (at := text.find(needle, at + 1)) >= 0:
        times += 1
    return times
