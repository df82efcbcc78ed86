"""Bringing a session in line with a whole list of messages."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile, takewhile
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.formats.base import WireFormat
from backscroll.formats.encoding import message_hash
from backscroll.history.events import Entry, Message, Origin
from backscroll.record.reconcile.alignment import Start
from backscroll.record.reconcile.branches import leaving_branch, trimmed_from
from backscroll.record.reconcile.recognition import is_rendering_of
from backscroll.record.reconcile.restoring import restore, reuse
from backscroll.record.reconcile.saved_views import (
    as_recorded,
    checkpoint_in,
    in_recorded_order,
    is_placeholder,
    original_of,
    shows_pins,
)
from backscroll.record.reconcile.trimming import adopt_lead, find_start
from backscroll.record.record import Record
from backscroll.store.events import Standing, State
from backscroll.store.session import SessionStore

log = logging.getLogger("backscroll")


class Change(NamedTuple):
    added: list[int]
    retracted: int  # because the file does not hold them
    undone: int = 0  # retracted because the log says that the user took them back
    moved: int = 0  # given new seqs, to stand after a message that an earlier import missed


class _Opened(NamedTuple):
    """A list whose system prompt is set apart, and the session's history with which to compare the rest."""

    system: list[Entry]
    rest: Iterator[Entry]
    skipped: int  # how many entries came before the rest
    history: Standing


def sync(record: Record, entries: Iterable[Entry]) -> list[int]:
    """Keep what the list and the session share, retract from where they differ, and add the rest.

    The list may be a view of ours with more after it, even one whose history has since been retracted.
    It may leave out the oldest messages, or have a summary in their place; they stay in the session.
    Retracted events that it holds again return, with their summaries. If it begins another conversation, the old one
    leaves the view and can still be searched. Returns the seqs that are new.
    """
    store = record.store
    with store.db.writing():
        before = store.events.standing()
        system, rest, skipped, history = _open(record, in_recorded_order(store, entries), before)
        given, start = list(rest), None
        kept, taken, _ = _common_start(store, history, 0, given)
        if given and kept < len(history) and (start := _later_start(store, history, given)):
            kept, taken, _ = _common_start(store, history, start.at, given[start.lead :])
            taken += start.lead
        only_adds = kept == len(history) and history[-1:] == before[-1:]
        is_from_the_start = not kept or (not start and _begins(history, given[0]))
        if (at := _switch_branch(record, history, kept, given[taken:], _prompt(system))) is not None:
            history = _history(store)
            kept, reused, _ = _common_start(store, history, at, given[taken:])
            taken += reused
        if start and start.is_summary:
            adopt_lead(record, [entry.message for entry in given[: start.lead]], history[start.at - 1][0])
        # A list that lacks the oldest messages may have lost the system prompt with them.
        added = _set_system_prompt(record, system, has_history=kept > 0) if system or is_from_the_start else []
        if taken < len(given):
            added += record.add(_unfolded(store, given[taken:]), first_index=skipped + taken)
        if before and (at is not None or not only_adds):
            _keep_earlier_conversation(store, before)
        return added


def sync_file(record: Record, entries: Iterable[Entry], *, may_retract: bool) -> Change:
    """Like `sync`, but for a file of messages, which is read once and never held in memory.

    A file is a conversation from its start. One that is only the start of the session changes nothing.
    """
    store = record.store
    with store.db.writing():
        before, prompt = store.events.standing(), [event.hash for event in store.system_prompt()]
        system, rest, skipped, history = _open(record, as_recorded(store, entries), before)
        kept, taken, new = _common_start(store, history, 0, rest)
        added = []
        if new or kept == len(history):
            _retract_from(record, history, kept)
            added = _set_system_prompt(record, system, has_history=kept > 0)
        retracted = len(set(before) - set(store.events.standing()))
        if not may_retract and (retracted or (kept and _has_system_prompt(store) and prompt != _prompt(system))):
            raise InvalidInput(f"session {store.name!r} holds another conversation")
        if new:
            added += record.add(_unfolded(store, chain([new], rest)), first_index=skipped + taken)
        return Change(added, retracted)


def _keep_earlier_conversation(store: SessionStore, before: Standing) -> None:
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


