"""The search index on SQLite: contentless FTS5, in which an entry's rowid is its event's or its node's id.

Sessions are dealt out over a fixed number of like tables, and a range of rowids confines a query to one session.
One table would make `forget` too slow, since it must write a table afresh to rid it of deleted terms. FTS5's `optimize`
is no way out: SQLite 3.40 calls a table malformed after about a thousand of them.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence

from backscroll.store.connection import Connection
from backscroll.store.events import NOT_DROPPED
from backscroll.store.index import Index, Phrase, Scope, damping_sql, rarity, shared_rarity, strength_sql
from backscroll.store.sessions import HAS_RETRACTIONS, Facts, id_range

_TABLES = 32  # part of the format. With more, `forget` would rewrite less, and the file would be slower to open
_SAMPLED = 300  # of a table's entries that hold a phrase, when sessions are picked
_AMONG = "IN (SELECT value FROM json_each(:ids))"


class SqliteIndex(Index[Connection]):
    """`term_lengths` and `term_totals` hold what BM25 needs to score a session without regard to the others."""

    def __init__(self, db: Connection, session: int) -> None:
        super().__init__(db, session)
        self._ids, self._table = id_range(session), _Table(db, session % _TABLES)
        self._base = self._ids[0]

    def add(self, number: int, terms: str) -> None:
        if not (length := len(terms.encode().split())):
            return
        # An upsert would open a savepoint, at which FTS5 writes out all that it has gathered.
        query = "UPDATE term_totals SET entries = entries + 1, length = length + ? WHERE session = ?"
        if not self._db.execute(query, (length, self._session)).rowcount:
            self._table.create()
            self._db.execute("INSERT INTO term_totals VALUES (?, ?, 1, ?)", (self._session, self._table.part, length))
        self._db.execute("INSERT INTO term_lengths VALUES (?, ?)", (self._base + number, length))
        self._db.execute(f"INSERT INTO {self._table.name} (rowid, text) VALUES (?, ?)", (self._base + number, terms))

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        entries, length = self._totals()
        if not entries:
            return {}
        first, last = (self._base + number for number in scope.numbers)
        values = {**scope._asdict(), "first": first, "last": last, "average": length / entries, "limit": limit}
        within = "entry.rowid BETWEEN :first AND :last"
        conditions = f"{within} {self._on_events(scope)}"
        rest = f"{conditions} ORDER BY {'' if newest else 'strength DESC,'} entry.rowid DESC LIMIT :limit"
        if len(phrases) > 1:
            if not (ids := self._table.holders(phrases, conditions, values)):
                return {}
            rest, values["ids"] = f"{within} AND +entry.rowid {_AMONG}", json.dumps(ids)
        scores: dict[int, float] = defaultdict(float)
        for phrase in phrases:
            if strengths := self._table.strengths(phrase, rest, values):
                weight = rarity(self.count(phrase), entries)
                for id, strength in strengths:
                    scores[id - self._base] += weight * strength
        best = sorted(scores, key=lambda number: (0 if newest else scores[number], number), reverse=True)
        return {number: scores[number] for number in best[:limit]}

    def numbers(self) -> set[int]:
        query = "SELECT id - ?1 FROM term_lengths WHERE id BETWEEN ?1 AND ?2"
        return {number for (number,) in self._db.execute(query, self._ids)}

    def count(self, phrase: Phrase | None = None) -> int:
        entries, _ = self._totals()
        return self._table.count(phrase, self._ids) if phrase and entries else entries

    def erase(self, numbers: Iterable[int]) -> None:
        values = {"ids": json.dumps([self._base + number for number in numbers])}
        gone = self._db.execute(f"DELETE FROM term_lengths WHERE id {_AMONG} RETURNING length", values).fetchall()
        if gone:
            query = "UPDATE term_totals SET entries = entries - ?, length = length - ? WHERE session = ?"
            self._db.execute(query, (len(gone), sum(length for (length,) in gone), self._session))
            self._table.delete(values)

    @classmethod
    def erase_sessions(cls, db: Connection, sessions: Sequence[int] | None) -> None:
        if sessions is None:
            db.execute("DELETE FROM term_lengths")
            db.execute("DELETE FROM term_totals")
        parts = set(range(_TABLES) if sessions is None else ())
        for session in sessions or ():
            db.execute("DELETE FROM term_lengths WHERE id BETWEEN ? AND ?", id_range(session))
            query = "DELETE FROM term_totals WHERE session = ? RETURNING part"
            parts.update(part for (part,) in db.execute(query, (session,)))
        for part in parts:
            _Table(db, part).write_afresh()

    @classmethod
    def best_sessions(cls, db: Connection, phrases: Sequence[Phrase], entries: int) -> list[int]:
        """A common phrase is only sampled, so the entries that hold all the phrases are scored as well."""
        total, length = db.execute("SELECT sum(entries), sum(length) FROM term_totals").fetchone()
        if not total:
            return []
        tables, scores = _Table.in_use(db), defaultdict[int, float](float)
        sample = f"ORDER BY entry.rowid DESC LIMIT {_SAMPLED}"
        weights = {phrase: shared_rarity(sum(table.count(phrase) for table in tables), total) for phrase in phrases}
        for table in tables:
            groups = [[phrase] for phrase in weights] + [list(weights)] * (len(weights) > 1)
            ids = {id for group in groups for id in table.holders(group, f"true {sample}", {})}
            values = {"ids": json.dumps(list(ids)), "average": length / total}
            for phrase, weight in weights.items() if ids else ():
                for id, strength in table.strengths(phrase, f"+entry.rowid {_AMONG}", values):
                    scores[id] += weight * strength
        best = sorted(scores, key=lambda id: (scores[id], id), reverse=True)
        return list(dict.fromkeys(id >> 32 for id in best))[:entries]

    @staticmethod
    def is_sound(db: Connection) -> bool:
        counted = db.execute("SELECT id >> 32, count(*), sum(length) FROM term_lengths GROUP BY 1").fetchall()
        totals = db.execute("SELECT session, entries, length FROM term_totals WHERE entries").fetchall()
        return set(counted) == set(totals) and all(table.is_sound() for table in _Table.in_use(db))

    def _totals(self) -> tuple[int, int]:
        query = "SELECT entries, length FROM term_totals WHERE session = ?"
        entries, length = self._db.execute(query, (self._session,)).fetchone() or (0, 0)
        return entries, length

    def _on_events(self, scope: Scope) -> str:
        """The scope's conditions on an entry's event, as SQL that follows another condition."""
        conditions = {
            "instr(origins, :origin)": scope.origin,
            "instr(lower(' ' || tools || ' '), lower(' ' || :tool || ' '))": scope.tool,
            "time >= :since": scope.since is not None,
            "time < :until": scope.until is not None,
            NOT_DROPPED: Facts(self._db, self._session).get(HAS_RETRACTIONS),  # or old drafts could crowd out the new
        }
        holds = " AND ".join(condition for condition, is_needed in conditions.items() if is_needed)
        # A summary has no event, and is kept.
        return holds and f"AND NOT EXISTS (SELECT 1 FROM events WHERE id = entry.rowid AND ({holds}) IS NOT TRUE)"


class _Table:
    """One of the FTS5 tables. It is made when the first of its sessions gets an entry."""

    def __init__(self, db: Connection, part: int) -> None:
        self._db, self.part, self.name = db, part, f"search_{part}"

    @classmethod
    def in_use(cls, db: Connection) -> list["_Table"]:
        return [cls(db, part) for (part,) in db.execute("SELECT DISTINCT part FROM term_totals WHERE entries")]

    def create(self) -> None:
        if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (self.name,)).fetchall():
            self._db.execute(f"CREATE VIRTUAL TABLE {self.name} USING fts5 (text, content = '', tokenize = 'ascii')")
            self._db.execute(f"INSERT INTO {self.name} ({self.name}, rank) VALUES ('hashsize', 67108864)")

    def count(self, phrase: Phrase, ids: tuple[int, int] = (0, 2**63 - 1)) -> int:
        query = f"SELECT count(*) FROM {self.name} (?) WHERE rowid BETWEEN ? AND ?"
        return int(self._db.execute(query, (_match([phrase]), *ids)).fetchone()[0])

    def holders(self, phrases: Sequence[Phrase], rest: str, values: dict[str, object]) -> list[int]:
        """The ids of the entries that hold all the phrases. `rest` is the query's SQL from after WHERE."""
        query = f"SELECT entry.rowid FROM {self.name} (:match) AS entry WHERE {rest}"
        return [id for (id,) in self._db.execute(query, values | {"match": _match(phrases)})]

    def strengths(self, phrase: Phrase, rest: str, values: dict[str, object]) -> list[tuple[int, float]]:
        """The id and strength of each entry that holds the phrase, by the average length that `values` gives.

        FTS5 tells how often an entry holds a phrase only through `bm25`, which goes by the whole table's statistics.
        Under a tiny weight that goes by rarity * count / damping, and under a huge one by the rarity alone.
        """
        average = f"(SELECT total(length) / total(entries) FROM term_totals WHERE part = {self.part})"
        count = f"bm25({self.name}, 1e-20) / bm25({self.name}, 1e20) * 1e20 * {damping_sql(average)}"
        query = f"""SELECT entry.rowid, {strength_sql(f"CAST({count} + 0.5 AS integer)", ":average")} AS strength
                    FROM {self.name} AS entry CROSS JOIN term_lengths ON term_lengths.id = entry.rowid
                    WHERE {self.name} MATCH :match AND {rest}"""
        return self._db.execute(query, values | {"match": _match([phrase])}).fetchall()

    def delete(self, values: dict[str, str]) -> None:
        """Remove the entries whose `ids` are given. Their terms stay in the file's bytes until it is written afresh."""
        read_back(self._db, self.name, f"doc {_AMONG}", values)
        self._db.execute(f"INSERT INTO {self.name} ({self.name}, rowid, text) SELECT 'delete', * FROM read_back")
        self._db.execute("DROP TABLE read_back")

    def write_afresh(self) -> None:
        """Keep only the entries of the sessions that still have totals."""
        kept = f"SELECT session FROM term_totals WHERE part = {self.part}"
        if is_needed := bool(self._db.execute(kept).fetchall()):
            read_back(self._db, self.name, f"doc >> 32 IN ({kept})")
        self._db.execute(f"DROP TABLE IF EXISTS {self.name}")
        if is_needed:
            self.create()
            self._db.execute(f"INSERT INTO {self.name} (rowid, text) SELECT * FROM read_back")
            self._db.execute("DROP TABLE read_back")

    def is_sound(self) -> bool:
        expected = f"SELECT sum(entries) FROM term_totals WHERE part = {self.part}"
        try:
            if not self._db.is_read_only:  # FTS5 counts its check as a write
                self._db.execute(f"INSERT INTO {self.name} ({self.name}) VALUES ('integrity-check')")
            return bool(self._db.execute(f"SELECT count(*) = ({expected}) FROM {self.name}").fetchone()[0])
        except sqlite3.DatabaseError:
            return False


def read_back(db: Connection, table: str, condition: str = "true", values: object = ()) -> None:
    """Fill the temporary table `read_back` with the rowid and the terms of an FTS5 table's entries.

    That needs neither their text, which a host may have deleted, nor the stemmer that cut it.
    """
    db.execute(f"CREATE VIRTUAL TABLE temp.postings USING fts5vocab (main, {table}, instance)")
    db.execute(
        f"""CREATE TEMP TABLE read_back AS SELECT doc, group_concat(term, ' ') AS text
            FROM (SELECT doc, term FROM postings WHERE {condition} ORDER BY doc, offset) GROUP BY doc""",
        values,
    )
    db.execute("DROP TABLE postings")


def _match(phrases: Iterable[Phrase]) -> str:
    """An FTS5 query for all the phrases. Each is quoted, so that nothing a user types is query syntax."""
    return " AND ".join('"' + " ".join(terms).replace('"', "") + '"' + "*" * is_prefix for terms, is_prefix in phrases)
