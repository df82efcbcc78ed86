"""A session's vectors. Each model has a set of its own, which grows from the oldest event on."""

import secrets
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from backscroll.store.connection import Connection
from backscroll.store.events import Events
from backscroll.store.index import Scope
from backscroll.store.sessions import STILL_THERE

if TYPE_CHECKING:
    from backscroll.store.vector_matrix import Matrix


class Piece(NamedTuple):
    """A stretch of an event's text, as a vector of signed bytes."""

    seq: int
    origin: str
    start: int
    vector: bytes


class Nearness(NamedTuple):
    """How near an event's nearest piece is to a vector."""

    similarity: float  # the inner product, with the piece's vector at a length of 1
    start: int
    vector: bytes


class VectorSet(NamedTuple):
    id: int  # random, so that a set that was erased is never mistaken for its successor
    next_seq: int  # this event and later ones are not embedded yet


class Vectors:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._session = db, session

    def set_of(self, model: str) -> VectorSet | None:
        query = "SELECT id, next_seq FROM vector_sets WHERE session = ? AND model = ?"
        row = self._db.execute(query, (self._session, model)).fetchone()
        return VectorSet(*row) if row else None

    def begin(self, model: str) -> None:
        query = f"INSERT INTO vector_sets SELECT ?2, ?1, ?3, 0 WHERE {STILL_THERE} ON CONFLICT DO NOTHING"
        self._db.execute(query, (self._session, secrets.randbits(63), model))

    def add(self, to: VectorSet, pieces: Iterable[Piece], next_seq: int) -> None:
        """Does nothing if the set was erased since it was read, or another process was quicker."""
        query = "UPDATE vector_sets SET next_seq = ? WHERE id = ? AND next_seq = ?"
        if self._db.execute(query, (next_seq, *to)).rowcount:
            self._db.executemany("INSERT INTO vectors VALUES (?, ?, ?, ?, ?)", ((to.id, *piece) for piece in pieces))

    def mean(self, of: VectorSet) -> list[float]:
        """The mean of a set's vectors, each at a length of 1. It is empty if the set has none."""
        return self._matrix(of).mean

    def nearest(self, within: VectorSet, vector: Sequence[float], scope: Scope, limit: int) -> dict[int, Nearness]:
        """The events nearest to a vector, by seq and nearest first. Retracted events are left out."""
        scan = self._matrix(within).scan(vector, scope.origin, scope.first_seq, scope.last_seq)
        found = scan.best(2 * limit)
        held = self._held(scope, found)
        if len(held) < limit and len(found) == 2 * limit:  # a narrow scope: look at all that it holds
            found = scan.best(limit, among=(held := self._held(scope, None)))
        return dict(islice(((seq, Nearness(*near)) for seq, near in found.items() if seq in held), limit))

    def erase(self) -> None:
        sets = "SELECT id FROM vector_sets WHERE session = ?"
        self._db.execute(f"DELETE FROM vectors WHERE vector_set IN ({sets})", (self._session,))
        self._db.execute("DELETE FROM vector_sets WHERE session = ?", (self._session,))

    def _matrix(self, of: VectorSet) -> "Matrix":
        from backscroll.store.vector_matrix import matrix_of  # NumPy comes only with the extra

        query = "SELECT seq, origin, start, vector FROM vectors WHERE vector_set = ? AND seq >= ? ORDER BY seq"
        return matrix_of((self._db.location, of.id), of.next_seq, lambda seq: self._db.execute(query, (of.id, seq)))

    def _held(self, scope: Scope, seqs: Iterable[int] | None) -> set[int]:
        """Which of these events, or of all, are not retracted and are of the scope's tool and time."""
        events, scope = Events(self._db, self._session), scope._replace(origin=None)
        rows = events.between() if seqs is None else events.among(seqs).values()
        return {row.seq for row in rows if not row.is_dropped and scope.holds(row)}
