"""The search index on PostgreSQL: GIN finds the entries that hold some terms, and BM25 is worked out from their text.

A tsvector serves only as a set of keys, since its positions stop at 16,383 and at 256 for a term. Each key starts with
its session's id, so a search never meets another session's entries. A second index has the bare terms.
"""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence

from backscroll.limits import SEQ_LIMIT
from backscroll.store.connection import Connection, Result
from backscroll.store.events import NOT_DROPPED
from backscroll.store.index import Index, Phrase, Scope, rarity, strength_sql
from backscroll.store.postgres import matching
from backscroll.store.postgres.matching import BARE_KEYS, OWN_KEYS, Values
from backscroll.store.sessions import HAS_RETRACTIONS, Facts, id_range

# Every search reads an index's list of pending entries, whoever wrote them, so that is kept short.
# The function's cost keeps the planner from calling it on each row of the table.
# It keeps no statistics of the text: no plan needs them, and their samples would outlast a `forget`.
SCHEMA = f"""
CREATE TABLE terms (id bigint PRIMARY KEY, length integer NOT NULL, text text NOT NULL, vocabulary text)
    WITH (toast_tuple_target = 8160);
ALTER TABLE terms ALTER text SET STORAGE EXTERNAL, ALTER text SET STATISTICS 0, ALTER vocabulary SET STATISTICS 0;
CREATE FUNCTION term_keys(prefix text, terms text) RETURNS tsvector LANGUAGE plpgsql IMMUTABLE COST 100000 AS $$
    BEGIN RETURN array_to_tsvector(string_to_array(prefix || replace(btrim(terms), '  ', ' ' || prefix), ' ')); END $$;
CREATE INDEX terms_of_session ON terms USING gin ({OWN_KEYS}) WITH (gin_pending_list_limit = 256);
CREATE INDEX terms_of_all ON terms USING gin ({BARE_KEYS}) WITH (gin_pending_list_limit = 1024);
ALTER INDEX terms_of_session ALTER 1 SET STATISTICS 0;
ALTER INDEX terms_of_all ALTER 1 SET STATISTICS 0;
CREATE TABLE term_totals (block bigint PRIMARY KEY, entries integer NOT NULL, length bigint NOT NULL)
    WITH (fillfactor = 70);
"""
# Totals are kept by block of ids: a row that one long import updated for each entry would take quadratic time.
_BLOCK_BITS = 7
_TOTALS = "SELECT sum(entries)::float8 AS entries, (sum(length) / nullif(sum(entries), 0))::float8 AS average"
_SAMPLED = 5000  # of the entries in all sessions that hold a phrase
_COMMON_RARITY = 0.5  # of a phrase that more than those hold
# With less, the matches in a large session are noted by page, and the keys of each row on those are made again.
_ROOM_FOR_MATCHES = "SET LOCAL work_mem = '64MB'"


