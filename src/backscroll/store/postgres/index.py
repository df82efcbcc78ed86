"""The search index on PostgreSQL: GIN finds the entries that hold some terms, and BM25 is worked out from their text.

A tsvector serves only as a set of keys, since its positions stop at 16,383 and at 256 for a term. Each key starts with
its session's id, so a search never meets another session's entries. A second index has the bare terms.
"""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from backscroll.limits import SEQ_LIMIT
from backscroll.store.connection import Connection
from backscroll.store.index import Index, Phrase, Scope
from backscroll.store.postgres import term_keys
from backscroll.store.sessions import HAS_RETRACTIONS

_OWN_KEYS = "term_keys((id >> 32)::text || ':', coalesce(vocabulary, text))"
_BARE_KEYS = "term_keys('', coalesce(vocabulary, text))"
# Every search reads an index's list of pending entries, whoever wrote them, so that is kept short.
# The function's cost keeps the planner from calling it on each row of the table.
# It keeps no statistics of the text: no plan needs them, and their samples would outlast a `forget`.
SCHEMA = f"""
CREATE TABLE terms (id bigint PRIMARY KEY, length integer NOT NULL, text text NOT NULL, vocabulary text)
    WITH (toast_tuple_target = 8160);
ALTER TABLE terms ALTER text SET STORAGE EXTERNAL, ALTER text SET STATISTICS 0, ALTER vocabulary SET STATISTICS 0;
CREATE FUNCTION term_keys(prefix text, terms text) RETURNS tsvector LANGUAGE plpgsql IMMUTABLE COST 100000 AS $$
    BEGIN RETURN array_to_tsvector(string_to_array(prefix || replace(btrim(terms), '  ', ' ' || prefix), ' ')); END $$;
CREATE INDEX terms_of_session ON terms USING gin ({_OWN_KEYS}) WITH (gin_pending_list_limit = 256);
CREATE INDEX terms_of_all ON terms USING gin ({_BARE_KEYS}) WITH (gin_pending_list_limit = 1024);
ALTER INDEX terms_of_session ALTER 1 SET STATISTICS 0;
ALTER INDEX terms_of_all ALTER 1 SET STATISTICS 0;
CREATE TABLE term_totals (block bigint PRIMARY KEY, entries integer NOT NULL, length bigint NOT NULL)
    WITH (fillfactor = 70);
"""
# Totals are kept by block of ids: a row that one long import updated for each entry would take quadratic time.
_BLOCK_BITS = 7
_TOTALS = "SELECT sum(entries)::float8 AS entries, (sum(length) / nullif(sum(entries), 0))::float8 AS average"
_K1, _B = 1.2, 0.75
_LEAST_RARITY = 1e-6  # as in FTS5
_SAMPLED = 5000  # of the entries in all sessions that hold a phrase
_COMMON_RARITY = 0.5  # of a phrase that more than those hold
# With less, the matches in a large session are noted by page, and the keys of each row on those are made again.
_ROOM_FOR_MATCHES = "SET LOCAL work_mem = '64MB'"


class _Values(list[object]):
    def __call__(self, value: object) -> str:
        """The parameter that stands for it."""
        self.append(value)
        return f"?{len(self)}"


