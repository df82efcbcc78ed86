"""Following the log of a linked session. The host keeps the text; we keep the index and the DAG."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from backscroll.errors import BackscrollError, NotFound
from backscroll.formats.encoding import message_hash
from backscroll.formats.logs.frames import Frame, read_frames
from backscroll.history.events import Message
from backscroll.record import privacy
from backscroll.record.catalogue import find_session, note_parent, open_session
from backscroll.record.health import read_returned_log
from backscroll.record.labels import label_from_log
from backscroll.record.logs.bookmark import Bookmark
from backscroll.record.logs.rewinding import rewind
from backscroll.record.opening import connect_to, reading_sessions
from backscroll.record.record import Record
from backscroll.store.connection import Connection
from backscroll.store.location import Location, is_write_protected
from backscroll.store.session import SessionStore
from backscroll.store.sessions import UNREAD

_BATCH_ROWS = 2000
# Facts.
_BOOKMARK = "bookmark"
_FOLLOWED = "followed"  # the byte up to which `on_row` has seen the rows


def link(db: Connection, name: str, log: Path, *, redact: bool | None = None) -> Record:
    if privacy.is_forgotten(db, name):
        raise NotFound(f"session {name!r} has been forgotten")
    store = open_session(db, name, "dsh")
    privacy.set_redaction(store, redact)
    with db.writing():
        store.change(log=str(log))
        if log.is_file() and not _bookmark(store).matches_all(log):
            store.facts.set(_BOOKMARK, None)
    return Record(store)


def catch_up(record: Record, on_row: Callable[[Message], None] | None = None) -> None:
    """Take in what the host has written since the last time.

    A log whose bytes have changed is read again from its start, and the session is rebuilt from the first
    event that differs. `on_row` sees every row once, events or not, and all of them again after such a change.
    """
    store = record.store
    with store.db.reading():
        row, bookmark, followed = store.row(), _bookmark(store), store.facts.get(_FOLLOWED, 0)
    if not (log := Path(row.log or "")).is_file():
        return
    # A caller with `on_row` comes at every step, and `link` has checked the whole file for it.
    if not (bookmark.end and (bookmark.matches_end(log) if on_row else bookmark.matches_all(log))):
        bookmark, followed = Bookmark(), 0
    start = min(followed, bookmark.end) if on_row else bookmark.end
    for batch in _batches(read_frames(log, start)):
        with store.db.writing():
            store.forget_frame()
            if batch[0].offset == 0:
                note_parent(store, store.format.parent_id(batch[0].rows))
            if unread := [frame for frame in batch if frame.offset >= bookmark.end]:
                bookmark = bookmark.after(log, unread, _take_in(record, unread, bookmark.next_seq))
                store.facts.set(_BOOKMARK, bookmark)
                label_from_log(store, store.format.labels(logged for frame in unread for logged in frame.rows))
            if on_row:
                for frame in batch:
                    for logged in frame.rows:
                        on_row(logged)
                store.facts.set(_FOLLOWED, batch[-1].end)
            elif not followed:
                store.facts.set(_FOLLOWED, None)
    # `row` is from before the reading, so events that another process has added since then are not counted.
    if bookmark.end and bookmark.next_seq < row.next_seq:
        rewind(record, bookmark.next_seq)
    read_returned_log(store)


@contextmanager
def reading_caught_up(
    databases: Sequence[Location], session: object = None, *, owner: str | None = None, read_only: bool = True
) -> Iterator[tuple[list[SessionStore], list[str]]]:
    """Every session, or an owner's, once the named one or all have caught up with their logs; and why any could not.

    With `read_only`, a database is opened for writing only if one of its logs has changed.
    """
    with reading_sessions(databases, owner=owner, read_only=read_only) as stores:
        behind = [store for store in stores if session in (None, store.name) and _can_catch_up(store)]
        if not behind:
            yield stores, []
            return
    problems = []
    for store in behind:
        try:
            with closing(connect_to(store.db.location)) as db:
                catch_up(Record(find_session(db, store.name)))
        except BackscrollError as error:
            problems.append(f"session {store.name!r} may be out of date: {error}")
    with reading_sessions(databases, owner=owner, read_only=read_only) as stores:
        yield stores, problems


def _can_catch_up(store: SessionStore) -> bool:
    """Whether its log is not what was last read, and its database can be written."""
    row = store.row()
    if row.log is None or not (log := Path(row.log)).is_file() or is_write_protected(store.db.location):
        return False
    bookmark = _bookmark(store)
    try:
        is_read = (bookmark.end, bookmark.next_seq) == (log.stat().st_size, row.next_seq) and bookmark.matches_all(log)
    except (OSError, BackscrollError):
        return True  # catching up will give the cause
    return not is_read or bool(store.facts.get(UNREAD))


def _bookmark(store: SessionStore) -> Bookmark:
    return Bookmark(*store.facts.get(_BOOKMARK, ()))


def _take_in(record: Record, frames: list[Frame], next_seq: int) -> int:
    """Add the frames' events, which follow those before `next_seq`. Returns one past the last of them."""
    store = record.store
    entries = [
        replace(entry, frame=frame.offset, time=store.format.time_of(entry.message))
        for frame in frames
        for entry in store.format.entries(frame.rows)
    ]
    for index, entry in enumerate(entries):
        stored = next(store.events.between(next_seq), None)
        if stored is None or (stored.seq, stored.hash) != (entry.seq, message_hash(entry.message)):
            if stored:
                rewind(record, next_seq)
            return record.add(entries[index:])[-1] + 1
        store.events.move(stored.seq, entry.frame or 0)
        next_seq = stored.seq + 1
    return next_seq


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
