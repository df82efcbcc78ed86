"""Forgetting sessions, and keeping credentials out of what is derived from them."""

import hashlib
import os
from collections.abc import Sequence

from backscroll import redaction
from backscroll.sessions.indexing import index_session
from backscroll.store import erasing, sessions
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore


def forget(db: Connection, stores: Sequence[SessionStore]) -> None:
    """Remove them from the file's bytes. Only a hash stays, so that their logs are not taken in again."""
    with db.writing():
        for store in stores:
            names = [os.fsencode(store.name)] if store.row().log else []
            for name in (*names, *sessions.imported_files(db, store.id)):
                sessions.Facts(db).set(_tombstone(name), True)
        erasing.erase_sessions(db, [store.id for store in stores])
    db.scrub()


def is_forgotten(db: Connection, name: str | os.PathLike[str]) -> bool:
    """Of a linked session's id, or an imported file's resolved path."""
    with db.reading():
        return bool(sessions.Facts(db).get(_tombstone(os.fsencode(name))))


def start_redacting(store: SessionStore) -> None:
    """For good: any handle that opens the session later redacts too."""
    redaction.patterns()
    with store.db.writing():
        if store.is_redacted:
            return
        store.facts.set("redact", True)
        if next_seq := store.row().next_seq:
            erasing.erase_terms(store.db, [store.id])
            index_session(store)
        sessions.advance(store.db, store.id, next_seq)


def _tombstone(name: bytes) -> str:
    return f"forgotten {hashlib.sha256(name).hexdigest()}"
