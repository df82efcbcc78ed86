"""Taking a transcript file into a stored session."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.files import open_transcript
from backscroll.sessions.catalogue import find_session, note_parent, open_session
from backscroll.sessions.privacy import start_redacting
from backscroll.sessions.record import Record
from backscroll.sessions.sync import sync_file
from backscroll.store import sessions
from backscroll.store.connection import Connection


class Imported(NamedTuple):
    session: str
    added: int
    warnings: list[str]
    was_read: bool = True


def logs_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.json*") if path.name.endswith((".json", ".jsonl", ".jsonl.zstd")))


def import_file(
    db: Connection, path: Path, session: str | None = None, format: str | None = None, *, redact: bool = False
) -> Imported:
    """All of what is new in the file, or nothing."""
    key, stamp = os.fsencode(path.resolve()), _stamp(path, format)
    with db.reading():
        last, last_stamp = sessions.last_import(db, key) or (None, None)
    if last and stamp and session in (None, last.name) and last_stamp == f"{stamp} {last.next_seq}":
        if redact:
            start_redacting(find_session(db, last.name))
        return Imported(last.name, 0, [], was_read=False)

    def take(name: str, *, may_retract: bool) -> Imported:
        with db.writing():
            store = open_session(db, name, _format_to_hold(db, name, transcript.format.name))
            note_parent(store, transcript.parent_id)
            if redact:
                start_redacting(store)
            change = sync_file(Record(store), transcript.entries(), may_retract=may_retract)
            sessions.note_import(db, key, store.id, f"{stamp} {store.row().next_seq}")
        retracted = f"{path} differs from session {name!r}: {change.retracted} events were retracted, not removed"
        return Imported(name, len(change.added), transcript.warnings + [retracted] * bool(change.retracted))

    with open_transcript(path, format) as transcript:
        own_name = transcript.session_id or "".join(filter(str.isprintable, path.stem))
        if session is None and last and last.name.startswith(own_name):
            session = last.name
        if session is not None:
            return take(session, may_retract=True)
        try:
            return take(own_name, may_retract=False)
        except InvalidInput:  # another file may have that session, which nobody chose; a bad message fails again
            return take(f"{own_name[:200]}-{hashlib.sha256(key).hexdigest()[:6]}", may_retract=True)


def _stamp(path: Path, format: str | None) -> str:
    """Taken before the file is read, so that what a host writes meanwhile is not missed. A pipe has none."""
    if not path.is_file():
        return ""
    info = path.stat()
    return f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns} {format}"


def _format_to_hold(db: Connection, name: str, recognised: str) -> str:
    """Plain text messages are the same in every wire format, so a list may show its own only later."""
    stored = sessions.find(db, name)
    if stored and {stored.format, recognised} == {"openai-chat", "anthropic"}:
        return stored.format
    return recognised
