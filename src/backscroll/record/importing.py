"""Taking a transcript file into a stored session."""

from pathlib import Path
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.files import read_transcript
from backscroll.record import matching
from backscroll.record.catalogue import open_session
from backscroll.record.record import Record
from backscroll.store import sessions
from backscroll.store.connection import Connection


class Imported(NamedTuple):
    session: str
    added: int
    warnings: list[str]


def import_file(db: Connection, path: Path, session: str | None = None, format: str | None = None) -> Imported:
    """All of what is new in the file, or nothing."""
    transcript = read_transcript(path, format)
    name = session or transcript.session_id or path.stem
    with db.writing():
        try:
            store = open_session(db, name, _format_to_hold(db, name, transcript.format.name))
            change = matching.sync(Record(store), transcript.entries, keep_longer=True)
        except InvalidInput as error:
            raise InvalidInput(f"{path}: {error}") from None
    warnings = list(transcript.warnings)
    if change.retracted:
        warnings.append(
            f"{path} differs from session {name!r}, so {change.retracted} of its events were retracted; "
            "`expand` still returns them"
        )
    return Imported(name, len(change.added), warnings)


def _format_to_hold(db: Connection, name: str, recognised: str) -> str:
    """Plain text messages are the same in every wire format, so a list may show its own only later."""
    stored = sessions.find(db, name)
    if stored and {stored.format, recognised} == {"openai-chat", "anthropic"}:
        return stored.format
    return recognised
