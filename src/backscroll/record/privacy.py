"""Forgetting sessions, and keeping credentials out of what is derived from them."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from backscroll import redaction
from backscroll.errors import InvalidInput, NotFound
from backscroll.formats.logs.folders import thread_names
from backscroll.masking import note_secret_places
from backscroll.record.catalogue import every_session, find_session, with_descendants
from backscroll.record.indexing import index_session
from backscroll.record.labels import mask_title
from backscroll.store import erasing
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore
from backscroll.store.sessions import Sessions
from backscroll.store.state import REDACT, StateKey

TOMBSTONE = "forgotten "  # how the name of each key that `_tombstone` makes begins
# The erased sessions whose bytes may remain, as a hash of the name by id.
_UNSCRUBBED: StateKey[dict[str, str]] = StateKey("unscrubbed", dict[str, str], {})


def forget(db: Connection, stores: Sequence[SessionStore]) -> None:
    """Remove sessions and their descendants from the file's bytes, and finish any `forget` that was interrupted.

    Only a hash stays, so that their logs are not taken in again.
    """
    sessions = Sessions(db)
    with db.writing():
        db.lock(_UNSCRUBBED.name)
        # Another process may have forgotten some since they were chosen.
        stores = with_descendants(db, [store for store in stores if store.exists()])
        stores = [store for store in stores if store.exists()]
        rows = [store.row() for store in stores]
        erased = _unscrubbed(db) | {str(row.id): _hash(row.name) for row in rows}
        sessions.put(_UNSCRUBBED, erased)
        for row in rows:
            names = [os.fsencode(row.name)] if row.log else []
            for file in sessions.imported_files(row):
                names += [file, *map(os.fsencode, thread_names(Path(os.fsdecode(file))))]
            for name in names:
                sessions.put(_tombstone(name), True)
        erasing.erase_sessions(db, [row.id for row in rows])
    db.scrub()
    with db.writing():  # another process may have erased more meanwhile
        db.lock(_UNSCRUBBED.name)
        sessions.put(_UNSCRUBBED, {id: name for id, name in _unscrubbed(db).items() if id not in erased})


def family_named(db: Connection, name: str, owner: str | None) -> list[SessionStore]:
    """Open the session, if there is one, and its descendants. An owner gets only its own."""
    with db.reading():
        rows = {*filter(None, [Sessions(db).find(name)]), *Sessions(db).descendants([name])}
    return [SessionStore(db, row) for row in sorted(rows) if owner in (None, row.owner)]


def forget_named(db: Connection, name: str | None, owner: str | None = None) -> None:
    """Forget a session's family, or with no name all of an owner's sessions."""
    if name is None:
        if owner is None:
            raise InvalidInput("pass a session's id, an owner, or both")
        stores = every_session(db, owner)
    else:
        try:
            stores = [find_session(db, name, owner)]
        except NotFound:
            stores = family_named(db, name, owner)
            if not stores and not is_unfinished(db, name):
                raise
    forget(db, stores)


def is_unfinished(db: Connection, name: str | None = None) -> bool:
    """Whether a `forget` erased this session, or any, but did not get to clear its bytes."""
    hashes = _unscrubbed(db).values()
    return bool(hashes) if name is None else _hash(name) in hashes


def is_forgotten(db: Connection, name: str | os.PathLike[str]) -> bool:
    """Whether a linked session's id, or an imported file's resolved path, has been forgotten."""
    with db.reading():
        return Sessions(db).get(_tombstone(os.fsencode(name)))


def finish_forgetting_thread(db: Connection, log: Path, bases: Sequence[Path]) -> bool:
    """Whether only an earlier file of the log's thread was forgotten, as older releases did. Then all now are."""
    names = thread_names(log)
    if not any(thread_names(base) == names and is_forgotten(db, base.resolve()) for base in bases):
        return False
    if is_forgotten(db, names[0]):  # so whoever imports it has asked for it by name
        return False
    with db.writing():
        Sessions(db).put(_tombstone(os.fsencode(names[0])), True)
    return True


def set_redaction(store: SessionStore, redact: bool | None) -> None:
    """Store the setting, since other sessions' readers go by it too. Once it is true, it stays so."""
    if redact:
        _start_redacting(store)
        return
    with store.reading():
        if store.get(REDACT) in (True, redact) or store.is_read_only:
            return
    with store.writing():
        store.row()
        if not store.is_redacted:
            store.put(REDACT, redact)
            mask_title(store)


def _start_redacting(store: SessionStore) -> None:
    redaction.patterns()
    with store.reading():  # a read-only database may have it on already
        if store.is_redacted:
            return
    with store.writing():
        store.row()
        if store.is_redacted:
            return
        store.put(REDACT, True)
        note_secret_places(store)
        store.vectors.erase()
        mask_title(store)
        if next_seq := store.row().next_seq:
            store.erase_index()
            index_session(store)
        store.advance(next_seq)


def _unscrubbed(db: Connection) -> dict[str, str]:
    with db.reading():
        return Sessions(db).get(_UNSCRUBBED)


def _hash(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()


def _tombstone(name: bytes) -> StateKey[bool]:
    return StateKey(f"{TOMBSTONE}{hashlib.sha256(name).hexdigest()}", bool, False)
