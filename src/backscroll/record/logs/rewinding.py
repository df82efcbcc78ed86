"""Taking a linked session back to the point up to which its host's log still agrees with it."""

from backscroll.history.events import Origin
from backscroll.limits import SEQ_LIMIT
from backscroll.record.record import Record
from backscroll.store.events import State
from backscroll.store.session import SessionStore


def rewind(record: Record, seq: int) -> None:
    """Remove the events from `seq` on, and all that was derived from them.

    A retraction would not do: the host gives these seqs to new events. Offers stay, so a checkpoint of ours
    is known again if the longer log comes back.
    """
    store = record.store
    with store.db.writing():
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