class PostgresIndex(Index):
    def add(self, number: int, terms: str) -> None:
        if found := terms.split():
            self._db.execute(
                f"""WITH added AS (INSERT INTO terms VALUES (?1, ?2, ?3, ?4))
                    INSERT INTO term_totals AS old VALUES (?1::bigint >> {_BLOCK_BITS}, 1, ?2)
                    ON CONFLICT (block) DO UPDATE SET entries = old.entries + 1, length = old.length + ?2""",
                (self._base + number, len(found), term_keys.text_of(found), term_keys.vocabulary_of(found)),
            )

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        expected = self._db.memo.pop((self, *phrases, scope, limit, newest), None)
        return dict(expected or self._ask(phrases, scope, limit, newest))

    def expect(self, phrases: Iterable[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> None:
        for phrase in dict.fromkeys(phrases):
            self._db.memo[self, phrase, scope, limit, newest] = self._ask([phrase], scope, limit, newest)

    def _ask(self, phrases: Sequence[Phrase], scope: Scope, limit: int, newest: bool) -> Iterable[tuple[int, float]]:
        if not (phrases := term_keys.searchable(phrases)):
            return ()
        put, prefix = _Values(), f"{self._base >> 32}:"
        holders = ["(SELECT count(*) FROM matches)"]
        if len(phrases) > 1:
            holders = [_holders(put, phrase, prefix) for phrase in phrases]
        score = " + ".join(f"{_rarity(count)} * {_frequency(at)}" for at, count in enumerate(holders))
        first, last = min(scope.first_seq or 0, SEQ_LIMIT), 2 * SEQ_LIMIT - 1 if scope == Scope() else SEQ_LIMIT - 1
        if scope.last_seq is not None:
            last = min(last, scope.last_seq)
        order, conditions = "id DESC" if newest else "score DESC, id DESC", self._on_events(put, scope)
        # OFFSET has the sort come first, so that events are looked up only until there are enough.
        query = f"""
            WITH totals AS ({_TOTALS} FROM term_totals WHERE block BETWEEN {" AND ".join(map(put, self._blocks))}),
                 matches AS ({_matches(put, phrases, prefix)})
            SELECT id - {put(self._base)}, score FROM (
                SELECT id, {score} AS score FROM matches
                WHERE id BETWEEN {put(self._base + first)} AND {put(self._base + last)}
                {f"ORDER BY {order} OFFSET 0" if conditions else ""}
            ) scored {conditions} ORDER BY {order} LIMIT {put(limit)}"""
        self._db.execute(_ROOM_FOR_MATCHES)
        return self._db.execute(query, put)

    def numbers(self) -> set[int]:
        return {id for (id,) in self._db.execute("SELECT id - ?1 FROM terms WHERE id BETWEEN ?1 AND ?2", self._ids)}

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
        if not (phrases := term_keys.searchable(phrases)):
            return []
        db.execute(_ROOM_FOR_MATCHES)
        totals = db.execute(f"{_TOTALS} FROM term_totals")
        groups = [[phrase] for phrase in phrases] + [list(phrases)] * (len(phrases) > 1)
        results = [db.execute(f"{_matches(put := _Values(), group, '')} LIMIT {_SAMPLED}", put) for group in groups]
        total, average = (value or 1 for value in totals.fetchone())
        samples = [result.fetchall() for result in results]
        scores: dict[int, float] = defaultdict(float)
        for at, sample in enumerate(samples[: len(phrases)]):
            odds = max((total - len(sample) + 0.5) / (len(sample) + 0.5), 1)
            rarity = max(min(math.log(odds), _COMMON_RARITY if len(sample) == _SAMPLED else math.inf), _LEAST_RARITY)
            counts = {row[0]: (row[1], row[2 + at]) for row in samples[-1]} if len(phrases) > 1 else {}
            for id, (length, count) in (counts | {row[0]: row[1:] for row in sample}).items():
                scores[id] += rarity * count / (count + _K1 * (1 - _B + _B * length / average))
        return list(dict.fromkeys(id >> 32 for id in heapq.nlargest(entries, scores, key=scores.__getitem__)))

    @property
    def _blocks(self) -> tuple[int, int]:
        return self._ids[0] >> _BLOCK_BITS, self._ids[1] >> _BLOCK_BITS

    def _on_events(self, put: _Values, scope: Scope) -> str:
        """As a subquery for each match, which the planner cannot turn into a scan of all events."""
        conditions = ["state != 'retracted'"] if self._facts.get(HAS_RETRACTIONS) else []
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


def _candidates(put: _Values, phrases: Sequence[Phrase], prefix: str) -> str:
    """The subquery hides the terms from the planner, so that the plan is the same whatever its statistics say."""
    keys = _OWN_KEYS if prefix else _BARE_KEYS
    return f"FROM terms WHERE {keys} @@ (SELECT {put(term_keys.query_of(phrases, prefix))}::tsquery)"


def _matches(put: _Values, phrases: Sequence[Phrase], prefix: str) -> str:
    """The id and length of each entry that holds all the phrases, and how often it holds each: `count0` and so on."""
    counts = ", ".join(
        f"(octet_length(text) - octet_length(replace(text, {needle}, ''))) / octet_length({needle}) AS count{at}"
        for at, needle in enumerate(put(term_keys.needle_of(phrase)) for phrase in phrases)
    )
    held = " AND ".join(f"count{at} > 0" for at in range(len(phrases)))
    # OFFSET keeps each count from being worked out twice.
    return f"SELECT * FROM (SELECT id, length, {counts} {_candidates(put, phrases, prefix)} OFFSET 0) t WHERE {held}"


def _holders(put: _Values, phrase: Phrase, prefix: str) -> str:
    """How many entries hold it. The text is read only where the keys cannot tell."""
    is_settled = "vocabulary IS NULL" if len(phrase.terms) == 1 else "false"
    holds = f"{is_settled} OR strpos(text, {put(term_keys.needle_of(phrase))}) > 0"
    return f"(SELECT count(*) FILTER (WHERE {holds}) {_candidates(put, [phrase], prefix)})"


def _rarity(holders: str) -> str:
    odds = f"(entries + 1) / ({holders} + 0.5) - 1"  # (entries - holders + 0.5) / (holders + 0.5)
    return f"(SELECT greatest(ln(greatest({odds}, 1)), {_LEAST_RARITY}) FROM totals)"


def _frequency(at: int) -> str:
    usual = f"{_K1 * (1 - _B)}::float8 + length * (SELECT {_K1 * _B} / average FROM totals)"
    return f"count{at} * {_K1 + 1}::float8 / (count{at} + {usual})"
