"""Vectors kept in memory between searches: SQLite has no index for them, and reads rows too slowly for a scan."""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from backscroll.forks import ForkSafeLock
from backscroll.history.events import Origin

_KEPT_BYTES = 256 * 2**20
_BLOCK = 512  # rows, which as floats stay in the processor's cache
_ORIGINS = {origin.value: number for number, origin in enumerate(Origin)}

Rows = Iterable[tuple[int, str, int, bytes]]  # seq, origin, start, vector


class Scan(NamedTuple):
    """Pieces, with their similarity to one vector."""

    seqs: NDArray[Any]
    starts: NDArray[Any]
    similarities: NDArray[Any]

    def best(self, limit: int, among: Collection[int] | None = None) -> dict[int, tuple[float, int]]:
        """The similarity and start of each event's nearest piece, nearest first."""
        rows = np.arange(len(self.seqs)) if among is None else np.flatnonzero(np.isin(self.seqs, list(among)))
        distances = -self.similarities[rows]
        for most in (8 * limit, len(rows)):  # all, only if a few long events hold the nearest pieces
            nearest = np.argpartition(distances, most)[:most] if most < len(rows) else np.arange(len(rows))
            ordered = rows[nearest[np.argsort(distances[nearest], kind="stable")]]
            firsts = ordered[np.sort(np.unique(self.seqs[ordered], return_index=True)[1])][:limit]
            if len(firsts) == limit or most >= len(rows):
                break
        return {int(self.seqs[row]): (float(self.similarities[row]), int(self.starts[row])) for row in firsts}


class Matrix(NamedTuple):
    """One row for each piece, in order of seq."""

    seqs: NDArray[Any]
    origins: NDArray[Any]
    starts: NDArray[Any]
    vectors: NDArray[Any]
    lengths: NDArray[Any]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        seqs, origins, starts, blobs = list(zip(*rows, strict=True)) or [(), (), (), ()]
        vectors = np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), len(blobs[0]) if blobs else 0)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32), dtype=np.float32)
        numbers = np.array([_ORIGINS[origin] for origin in origins], np.int8)
        return cls(np.array(seqs, np.int64), numbers, np.array(starts, np.int64), vectors, lengths)

    def joined(self, later: "Matrix") -> "Matrix":
        if not len(self.seqs) or not len(later.seqs):
            return self if len(self.seqs) else later
        return Matrix(*map(np.concatenate, zip(self, later, strict=True)))

    def scan(self, vector: bytes, origin: str | None, first_seq: int | None, last_seq: int | None) -> Scan:
        first = np.searchsorted(self.seqs, min(first_seq or 0, 2**62))
        end = len(self.seqs) if last_seq is None else np.searchsorted(self.seqs, min(last_seq, 2**62), side="right")
        part = Matrix(*(column[first:end] for column in self))
        target = np.frombuffer(vector, np.int8).astype(np.float32)
        products = np.empty(len(part.seqs), np.float32)
        for at in range(0, len(products), _BLOCK):
            products[at : at + _BLOCK] = part.vectors[at : at + _BLOCK].astype(np.float32) @ target
        rows = slice(None) if origin is None else part.origins == _ORIGINS[origin]
        return Scan(part.seqs[rows], part.starts[rows], (products / part.lengths / np.linalg.norm(target))[rows])


class _Kept:
    """The matrices that were used last, each with the seq at which it ends."""

    def __init__(self) -> None:
        self._matrices: dict[Hashable, tuple[int, Matrix]] = {}
        self._bytes = 0
        self._lock = ForkSafeLock()

    def matrix_of(self, key: Hashable, next_seq: int, rows_from: Callable[[int], Rows]) -> Matrix:
        """Reads only the rows that are new since the last call with this key."""
        with self._lock:
            end, matrix = self._take(key) if key in self._matrices else (0, None)
        if matrix is None or end > next_seq:
            matrix = Matrix.of(rows_from(0))
        elif end < next_seq:
            matrix = matrix.joined(Matrix.of(rows_from(end)))
        with self._lock:
            while self._matrices and self._bytes + matrix.vectors.nbytes > _KEPT_BYTES:
                self._take(next(iter(self._matrices)))
            if key not in self._matrices:
                self._matrices[key] = next_seq, matrix
                self._bytes += matrix.vectors.nbytes
        return matrix

    def _take(self, key: Hashable) -> tuple[int, Matrix]:
        self._bytes -= self._matrices[key][1].vectors.nbytes
        return self._matrices.pop(key)


matrix_of = _Kept().matrix_of
