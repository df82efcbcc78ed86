"""A Codex thread that spans files. After an undo or a fork, a new file names the place where its history lies."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.fields import mapping, string
from backscroll.formats.reader.rows import Rows
from backscroll.history.events import Message

_FOLDERS = ("sessions", "archived_sessions")
_NAME = re.compile(r"rollout-[\dT-]{19}-([\da-f-]{36})(?:_([\da-f-]{36}))?\.jsonl(?:\.zst)?")


class ThreadFile(NamedTuple):
    thread: str
    id: str  # the first file has the thread's own; they sort by time


def thread_file(log: Path) -> ThreadFile | None:
    found = _NAME.fullmatch(log.name)
    return ThreadFile(found[1], found[2] or found[1]) if found else None


def home_of(log: Path) -> Path | None:
    return next((up.parent for up in log.resolve().parents if up.name in _FOLDERS), None)


class ThreadRows:
    """A file's header, the rows that it inherits, and then its other rows. Most files inherit none."""

    def __init__(self, log: Path, rows: Rows) -> None:
        self._rows, self._header = rows, next(iter(rows), {})
        self.bases: list[tuple[Path, int]] = []  # each file, oldest first, with the ordinal at which it is cut
        self._damage: dict[str, None] = {}
        self.missing = ""  # the id of a base that was not found
        base = _base_in(self._header)
        files = _files_near(log) if base else {}
        while base:
            if not (path := files.pop(string(base, "thread_id"), None)):  # taken out, so that a circle ends
                self.missing = string(base, "thread_id") or "?"
                break
            self.bases.insert(0, (path, _number(base, "end_ordinal_exclusive")))
            base = _base_in(next(self._read(path), {}))

    @property
    def warnings(self) -> list[str]:
        missing = f"its earlier history is in the rollout {self.missing!r:.60}, which was not found"
        return [*([missing] if self.missing else []), *self._damage]

    def __iter__(self) -> Iterator[Message]:
        own = iter(self._rows)
        if self.bases:
            yield next(own)
        for path, end in self.bases:
            yield from self._before(path, end)
        yield from own

    def _before(self, path: Path, end: int) -> Iterator[Message]:
        return takewhile(lambda row: _number(row, "ordinal") < end, self._read(path))

    def _read(self, path: Path) -> Iterator[Message]:
        try:
            with path.open("rb") as file:
                rows = Rows(file)
                rows.salvage()
                for row in rows:
                    self._rows.place = f"{path.name}, {rows.place}"
                    self._damage |= dict.fromkeys(f"{path.name}, {text}" for text in rows.warnings)
                    rows.warnings.clear()
                    yield row
        except (OSError, InvalidInput) as error:
            raise InvalidInput(f"its earlier history in {path} cannot be read: {error}") from None


def _base_in(row: Message) -> Message:
    return mapping(mapping(row, "payload"), "history_base") if row.get("type") == "session_meta" else {}


def _number(source: Message, key: str) -> int:
    return value if isinstance(value := source.get(key), int) else 0


def _files_near(log: Path) -> dict[str, Path]:
    """Find the other rollouts in Codex's folders, or beside a log that was copied out of them, by their ids."""
    paths = list(log.parent.iterdir())
    if home := home_of(log):
        walks = (step for folder in _FOLDERS for step in os.walk(home / folder))
        paths = [Path(parent, name) for parent, _, names in walks for name in names]
    return {file.id: path for path in paths if (file := thread_file(path)) and path.name != log.name}
