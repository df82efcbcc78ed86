"""Importing a log that is a database of many sessions, as OpenCode's is."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from backscroll.errors import InvalidInput
from backscroll.formats.logs import opencode
from backscroll.record.catalogue import note_parent, open_session
from backscroll.record.labels import label_from_log
from backscroll.record.logs.branches import stamp_of_files
from backscroll.record.logs.importing import Imported, import_file
from backscroll.record.privacy import is_forgotten, set_redaction
from backscroll.record.reconcile.reconciler import LogReconciler
from backscroll.record.record import Record
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore
from backscroll.store.sessions import Sessions


def import_log(
    db: Connection,
    path: Path,
    session: str | None = None,
    format: str | None = None,
    *,
    redact: bool | None = None,
    owner: str | None = None,
) -> Iterator[Imported]:
    """Import each session that a file holds. Of a database, `session` chooses one, even if it was forgotten."""
    if format != opencode.OpenCode.name and (format or not opencode.is_database(path)):
        yield import_file(db, path, session, format, redact=redact, owner=owner)
        return
    stamp = str(stamp_of_files(path))
    found = [one for one in opencode.sessions_in(path) if session in (None, one.id)]
    if session and not found:
        raise InvalidInput(f"{path}: OpenCode has no session {session!r}")
    for one in found:
        key = f"{opencode.OpenCode.name} {one.id}"
        if session or not (is_forgotten(db, key) or is_forgotten(db, one.id)):
            yield _import(db, path, one, os.fsencode(key), stamp, redact, owner)


def _import(
    db: Connection,
    path: Path,
    session: opencode.Session,
    key: bytes,
    stamp: str,
    redact: bool | None,
    owner: str | None,
) -> Imported:
    with db.writing():
        sessions = Sessions(db)
        row, last = sessions.find(session.id), sessions.last_import(key)
        # The plugin follows its own sessions.
        if row and owner in (None, row.owner) and (row.log or (last and last[1] == stamp)):
            set_redaction(SessionStore(db, row), redact)
            return Imported(session.id, 0, [], was_read=False)
        if not (entries := opencode.Conversation(path, session.id).branch()) and not row:
            return Imported(session.id, 0, [], was_read=False)
        store = open_session(db, session.id, opencode.OpenCode.name, owner=owner)
        note_parent(store, session.parent)
        set_redaction(store, redact)
        reconciler = LogReconciler(Record(store), lambda _: None, may_retract=True, is_undo=True)
        change = reconciler.run(replace(entry, frame=None) for entry in entries)  # with no frame, the text is copied
        label_from_log(store, session.labels)
        sessions.note_import(key, store.row(), stamp)
    undone = f"{path}: {change.undone} events that the user undid were retracted from session {session.id!r}"
    return Imported(session.id, len(change.added), [undone] if change.undone else [])
