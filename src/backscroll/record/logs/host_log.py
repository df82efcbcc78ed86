"""Following the log of a linked session. The host keeps the text; we keep the index and the DAG."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from backscroll.errors import BackscrollError, InvalidInput, NotFound
from backscroll.formats.logs.frames import Frame, read_frames
from backscroll.history.events import Entry, Message, Origin
from backscroll.limits import SEQ_LIMIT
from backscroll.record import privacy
from backscroll.record.catalogue import find_session, note_parent, open_session
from backscroll.record.health import read_returned_log
from backscroll.record.labels import label_from_log
from backscroll.record.logs.branches import Branch, is_followed
from backscroll.record.opening import connect_to, reading_sessions
from backscroll.record.reconcile.reconciler import Reconciler
from backscroll.record.record import Record
from backscroll.store.connection import Connection
from backscroll.store.events import State
from backscroll.store.location import Location, is_write_protected
from backscroll.store.session import SessionStore
from backscroll.store.state import IS_UNREAD, StateKey

_BATCH_ROWS = 2000
_FOLLOWED = StateKey("followed", int, 0)  # the byte up to which `on_row` has seen the rows


_CHUNK_BYTES = 1 << 20


class Bookmark(NamedTuple):
    """How far a linked log has been read, with checksums that tell whether it is still the same log."""

    end: int = 0  # in bytes
    checksum: int = 0  # of all bytes before `end`
    last_frame: int = 0  # its offset
    last_checksum: int = 0
    next_seq: int = 0  # one past the last event before `end`

    def after(self, log: Path, frames: Sequence[Frame], next_seq: int) -> Self:
        last = frames[-1]
        checksum = checksum_of(log, self.end, last.end, self.checksum)
        return type(self)(last.end, checksum, last.offset, checksum_of(log, last.offset, last.end), next_seq)

    def matches_end(self, log: Path) -> bool:
        """Check only the last frame. Rows hold their seq and time, so another history has another one."""
        return checksum_of(log, self.last_frame, self.end) == self.last_checksum

    def matches_all(self, log: Path) -> bool:
        return checksum_of(log, 0, self.end) == self.checksum


_BOOKMARK = StateKey("bookmark", Bookmark, Bookmark())


def link(db: Connection, name: str, log: Path, *, format: str, redact: bool | None = None) -> Record:
    if privacy.is_forgotten(db, name):
        raise NotFound(f"session {name!r} has been forgotten")
    store = open_session(db, name, format)
    privacy.set_redaction(store, redact)
    with db.writing():
        store.change(log=str(log))
        if log.is_file() and (bookmark := store.get(_BOOKMARK)).end and not bookmark.matches_all(log):
            store.put(_BOOKMARK, Bookmark())
    return Record(store)


def catch_up(record: Record, on_row: Callable[[Message], None] | None = None) -> None:
    """Take in what the host has written since the last time.

    A log whose bytes have changed is read again from its start, and the session is rebuilt from the first
    event that differs. `on_row` sees every row once, events or not, and all of them again after such a change.
    """
    store = record.store
    with store.reading():
        row, bookmark, followed = store.row(), store.get(_BOOKMARK), store.get(_FOLLOWED)
    if not (log := Path(row.log or "")).is_file():
        return
    if follower := store.format.follower(log, store.name):
        Branch(record, follower).catch_up(log)
        read_returned_log(store)
        return
    # A caller with `on_row` comes at every step, and `link` has checked the whole file for it.
    if not (bookmark.end and (bookmark.matches_end(log) if on_row else bookmark.matches_all(log))):
        bookmark, followed = Bookmark(), 0
    start = min(followed, bookmark.end) if on_row else bookmark.end
    for batch in _batches(read_frames(log, start)):
        with store.writing():
            store.forget_frame()
            if batch[0].offset == 0:
                note_parent(store, store.format.parent_id(batch[0].rows))
            if unread := [frame for frame in batch if frame.offset >= bookmark.end]:
                bookmark = bookmark.after(log, unread, _take_in(record, unread, bookmark.next_seq))
                store.put(_BOOKMARK, bookmark)
                label_from_log(store, store.format.labels(logged for frame in unread for logged in frame.rows))
            if on_row:
                for frame in batch:
                    for logged in frame.rows:
                        on_row(logged)
                store.put(_FOLLOWED, batch[-1].end)
            elif not followed:
                store.put(_FOLLOWED, 0)
    # `row` is from before the reading, so events that another process has added since then are not counted.
    if bookmark.end and bookmark.next_seq < row.next_seq:
        rewind(record, bookmark.next_seq)
    read_returned_log(store)


@contextmanager
def reading_caught_up(
    databases: Sequence[Location], session: object = None, *, owner: str | None = None, read_only: bool = True
) -> Iterator[tuple[list[SessionStore], list[str]]]:
    """Give every session, or an owner's, once the named one or all have caught up with their logs.

    Beside them come the reasons why any could not. With `read_only`, a database is opened for writing only
    if one of its logs has changed.
    """
    with reading_sessions(databases, owner=owner, read_only=read_only) as stores:
        behind = [store for store in stores if session in (None, store.name) and _can_catch_up(store)]
        if not behind:
            yield stores, []
            return
    problems = []
    for store in behind:
        try:
            with closing(connect_to(store.location)) as db:
                catch_up(Record(find_session(db, store.name)))
        except BackscrollError as error:
            problems.append(f"session {store.name!r} may be out of date: {error}")
    with reading_sessions(databases, owner=owner, read_only=read_only) as stores:
        yield stores, problems


def _can_catch_up(store: SessionStore) -> bool:
    """Whether its log is not what was last read, and its database can be written."""
    row = store.row()
    if row.log is None or not (log := Path(row.log)).is_file() or is_write_protected(store.location):
        return False
    bookmark = store.get(_BOOKMARK)
    try:
        is_read = is_followed(store, log) or (
            (bookmark.end, bookmark.next_seq) == (log.stat().st_size, row.next_seq) and bookmark.matches_all(log)
        )
    except (OSError, BackscrollError):
        return True  # catching up will give the cause
    return not is_read or store.get(IS_UNREAD)


class _LinkedReconciler(Reconciler):
    """The host gives the seqs of events that it has dropped to new ones, so they are removed and not retracted."""

    def __init__(self, record: Record, next_seq: int, count: int) -> None:
        rows = islice(record.store.events.between(next_seq), count)
        super().__init__(record, [(row.seq, row.hash) for row in rows])
        self.next_seq = next_seq

    def step(self, entry: Entry) -> int | None:
        if (after := super().step(entry)) is None or (seq := self.history[self.kept][0]) != entry.seq:
            return None
        self.store.events.move(seq, entry.frame or 0)
        self.next_seq = seq + 1
        return after

    def retract(self) -> None:
        if self.kept < len(self.history):
            rewind(self.record, self.next_seq)


def _take_in(record: Record, frames: list[Frame], next_seq: int) -> int:
    """Add the frames' events, which follow those before `next_seq`. Returns one past the last of them."""
    format = record.store.format
    entries = [
        replace(entry, frame=frame.offset, time=format.time_of(entry.message))
        for frame in frames
        for entry in format.entries(frame.rows)
    ]
    if not entries:
        return next_seq
    reconciler = _LinkedReconciler(record, next_seq, len(entries))
    added = reconciler.run(entries).added
    return added[-1] + 1 if added else reconciler.next_seq


