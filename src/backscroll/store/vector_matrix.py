"""Vectors kept in memory between searches: SQLite has no index for them, and reads rows too slowly for a scan."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from backscroll.forks import ForkSafeLock
from backscroll.history.events import Origin
from backscroll.limits import SEQ_LIMIT

_KEPT_BYTES = 256 * 2**20
_BLOCK = 512  # rows, which as floats stay in the processor's cache
_ORIGINS = {origin.value: number for number, origin in enumerate(Origin)}

Rows = Iterable[tuple[int, str, int, bytes]]  # seq, origin, start, vector


class Scan(NamedTuple):
    """Pieces, with their similarity to one vector."""

    matrix: "Matrix"
    rows: NDArray[Any]
    similarities: NDArray[Any]

    def best(self, limit: int, among: Collection[int] | None = None) -> dict[int, tuple[float, int, bytes]]:
        """The similarity, start and vector of each event's nearest piece, nearest first."""
        matrix, rows, similarities = self
        if among is not None:
            is_kept = np.isin(matrix.seqs[rows], list(among))
            rows, similarities = rows[is_kept], similarities[is_kept]
        for most in (8 * limit, len(rows)):  # all, only if a few long events hold the nearest pieces
            nearest = np.argpartition(-similarities, most)[:most] if most < len(rows) else np.arange(len(rows))
            ordered = nearest[np.argsort(-similarities[nearest], kind="stable")]
            firsts = ordered[np.sort(np.unique(matrix.seqs[rows[ordered]], return_index=True)[1])][:limit]
            if len(firsts) == limit or most >= len(rows):
                break
        return {
            int(matrix.seqs[row]): (float(similarity), int(matrix.starts[row]), matrix.vectors[row].tobytes())
            for row, similarity in zip(rows[firsts], similarities[firsts], strict=True)
        }


@dataclass(frozen=True)
class Matrix:
    """One row for each piece, in order of seq."""

    seqs: NDArray[Any]
    origins: NDArray[Any]
    starts: NDArray[Any]
    vectors: NDArray[Any]
    lengths: NDArray[Any]
    total: NDArray[Any]  # of the vectors, each at a length of 1

    @classmethod
    def of(cls, rows: Rows) -> Self:
        seqs, origins, starts, blobs = list(zip(*rows, strict=True)) or [(), (), (), ()]
        vectors = np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), len(blobs[0]) if blobs else 0)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32), dtype=np.float32)
        numbers = np.array([_ORIGINS[origin] for origin in origins], np.int8)
        total = np.einsum("i,ij->j", 1 / lengths, vectors)
        return cls(np.array(seqs, np.int64), numbers, np.array(starts, np.int64), vectors, lengths, total)

    @property
    def mean(self) -> list[float]:
        return list(map(float, self.total / max(len(self.seqs), 1)))

    def joined(self, later: "Matrix") -> "Matrix":
        if not len(self.seqs) or not len(later.seqs):
            return self if len(self.seqs) else later
        names = ("seqs", "origins", "starts", "vectors", "lengths")
        columns = {name: np.concatenate([getattr(self, name), getattr(later, name)]) for name in names}
        return Matrix(**columns, total=self.total + later.total)

    def scan(self, vector: Sequence[float], origin: str | None, first_seq: int | None, last_seq: int | None) -> Scan:
        first = np.searchsorted(self.seqs, min(first_seq or 0, SEQ_LIMIT))
        end = np.searchsorted(self.seqs, SEQ_LIMIT if last_seq is None else min(last_seq, SEQ_LIMIT), side="right")
        rows = np.arange(first, end)
        if origin is not None:
            rows = rows[self.origins[first:end] == _ORIGINS[origin]]
        target, products = np.array(vector, np.float32), np.empty(len(rows), np.float32)
        for at in range(0, len(rows), _BLOCK):
            products[at : at + _BLOCK] = self.vectors.take(rows[at : at + _BLOCK], axis=0).astype(np.float32) @ target
        return Scan(self, rows, products / self.lengths[rows])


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
