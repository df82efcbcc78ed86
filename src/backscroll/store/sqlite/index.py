"""The search index: contentless FTS5, over terms that `recall.terms` cuts."""

import json
from collections.abc import Iterable, Sequence

from backscroll.limits import SEQ_LIMIT
from backscroll.store.connection import Connection
from backscroll.store.index import Index, Phrase, Scope
from backscroll.store.sessions import HAS_RETRACTIONS


class SqliteIndex(Index):
    def add(self, number: int, terms: str) -> None:
        if terms:
            self._db.execute("INSERT INTO terms (rowid, text) VALUES (?, ?)", (self._base + number, terms))

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        """BM25 by seq or node number: of the best, or the newest, entries that hold all the phrases."""
        last = 2 * SEQ_LIMIT - 1 if scope == Scope() else SEQ_LIMIT - 1
        if scope.last_seq is not None:
            last = min(last, scope.last_seq)
        conditions = {
            "instr(origins, :origin)": scope.origin,
            "instr(lower(' ' || tools || ' '), lower(' ' || :tool || ' '))": scope.tool,
            "time >= :since": scope.since is not None,
            "time < :until": scope.until is not None,
            "state IS NOT 'retracted'": self._facts.get(HAS_RETRACTIONS),  # or old drafts could crowd out the new
        }
        on_events = "".join(f" AND {condition}" for condition, is_needed in conditions.items() if is_needed)
        # CROSS keeps the index as the outer loop; LEFT keeps the summaries.
        join = f"{'CROSS' if scope.origin or scope.tool else 'LEFT'} JOIN events ON events.id = terms.rowid"
        query = f"""
            SELECT terms.rowid - :base, -bm25(terms) AS score
            FROM terms {join if on_events else ""}
            WHERE terms MATCH :match AND terms.rowid BETWEEN :base + :first AND :base + :last {on_events}
            ORDER BY {"" if newest else "score DESC,"} terms.rowid DESC LIMIT :limit"""
        values = {"base": self._base, "first": min(scope.first_seq or 0, SEQ_LIMIT), "last": last, "limit": limit}
        match = " AND ".join(map(_quoted, phrases))
        return dict(self._db.execute(query, {**scope._asdict(), **values, "match": match}))

    def numbers(self) -> set[int]:
        query = "SELECT rowid - ?1 FROM terms WHERE rowid BETWEEN ?1 AND ?2"
        return {number for (number,) in self._db.execute(query, self._ids)}

    def erase(self, numbers: Iterable[int]) -> None:
        _erase_entries(self._db, "doc", [self._base + number for number in numbers])

    @classmethod
    def erase_sessions(cls, db: Connection, sessions: Sequence[int] | None) -> None:
        if sessions is None:
            db.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
            return
        _erase_entries(db, "doc >> 32", sessions)
        db.execute("INSERT INTO terms (terms) VALUES ('optimize')")  # until then, a deleted term is only marked

    @classmethod
    def best_sessions(cls, db: Connection, phrases: Sequence[Phrase], entries: int) -> list[int]:
        query = "SELECT rowid >> 32 FROM terms WHERE terms MATCH ? ORDER BY rank LIMIT ?"
        rows = db.execute(query, (" OR ".join(map(_quoted, phrases)), entries))
        return list(dict.fromkeys(session for (session,) in rows))


def _erase_entries(db: Connection, key: str, values: Sequence[int]) -> None:
    """A contentless index deletes an entry only if given its terms, so they are read back out of the index.

    That needs neither the text, which a host may have deleted, nor the stemmer that cut it.
    """
    db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.postings USING fts5vocab (main, terms, instance)")
    db.execute(
        f"""CREATE TEMP TABLE erased AS SELECT doc, group_concat(term, ' ') AS text FROM postings
            WHERE {key} IN (SELECT value FROM json_each(?)) GROUP BY doc""",
        (json.dumps(values),),
    )
    db.execute("INSERT INTO terms (terms, rowid, text) SELECT 'delete', doc, text FROM erased")
    db.execute("DROP TABLE erased")


def _quoted(phrase: Phrase) -> str:
    """Quoted, nothing that a user types is query syntax."""
    return '"' + " ".join(phrase.terms).replace('"', "") + '"' + "*" * phrase.is_prefix
