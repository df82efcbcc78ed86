"""How much an event counts, whatever the query: what was said outranks what a tool printed."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from backscroll.history.events import Origin
from backscroll.limits import SEQ_LIMIT
from backscroll.store.events import EventRow
from backscroll.store.session import SessionStore

_TOOL = 0.8
_SUMMARY = 0.35  # below any event but a receipt: the original outranks a summary that repeats it
_RECEIPT = 0.12
_RECEIPT_TOKENS = 100
_REPEATS = 3
_CHANGES_SOMETHING = re.compile("todo|plan|write|edit|patch|replace|update", re.IGNORECASE)
_USUAL_TOKENS = 200
_LONGEST = 0.45


class Weights:
    """By seq or node number, for the events that have been loaded."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self.rows: dict[int, EventRow] = {}
        self._short_results: Counter[tuple[str, int]] = Counter()

    def load(self, numbers: Iterable[int]) -> None:
        wanted = [number for number in numbers if 0 <= number < SEQ_LIMIT and number not in self.rows]
        for row in self._store.events.among(wanted).values():
            self.rows[row.seq] = row
            if _is_short_result(row):
                self._short_results[row.tools, row.chars] += 1

    def is_receipt(self, row: EventRow) -> bool:
        """A short result that only acknowledges a call: its tool changes something, or keeps saying the same."""
        return _is_short_result(row) and (
            self._short_results[row.tools, row.chars] >= _REPEATS or bool(_CHANGES_SOMETHING.search(row.tools))
        )

    def of(self, number: int, *, is_exact: bool = False) -> float:
        if (row := self.rows.get(number)) is None:
            return _SUMMARY
        if self.is_receipt(row):
            return _RECEIPT
        return (_TOOL if row.origin == Origin.TOOL else 1) * (1 if is_exact else _for_length(row))


def _for_length(row: EventRow) -> float:
    """A long event holds several of a question's words by chance, more often than BM25 allows for."""
    steepness = 0.25 if row.origin == Origin.USER else 0.35
    return max(_LONGEST, math.pow(1 + row.tokens / _USUAL_TOKENS, -steepness))


def _is_short_result(row: EventRow) -> bool:
    return row.tokens <= _RECEIPT_TOKENS and row.origin == Origin.TOOL and Origin.USER not in row.origins