def _batches(frames: Iterator[Frame]) -> Iterator[list[Frame]]:
    """Group frames, so that a long log takes neither much memory nor a long lock."""
    batch: list[Frame] = []
    rows = 0
    for frame in frames:
        batch.append(frame)
        if (rows := rows + len(frame.rows)) >= _BATCH_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def checksum_of(log: Path, start: int, end: int, so_far: int = 0) -> int:
    """Return a CRC-32, which can be carried on from a stored value, or -1 if the file ends too soon."""
    try:
        with log.open("rb") as file:
            file.seek(start)
            while start < end and (chunk := file.read(min(end - start, _CHUNK_BYTES))):
                start, so_far = start + len(chunk), zlib.crc32(chunk, so_far)
    except OSError as error:
        raise InvalidInput(f"{log}: {error.strerror or error}") from None
    return so_far if start >= end else -1


def rewind(record: Record, seq: int) -> None:
    """Remove the events from `seq` on, and all that was derived from them.

    A retraction would not do: the host gives these seqs to new events. Offers stay, so a checkpoint of ours
    is known again if the longer log comes back.
    """
    store = record.store
    with store.writing():
        if seq >= store.row().next_seq:
            return
        record.retract(seq)
        store.erase_from(seq)
        _undo_replacements(store)
        store.advance(seq)


def _undo_replacements(store: SessionStore) -> None:
    """Return to the view each event whose replacement is gone."""
    rows = list(store.events.between())
    positions = {row.seq: row.position for row in rows}
    replaced = {row.seq for row in rows if row.state == State.REPLACED}
    for row in rows:
        if row.position != row.seq:  # it took the place of earlier events
            (entry,) = store.format.entries([store.message(row)])
            first, last = (positions[seq] for seq in entry.replaces or ())
            replaced = {seq for seq in replaced if not (seq < row.seq and first <= positions[seq] <= last)}
    history_start = next((row.seq for row in rows if row.origin != Origin.SYSTEM), SEQ_LIMIT)
    for seq in replaced:
        store.events.return_to_view(seq, State.PINNED if positions[seq] < history_start else State.LIVE)
