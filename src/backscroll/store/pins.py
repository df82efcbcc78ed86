"""A session's pins. They are few and are read together, so they are one fact."""

from typing import NamedTuple

from backscroll.store.sessions import Facts

_FACT = "pins"


class PinRow(NamedTuple):
    id: int
    created: float
    seq: int | None = None
    hash: str = ""  # the event's: a host whose log was cut gives its seq to another
    note: str = ""


class Pins:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def all(self) -> list[PinRow]:
        """Oldest first."""
        return [PinRow(*row) for row in self._facts.get(_FACT, {}).get("rows", ())]

    def last_id(self) -> int:
        """0 if nothing was ever pinned. An id is never used again."""
        return int(self._facts.get(_FACT, {}).get("last_id", 0))

    def add(self, row: PinRow) -> None:
        self._facts.set(_FACT, {"last_id": row.id, "rows": [*self.all(), row]})

    def remove(self, id: int) -> None:
        self._facts.set(_FACT, {"last_id": self.last_id(), "rows": [row for row in self.all() if row.id != id]})
