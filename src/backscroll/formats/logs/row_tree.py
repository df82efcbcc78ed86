"""Which rows of a log lie on a branch that the user has left."""


class RowTree:
    """The rows of a log that names each one's parent. A row is known by its number in the file.

    Where a parent is missing, as it is in an export or after a torn line, the row before stands in for it.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._parents: dict[int, int | None] = {}
        self.last: int | None = None

    def __contains__(self, id: str) -> bool:
        return id in self._numbers

    def add(self, number: int, id: str, parent: str, *, is_root: bool = False) -> None:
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
