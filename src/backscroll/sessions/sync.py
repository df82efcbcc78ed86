"""Bringing a session in line with a whole list of messages."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from backscroll.errors import InvalidInput
from backscroll.history.events import Entry, Message
from backscroll.history.view import Checkpoint
from backscroll.sessions.recognition import is_rendering_of
from backscroll.sessions.record import Record, message_hash
from backscroll.sessions.restoring import restore
from backscroll.sessions.saved_views import checkpoint_in, is_placeholder, original_of, shows_pins
from backscroll.store.session import SessionStore

_Standing = list[tuple[int, bytes]]  # the seq and hash of each event that is not retracted


class Change(NamedTuple):
    added: list[int]
    retracted: int


def sync(record: Record, entries: Iterable[Entry], *, keep_longer: bool = False, may_retract: bool = True) -> Change:
    """Keep the common start, retract from where the two differ, and add the rest.

    The list may be a view of ours with more after it, even one whose history has since been retracted.
    With `keep_longer`, a list that is only the start of the session changes nothing.
    """
    store = record.store
    with store.db.writing():
        before = store.events.standing()
        rest, skipped = _without_pins(store, before, iter(entries))
        rest, is_restored = _with_checkpoint_restored(record, before, rest)
        standing = store.events.standing() if is_restored else before
        kept, taken, new = _common_start(store, standing, rest)
        retracted = len(set(before) - set(standing)) if is_restored else 0
        if kept < len(standing) and (new or not keep_longer):
            retracted += len(standing) - kept
            record.retract(standing[kept][0])
        if retracted and not may_retract:
            raise InvalidInput(f"session {store.name!r} holds another conversation")
        added = record.add(_unfolded(store, chain([new], rest)), first_index=skipped + taken) if new else []
        return Change(added, retracted)


def _without_pins(store: SessionStore, standing: _Standing, entries: Iterator[Entry]) -> tuple[Iterator[Entry], int]:
    """The entries, less the message in which a view showed its pins, even old ones; and how many that took out."""
    if not store.pins.last_id():
        return entries, 0
    opening = _opening(entries)
    hash = _hash(opening[-1].message) if opening else None
    is_stored = any(hash == stored for _, stored in standing[: len(opening)])  # it came with another session's view
    if hash and not is_stored and shows_pins(store, opening[-1].message):
        after = list(islice(entries, 1))
        kept = [entry for entry in after if not is_placeholder(store, entry.message)]
        return chain(opening[:-1], kept, entries), 1 + len(after) - len(kept)
    return chain(opening, entries), 0


def _opening(entries: Iterator[Entry]) -> list[Entry]:
    """Take the system prompt, and the entry after it."""
    opening = []
    for entry in entries:
        opening.append(entry)
        if not _is_system(entry.message):
            break
    return opening


def _common_start(store: SessionStore, standing: _Standing, entries: Iterator[Entry]) -> tuple[int, int, Entry | None]:
    """How many standing events and how many entries tell the same history, and the first entry that does not."""
    at = taken = 0
    for entry in entries:
        if (after := _step(store, standing, at, entry.message)) is None:
            return at, taken, entry
        at, taken = after, taken + 1
    return at, taken, None


def _step(store: SessionStore, standing: _Standing, at: int, message: Message) -> int | None:
    """The position after the events from `at` that the message stands for; None if it is something else."""
    if (hash := _hash(message)) is None:
        return None
    expected = standing[at][1] if at < len(standing) else None
    if hash == expected:
        return at + 1
    if (checkpoint := checkpoint_in(store, message)) and _stands(store, checkpoint):
        last = max(checkpoint.seq or 0, *(root.last_seq for root in checkpoint.roots))
        end = bisect_right(standing, last, key=lambda event: event[0])
        return end if at <= end else None  # pasted later in the conversation, it is a message like any other
    if expected and _hash(original_of(store, message)) == expected:
        return at + 1
    if expected and is_rendering_of(message, store.message(store.event_row(standing[at][0]))):
        return at + 1
    return at if is_placeholder(store, message) else None


def _with_checkpoint_restored(
    record: Record, standing: _Standing, entries: Iterator[Entry]
) -> tuple[Iterator[Entry], bool]:
    """The same entries; and whether they are a view whose checkpoint had been dropped, and now stands again."""
    store, opening = record.store, _opening(entries)
    entries = chain(opening, entries)
    if not opening or _hash(opening[-1].message) is None or not _common_start(store, standing, iter(opening))[2]:
        return entries, False
    checkpoint = checkpoint_in(store, opening[-1].message)
    if checkpoint is None or checkpoint.seq is not None or _stands(store, checkpoint):
        return entries, False
    view = list(entries)
    before, after = _hashes(store, opening[:-1]), _hashes(store, view[len(opening) :])
    return iter(view), restore(record, checkpoint, list(before), after)


def _is_system(message: Message) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def _stands(store: SessionStore, checkpoint: Checkpoint) -> bool:
    return any(row.id == checkpoint.id for row in store.graph.history())


def _hashes(store: SessionStore, entries: Iterable[Entry]) -> Iterator[bytes]:
    """Of the events that the entries stand for."""
    for entry in _unfolded(store, entries):
        if (hash := _hash(entry.message)) is None or not is_placeholder(store, entry.message):
            yield hash or b""


def _unfolded(store: SessionStore, entries: Iterable[Entry]) -> Iterator[Entry]:
    """With each message that a view folded or quoted put back as it was given."""
    is_new = not store.row().next_seq  # no view of this session exists yet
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
