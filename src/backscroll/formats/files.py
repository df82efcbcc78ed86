"""Read a transcript file, or refuse it with the file, the place and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from backscroll.errors import InvalidInput
from backscroll.formats import FORMATS, format_named
from backscroll.formats.base import Format
from backscroll.formats.encoding import encode_message
from backscroll.formats.rows import Rows
from backscroll.history.events import Entry


class NoMessages(InvalidInput):
    """The file is sound, but it is not a conversation."""


@dataclass(frozen=True)
class Transcript:
    format: Format
    entries: list[Entry]
    session_id: str | None
    warnings: list[str]


class TranscriptFile:
    """An open file, all of whose JSON is sound. Its messages are checked as they are read."""

    def __init__(self, path: Path, rows: Rows, format: Format | None) -> None:
        recognised = _recognise(rows)
        if not (format := format or recognised):
            raise NoMessages(
                'no messages found: expected a JSON list, JSON Lines, or one object with "messages" or "history", '
                f"in one of the formats {', '.join(FORMATS)}"
            )
        self._rows, self.format = rows, format
        self.warnings = [f"{path}: {text}" for text in rows.warnings]
        self.session_id, self.parent_id = format.session_id(rows), format.parent_id(rows)

    def entries(self) -> Iterator[Entry]:
        entry = None
        for entry in self.format.entries(self._rows):
            try:
                encode_message(entry.message)
                self.format.read(entry.message)
            except InvalidInput as error:
                raise InvalidInput(f"{self._rows.place}: {error} (read as {self.format.name})") from None
            yield entry
        if entry is None:
            raise NoMessages(f"no messages found when read as {self.format.name}")


@contextmanager
def open_transcript(path: Path, format: str | None = None) -> Iterator[TranscriptFile]:
    """Open a message list or a session log. Its format is recognised, unless `format` names it.

    Any `InvalidInput` that is raised while it is open gains the file's name.
    """
    named = None if format is None else format_named(format)
    try:
        with path.open("rb") as file:
            yield TranscriptFile(path, Rows(file), named)
    except OSError as error:
        raise InvalidInput(f"{path}: cannot be read: {error.strerror or error}") from None
    except InvalidInput as error:
        raise type(error)(f"{path}: {error}") from None


def read_transcript(path: Path, format: str | None = None) -> Transcript:
    """The whole of a file, in memory."""
    with open_transcript(path, format) as file:
        return Transcript(file.format, list(file.entries()), file.session_id, file.warnings)


def _recognise(rows: Rows) -> Format | None:
    """Reads every row, so that bad JSON and all warnings are found before anything is stored."""
    recognised: set[Format] = set()
    ruled_out: set[Format] = set()
    row = None
    for row in rows:
        for format in FORMATS.values():
            if format.rules_out(row):
                ruled_out.add(format)
            elif format not in recognised and format.recognises(row):
                recognised.add(format)
    if row is None:
        raise NoMessages("no messages: the list is empty")
    return next((format for format in reversed(FORMATS.values()) if format in recognised - ruled_out), None)
