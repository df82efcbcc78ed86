"""Pinning and unpinning, and the pins of a view. Each function runs inside the caller's transaction."""

import time
from dataclasses import dataclass

from backscroll.compaction.checkpoint.pins import PinText, Shown, attachment_tokens, room_for, tokens_of, write
from backscroll.errors import InvalidInput, NotFound
from backscroll.history.budget import Budget
from backscroll.history.events import Event, Kind, Origin, Passage
from backscroll.history.fold import one_line
from backscroll.masking import Reading
from backscroll.store.events import EventRow, State
from backscroll.store.session import PinRow, SessionStore

_CANNOT_BE_PINNED = {
    State.RETRACTED: "it has been retracted",
    State.PINNED: "it is the system prompt, which always stays in the view",
    State.CHECKPOINT: "it is a checkpoint; pin an event under it, or a note",
}


@dataclass(frozen=True, kw_only=True)
class Pin:
    """An event or a note that stays in the view until it is unpinned."""

    id: int
    seq: int | None  # None for a note
    origin: str  # the event's, or "note"
    text: str  # masked, if the session redacts


def pin(store: SessionStore, budget: Budget, *, seq: int | None = None, text: str | None = None) -> int:
    """Pin an event or a note, and return the pin's id. What is pinned already keeps the id that it has."""
    if (seq is None) == (text is None):
        raise InvalidInput("pin either an event, by its seq, or a note, by its text")
    store.row()
    row = PinRow(store.pins.last_id() + 1, time.time())
    if seq is not None:
        event = _pinnable(store, seq)
        row = row._replace(seq=event.seq, hash=event.hash.hex())
    elif isinstance(text, str) and text.strip():
        row = row._replace(note=text)
    else:
        raise InvalidInput("a note to pin must be text, and not blank")
    for old in store.pins.all():
        if (old.seq, old.hash, old.note) == (row.seq, row.hash, row.note):
            return old.id
    others, new = _texts(store), _text_of(Reading(store), row)
    needed, taken, room = tokens_of([*others, new]), tokens_of(others), room_for(budget)
    is_refused = needed > room
    if row.seq is not None and not _has_text(store.event(store.event_row(row.seq))):
        left_out = write([*others, new], budget).left_out
        attached = sum(attachment_tokens(other) for other in others if other not in left_out)
        needed, taken, is_refused = needed + attached + attachment_tokens(new), taken + attached, new in left_out
    if is_refused:
        what = "the note" if seq is None else f"event {seq}"
        advice = f", and other pins take {taken:,}; unpin one, or" if others else ";"
        raise InvalidInput(
            f"{what} cannot be pinned: it needs about {needed - taken:,} tokens. "
            f"This window has room for {room:,} tokens of pins{advice} pin a shorter note"
        ).worded_as("pin.too_large", needed=needed - taken, room=room, taken=taken)
    store.pins.add(row)
    return row.id


def unpin(store: SessionStore, id: int) -> None:
    store.row()
    if type(id) is not int or all(row.id != id for row in store.pins.all()):
        known = ", ".join(str(row.id) for row in _in_force(store))
        cause = f"there is no pin {id!r:.20}; " + (f"the pins are {known}" if known else "nothing is pinned")
        raise NotFound(cause).worded_as("pin.unknown", id=f"{id!r:.20}")
    store.pins.remove(id)


def listed(store: SessionStore) -> list[Pin]:
    """List the pins in force, oldest first."""
    return [
        Pin(
            id=pin.id, seq=pin.seq, origin="note" if pin.seq is None else store.event_row(pin.seq).origin, text=pin.text
        )
        for pin in _texts(store)
    ]


def line_of(pin: Pin) -> str:
    what = pin.origin if pin.seq is None else f"#{pin.seq}, {pin.origin}"
    return f"Pin {pin.id} ({what}): {one_line(pin.text, 100)}"


def pinned_seqs(store: SessionStore) -> set[int]:
    """The events that nothing should shorten in the view."""
    return {row.seq for row in _in_force(store) if row.seq is not None}


def shown(store: SessionStore, budget: Budget | None) -> Shown:
    """Write the pins for a view, within the budget that it would have without them. With none, all are shown."""
    return write(_texts(store), budget)


def inherit(store: SessionStore, parent: str, forked: float) -> None:
    """Give a fork the pins that its parent had at the time. One of an event that the fork lacks never shows."""
    if not store.pins.last_id() and (other := store.relative(parent)):
        for row in other.pins.all():
            if row.created <= forked:
                store.pins.add(row)


def _pinnable(store: SessionStore, seq: int) -> EventRow:
    """The event; or its original, if a host has shortened it."""
    if type(seq) is not int:
        raise InvalidInput(f"seq must be a whole number, not {seq!r:.40}")
    row = store.event_row(seq)
    while row.original is not None:
        row = store.event_row(row.original)
    if reason := _CANNOT_BE_PINNED.get(State(row.state)):
        raise InvalidInput(f"event {seq} cannot be pinned: {reason}").worded_as("pin.not_history", seq=str(seq))
    if not _has_text(event := store.event(row)) and not any(part.media.block for part in event.parts):
        raise InvalidInput(f"event {seq} cannot be pinned: it has no text").worded_as("pin.no_text", seq=str(seq))
    return row


def _has_text(event: Event) -> bool:
    return any(part.kind is not Kind.MEDIA and (part.text.strip() or part.tool) for part in event.parts)


def _in_force(store: SessionStore) -> list[PinRow]:
    """List the pins but for those whose event has left the conversation, which hold again if it returns."""

    def holds(row: PinRow) -> bool:
        if row.seq is None:
            return True
        event = store.events.get(row.seq)
        return event is not None and event.state != State.RETRACTED and event.hash.hex() == row.hash

    return list(filter(holds, store.pins.all()))


def _texts(store: SessionStore) -> list[PinText]:
    reading = Reading(store)
    return [_text_of(reading, row) for row in _in_force(store)]


def _text_of(reading: Reading, row: PinRow) -> PinText:
    if row.seq is None:
        return PinText(row.id, None, (Passage(Origin.HOST, 0, reading.derived(row.note)),))
    event = reading.store.event_row(row.seq)
    content = reading.store.event(event).content
    passages = tuple(passage._replace(text=reading.derived(passage.text)) for passage in content.passages)
    is_live = event.state in (State.LIVE, State.PINNED) and event.clearing is None
    return PinText(row.id, row.seq, passages, is_live, tuple(part for part in content.parts if part.media.block))
