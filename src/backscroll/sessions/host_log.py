"""Following the log of a linked session. The host keeps the text; we keep the index and the DAG."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from backscroll.errors import InvalidInput, NotFound
from backscroll.formats.frames import Frame, read_frames
from backscroll.history.events import Message
from backscroll.sessions import privacy
from backscroll.sessions.catalogue import open_session
from backscroll.sessions.record import Record
from backscroll.store import sessions
from backscroll.store.connection import Connection

_BATCH_ROWS = 2000


def link(db: Connection, name: str, log: Path, *, redact: bool = False) -> Record:
    if privacy.is_forgotten(db, name):
        raise NotFound(f"session {name!r} has been forgotten")
    store = open_session(db, name, "dsh")
    if redact:
        privacy.start_redacting(store)
    with db.writing():
        if store.row().log != str(log):
            sessions.link(db, store.id, str(log))
            store.facts.set("followed", None)
    return Record(store)


def catch_up(record: Record, on_row: Callable[[Message], None] | None = None) -> None:
    """Take in what the host has written since the last time.

    `on_row` also sees the rows that are no events. Only a caller with one moves the bookmark, so that it misses none.
    """
    store = record.store
    with store.db.reading():
        log, offset = Path(store.row().log or ""), store.facts.get("followed", 0)
    if not log.is_file() or log.stat().st_size == offset:
        return
    try:
        _follow(record, log, offset if offset < log.stat().st_size else 0, on_row)
    except InvalidInput:
        if not offset:
            raise
        _follow(record, log, 0, on_row)  # the host rewrote its file, so only the seqs still hold


def _follow(record: Record, log: Path, offset: int, on_row: Callable[[Message], None] | None) -> None:
    store = record.store
    for batch in _batches(read_frames(log, offset)):
        with store.db.writing():
            next_seq, new = store.row().next_seq, []
            for frame in batch:
                for entry in store.format.entries(frame.rows):
                    if entry.seq is not None and entry.seq < next_seq:
                        store.events.move(entry.seq, frame.offset)
                    else:
                        new.append(replace(entry, frame=frame.offset))
            if new:
                record.add(new)
            if on_row:
                for frame in batch:
                    for row in frame.rows:
                        on_row(row)
                store.facts.set("followed", batch[-1].end)


def _batches(frames: Iterator[Frame]) -> Iterator[list[Frame]]:
    """So that a long log takes neither much memory nor a long lock."""
    batch: list[Frame] = []
    rows = 0
    for frame in frames:
        batch.append(frame)
        if (rows := rows + len(frame.rows)) >= _BATCH_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch
