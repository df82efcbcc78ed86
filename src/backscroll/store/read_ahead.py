"""Reading in batches what a loop asks for one by one, since on a server each request takes a round trip."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from backscroll.store.connection import Connection

Item = TypeVar("Item")

_LARGEST_BATCH = 512
_GROWTH = 4
_LARGEST_BODY = 65_536  # keeps a batch small; beside the time to fetch more, a round trip of its own is little
_HELD = ("read ahead",)  # in a transaction's memo, where a plain string is a session's name


class Lookup:
    """A query for the row that has some id. With no `columns`, for its body."""

    def __init__(self, table: str, columns: str = "", *, joined: str = "") -> None:
        small_body = f"CASE WHEN length({table}.body) <= {_LARGEST_BODY} THEN {table}.body END"
        self._one = f"SELECT {columns or f'{table}.body'} FROM {table} {joined} WHERE {table}.id = ?"
        self._many = f"SELECT {table}.id, {columns or small_body} FROM {table} {joined} WHERE {table}.id"

    def row(self, db: Connection, id: int) -> Any:
        if (held := db.memo.get(_HELD)) and (self, id) in held:
            return held[self, id]
        return db.execute(self._one, (id,)).fetchone()

    def rows(self, db: Connection, ids: Sequence[int]) -> Iterable[Any]:
        return db.execute(f"{self._many} = ANY (ARRAY({db.dialect.numbers}))", (json.dumps(ids),))


@contextmanager
def holding(db: Connection, wanted: Mapping[Lookup, Sequence[int]]) -> Iterator[None]:
    """Answers these lookups from one round trip to a server. Their rows must not be changed meanwhile."""
    results = {lookup: lookup.rows(db, ids) for lookup, ids in wanted.items() if ids}
    held: dict[tuple[Lookup, int], Any] = {(lookup, id): None for lookup, ids in wanted.items() for id in ids}
    for lookup, rows in results.items():
        for id, *row in rows:
            held[lookup, id] = row
            if row == [None]:  # too large
                del held[lookup, id]
    (memo := db.memo)[_HELD] = held
    try:
        yield
    finally:
        memo.pop(_HELD, None)


def batches(items: Iterable[Item], first: int) -> Iterator[list[Item]]:
    """They grow, since many loops stop early."""
    rest, size = iter(items), max(first, 1)
    while batch := list(islice(rest, min(size, _LARGEST_BATCH))):
        yield batch
        size *= _GROWTH
