"""A large session's index: a contentless FTS5 table of its own."""

import json
import sqlite3
from collections.abc import Iterable, Sequence

from backscroll.limits import SEQ_LIMIT
from backscroll.store.connection import Connection
from backscroll.store.events import NOT_DROPPED
from backscroll.store.index import Phrase, Scope
from backscroll.store.sessions import HAS_RETRACTIONS, Facts


class LargeIndex:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._session, self._table = db, session, f"terms_{session}"

    def create(self) -> None:
        self._db.execute(f"CREATE VIRTUAL TABLE {self._table} USING fts5 (text, content = '', tokenize = 'ascii')")
        self._db.execute(f"INSERT INTO {self._table} ({self._table}, rank) VALUES ('hashsize', 67108864)")

    def add(self, number: int, terms: str) -> None:
        self._db.execute(f"INSERT INTO {self._table} (rowid, text) VALUES (?, ?)", (number, terms))

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, newest: bool) -> dict[int, float]:
        last = 2 * SEQ_LIMIT - 1 if scope == Scope() else SEQ_LIMIT - 1
        if scope.last_seq is not None:
            last = min(last, scope.last_seq)
        conditions = {
            "instr(origins, :origin)": scope.origin,
            "instr(lower(' ' || tools || ' '), lower(' ' || :tool || ' '))": scope.tool,
            "time >= :since": scope.since is not None,
            "time < :until": scope.until is not None,
            # Or old drafts could crowd out the new.
            f"(state IS NULL OR {NOT_DROPPED})": Facts(self._db, self._session).get(HAS_RETRACTIONS),
        }
        on_events = "".join(f" AND {condition}" for condition, is_needed in conditions.items() if is_needed)
        # CROSS keeps the index as the outer loop; LEFT keeps the summaries.
        join = f"{'CROSS' if scope.origin or scope.tool else 'LEFT'} JOIN events ON events.id = :base + entry.rowid"
        query = f"""
            SELECT entry.rowid, -bm25({self._table}) AS score
            FROM {self._table} AS entry {join if on_events else ""}
            WHERE {self._table} MATCH :match AND entry.rowid BETWEEN :first AND :last {on_events}
            ORDER BY {"" if newest else "score DESC,"} entry.rowid DESC LIMIT :limit"""
        values = {"base": self._session << 32, "first": min(scope.first_seq or 0, SEQ_LIMIT), "last": last}
        match = " AND ".join(map(_quoted, phrases))
        return dict(self._db.execute(query, {**scope._asdict(), **values, "match": match, "limit": limit}))

    def count(self, phrase: Phrase | None) -> int:
        if phrase is None:
            return int(self._db.execute(f"SELECT count(*) FROM {self._table}_docsize").fetchone()[0])
        return int(self._db.execute(f"SELECT count(*) FROM {self._table} (?)", (_quoted(phrase),)).fetchone()[0])

    def holds(self, phrase: Phrase) -> bool:
        return bool(self._db.execute(f"SELECT 1 FROM {self._table} (?) LIMIT 1", (_quoted(phrase),)).fetchall())

    def numbers(self) -> set[int]:
        return {number for (number,) in self._db.execute(f"SELECT rowid FROM {self._table}")}

    def erase(self, numbers: Iterable[int]) -> None:
        """A contentless index deletes an entry only if given its terms, so they are read back out of the index.

        That needs neither the text, which a host may have deleted, nor the stemmer that cut it.
        """
        self._db.execute(f"CREATE VIRTUAL TABLE temp.postings USING fts5vocab (main, {self._table}, instance)")
        self._db.execute(
            """CREATE TEMP TABLE erased AS SELECT doc, group_concat(term, ' ') AS text FROM postings
               WHERE doc IN (SELECT value FROM json_each(?)) GROUP BY doc""",
            (json.dumps(list(numbers)),),
        )
        self._db.execute(
            f"INSERT INTO {self._table} ({self._table}, rowid, text) SELECT 'delete', doc, text FROM erased"
        )
        self._db.execute("DROP TABLE erased")
        self._db.execute("DROP TABLE postings")

    def erase_all(self) -> None:
        self._db.execute(f"DROP TABLE IF EXISTS {self._table}")

    def is_sound(self) -> bool:
        if self._db.is_read_only:  # FTS5 counts its check as a write
            return True
        try:
            self._db.execute(f"INSERT INTO {self._table} ({self._table}) VALUES ('integrity-check')")
        except sqlite3.DatabaseError:
            return False
        return True


def _quoted(phrase: Phrase) -> str:
    """Quoted, nothing that a user types is query syntax."""
    return '"' + " ".join(phrase.terms).replace('"', "") + '"' + "*" * phrase.is_prefix