class PostgresIndex(Index[Connection]):
    def __init__(self, db: Connection, session: int) -> None:
        super().__init__(db, session)
        self._ids = id_range(session)
        self._base = self._ids[0]

    def add(self, number: int, terms: str) -> None:
        if found := terms.split():
            self._db.execute(
                f"""WITH added AS (INSERT INTO terms VALUES (?1, ?2, ?3, ?4))
                    INSERT INTO term_totals AS old VALUES (?1::bigint >> {_BLOCK_BITS}, 1, ?2)
                    ON CONFLICT (block) DO UPDATE SET entries = old.entries + 1, length = old.length + ?2""",
                (self._base + number, len(found), matching.text_of(found), matching.vocabulary_of(found)),
            )

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        expected = self._db.memo.pop((self, *phrases, scope, limit, newest), None)
        return dict(expected or self._ask(phrases, scope, limit, newest))

    def expect(self, phrases: Iterable[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> None:
        for phrase in dict.fromkeys(phrases):
            self._db.memo[self, phrase, scope, limit, newest] = self._ask([phrase], scope, limit, newest)

    def _ask(self, phrases: Sequence[Phrase], scope: Scope, limit: int, newest: bool) -> Iterable[tuple[int, float]]:
        if not (phrases := matching.searchable(phrases)):
            return ()
        put, prefix = Values(), self._prefix
        first, last = scope.numbers
        order, conditions = "id DESC" if newest else "score DESC, id DESC", self._on_events(put, scope)
        # OFFSET has the sort come first, so that events are looked up only until there are enough.
        query = f"""
            WITH totals AS ({self._totals(put)}),
                 matches AS ({matching.matches(put, phrases, prefix)})
            SELECT id - {put(self._base)}, score FROM (
                SELECT id, {matching.score(put, phrases, prefix)} AS score FROM matches
                WHERE id BETWEEN {put(self._base + first)} AND {put(self._base + last)}
                {f"ORDER BY {order} OFFSET 0" if conditions else ""}
            ) scored {conditions} ORDER BY {order} LIMIT {put(limit)}"""
        self._db.execute(_ROOM_FOR_MATCHES)
        return self._db.execute(query, put)

    def numbers(self) -> set[int]:
        return {id for (id,) in self._db.execute("SELECT id - ?1 FROM terms WHERE id BETWEEN ?1 AND ?2", self._ids)}

    def count(self, phrase: Phrase | None = None) -> int:
        expected = self._db.memo.pop((self, phrase), None)
        return int((expected or self._ask_count(phrase)).fetchone()[0] or 0)

    def expect_count(self, phrase: Phrase | None) -> None:
        self._db.memo[self, phrase] = self._ask_count(phrase)

    def _ask_count(self, phrase: Phrase | None) -> Result:
        put = Values()
        if phrase is None:
            return self._db.execute(self._totals(put), put)
        holders = [matching.holders(put, one, self._prefix) for one in matching.searchable([phrase])]
        self._db.execute(_ROOM_FOR_MATCHES)
        return self._db.execute(f"SELECT {''.join(holders) or 0}", put)

    def erase(self, numbers: Iterable[int]) -> None:
        self._db.execute(
            f"""WITH gone AS (DELETE FROM terms WHERE id = ANY (ARRAY({self._db.dialect.numbers})) RETURNING id, length)
                INSERT INTO term_totals AS old SELECT id >> {_BLOCK_BITS}, -count(*), -sum(length) FROM gone GROUP BY 1
                ON CONFLICT (block) DO UPDATE
                SET entries = old.entries + excluded.entries, length = old.length + excluded.length""",
            (json.dumps([self._base + number for number in numbers]),),
        )

    @classmethod
    def erase_sessions(cls, db: Connection, sessions: Sequence[int] | None) -> None:
        if sessions is None:
            db.execute("DELETE FROM terms")
            db.execute("DELETE FROM term_totals")
        for index in (cls(db, session) for session in sessions or ()):
            db.execute("DELETE FROM terms WHERE id BETWEEN ? AND ?", index._ids)
            db.execute("DELETE FROM term_totals WHERE block BETWEEN ? AND ?", index._blocks)

    @classmethod
    def best_sessions(cls, db: Connection, phrases: Sequence[Phrase], entries: int) -> list[int]:
        """A very common phrase is only sampled, so what holds all of them is looked for as well."""
        if not (phrases := matching.searchable(phrases)):
            return []
        total, average = (value or 1 for value in db.execute(f"{_TOTALS} FROM term_totals").fetchone())
        db.execute(_ROOM_FOR_MATCHES)
        groups = [[phrase] for phrase in phrases] + [list(phrases)] * (len(phrases) > 1)
        results = [_sample(db, group, average) for group in groups]
        samples = [result.fetchall() for result in results]
        scores: dict[int, float] = defaultdict(float)
        for at, sample in enumerate(samples[: len(phrases)]):
            weight = rarity(len(sample), max(int(total), len(sample)))  # a writer may have come between the two
            weight = min(weight, _COMMON_RARITY) if len(sample) == _SAMPLED else weight
            of_all = {row[0]: row[1 + at] for row in samples[-1]} if len(phrases) > 1 else {}
            for id, strength in (of_all | dict(sample)).items():
                scores[id] += weight * strength
        return list(dict.fromkeys(id >> 32 for id in heapq.nlargest(entries, scores, key=scores.__getitem__)))

    @property
    def _blocks(self) -> tuple[int, int]:
        return self._ids[0] >> _BLOCK_BITS, self._ids[1] >> _BLOCK_BITS

    @property
    def _prefix(self) -> str:
        return f"{self._session}:"

    def _totals(self, put: Values) -> str:
        return f"{_TOTALS} FROM term_totals WHERE block BETWEEN {' AND '.join(map(put, self._blocks))}"

    def _on_events(self, put: Values, scope: Scope) -> str:
        """The scope's conditions, as a subquery for each match, which cannot become a scan of all events."""
        conditions = [NOT_DROPPED] if Facts(self._db, self._session).get(HAS_RETRACTIONS) else []
        if scope.origin:
            conditions.append(f"strpos(origins, {put(str(scope.origin))}) > 0")
        if scope.tool:
            conditions.append(f"strpos(lower(' ' || tools || ' '), lower({put(f' {scope.tool} ')})) > 0")
        if scope.since is not None:
            conditions.append(f"time >= {put(scope.since)}")
        if scope.until is not None:
            conditions.append(f"time < {put(scope.until)}")
        holds = f"(SELECT {' AND '.join(conditions)} FROM events WHERE events.id = scored.id)"
        return f"WHERE id >= {put(self._base + SEQ_LIMIT)} OR {holds}" if conditions else ""


def _sample(db: Connection, phrases: Sequence[Phrase], average: float) -> Result:
    """Some entries, of any session, that hold all the phrases: each one's id, and then its strength for each phrase."""
    put = Values()
    strengths = ", ".join(strength_sql(f"count{at}", f"{put(average)}::float8") for at in range(len(phrases)))
    return db.execute(f"SELECT id, {strengths} FROM ({matching.matches(put, phrases, '')} LIMIT {_SAMPLED}) m", put)
