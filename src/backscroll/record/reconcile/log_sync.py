"""Bringing a stored session in line with an agent's log, which is read once and never held in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby

from backscroll.errors import InvalidInput
from backscroll.formats.encoding import message_hash
from backscroll.history.events import Content, Entry, Message
from backscroll.masking import note_secret_places
from backscroll.record.indexing import index_again
from backscroll.record.reconcile.sync import Change
from backscroll.record.record import Record

Whole = Callable[[Message], Content | None]  # a message's content with the text that its host kept outside the log


def sync_log(record: Record, entries: Iterable[Entry], whole: Whole, *, may_retract: bool) -> Change:
    """Make the session's history the log's, with what the user undid as retracted events.

    Events keep their seqs while their order allows it. A log that is only the start of the session changes nothing.
    `may_retract` is about events that the log does not hold at all, which may be another conversation's.
    """
    with record.store.db.writing():
        return _LogSync(record, whole).run(iter(entries), may_retract=may_retract)


class _LogSync:
    def __init__(self, record: Record, whole: Whole) -> None:
        self._record, self._store, self._whole = record, record.store, whole
        self._history = self._store.events.standing()
        self._stored: dict[bytes, list[int]] = defaultdict(list)  # the seqs that each message had at the start
        for seq, hash in self._store.events.hashes().items():
            self._stored[hash].append(seq)
        self._logged: Counter[bytes] = Counter()
        self._undone: set[bytes] = set()
        self._completed: set[int] = set()

    def run(self, entries: Iterator[Entry], *, may_retract: bool) -> Change:
        kept, first = self._common_start(entries)
        left = self._history[kept:]
        if left and (first or any(hash in self._undone for _, hash in left)):
            self._record.retract(left[0][0])
        else:
            left = []
        if first:
            last = self._history[kept - 1][0] if kept else -1
            self._add(self._bring_back(chain([first], entries), last))
        foreign = sum(hash not in self._logged for _, hash in left)
        if foreign and not may_retract:
            is_older = all(hash in self._stored for hash in self._logged)
            raise (OlderCopy if is_older else InvalidInput)(f"session {self._store.name!r} holds another conversation")
        self._index_completed()
        return self._change(left, foreign)

    def _common_start(self, entries: Iterator[Entry]) -> tuple[int, Entry | None]:
        """How much of the history the log agrees with, and its first entry that differs."""
        kept = 0
        for entry in self._standing(entries):
            if kept == len(self._history) or self._history[kept][1] != (hash := message_hash(entry.message)):
                return kept, entry
            self._keep(self._history[kept][0], hash, entry)
            kept += 1
        return kept, None

    def _bring_back(self, entries: Iterator[Entry], last: int) -> Iterator[Entry]:
        """Reinstate retracted events for as long as they are the log's next. Returns the entries after those."""
        run: list[int] = []
        for entry in self._standing(entries):
            hash = message_hash(entry.message)
            if (seq := next((seq for seq in self._stored.get(hash, ()) if seq > last), None)) is None:
                entries = chain([entry], entries)
                break
            if entry.seq is not None:  # the view of a log that numbers its events is more than their order
                raise InvalidInput(
                    f"seq {entry.seq} is out of order, or belongs to another log; choose another session"
                )
            self._keep(last := seq, hash, entry)
            if entry.summary is None:
                run.append(seq)
            else:
                self._reinstate(run)
                self._record.reinstate_checkpoint(seq, entry)
                run = []
        self._reinstate(run)
        return entries

    def _reinstate(self, seqs: list[int]) -> None:
        events, opening = self._store.events, 0
        if not events.has_history():
            opening = next(
                (at for at, seq in enumerate(seqs) if self._store.event_row(seq).origin != "system"), len(seqs)
            )
        if seqs:
            self._record.reinstate(seqs[:opening], seqs[opening:])

    def _standing(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Those that were not undone. The others are stored on the way."""
        for entry in entries:
            if entry.is_undone:
                self._add_undone([entry])
            else:
                yield entry

    def _add(self, entries: Iterator[Entry]) -> None:
        for is_undone, run in groupby(entries, key=lambda entry: entry.is_undone):
            if is_undone:
                self._add_undone(run)
            else:
                self._record.add(self._made_whole(entry) for entry in run if self._count(entry))

    def _add_undone(self, entries: Iterable[Entry]) -> None:
        def is_new(entry: Entry) -> bool:
            self._undone.add(hash := self._count(entry))
            return self._logged[hash] > len(self._stored.get(hash, ()))

        new = map(self._made_whole, filter(is_new, entries))
        if first := next(new, None):
            self._record.retract(self._record.add(chain([first], new))[0])

    def _count(self, entry: Entry) -> bytes:
        self._logged[hash := message_hash(entry.message)] += 1
        return hash

    def _made_whole(self, entry: Entry) -> Entry:
        return replace(entry, whole=whole) if (whole := self._whole(entry.message)) else entry

    def _keep(self, seq: int, hash: bytes, entry: Entry) -> None:
        """An earlier import may have stored only the preview of a result."""
        self._logged[hash] += 1
        events = self._store.events
        if events.spill(seq) is None and (whole := self._whole(entry.message)):
            events.add_spill(seq, whole.text)
            events.set_sizes({seq: (self._store.event_row(seq).tokens, len(whole.text))})
            self._completed.add(seq)

    def _index_completed(self) -> None:
        if self._completed:
            self._store.index.erase(self._completed)
            self._store.vectors.erase()  # some stand for a preview
            index_again(self._store, self._completed)
            if self._store.is_redacted:
                note_secret_places(self._store)

    def _change(self, left: list[tuple[int, bytes]], foreign: int) -> Change:
        """An event that was stored again, to stand after one that had been missed, is not new."""
        store, known = self._store, {seq for seqs in self._stored.values() for seq in seqs}
        standing = store.events.standing()
        stands = {seq for seq, _ in standing}
        dropped: dict[bytes, list[int]] = defaultdict(list)
        for seq, hash in left:
            if seq not in stands:
                dropped[hash].append(seq)
        added, moved = [], {}
        for seq, hash in standing:
            if seq not in known and dropped[hash]:
                moved[dropped[hash].pop(0)] = seq
            elif seq not in known:
                added.append(seq)
        for pin in store.pins.all():
            if pin.seq in moved:
                store.pins.remove(pin.id)
                store.pins.add(pin._replace(id=store.pins.last_id() + 1, seq=moved[pin.seq]))
        undone = sum(seq not in stands and hash in self._undone for seq, hash in left)
        return Change(added, foreign, undone=undone, moved=len(moved))


class OlderCopy(InvalidInput):
    """The session holds all of the log, and has gone on along another branch."""
