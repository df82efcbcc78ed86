"""The search index: contentless FTS5, over terms that `recall.terms` cuts."""

from collections.abc import Sequence
from typing import NamedTuple

from backscroll.store.connection import Connection
from backscroll.store.events import EventRow
from backscroll.store.sessions import HAS_RETRACTIONS, NODE_BIT, Facts


class Phrase(NamedTuple):
    """Terms in a row. With `is_prefix`, the last may be the start of a term."""

    terms: tuple[str, ...]
    is_prefix: bool = False


class Scope(NamedTuple):
    """Which events to search. Summaries are searched only when nothing is narrowed."""

    origin: str | None = None
    tool: str | None = None
    first_seq: int | None = None
    last_seq: int | None = None
    since: float | None = None  # seconds since the epoch; an event with no time is never within either
    until: float | None = None  # the first moment that is left out

    def holds(self, row: EventRow) -> bool:
        if row.seq < (self.first_seq or 0) or (self.last_seq is not None and row.seq > self.last_seq):
            return False
        if self.origin is not None and self.origin not in row.origins:
            return False
        if self.tool and self.tool.lower() not in row.tools.lower().split():
            return False
        if row.time is None:
            return self.since is None and self.until is None
        return (self.since is None or row.time >= self.since) and (self.until is None or row.time < self.until)


class Index:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._base = db, session << 32
        self._facts = Facts(db, session)

    def add(self, number: int, terms: str) -> None:
        if terms:
            self._db.execute("INSERT INTO terms (rowid, text) VALUES (?, ?)", (self._base + number, terms))

    def scores(self, phrases: Sequence[Phrase], scope: Scope, limit: int, *, newest: bool = False) -> dict[int, float]:
        """BM25 by seq or node number: of the best, or the newest, entries that hold all the phrases."""
        last = 2 * NODE_BIT - 1 if scope == Scope() else NODE_BIT - 1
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
        values = {"base": self._base, "first": min(scope.first_seq or 0, NODE_BIT), "last": last, "limit": limit}
        match = " AND ".join(map(_quoted, phrases))
        return dict(self._db.execute(query, {**scope._asdict(), **values, "match": match}))


def best_sessions(db: Connection, phrases: Sequence[Phrase], entries: int) -> list[int]:
    """The sessions of the best entries that hold any of the phrases, best first."""
    query = "SELECT rowid >> 32 FROM terms WHERE terms MATCH ? ORDER BY rank LIMIT ?"
    return list(
        dict.fromkeys(session for (session,) in db.execute(query, (" OR ".join(map(_quoted, phrases)), entries)))
    )


def _quoted(phrase: Phrase) -> str:
    """Quoted, nothing that a user types is query syntax."""
    return '"' + " ".join(phrase.terms).replace('"', "") + '"' + "*" * phrase.is_prefix
