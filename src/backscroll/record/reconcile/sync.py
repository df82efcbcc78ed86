"""Bringing a session in line with a whole list of messages."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile, takewhile

from backscroll.errors import InvalidInput
from backscroll.formats.base import WireFormat
from backscroll.formats.encoding import message_hash
from backscroll.history.events import Entry, Message, Origin
from backscroll.record.reconcile.alignment import Start, adopt_lead, find_start
from backscroll.record.reconcile.recognition import is_rendering_of
from backscroll.record.reconcile.reconciler import Change, History, Reconciler
from backscroll.record.reconcile.restoring import leaving_branch, restore, reuse, trimmed_from
from backscroll.record.reconcile.saved_views import (
    as_recorded,
    checkpoint_in,
    in_recorded_order,
    is_placeholder,
    original_of,
    shows_pins,
)
from backscroll.record.record import Record
from backscroll.store.events import State
from backscroll.store.session import SessionStore

log = logging.getLogger("backscroll")


def sync(record: Record, entries: Iterable[Entry]) -> list[int]:
    """Keep what the list and the session share, retract from where they differ, and add the rest.

    The list may be a view of ours with more after it, even one whose history has since been retracted.
    It may leave out the oldest messages, or have a summary in their place; they stay in the session.
    Retracted events that it holds again return, with their summaries. If it begins another conversation, the old one
    leaves the view and can still be searched. Returns the seqs that are new.
    """
    with record.store.writing():
        return _AppList(record).run(entries).added


def sync_file(record: Record, entries: Iterable[Entry], *, is_tail: bool, may_retract: bool) -> Change:
    """Like `sync`, but for a file of messages, or with `is_tail` for those that it has gained since the last time.

    A file is a conversation from its start. One that is only the start of the session changes nothing.
    """
    store = record.store
    if store.row().next_seq:  # an empty session has had no view, so nothing need be held back to undo one
        entries = as_recorded(store, entries)
    if is_tail:
        return Reconciler(record, []).run(_unfolded(store, entries))
    return _FileList(record, may_retract).run(entries)


class _MessageList(Reconciler):
    """A list in a wire format has a system prompt that may change, and may hold what a view made of the events."""

    def __init__(self, record: Record) -> None:
        self.before = record.store.events.standing()
        super().__init__(record, _history(record.store, self.before))
        self.system: list[Entry] = []
        self.skipped = 0  # how many entries came before those that are matched

    def align(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Take off the system prompt and the message of pins, and restore a dropped checkpoint that follows them."""
        store, history, system, first = self.store, self.history, self.system, next(entries, None)
        while first and _has_system_prompt(store) and _is_system_prompt(store, history, first.message):
            system.append(first)
            first = next(entries, None)
        self.skipped, prompt = len(system), store.system_prompt() if system else []
        if len(system) == len(prompt) and all(
            is_rendering_of(entry.message, event.message) for entry, event in zip(system, prompt, strict=True)
        ):
            system[:] = [replace(entry, message=event.message) for entry, event in zip(system, prompt, strict=True)]
        # The message of pins may be an event, having come with another session's view.
        if first and store.pins.last_id() and not _begins(history, first) and shows_pins(store, first.message):
            first, self.skipped = next(entries, None), self.skipped + 1
            if first and is_placeholder(store, first.message):
                first, self.skipped = next(entries, None), self.skipped + 1
        if first is None:
            return entries
        checkpoint = None if _begins(history, first) else checkpoint_in(store, first.message)
        if checkpoint and checkpoint.seq is None and not store.graph.stands(checkpoint.id):
            tail, last = list(entries), checkpoint.roots[-1].last_seq
            later = [(row.seq, row.hash) for row in store.events.between(last + 1)]
            restore(self.record, checkpoint, _prompt(system), list(_hashes(store, tail, later)))
            entries, self.history = iter(tail), _history(store)
        return chain([first], entries)

    def step(self, entry: Entry) -> int | None:
        return _step(self.store, self.history, self.kept, entry.message)

    def retract(self) -> None:
        if self.history and not self.kept:
            self.record.set_later_prompt(None)
        super().retract()

    def add(self, entries: Iterator[Entry], first_index: int = 0) -> None:
        super().add(_unfolded(self.store, entries), self.skipped + self.taken)

    def set_system_prompt(self) -> None:
        """A conversation's first prompt is stored as events. Later ones replace each other, and the history stays."""
        if not _has_system_prompt(self.store):
            return
        pinned, hashes = self.store.events.pinned(), _prompt(self.system)
        if self.kept:
            is_first = hashes == [row.hash for row in pinned]
            self.record.set_later_prompt(None if is_first else [entry.message for entry in self.system])
            return
        same = sum(1 for _ in takewhile(lambda pair: pair[0].hash == pair[1], zip(pinned, hashes, strict=False)))
        if same < len(pinned):
            self.record.retract(pinned[same].seq)
        super().add(iter(self.system[same:]), same)


