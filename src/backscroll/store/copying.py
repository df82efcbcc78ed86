"""Copying a session's rows from one store to another, which numbers sessions, checkpoints and clearings itself.

Bodies go as they are: they refer to events by seq and to nodes by name, and a checkpoint's id is read from its row.
The index and the vectors are left out, as each store makes its own.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from backscroll.store.connection import Connection
from backscroll.store.sessions import Facts, SessionRow, id_range
from backscroll.store.state import LEASE

_PAGE_ROWS = 1000
_PAGE_BYTES = 4 * 2**20

Row = dict[str, Any]


class Table(NamedTuple):
    name: str
    columns: tuple[str, ...]  # the first orders a session's rows
    size: str = "length(body)"  # roughly, a row's bytes
    before_first: object = -1


_CHECKPOINTS = Table(
    "checkpoints",
    ("id", "session", "standing", "last_seq", "hash", "created", "report", "body", "notes"),
    "length(body) + length(notes)",
)
_CLEARINGS = Table("clearings", ("id", "session", "checkpoint", "last_seq", "created", "report", "body"))
_EVENTS = Table(
    "events",
    (
        "id", "position", "state", "origin", "tools", "tokens", "chars", "hash", "original", "frame", "checkpoint",
        "origins", "clearing", "time", "conversation",
    ),
    "length(tools)",
)  # fmt: skip
_OTHERS = (
    _EVENTS,
    Table("bodies", ("id", "body")),
    Table("spills", ("id", "body")),
    Table("nodes", ("id", "session", "name", "checkpoint", "body")),
    Table("facts", ("name", "session", "value"), "length(value)", ""),
    Table("imports", ("path", "session", "stamp"), "length(path)", b""),
    Table("offers", ("key", "session", "taken", "body"), before_first=b""),
    Table("cache", ("key", "session", "text", "created", "held_until"), "length(text)", ""),
)
TABLES = (_CHECKPOINTS, _CLEARINGS, *_OTHERS)


def begin_snapshot(db: Connection) -> None:
    """Call this first in a reading transaction. PostgreSQL's holds one moment only from its second round trip on."""
    db.execute("SELECT 1").fetchall()


def copy_session(source: Connection, target: Connection, row: SessionRow) -> bool:
    """Copy within a transaction on each store. Return False, and write nothing, if the target has that name."""
    fields = {name: value for name, value in row._asdict().items() if name != "id"}
    if not (made := target.execute(f"{_insert('sessions', fields)} RETURNING id", [*fields.values()]).fetchall()):
        return False
    _Copier(source, target, row.id, made[0][0]).run()
    Facts(target, made[0][0]).set(LEASE.name, None)  # its holder works on the source
    target.memo.clear()
    return True


def copy_store_facts(source: Connection, target: Connection, prefix: str) -> None:
    """Copy the database's own state whose names start with a prefix."""
    rows = source.execute("SELECT name, value FROM facts WHERE session = 0 AND name LIKE ?", (f"{prefix}%",))
    target.executemany("INSERT INTO facts VALUES (0, ?, ?) ON CONFLICT DO NOTHING", rows)


class _Copier:
    def __init__(self, source: Connection, target: Connection, old: int, new: int) -> None:
        self._source, self._target, self._old, self._new = source, target, old, new
        self._checkpoints: dict[int, int] = {}
        self._clearings: dict[int, int] = {}

    def run(self) -> None:
        """New ids are in the order of the old ones, which `undo` goes by."""
        for row in self._rows(_CHECKPOINTS):
            self._checkpoints[row["id"]] = self._numbered(_CHECKPOINTS, row)
        olds, news = list(self._checkpoints), [0, *self._checkpoints.values()]
        for row in self._rows(_CLEARINGS):
            # Its checkpoint may have been erased since. The one before keeps its place in that order.
            row["checkpoint"] = news[bisect_right(olds, row["checkpoint"])]
            self._clearings[row["id"]] = self._numbered(_CLEARINGS, row)
        for table in _OTHERS:
            rows = ([*self._mapped(row).values()] for row in self._rows(table))
            self._target.executemany(_insert(table.name, table.columns), rows)

    def _numbered(self, table: Table, row: Row) -> int:
        fields = {name: value for name, value in row.items() if name != "id"} | {"session": self._new}
        [(id,)] = self._target.execute(f"{_insert(table.name, fields)} RETURNING id", [*fields.values()]).fetchall()
        return int(id)

    def _mapped(self, row: Row) -> Row:
        if "session" in row:
            row["session"] = self._new
        if "id" in row:
            row["id"] += id_range(self._new)[0] - id_range(self._old)[0]
        if row.get("checkpoint"):
            row["checkpoint"] = self._checkpoints.get(row["checkpoint"], 0)
        if row.get("clearing"):
            row["clearing"] = self._clearings.get(row["clearing"])
        return row

    def _rows(self, table: Table) -> Iterator[Row]:
        """Read a table in pages of bounded size, since a server sends the whole of a result at once."""
        key, after = table.columns[0], table.before_first
        if "session" in table.columns:
            own, owner = "session = ?1", self._old
        else:
            first, owner = id_range(self._old)
            own, after = "id <= ?1", first - 1
        rest = f"FROM {table.name} WHERE {own} AND {key} > ?2 ORDER BY {key} LIMIT ?3"
        measure, read = f"SELECT {table.size} {rest}", f"SELECT {', '.join(table.columns)} {rest}"
        while sizes := self._source.execute(measure, (owner, after, _PAGE_ROWS)).fetchall():
            for count in _page_lengths([size for (size,) in sizes]):
                page = self._source.execute(read, (owner, after, count)).fetchall()
                yield from (dict(zip(table.columns, values, strict=True)) for values in page)
                after = page[-1][0]
            if len(sizes) < _PAGE_ROWS:
                return


def _page_lengths(sizes: list[int]) -> Iterator[int]:
    count = total = 0
    for size in sizes:
        if count and total + size > _PAGE_BYTES:
            yield count
            count = total = 0
        count, total = count + 1, total + size
    yield count


def _insert(table: str, columns: Collection[str]) -> str:
    """What the target has stays: a session's name, or a file that it has imported into another session."""
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))}) ON CONFLICT DO NOTHING"
