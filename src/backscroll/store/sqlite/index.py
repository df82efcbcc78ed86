"""The search index. Sessions share none of it, so each is scored, and erased, without a look at the others."""

from collections.abc import Iterable, Sequence

from backscroll.store.connection import Connection
from backscroll.store.index import Index, Phrase, Scope
from backscroll.store.sqlite.large_index import LargeIndex
from backscroll.store.sqlite.shortlist import shortlist
from backscroll.store.sqlite.small_index import SmallIndex, Totals

LARGE_BYTES = 256 * 1024  # of terms. Less is soon read through, and each FTS5 table makes the file slower to open


class SqliteIndex(Index):
    """A session starts with a small index, and moves to a large one for good."""

    def add(self, number: int, terms: str) -> None:
        if terms.strip():
            totals = self._totals()
            is_outgrown = not totals.is_large and totals.bytes + len(terms) > LARGE_BYTES
            (self._enlarged(totals) if is_outgrown else self._kind(totals)).add(number, terms)

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        return self._kind(self._totals()).scores(phrases, scope, limit, newest)

    def numbers(self) -> set[int]:
        return self._kind(self._totals()).numbers()

    def count(self, phrase: Phrase | None = None) -> int:
        return self._kind(self._totals()).count(phrase)

    def erase(self, numbers: Iterable[int]) -> None:
        self._kind(self._totals()).erase(numbers)

    @classmethod
    def erase_sessions(cls, db: Connection, sessions: Sequence[int] | None) -> None:
        if sessions is None:
            db.execute("DELETE FROM terms WHERE id >= 0")
            sessions = [id for (id,) in db.execute("SELECT id FROM sessions UNION SELECT session FROM term_totals")]
        for session in sessions:
            SmallIndex(db, session, Totals()).erase_all()
            LargeIndex(db, session).erase_all()
            db.execute("DELETE FROM term_totals WHERE session = ?", (session,))

    @classmethod
    def best_sessions(cls, db: Connection, phrases: Sequence[Phrase], entries: int) -> list[int]:
        return shortlist(db, phrases, entries)

    @staticmethod
    def is_sound(db: Connection) -> bool:
        indexes = [SqliteIndex(db, id) for (id,) in db.execute("SELECT id FROM sessions")]
        return all(index._kind(index._totals()).is_sound() for index in indexes)

    @property
    def _session(self) -> int:
        return self._base >> 32

    def _totals(self) -> Totals:
        query = "SELECT entries, terms, bytes, is_large FROM term_totals WHERE session = ?"
        return Totals(*self._db.execute(query, (self._session,)).fetchone() or ())

    def _kind(self, totals: Totals) -> SmallIndex | LargeIndex:
        return LargeIndex(self._db, self._session) if totals.is_large else SmallIndex(self._db, self._session, totals)

    def _enlarged(self, totals: Totals) -> LargeIndex:
        small, large = SmallIndex(self._db, self._session, totals), LargeIndex(self._db, self._session)
        entries = small.entries()
        small.erase_all()
        self._db.execute("REPLACE INTO term_totals (session, is_large) VALUES (?, 1)", (self._session,))
        large.create()
        for number, text in entries:
            large.add(number, text.decode())
        return large