class _FileList(_MessageList):
    def __init__(self, record: Record, may_retract: bool) -> None:
        super().__init__(record)
        self._may_retract, self._retracted = may_retract, 0
        self._old_prompt = [event.hash for event in self.store.system_prompt()]

    def resume(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        if not self.is_ahead:
            self.set_system_prompt()
        self._retracted = len(set(self.before) - set(self.store.events.standing()))
        if not self._may_retract and (self._retracted or (self.kept and self._old_prompt != _prompt(self.system))):
            raise InvalidInput(f"session {self.store.name!r} holds another conversation")
        return entries

    def finish(self) -> Change:
        return super().finish()._replace(retracted=self._retracted)


class _AppList(_MessageList):
    """An app's list is the whole truth, except that it may leave out the oldest messages."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._given: list[Entry] = []
        self._start: Start | None = None
        self._only_adds = self._is_from_the_start = self._has_returned = False

    def align(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        given = self._given = list(super().align(iter(in_recorded_order(self.store, entries))))
        self.match(iter(given))
        if given and self.kept < len(self.history) and (start := _later_start(self.store, self.history, given)):
            self._start, self.kept, self.taken = start, start.at, start.lead
            return iter(given[start.lead :])
        return iter(given[self.taken :])

    def ends_session(self) -> bool:
        return True

    def retract(self) -> None:
        """Also bring back the retracted events that the new entries are, with their summaries."""
        store, history, kept, new = self.store, self.history, self.kept, self._given[self.taken :]
        self._only_adds = kept == len(history) and history[-1:] == self.before[-1:]
        self._is_from_the_start = not kept or (not self._start and _begins(history, self._given[0]))
        if kept == len(history) and not (new and store.events.is_retracted(next(_hashes(store, new, []), b""))):
            return
        hashes = list(_hashes(store, new, []))
        trimmed = [] if kept else trimmed_from(store, hashes)
        with leaving_branch(store, history):
            super().retract()
            self._has_returned = reuse(self.record, history[:kept], trimmed + hashes, _prompt(self.system))
        if self._has_returned:
            self.history, self.kept = _history(store), kept + len(trimmed)
            self.match(iter(new))

    def resume(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        if (start := self._start) and start.is_summary:
            lead = [entry.message for entry in self._given[: start.lead]]
            adopt_lead(self.record, lead, self.history[start.at - 1][0])
        if self.system or self._is_from_the_start:  # a trim may have taken the system prompt with it
            self.set_system_prompt()
        return iter(self._given[self.taken :])

    def finish(self) -> Change:
        if self.before and (self._has_returned or not self._only_adds):
            _keep_earlier_conversation(self.store, self.before)
        return super().finish()


def _keep_earlier_conversation(store: SessionStore, before: History) -> None:
    """If no answer to the user is left of what stood before, the app has lost its messages or begun anew.

    A greeting or a first request may be the same by chance. Another answer to that request is an edit.
    """
    if store.event_row(before[-1][0]).state != State.RETRACTED:
        return
    rows, now = store.event_rows([seq for seq, _ in before]), store.events.standing()
    hashes, left = {hash for _, hash in now}, [row for row in rows if row.state == State.RETRACTED]
    talk = list(dropwhile(lambda row: row.origin != Origin.USER, rows))
    if not talk or any(row.origin == Origin.ASSISTANT and row.hash in hashes for row in talk):
        return
    if talk[0] not in left and (now[-1][0] != talk[0].seq or sum(row.origin == Origin.USER for row in left) < 2):
        return
    store.events.keep_as_earlier([row.seq for row in left])
    log.warning(
        "session %r was given another conversation, so its view starts anew. Its %d older messages can still be "
        "searched and exported, as an earlier conversation; clear() drops them",
        store.name, len(left),
    )  # fmt: skip


def _step(store: SessionStore, history: History, at: int, message: Message) -> int | None:
    """Return the position after the events from `at` that the message stands for, or None if it is another."""
    if (hash := _hash(message)) is None:
        return None
    expected = history[at][1] if at < len(history) else None
    if hash == expected:
        return at + 1
    checkpoint = checkpoint_in(store, message)
    if checkpoint and (store.graph.stands(checkpoint.id) or store.graph.was_rejected(checkpoint.id)):
        last = max(checkpoint.seq or 0, *(root.last_seq for root in checkpoint.roots))
        end = bisect_right(history, last, key=lambda event: event[0])
        return end if at <= end else None  # pasted later in the conversation, it is a message like any other
    if expected and _hash(original_of(store, message)) == expected:
        return at + 1
    if expected and _shows(store, message, history[at][0]):
        return at + 1
    return at if is_placeholder(store, message) else None


def _later_start(store: SessionStore, history: History, given: Sequence[Entry]) -> Start | None:
    hashes = list(_hashes(store, given, history))
    after_first = _step(store, history, 0, given[0].message) or None
    return find_start(store, history, [entry.message for entry in given], hashes, after_first) if hashes else None


def _has_system_prompt(store: SessionStore) -> bool:
    """In an agent's log, the system prompt is a row like any other."""
    return isinstance(store.format, WireFormat)


def _is_system_prompt(store: SessionStore, history: History, message: Message) -> bool:
    """A trim can bring a system message from the middle of the conversation to its start."""
    if not (isinstance(message, dict) and message.get("role") in ("system", "developer")):
        return False
    hash = _hash(message)
    return any(row.hash == hash for row in store.events.pinned()) or all(hash != stored for _, stored in history)


def _history(store: SessionStore, events: History | None = None) -> History:
    return (events or store.events.standing())[len(store.events.pinned()) if _has_system_prompt(store) else 0 :]


def _begins(history: History, entry: Entry) -> bool:
    return bool(history) and _hash(entry.message) == history[0][1]


def _prompt(system: Iterable[Entry]) -> list[bytes]:
    return [_hash(entry.message) or b"" for entry in system]


def _hashes(store: SessionStore, entries: Iterable[Entry], among: History) -> Iterator[bytes]:
    """Yield the hashes of the events that the entries stand for. One that a view changed is sought `among` these."""
    places, at = {hash: at for at, (_, hash) in enumerate(among)}, 0
    for entry in entries:
        hash = _hash(entry.message) or b""
        if hash and hash not in places:
            if is_placeholder(store, entry.message):
                continue
            if at < len(among) and _shows(store, entry.message, among[at][0]):
                hash = among[at][1]
            else:
                hash = _hash(original_of(store, entry.message)) or b""
        at = at + 1 if at < len(among) and among[at][1] == hash else places.get(hash, len(among)) + 1
        yield hash


def _shows(store: SessionStore, message: Message, seq: int) -> bool:
    return is_rendering_of(message, store.message(store.event_row(seq)))


def _unfolded(store: SessionStore, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Put each message that a view folded or quoted back as it was given."""
    is_new = None  # whether no view of this session exists yet
    for entry in entries:
        if is_new is None:
            is_new = store.row().next_seq <= len(store.events.pinned())
        try:
            message = entry.message if is_new else original_of(store, entry.message)
        except (TypeError, ValueError, RecursionError):
            message = entry.message  # no message at all, as `add` will say
        yield entry if message is entry.message else replace(entry, message=message)


def _hash(message: Message) -> bytes | None:
    try:
        return message_hash(message) if isinstance(message, dict) else None
    except (TypeError, ValueError, RecursionError):
        return None  # no message at all, as `add` will say
