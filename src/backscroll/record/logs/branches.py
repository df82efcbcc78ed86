"""Following a linked session whose host can go back, undo and fork, and whose checkpoints only we hold.

An event's seq is its place in the present branch. So the same history has the same seqs in any branch or fork, and a
checkpoint that was written for it can be used again as it is.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from backscroll.compaction.draft import Draft
from backscroll.formats.base import Follower, Labels
from backscroll.formats.encoding import message_hash
from backscroll.history.events import Entry, Message
from backscroll.record import checkpoints
from backscroll.record.labels import label_from_log
from backscroll.record.record import Record
from backscroll.store.events import State
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey

_STAMP: StateKey[list[int]] = StateKey("log stamp", list[int], [])  # of the files, when a command last read them


class _Stored(NamedTuple):
    hash: bytes
    frame: int | None
    message: Message | None = None  # the follower's object, once it is known to have that hash


class Branch:
    """Keeps a session's record equal to the conversation that its host now has."""

    def __init__(self, record: Record, follower: Follower) -> None:
        self._record, self._store, self._follower = record, record.store, follower
        self._entries: Sequence[Entry] = ()
        self._stored: list[_Stored] = []  # by seq
        self._revision = -1
        self._labels = Labels()

    def follow(self, tip: str | None = None, unwritten: Sequence[Message] = ()) -> None:
        """Erase the events that have left the conversation, and add those that are new. With neither, it only reads."""
        store, entries = self._store, self._follower.branch(tip, unwritten)
        self._entries, labels = entries, self._follower.labels()
        with store.reading():
            kept, moved = self._compare()
        if kept == len(entries) == len(self._stored) and not moved and labels == self._labels:
            return
        with store.writing():
            store.on_rollback(self._forget)
            store.forget_frame()
            kept, moved = self._compare()  # another process may have written meanwhile
            for seq, frame in moved.items():
                store.events.move(seq, frame)
                store.events.drop_body(seq)
                self._stored[seq] = self._stored[seq]._replace(frame=frame)
            self._add_from(self._erase_from(kept) if kept < len(self._stored) else kept)
            label_from_log(store, labels)
            self._revision, self._labels = store.row().revision, labels

    def catch_up(self, log: Path) -> None:
        """Follow to the log's end, for a command. The lock keeps a running host's newer events from being erased."""
        store = self._store
        with store.reading():
            if is_followed(store, log):
                return
        with store.writing():
            store.put(_STAMP, stamp_of_files(log))
            self.follow()

    def commit(self, draft: Draft) -> None:
        """Make a draft live, and keep it for any branch or fork that has the history which it covers."""
        with self._store.writing():
            key = self._key(self._base(), draft.span[-1:])
            self._record.commit(draft)
            checkpoints.keep(self._store, key, draft, self._key(b"", draft.span).hex())

    def _compare(self) -> tuple[int, dict[int, int]]:
        """Return how many events still stand, and the new frames of any that have moved."""
        if (revision := self._store.row().revision) != self._revision:
            known = {one.hash: one.message for one in self._stored}
            self._stored = [
                # A session that was imported before it was linked holds the branches that were left, too.
                _Stored(b"", None)
                if row.state == State.RETRACTED
                else _Stored(row.hash, row.frame, known.get(row.hash))
                for row in self._store.events.between()
            ]
            self._revision = revision
        moved: dict[int, int] = {}
        for seq, (entry, stored) in enumerate(zip(self._entries, self._stored, strict=False)):
            if entry.message is not stored.message:
                if message_hash(entry.message) != stored.hash:
                    return seq, moved
                self._stored[seq] = stored._replace(message=entry.message)
            if entry.frame is not None and entry.frame != stored.frame:
                moved[seq] = entry.frame
        return min(len(self._entries), len(self._stored)), moved

    def _erase_from(self, seq: int) -> int:
        """Returns where it began. An event that the host has edited goes too, since the edit may be among the rest."""
        store = self._store
        seq = next((row.seq for row in store.events.between(0, seq) if row.state == State.REPLACED), seq)
        self._record.retract(seq)
        store.erase_from(seq)
        store.advance(seq)
        del self._stored[seq:]
        return seq

    def _add_from(self, start: int) -> None:
        """A host's own checkpoint builds on those before it, so ours are put back before each one is added."""
        entries, format = self._entries, self._store.format
        ends = [seq for seq in range(start + 1, len(entries)) if entries[seq].summary is not None]
        for seqs in filter(None, map(range, [start, *ends], [*ends, len(entries)])):
            self._record.add(
                replace(entries[seq], seq=seq, time=entries[seq].time or format.time_of(entries[seq].message))
                for seq in seqs
            )
            self._reuse_checkpoints(seqs)
        rows = self._store.events.between(start)
        self._stored += [_Stored(row.hash, row.frame, entries[row.seq].message) for row in rows]

    def _reuse_checkpoints(self, seqs: Iterable[int]) -> None:
        """Put back each checkpoint whose span ends at one of these events, with any later wording of it."""
        base = self._base()
        for seq in seqs:
            last, seen = [seq], {base}
            while self._reuse(base, last) and (base := self._base()) not in seen:
                last = []
                seen.add(base)

    def _reuse(self, base: bytes, last: Sequence[int]) -> bool:
        if (fields := self._store.graph.offered(key := self._key(base, last))) is None:
            return False
        live = [row.seq for row in self._store.events.in_view() if row.state == State.LIVE]
        span = live[: live.index(last[0]) + 1] if last and last[0] in live else []
        return fields["sources"] == self._key(b"", span).hex() and self._record.reuse(key, fields, span)

    def _base(self) -> bytes:
        """Identify what the next checkpoint would follow."""
        current = self._store.graph.current()
        named = [current.text, *(root.id for root in current.roots)] if current else []
        return hashlib.sha256(json.dumps([self._store.is_redacted, named]).encode()).digest()

    def _key(self, base: bytes, seqs: Iterable[int]) -> bytes:
        """Hash what these events say. Their ids are left out, since some hosts give a fork new ones."""
        key = hashlib.sha256(base)
        for seq in seqs:
            content = self._store.format.read(self._entries[seq].message)
            key.update(json.dumps([seq, content.origin, content.text, [part.size for part in content.parts]]).encode())
        return key.digest()

    def _forget(self) -> None:
        self._revision = -1


def is_followed(store: SessionStore, log: Path) -> bool:
    """Whether a command has read the log since it last changed."""
    return store.get(_STAMP) == stamp_of_files(log)


def stamp_of_files(log: Path) -> list[int]:
    """A log that is a database takes its writes in a second file."""
    stats = [path.stat() for path in (log, log.with_name(f"{log.name}-wal")) if path.is_file()]
    return [number for stat in stats for number in (stat.st_size, stat.st_mtime_ns)]
