"""Read a transcript file, or refuse it with the file, the place and the cause."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats import FORMATS, format_named
from backscroll.formats.base import FileEntry, Fork, Format, Labels, Memo, NeedsWholeLog, WireFormat
from backscroll.formats.encoding import TOO_DEEP
from backscroll.formats.foreign import refuse_foreign_file
from backscroll.formats.reader.rows import Position, Rows
from backscroll.formats.reader.threads import ThreadRows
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


class Progress(NamedTuple):
    """What a reading of a file leaves for the next one, which then reads only the lines that were added."""

    end: Position
    format: str
    session_id: str | None
    memo: Memo


class TranscriptFile:
    """An open file. Its messages are checked as they are read.

    A list of messages is taken whole or not at all. An agent's log cannot be written again, so what is damaged
    in one is left out with a warning.
    """

    def __init__(self, path: Path, rows: Rows, format: Format | None, after: Progress | None = None) -> None:
        self._path, self._rows, self._after = path, rows, after
        self._memo: Memo = {}
        self.parent_id: str | None = None
        self.fork: Fork | None = None
        self._thread: ThreadRows | None = None
        if after:
            self.format, self.session_id = _still(format_named(after.format), rows), after.session_id
        else:
            self.format = _format_of(rows, format)
        self._file_warnings = list(rows.warnings)
        self._entry_warnings: list[str] = []
        if not after:
            self.session_id, self.parent_id = self.format.session_id(rows), self.format.parent_id(rows)
            self.fork = None if self.parent_id else self.format.fork(rows, path)
            self.session_id = self.fork.id if self.fork else self.session_id
            self._thread = ThreadRows(path, rows)

    @property
    def rows(self) -> Iterable[Message]:
        """Every row, the log's bookkeeping included."""
        return self._thread or self._rows

    @property
    def bases(self) -> list[Path]:
        """The other files in which its history begins."""
        return [path for path, _ in self._thread.bases] if self._thread else []

    @property
    def lacks_start(self) -> bool:
        """Whether its history begins in another file, which was not found."""
        return bool(self._thread and self._thread.missing)

    @property
    def progress(self) -> Progress | None:
        """Valid once the entries have been read. It is None for a file that cannot be read on from its end."""
        return self._rows.end and Progress(self._rows.end, self.format.name, self.session_id, self._memo)

    @property
    def warnings(self) -> list[str]:
        """Complete once the entries have been read."""
        found = [*(self._thread.warnings if self._thread else ()), *self._file_warnings, *self._entry_warnings]
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [f"and {len(found) - _MOST_WARNINGS} more warnings"]
        return [f"{self._path}: {text}" for text in found]

    def labels(self) -> Labels:
        labels = self.format.labels(self.rows)
        title = self.session_id and self.format.title_beside(self._path, self.session_id)
        return labels._replace(title=title or labels.title)

    def whole(self, entry: Entry) -> Content | None:
        """Return the content of the entry that was read last, if its host kept some of the text beside the log."""
        warnings: list[str] = []
        content = entry.content if isinstance(entry, FileEntry) else self.format.read(entry.message)
        whole = self.format.whole(entry.message, content, self._path, warnings)
        self._entry_warnings += [f"{self._rows.place}: {text}" for text in warnings]
        return whole

    def entries(self) -> Iterator[Entry]:
        self._entry_warnings = []
        self._memo = dict(self._after.memo) if self._after else {}  # a file may be read for a second session
        has_sound_message, first_fault = bool(self._after), ""
        for logged in self.format.entries(self.rows, self._memo):
            fields: dict[str, Any] = {**vars(logged), "time": logged.time or self.format.time_of(logged.message)}
            entry = FileEntry(**fields, format=self.format)
            try:
                _ = entry.encoded
                self.format.check_format(entry.message)
                _ = entry.content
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
            yield entry
        if not has_sound_message:
            raise (
                InvalidInput(first_fault)
                if first_fault
                else NoMessages(f"no messages found when read as {self.format.name}")
            )


@contextmanager
def open_transcript(path: Path, format: str | None = None, after: Progress | None = None) -> Iterator[TranscriptFile]:
    """Open a message list or a session log. Its format is recognised, unless `format` names it.

    With `after`, only the lines that follow that reading are read, or `NeedsWholeLog` is raised.
    Any `InvalidInput` that is raised while it is open gains the file's name.
    """
    named = None if format is None else format_named(format)
    try:
        with path.open("rb") as file:
            yield TranscriptFile(path, Rows(file, after.end if after else None), named, after)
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


def _format_of(rows: Rows, named: Format | None) -> Format:
    try:
        recognised = _recognise(rows)
    except InvalidInput:
        if not (recognised := _recognise_damaged(rows)) or isinstance(named or recognised, WireFormat):
            raise
    if not recognised and (not named or isinstance(named, WireFormat)):
        for row in rows:
            try:
                refuse_foreign_file(row)
            except InvalidInput as error:
                raise InvalidInput(f"{rows.place}: {error}") from None
    if not (format := named or recognised):
        raise NoMessages(
            'no messages found: expected a JSON list, JSON Lines, or one object with "messages" or "history", '
            f"in one of the formats {', '.join(FORMATS)}"
        )
    return format


def _still(format: Format, rows: Rows) -> Format:
    """Check that new rows leave their file in its format, and end with a whole line."""
    formats = list(FORMATS.values())
    rivals = formats[formats.index(format) + 1 :]
    if any(format.rules_out(row) or any(rival.recognises(row) for rival in rivals) for row in rows) or not rows.end:
        raise NeedsWholeLog
    return format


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
