"""The search index on PostgreSQL: each entry's terms, with BM25 worked out over its session."""

import math
from collections.abc import Iterable, Sequence

from backscroll.limits import SEQ_LIMIT
from backscroll.store.connection import Connection
from backscroll.store.events import Events
from backscroll.store.index import Index, Phrase, Scope

SCHEMA = """
CREATE TABLE terms (id bigint PRIMARY KEY, length integer NOT NULL, text text NOT NULL);
"""
_K1, _B = 1.2, 0.75


class PostgresIndex(Index):
    def add(self, number: int, terms: str) -> None:
        if terms:
            row = self._base + number, terms.count(" ") + 1, f" {terms} "
            self._db.execute("INSERT INTO terms VALUES (?, ?, ?)", row)

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        totals = self._db.execute("SELECT count(*), avg(length) FROM terms WHERE id BETWEEN ? AND ?", self._ids)
        query = """SELECT id - ?1, length, (length(text) - length(replace(text, ?3, ''))) / length(?3) FROM terms
                   WHERE id BETWEEN ?1 AND ?2 AND strpos(text, ?3) > 0"""
        matches = [self._db.execute(query, (*self._ids, _needle(phrase))) for phrase in phrases]
        entries, average = totals.fetchone()
        scores: dict[int, float] | None = None
        for rows in (result.fetchall() for result in matches):
            rarity = max(math.log((entries - len(rows) + 0.5) / (len(rows) + 0.5)), 1e-6)
            own = {n: rarity * c * (_K1 + 1) / (c + _K1 * (1 - _B + _B * size / float(average))) for n, size, c in rows}
            scores = own if scores is None else {n: score + own[n] for n, score in scores.items() if n in own}
        held = self._within(scope, scores or {})
        best = sorted(held, key=lambda n: (0 if newest else held[n], n), reverse=True)[:limit]
        return {number: held[number] for number in best}

    def numbers(self) -> set[int]:
        return {id for (id,) in self._db.execute("SELECT id - ?1 FROM terms WHERE id BETWEEN ?1 AND ?2", self._ids)}

    def erase(self, numbers: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM terms WHERE id = ?", ((self._base + number,) for number in numbers))

    @classmethod
    def erase_sessions(cls, db: Connection, sessions: Sequence[int] | None) -> None:
        if sessions is None:
            db.execute("DELETE FROM terms")
        for session in sessions or ():
            db.execute("DELETE FROM terms WHERE id BETWEEN ? AND ?", cls(db, session)._ids)

    @classmethod
    def best_sessions(cls, db: Connection, phrases: Sequence[Phrase], entries: int) -> list[int]:
        count = " + ".join(["(strpos(text, ?) > 0)::int"] * len(phrases))
        query = f"SELECT id >> 32 FROM (SELECT id, {count} AS n FROM terms) t WHERE n > 0 ORDER BY n DESC LIMIT ?"
        return list(dict.fromkeys(id for (id,) in db.execute(query, (*map(_needle, phrases), entries))))

    def _within(self, scope: Scope, scores: dict[int, float]) -> dict[int, float]:
        rows = Events(self._db, self._base >> 32).among(number for number in scores if number < SEQ_LIMIT)
        held = {seq for seq, row in rows.items() if row.state != "retracted" and scope.holds(row)}
        return {n: score for n, score in scores.items() if n in held or (n >= SEQ_LIMIT and scope == Scope())}


def _needle(phrase: Phrase) -> str:
    return f" {' '.join(phrase.terms)}{'' if phrase.is_prefix else ' '}"
