"""Taking a transcript file into a stored session."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.base import WireFormat
from backscroll.formats.logs.folders import names_of, older_formats
from backscroll.formats.reader.files import TranscriptFile, open_transcript
from backscroll.record.catalogue import note_parent, open_session
from backscroll.record.labels import label_from_log, retitle_if_undone
from backscroll.record.logs.rewinding import rewind
from backscroll.record.privacy import is_forgotten, set_redaction
from backscroll.record.reconcile.log_sync import OlderCopy, sync_log
from backscroll.record.reconcile.sync import Change, sync_file
from backscroll.record.record import Record
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore
from backscroll.store.sessions import Sessions

_READERS = "v2"  # part of each stamp: raise it when the importers read more, and unchanged files are read again


class Imported(NamedTuple):
    session: str
    added: int
    warnings: list[str]
    was_read: bool = True


def import_file(
    db: Connection,
    path: Path,
    session: str | None = None,
    format: str | None = None,
    *,
    redact: bool | None = None,
    owner: str | None = None,
) -> Imported:
    """All of what is new in the file, or nothing."""
    key, stamp = os.fsencode(path.resolve()), stamp_of(path, format)
    with db.reading():
        last, last_stamp = Sessions(db).last_import(key) or (None, None)
    if last and owner and last.owner not in (None, owner):  # the path has held another owner's file
        last = None
    is_same = last and session in (None, last.name) and owner in (None, last.owner)
    if last and is_same and stamp and last_stamp == f"{stamp} {last.next_seq}":
        set_redaction(SessionStore(db, last), redact)
        return Imported(last.name, 0, [], was_read=False)

    def take(name: str, *, may_retract: bool) -> Imported:
        with db.writing():
            store = open_session(db, name, _format_to_hold(db, name, transcript.format.name), owner=owner)
            note_parent(store, transcript.parent_id)
            set_redaction(store, redact)
            if not last and transcript.format.name == "dsh" and _holds_older_format(store, path):
                rewind(Record(store), 0)  # the upgrade has numbered its events anew
            change = _sync(Record(store), transcript, may_retract=may_retract)
            store.sessions.note_import(key, store.row(), f"{stamp} {store.row().next_seq}")
        return Imported(name, len(change.added), [*transcript.warnings, *_warnings(change, path, name)])

    with open_transcript(path, format) as transcript:
        own_name = transcript.session_id or "".join(filter(str.isprintable, Path(path.name.removesuffix(".zst")).stem))
        if session is None and last and last.name.startswith(own_name):
            session = last.name
        if session is not None:
            return take(session, may_retract=True)
        try:
            return take(own_name, may_retract=False)
        except OlderCopy:
            return Imported(own_name, 0, transcript.warnings)
        except InvalidInput:  # another file may have that session, which nobody chose; a bad message fails again
            mark = hashlib.sha256(key + (owner or "").encode()).hexdigest()[:6]
            return take(f"{own_name[:200]}-{mark}", may_retract=True)


def was_forgotten(db: Connection, log: Path) -> bool:
    return any(is_forgotten(db, name) for name in names_of(log))


def stamp_of(path: Path, format: str | None = None) -> str:
    """Taken before the file is read, so that what a host writes meanwhile is not missed. A pipe has none."""
    try:
        info = path.stat()
    except (OSError, ValueError):
        return ""
    return f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns} {format} {_READERS}" if S_ISREG(info.st_mode) else ""


def _sync(record: Record, transcript: TranscriptFile, *, may_retract: bool) -> Change:
    if isinstance(record.store.format, WireFormat):
        return sync_file(record, transcript.entries(), may_retract=may_retract)
    change = sync_log(record, transcript.entries(), transcript.whole, may_retract=may_retract)
    label_from_log(record.store, labels := transcript.labels())
    if not labels.title:
        retitle_if_undone(record.store)
    return change


def _warnings(change: Change, path: Path, name: str) -> Iterator[str]:
    if change.retracted:
        yield f"{path} differs from session {name!r}: {change.retracted} events were retracted, not removed"
    if change.undone:
        yield f"{path}: {change.undone} events that the user undid were retracted from session {name!r}"
    if change.moved:
        yield f"{path}: a message was missing from session {name!r}, so {change.moved} later events have new seqs"


def _holds_older_format(store: SessionStore, log: Path) -> bool:
    imported = set(store.sessions.imported_files(store.row()))
    return store.row().log is None and any(os.fsencode(old) in imported for old in older_formats(log.resolve()))


def _format_to_hold(db: Connection, name: str, recognised: str) -> str:
    """Plain text messages are the same in every wire format, so a list may show its own only later."""
    stored = Sessions(db).find(name)
    if stored and {stored.format, recognised} == {"openai-chat", "anthropic"}:
        return stored.format
    return recognised
