"""Bringing a session in line with a run of entries: keep what they share, take back the rest, and add what is new.

A run is read once and need not fit in memory. It may come from one file, from several in a row, or from an app.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.base import RELAYED, FileEntry, LogEntry, hash_of
from backscroll.formats.encoding import message_hash
from backscroll.history.events import Content, Entry, Origin
from backscroll.masking import note_secret_places
from backscroll.record.indexing import index_again
from backscroll.record.record import Record
from backscroll.store.events import State, origins_in

History = list[tuple[int, bytes]]  # the seq and hash of each event that is not retracted
Whole = Callable[[Entry], Content | None]  # gives an entry's content with the text that its host kept outside the log


class Change(NamedTuple):
    added: list[int]
    retracted: int = 0  # because the run does not hold them
    undone: int = 0  # retracted because the log says that the user took them back
    moved: int = 0  # given new seqs, to stand after a message that an earlier import missed
    is_ahead: bool = False  # the session goes on past the end of the run


class OlderCopy(InvalidInput):
    """The session holds all of the log, and has gone on along another branch."""


class Reconciler:
    """Runs once, inside a transaction. A subclass says how its kind of source differs at each step."""

    def __init__(self, record: Record, history: History) -> None:
        """`history` is the end of the session with which the run is compared. If it is empty, the run is added."""
        self.record, self.store, self.history = record, record.store, history
        self.kept = 0  # how many events of the history the run agrees with
        self.taken = 0  # how many of its entries that took
        self.added: list[int] = []
        self.is_ahead = False

    def run(self, entries: Iterable[Entry]) -> Change:
        rest = self.match(self.align(iter(entries)))
        if rest or self.ends_session():
            self.retract()
        else:
            self.is_ahead = self.kept < len(self.history)
        self.add(self.resume(rest or iter(())))
        return self.finish()

    def match(self, entries: Iterator[Entry]) -> Iterator[Entry] | None:
        """Move along the history while the entries agree with it. Return those from the first that does not."""
        for entry in entries:
            if (after := self.step(entry)) is None:
                return chain([entry], entries)
            self.kept, self.taken = after, self.taken + 1
        return None

    def align(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Find where the run takes up the history, and return the entries that are to be matched from there."""
        return entries

    def step(self, entry: Entry) -> int | None:
        """Return the position after the events that the entry stands for, or None if it differs from the next."""
        is_next = self.kept < len(self.history) and self.history[self.kept][1] == hash_of(entry)
        return self.kept + 1 if is_next else None

    def ends_session(self) -> bool:
        """Whether a run that is only the start of the history takes back the rest."""
        return False

    def retract(self) -> None:
        if self.kept < len(self.history):
            self.record.retract(self.history[self.kept][0])

    def resume(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Make the session ready for the entries that did not match, and return those that are new to it."""
        return entries

    def add(self, entries: Iterator[Entry], first_index: int = 0) -> None:
        if first := next(entries, None):
            self.added += self.record.add(chain([first], entries), first_index=first_index)

    def finish(self) -> Change:
        return Change(self.added, is_ahead=self.is_ahead)


class LogReconciler(Reconciler):
    """Makes the session's history that of an agent's log, with what the user undid as retracted events.

    Events keep their seqs while their order allows it. The run is compared with the events from the seq `since` on.
    Without `may_retract`, it is refused if that would retract events which it does not hold at all.
    With `is_undo`, the log is a new file of the session's thread, and the user has undone what it does not hold.
    """

    def __init__(
        self, record: Record, whole: Whole, *, since: int = 0, may_retract: bool, is_undo: bool = False
    ) -> None:
        rows = list(record.store.events.between(since))
        super().__init__(record, [(row.seq, row.hash) for row in rows if row.state != State.RETRACTED])
        self._whole, self._since, self._may_retract = whole, since, may_retract
        self._rows, self._is_undo = {row.seq: row for row in rows}, is_undo
        self._stored: dict[bytes, list[int]] = defaultdict(list)  # the seqs that each message had at the start
        for row in rows:
            self._stored[row.hash].append(row.seq)
        self._logged: Counter[bytes] = Counter()
        self._undone: set[bytes] = set()
        self._completed: set[int] = set()

    def step(self, entry: Entry) -> int | None:
        if entry.is_undone:
            self._add_undone([entry])
            return self.kept
        if self.kept < len(self.history) and not self._was_read_alike(entry):
            return None
        if (after := super().step(entry)) is not None:
            self._keep(self.history[self.kept][0], entry)
        return after

    def ends_session(self) -> bool:
        return self._is_undo or any(hash in self._undone for _, hash in self.history[self.kept :])

    def retract(self) -> None:
        super().retract()
        if self.kept < len(self.history):
            first = self.history[self.kept][0]
            for edited in (self._rows[seq].original for seq, _ in self.history[self.kept :]):
                if edited is not None and edited < first and self.store.event_row(edited).state == State.REPLACED:
                    self.store.events.return_to_view(edited, State.LIVE)

    def resume(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Reinstate retracted events for as long as they are the log's next."""
        last = self.history[self.kept - 1][0] if self.kept else -1
        run: list[int] = []
        for entry in entries:
            if entry.is_undone:
                self._add_undone([entry])
                continue
            seq = next((seq for seq in self._stored.get(hash_of(entry), ()) if seq > last), None)
            if seq is None or _is_edit(entry):  # an edit takes its place in the view as it is added
                entries = chain([entry], entries)
                break
            if entry.seq is not None:  # the view of a log that numbers its events is more than their order
                raise InvalidInput(
                    f"seq {entry.seq} is out of order, or belongs to another log; choose another session"
                )
            self._keep(last := seq, entry)
            if entry.summary is None:
                run.append(seq)
            else:
                self._reinstate(run)
                self.record.reinstate_checkpoint(seq, entry)
                run = []
        self._reinstate(run)
        return entries

    def add(self, entries: Iterator[Entry], first_index: int = 0) -> None:
        for is_undone, run in groupby(entries, key=lambda entry: entry.is_undone):
            if is_undone:
                self._add_undone(run)
            else:
                super().add(self._made_whole(entry) for entry in run if self._count(entry))

    def finish(self) -> Change:
        left = [] if self.is_ahead else self.history[self.kept :]
        if self._is_undo:
            self._undone.update(hash for _, hash in left if hash not in self._logged)
        foreign = sum(hash not in self._logged and hash not in self._undone for _, hash in left)
        if foreign and not self._may_retract:
            is_older = all(hash in self._stored for hash in self._logged)
            raise (OlderCopy if is_older else InvalidInput)(f"session {self.store.name!r} holds another conversation")
        self._index_completed()
        now = {seq: hash for seq, hash in self.store.events.standing() if seq >= self._since} if left else {}
        dropped = [(seq, hash) for seq, hash in left if seq not in now]
        moved = self._move_pins(dropped, now)
        undone = sum(hash in self._undone for _, hash in dropped)
        return Change([seq for seq in self.added if seq not in moved], foreign, undone, len(moved), self.is_ahead)

    def _was_read_alike(self, entry: Entry) -> bool:
        """Whether the next event has the part in the view that the entry has. An earlier release saw fewer of them."""
        row = self._rows[self.history[self.kept][0]]
        if isinstance(entry, FileEntry) and entry.message.get(RELAYED) and row.hash != entry.hash:
            unmarked = {key: value for key, value in entry.message.items() if key != RELAYED}
            if row.hash == message_hash(unmarked):
                self.store.events.rewrite(row.seq, entry.encoded, entry.hash)
                self.history[self.kept] = row.seq, entry.hash
        if _is_edit(entry):
            return row.original is not None or row.state == State.REPLACED
        return entry.summary is None or row.origin != Origin.USER

    def _reinstate(self, seqs: list[int]) -> None:
        if not seqs:
            return
        origins = (self.store.event_row(seq).origin for seq in seqs)
        others = (at for at, origin in enumerate(origins) if origin != "system")
        opening = 0 if self.store.events.has_history() else next(others, len(seqs))
        self.record.reinstate(seqs[:opening], seqs[opening:])

    def _add_undone(self, entries: Iterable[Entry]) -> None:
        def is_new(entry: Entry) -> bool:
            self._undone.add(hash := self._count(entry))
            return self._logged[hash] > len(self._stored.get(hash, ()))

        new = map(self._made_whole, filter(is_new, entries))
        if first := next(new, None):
            self.record.retract(self.record.add(chain([first], new))[0])

    def _count(self, entry: Entry) -> bytes:
        self._logged[hash := hash_of(entry)] += 1
        return hash

    def _made_whole(self, entry: Entry) -> Entry:
        return replace(entry, whole=whole) if (whole := self._whole(entry)) else entry

    def _keep(self, seq: int, entry: Entry) -> None:
        """An earlier import may have found only the preview of a result, or have taken an agent for the user."""
        self._count(entry)
        events, row = self.store.events, self._rows[seq]
        if isinstance(entry, FileEntry) and row.origin == Origin.USER and entry.content.origin is Origin.HOST:
            origins = origins_in(self.store.passages_of(self.store.event_row(seq)))
            self.store.sessions.correct_origin(self.store.row(), seq, Origin.HOST.value, origins)
            self.store.change(revision=self.store.row().revision + 1)  # other handles hold the old reading
        if events.spill(seq) is None and (whole := self._whole(entry)) and whole.origin is Origin.TOOL:
            events.add_spill(seq, whole.text)
            events.set_sizes({seq: (self.store.event_row(seq).tokens, len(whole.text))})
            self._completed.add(seq)

    def _index_completed(self) -> None:
        if self._completed:
            self.store.index.erase(self._completed)
            self.store.vectors.erase()  # some stand for a preview
            index_again(self.store, self._completed)
            if self.store.is_redacted:
                note_secret_places(self.store)

    def _move_pins(self, dropped: History, now: dict[int, bytes]) -> set[int]:
        """Find the events that were stored again behind one that had been missed. Return their new seqs."""
        old_seqs: dict[bytes, list[int]] = defaultdict(list)
        for seq, hash in dropped:
            old_seqs[hash].append(seq)
        moved = {old_seqs[now[seq]].pop(0): seq for seq in self.added if dropped and old_seqs[now[seq]]}
        pins = self.store.pins
        for pin in pins.all():
            if pin.seq in moved:
                pins.remove(pin.id)
                pins.add(pin._replace(id=pins.last_id() + 1, seq=moved[pin.seq]))
        return set(moved.values())


def _is_edit(entry: Entry) -> bool:
    return isinstance(entry, LogEntry) and entry.edits is not None