def _open(record: Record, entries: Iterable[Entry], standing: Standing) -> _Opened:
    """Take off the system prompt and the message of pins, and restore a dropped checkpoint that follows them."""
    store, rest, system = record.store, iter(entries), []
    history, first = _history(store, standing), next(rest, None)
    while first and _has_system_prompt(store) and _is_system_prompt(store, history, first.message):
        system.append(first)
        first = next(rest, None)
    skipped, prompt = len(system), store.system_prompt() if system else []
    if len(system) == len(prompt) and all(
        is_rendering_of(entry.message, event.message) for entry, event in zip(system, prompt, strict=True)
    ):
        system = [replace(entry, message=event.message) for entry, event in zip(system, prompt, strict=True)]
    if first and store.pins.last_id() and not _begins(history, first) and shows_pins(store, first.message):
        first, skipped = next(rest, None), skipped + 1  # unless it is stored, having come with another session's view
        if first and is_placeholder(store, first.message):
            first, skipped = next(rest, None), skipped + 1
    if first is None:
        return _Opened(system, rest, skipped, history)
    checkpoint = None if _begins(history, first) else checkpoint_in(store, first.message)
    if checkpoint and checkpoint.seq is None and not store.graph.stands(checkpoint.id):
        tail, last = list(rest), checkpoint.roots[-1].last_seq
        later = [(row.seq, row.hash) for row in store.events.between(last + 1)]
        restore(record, checkpoint, _prompt(system), list(_hashes(store, tail, later)))
        rest, history = iter(tail), _history(store)
    return _Opened(system, chain([first], rest), skipped, history)


def _common_start(
    store: SessionStore, history: Standing, at: int, entries: Iterable[Entry]
) -> tuple[int, int, Entry | None]:
    """How far from `at` the history agrees with the entries, how many of them that took, and the first to differ."""
    taken = 0
    for entry in entries:
        if (after := _step(store, history, at, entry.message)) is None:
            return at, taken, entry
        at, taken = after, taken + 1
    return at, taken, None


def _step(store: SessionStore, history: Standing, at: int, message: Message) -> int | None:
    """The position after the events from `at` that the message stands for; None if it is something else."""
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


def _later_start(store: SessionStore, history: Standing, given: Sequence[Entry]) -> Start | None:
    hashes = list(_hashes(store, given, history))
    after_first = _step(store, history, 0, given[0].message) or None
    return find_start(store, history, [entry.message for entry in given], hashes, after_first) if hashes else None


def _switch_branch(
    record: Record, history: Standing, kept: int, new: Sequence[Entry], prompt: list[bytes]
) -> int | None:
    """Retract what is not kept. If retracted events return for the new entries, the position where those begin."""
    store = record.store
    if kept == len(history) and not (new and store.events.is_retracted(next(_hashes(store, new, []), b""))):
        return None
    hashes = list(_hashes(store, new, []))
    before = [] if kept else trimmed_from(store, hashes)
    with leaving_branch(store, history):
        _retract_from(record, history, kept)
        return kept + len(before) if reuse(record, history[:kept], before + hashes, prompt) else None


def _retract_from(record: Record, history: Standing, at: int) -> None:
    if at < len(history):
        if not at:
            record.set_later_prompt(None)
        record.retract(history[at][0])


def _set_system_prompt(record: Record, system: Sequence[Entry], *, has_history: bool) -> list[int]:
    """A conversation's first prompt is stored as events. Later ones replace each other, and the history stands."""
    store = record.store
    if not _has_system_prompt(store):
        return []
    pinned, hashes = store.events.pinned(), _prompt(system)
    if has_history:
        is_first = hashes == [row.hash for row in pinned]
        record.set_later_prompt(None if is_first else [entry.message for entry in system])
        return []
    same = sum(1 for _ in takewhile(lambda pair: pair[0].hash == pair[1], zip(pinned, hashes, strict=False)))
    if same < len(pinned):
        record.retract(pinned[same].seq)
    return record.add(system[same:], first_index=same) if same < len(system) else []


def _has_system_prompt(store: SessionStore) -> bool:
    """In an agent's log, it is a row like any other."""
    return isinstance(store.format, WireFormat)


def _is_system_prompt(store: SessionStore, history: Standing, message: Message) -> bool:
    """A trim can bring a system message from the middle of the conversation to its start."""
    if not (isinstance(message, dict) and message.get("role") in ("system", "developer")):
        return False
    hash = _hash(message)
    return any(row.hash == hash for row in store.events.pinned()) or all(hash != stored for _, stored in history)


def _history(store: SessionStore, standing: Standing | None = None) -> Standing:
    return (standing or store.events.standing())[len(store.events.pinned()) if _has_system_prompt(store) else 0 :]


def _begins(history: Standing, entry: Entry) -> bool:
    return bool(history) and _hash(entry.message) == history[0][1]


def _prompt(system: Iterable[Entry]) -> list[bytes]:
    return [_hash(entry.message) or b"" for entry in system]


def _hashes(store: SessionStore, entries: Iterable[Entry], among: Standing) -> Iterator[bytes]:
    """Of the events that the entries stand for. One that a view changed is sought `among` these, after the last."""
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
    """With each message that a view folded or quoted put back as it was given."""
    is_new = store.row().next_seq <= len(store.events.pinned())  # no view of this session exists yet
    for entry in entries:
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
