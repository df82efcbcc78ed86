"""Read a transcript file, or refuse it with the file, the place and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from backscroll.errors import InvalidInput
from backscroll.formats import FORMATS, format_named
from backscroll.formats.base import Format, Labels, WireFormat
from backscroll.formats.encoding import TOO_DEEP, encode_message
from backscroll.formats.reader.rows import Rows
from backscroll.formats.wire.foreign import refuse_foreign_file
from backscroll.history.events import Content, Entry, Message

_MOST_WARNINGS = 20


class NoMessages(InvalidInput):
    """The file is sound, but it is not a conversation."""


@dataclass(frozen=True)
class Transcript:
    format: Format
    entries: list[Entry]
    session_id: str | None
    warnings: list[str]


class TranscriptFile:
    """An open file. Its messages are checked as they are read.

    A list of messages is taken whole or not at all. An agent's log cannot be written again, so what is damaged
    in one is left out with a warning.
    """

    def __init__(self, path: Path, rows: Rows, format: Format | None) -> None:
        try:
            recognised = _recognise(rows)
        except InvalidInput:
            if not (recognised := _recognise_damaged(rows)) or isinstance(format or recognised, WireFormat):
                raise
        if not recognised and (not format or isinstance(format, WireFormat)):
            for row in rows:
                try:
                    refuse_foreign_file(row)
                except InvalidInput as error:
                    raise InvalidInput(f"{rows.place}: {error}") from None
        if not (format := format or recognised):
            raise NoMessages(
                'no messages found: expected a JSON list, JSON Lines, or one object with "messages" or "history", '
                f"in one of the formats {', '.join(FORMATS)}"
            )
        self._path, self._rows, self.format = path, rows, format
        self._file_warnings = list(rows.warnings)
        self._entry_warnings: list[str] = []
        self.session_id, self.parent_id = format.session_id(rows), format.parent_id(rows)

    @property
    def warnings(self) -> list[str]:
        """Complete once the entries have been read."""
        found = self._file_warnings + self._entry_warnings
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [f"and {len(found) - _MOST_WARNINGS} more warnings"]
        return [f"{self._path}: {text}" for text in found]

    def labels(self) -> Labels:
        return self.format.labels(self._rows, self._path)

    def whole(self, message: Message) -> Content | None:
        """For the entry that was read last."""
        warnings: list[str] = []
        content = self.format.whole(message, self._path, warnings)
        self._entry_warnings += [f"{self._rows.place}: {text}" for text in warnings]
        return content

    def entries(self) -> Iterator[Entry]:
        self._entry_warnings = []
        has_sound_message, first_fault = False, ""
        for entry in self.format.entries(self._rows):
            try:
                encode_message(entry.message)
                self.format.check_format(entry.message)
                self.format.read(entry.message)
            except InvalidInput as error:
                fault = f"{self._rows.place}: {error} (read as {self.format.name})"
                if isinstance(self.format, WireFormat):
                    raise InvalidInput(fault) from None
                first_fault = first_fault or fault
                self._entry_warnings.append(f"{fault}; it was left out")
                continue
            try:
                self.format.check_role(entry.message)
                has_sound_message = True
            except InvalidInput as error:
                first_fault = first_fault or f"{self._rows.place}: {error} (read as {self.format.name})"
                self._entry_warnings.append(f"{self._rows.place}: {error}. It is kept as the host's message")
            yield replace(entry, time=entry.time or self.format.time_of(entry.message), is_imported=True)
        if not has_sound_message:
            raise (
                InvalidInput(first_fault)
                if first_fault
                else NoMessages(f"no messages found when read as {self.format.name}")
            )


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
    except RecursionError:  # a format that looks ahead reads rows before their depth is checked
        raise InvalidInput(f"{path}: {TOO_DEEP}") from None
    except MemoryError:
        raise InvalidInput(f"{path}: there is not enough memory to read it") from None
    except InvalidInput as error:
        raise type(error)(f"{path}: {error}") from None


def read_transcript(path: Path, format: str | None = None) -> Transcript:
    """The whole of a file, in memory."""
    with open_transcript(path, format) as file:
        return Transcript(file.format, list(file.entries()), file.session_id, file.warnings)


def _recognise_damaged(rows: Rows) -> Format | None:
    rows.salvage()
    with suppress(InvalidInput):
        return _recognise(rows)
    return None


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
