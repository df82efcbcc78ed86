"""Which rows of a log lie on a branch that the user has left."""

from collections.abc import Sequence

from backscroll.formats.base import NeedsWholeLog

_EARLIER = -1  # the number that stands for all rows of an earlier reading
_MOST_ENDS = 200


class RowTree:
    """The rows of a log that names each one's parent. A row is known by its number in the file.

    Where a parent is missing, as it is in an export or after a torn line, the row before stands in for it.
    """

    def __init__(self, ends: Sequence[str] | None = None) -> None:
        """With `ends`, the tree goes on from an earlier reading, and new rows may branch only from those ids."""
        self._goes_on = ends is not None
        self._numbers: dict[str, int] = dict.fromkeys(filter(None, ends or ()), _EARLIER)
        self._parents: dict[int, int | None] = {_EARLIER: None} if self._goes_on else {}
        self.last: int | None = _EARLIER if self._goes_on else None

    def __contains__(self, id: str) -> bool:
        return id in self._numbers

    def add(self, number: int, id: str, parent: str, *, is_root: bool = False) -> None:
        if self._goes_on and (is_root or (parent and parent not in self)):
            raise NeedsWholeLog
        self._parents[number] = None if is_root else self._numbers.get(parent, self.last)
        self.last = number
        if id:
            self._numbers[id] = number

    def undone(self, tip: int | None, starts: set[int] | None = None) -> set[int]:
        """The rows that do not lead to `tip`. With `starts`, only those at or under one of these."""
        path = set()
        while tip is not None:
            path.add(tip)
            tip = self._parents[tip]
        undone: set[int] = set()
        for number, parent in self._parents.items():
            if number not in path and (starts is None or number in starts or parent in undone):
                undone.add(number)
        return undone

    def ends(self, tip: int | None, starts: set[int]) -> list[str] | None:
        """Return the newest ids that lie under the same one of `starts` as `tip`, so that a child undoes nothing.

        Return None if the last row, which stands in for a missing parent, is not among them.
        """
        under: dict[int | None, int | None] = {None: None}
        for number, parent in self._parents.items():
            under[number] = number if number in starts else under[parent]
        if under[self.last] != under[tip]:
            return None
        return [id for id, number in self._numbers.items() if under[number] == under[tip]][-_MOST_ENDS:]
