"""Taking a transcript file into a stored session."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.base import Labels, NeedsWholeLog, WireFormat
from backscroll.formats.encoding import message_hash
from backscroll.formats.logs.folders import names_of
from backscroll.formats.reader.files import Progress, TranscriptFile, open_transcript
from backscroll.formats.reader.threads import thread_file
from backscroll.record.catalogue import note_parent, open_session
from backscroll.record.labels import FORKED_FROM, label_from_log, retitle_if_undone
from backscroll.record.logs.host_log import checksum_of, rewind
from backscroll.record.logs.regrouping import absorb_parts, part_from_source, place_in_thread, spare_name
from backscroll.record.privacy import finish_forgetting_thread, is_forgotten, set_redaction
from backscroll.record.reconcile.reconciler import Change, LogReconciler, OlderCopy
from backscroll.record.reconcile.sync import sync_file
from backscroll.record.record import Record
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore
from backscroll.store.sessions import Sessions
from backscroll.store.state import StateKey

_READERS = "v3"  # part of each stamp: raise it when the importers read more, and unchanged files are read again
_CHECKED_BYTES = 1 << 16  # at each end of what was read; checking it all would take as long as the log is


class Imported(NamedTuple):
    session: str
    added: int
    warnings: list[str]
    was_read: bool = True


class _LastImport(NamedTuple):
    """Where the import of a file stopped, and what must be unchanged for the next one to go on from there."""

    progress: Progress
    fingerprint: str
    title: str  # the hash of the log's own, or empty
    has_project: bool


_LAST_IMPORT: StateKey[_LastImport | None] = StateKey("last import", _LastImport, None)


def import_file(
    db: Connection,
    path: Path,
    session: str | None = None,
    format: str | None = None,
    *,
    redact: bool | None = None,
    owner: str | None = None,
) -> Imported:
    """Store all that is new in the file, or nothing. Of a file that has only grown, only the new lines are read."""
    key, stamp = os.fsencode(path.resolve()), stamp_of(path, format)
    with db.reading():
        last, last_stamp = Sessions(db).last_import(key) or (None, None)
    if last and owner and last.owner not in (None, owner):  # the path has held another owner's file
        last = None
    has_earlier, has_later = place_in_thread(db, path, owner) if session is None else (False, False)
    if has_later and (file := thread_file(path)):  # the later file says how much of this one stands
        with db.reading():
            thread = Sessions(db).find(file.thread)
        if thread:
            set_redaction(SessionStore(db, thread), redact)
            return Imported(thread.name, 0, [], was_read=False)
    is_same = last and session in (None, last.name) and owner in (None, last.owner)
    if last and is_same and stamp and last_stamp == f"{stamp} {last.next_seq}":
        set_redaction(SessionStore(db, last), redact)
        return Imported(last.name, 0, [], was_read=False)
    if last and is_same and stamp:
        # Whatever is wrong with the new lines is dealt with, or reported, by the reading of the whole file below.
        with suppress(NeedsWholeLog, InvalidInput, OSError), db.writing():
            store = SessionStore(db, last)
            set_redaction(store, redact)
            imported = _read_on(store, path, format)
            store.sessions.note_import(key, store.row(), f"{stamp} {store.row().next_seq}")
            return imported

    def take(name: str, *, may_retract: bool, is_undo: bool = False) -> Imported:
        with db.writing():
            if last and transcript.fork and name == transcript.fork.id and (held := Sessions(db).find(last.name)):
                part_from_source(db, held, key, transcript.fork, owner)
            store = open_session(db, name, _format_to_hold(db, name, transcript.format.name), owner=owner)
            note_parent(store, transcript.parent_id)
            if transcript.fork and transcript.fork.source.isprintable():
                store.put(FORKED_FROM, transcript.fork.source)
            set_redaction(store, redact)
            if not last and _holds_older_format(store, path):
                rewind(Record(store), 0)  # the upgrade has numbered its events anew
            change = _sync(store, transcript, path, format, may_retract=may_retract, is_undo=is_undo)
            if not transcript.lacks_start:
                absorb_parts(db, store, path)
            store.sessions.note_import(key, store.row(), f"{stamp} {store.row().next_seq}")
        return Imported(name, len(change.added), [*transcript.warnings, *_warnings(change, path, name)])

    with open_transcript(path, format) as transcript:
        own_name = transcript.session_id or "".join(filter(str.isprintable, Path(path.name.removesuffix(".zst")).stem))
        if session is not None:
            return take(session, may_retract=True)
        if finish_forgetting_thread(db, path, transcript.bases):
            left = f"; session {last.name!r} still holds a part of it" if last else ""
            return Imported(own_name, 0, [f"{path} was not read, since its thread has been forgotten{left}"])
        if has_earlier and not transcript.lacks_start and not (last and last.name == own_name):
            return take(own_name, may_retract=True, is_undo=True)
        # What was read from a file that has since gone must not be taken back for that.
        if last and last.name.startswith(own_name) and not transcript.lacks_start:
            return take(last.name, may_retract=True)
        try:
            return take(own_name, may_retract=False)
        except OlderCopy:
            return Imported(own_name, 0, transcript.warnings)
        except InvalidInput:  # another file may have that session, which nobody chose; a bad message fails again
            return take(spare_name(own_name, key, owner), may_retract=True)


def was_forgotten(db: Connection, log: Path) -> bool:
    return any(is_forgotten(db, name) for name in names_of(log))


def stamp_of(path: Path, format: str | None = None) -> str:
    """A stamp is taken before the file is read, so that what a host writes meanwhile is not missed. A pipe has none."""
    try:
        info = path.stat()
    except (OSError, ValueError):
        return ""
    return f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns} {format} {_READERS}" if S_ISREG(info.st_mode) else ""


def _read_on(store: SessionStore, path: Path, format: str | None) -> Imported:
    """Add the lines that follow the last import, or raise `NeedsWholeLog`."""
    if not (last := store.get(_LAST_IMPORT)) or path.stat().st_size <= last.progress.end.byte:
        raise NeedsWholeLog
    if last.fingerprint != _fingerprint(store, path, format, last.progress):
        raise NeedsWholeLog
    with open_transcript(path, format, last.progress) as transcript:
        change = _sync(store, transcript, path, format, last, may_retract=False)
        return Imported(store.name, len(change.added), transcript.warnings)


def _sync(
    store: SessionStore,
    transcript: TranscriptFile,
    path: Path,
    format: str | None,
    last: _LastImport | None = None,
    *,
    may_retract: bool,
    is_undo: bool = False,
) -> Change:
    record, labels = Record(store), transcript.labels()
    title, has_project = labels.title and message_hash(labels.title).hex(), bool(labels.project)
    if last:
        # Which of two titles counts is for the format to say, from the whole log.
        if title not in ("", last.title) or (has_project and not last.has_project):
            raise NeedsWholeLog
        labels, title, has_project = Labels(), last.title, last.has_project
    if isinstance(store.format, WireFormat):
        change = sync_file(record, transcript.entries(), is_tail=bool(last), may_retract=may_retract)
    else:
        since = store.row().next_seq if last else 0
        reconciler = LogReconciler(record, transcript.whole, since=since, may_retract=may_retract, is_undo=is_undo)
        change = reconciler.run(transcript.entries())
        label_from_log(store, labels)
        if not title:
            retitle_if_undone(store)
    if (progress := transcript.progress) and not change.is_ahead and path.is_file():
        fingerprint = _fingerprint(store, path, format, progress)
        store.put(_LAST_IMPORT, _LastImport(progress, fingerprint, title, has_project))
    return change


def _fingerprint(store: SessionStore, path: Path, format: str | None, progress: Progress) -> str:
    """Sum up the session's state, the file's identity, and both ends of what was read of it."""
    end = progress.end.byte
    ends = checksum_of(path, 0, min(end, _CHECKED_BYTES)), checksum_of(path, max(0, end - _CHECKED_BYTES), end)
    return f"{store.row().revision} {path.stat().st_ino} {ends} {format} {_READERS}"


def _warnings(change: Change, path: Path, name: str) -> Iterator[str]:
    if change.retracted:
        yield f"{path} differs from session {name!r}: {change.retracted} events were retracted, not removed"
    if change.undone:
        yield f"{path}: {change.undone} events that the user undid were retracted from session {name!r}"
    if change.moved:
        yield f"{path}: a message was missing from session {name!r}, so {change.moved} later events have new seqs"


def _holds_older_format(store: SessionStore, log: Path) -> bool:
    imported = set(store.sessions.imported_files(store.row()))
    return store.row().log is None and any(
        os.fsencode(old) in imported for old in store.format.older_files(log.resolve())
    )


def _format_to_hold(db: Connection, name: str, recognised: str) -> str:
    """Plain text messages are the same in every wire format, so a list may show its own only later."""
    stored = Sessions(db).find(name)
    if stored and {stored.format, recognised} == {"openai-chat", "anthropic"}:
        return stored.format
    return recognised
