"""Which session a log belongs to, when a thread has several files or a fork was first taken for its source."""

import hashlib
import os
from pathlib import Path

from backscroll.formats.base import Fork
from backscroll.formats.reader.threads import thread_file
from backscroll.record.privacy import set_redaction
from backscroll.record.record import Record
from backscroll.store.connection import Connection
from backscroll.store.erasing import erase_sessions
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow, Sessions


def spare_name(name: str, key: bytes, owner: str | None) -> str:
    """Name the session of a file whose own id another conversation has."""
    return f"{name[:200]}-{hashlib.sha256(key + (owner or '').encode()).hexdigest()[:6]}"


def place_in_thread(db: Connection, log: Path, owner: str | None) -> tuple[bool, bool]:
    """Whether an earlier file of the log's thread has been imported, and whether a later one has."""
    if not (file := thread_file(log)):
        return False, False
    sessions = Sessions(db)
    with db.reading():
        row = sessions.find(file.thread)
        keys = sessions.imported_files(row) if row and owner in (None, row.owner) else []
    others = (thread_file(Path(os.fsdecode(key))) for key in keys)
    ids = [other.id for other in others if other and other.thread == file.thread]
    return any(id < file.id for id in ids), any(id > file.id for id in ids)


def absorb_parts(db: Connection, store: SessionStore, log: Path) -> None:
    """Remove the sessions that hold only one file of the thread which this one now holds whole. Their pins move."""
    if not (file := thread_file(log)) or file.thread != store.name:
        return
    for row, key in _spares(db, store.name, store.row().owner):
        part = thread_file(Path(os.fsdecode(key)))
        if not part or not (part.id < file.id or key == os.fsencode(log.resolve())):
            continue
        spare, pins = SessionStore(db, row), store.pins
        seqs = {hash: seq for seq, hash in store.events.standing()}
        for pin in spare.pins.all():
            seq = None if pin.seq is None else seqs.get(spare.event_row(pin.seq).hash)
            if pin.seq is None or seq is not None:
                pins.add(pin._replace(id=pins.last_id() + 1, seq=seq))
        if spare.is_redacted:
            set_redaction(store, True)
        erase_sessions(db, [row.id])


def part_from_source(db: Connection, held: SessionRow, key: bytes, fork: Fork, owner: str | None) -> None:
    """Take a fork out of the session that has held it under its source's id."""
    sessions = Sessions(db)
    names = fork.first_id, spare_name(fork.first_id, key, owner)
    if fork.first_id in ("", fork.id) or held.name not in names or sessions.find(fork.id):
        return
    if sessions.imported_files(held) == [key]:
        sessions.rename(held, fork.id)
        if not sessions.find(fork.first_id) and (spares := _spares(db, fork.first_id, held.owner)):
            sessions.rename(spares[0][0], fork.first_id)
        return
    store = SessionStore(db, held)
    rows = store.events.unretracted()
    for row, message in zip(rows, store.each_message(rows), strict=True):
        if store.format.session_id([message]) == fork.id:
            Record(store).retract(row.seq)
            return


def _spares(db: Connection, name: str, owner: str | None) -> list[tuple[SessionRow, bytes]]:
    """List the sessions whose names were made up because this one was taken, each with its file."""
    sessions = Sessions(db)
    return [
        (row, key)
        for row in sessions.named_after(name)
        for key in sessions.imported_files(row)
        if row.owner == owner and row.name in (spare_name(name, key, owner), spare_name(name, key, None))
    ]
