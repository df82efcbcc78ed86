"""Signed thinking, for a host that lets us write the request.

Some models refuse a thinking block once anything before it has changed, and others refuse a request that lacks one. A
host sees to the models that it knows. For any other, thinking stays until the model has refused it once.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backscroll.formats.encoding import message_hash
from backscroll.history.events import Event, Kind
from backscroll.history.view import View
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey

_REFUSAL = re.compile("signature.{0,20}thinking|thinking.{0,20}signature", re.IGNORECASE)


class _LastChange(NamedTuple):
    model: str  # the one that has refused
    edits: str = ""  # a hash of how the view differs from the host's history
    next_seq: int = 0  # thinking before this was signed under other edits


_LAST_CHANGE: StateKey[_LastChange | None] = StateKey("bound thinking", _LastChange | None, None)


def is_about_stale_thinking(refusal: str) -> bool:
    return bool(_REFUSAL.search(refusal))


class BoundThinking:
    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._has_sent_some = False

    def note_refusal(self, model: str) -> bool:
        """Whether the next request will have less thinking than the last. Needs a write transaction."""
        self._store.put(_LAST_CHANGE, _LastChange(model))
        return self._has_sent_some

    def stale(self, model: str, view: View, changed: Sequence[Event]) -> list[Event]:
        """The replies whose thinking must be left out of this view."""
        store, signed_from = self._store, 0
        with store.reading():
            last = store.get(_LAST_CHANGE)
        if last and last.model == model:
            head = [view.checkpoint and view.checkpoint.text, *(event.message for event in (*view.pinned, *changed))]
            edits, next_seq = message_hash({"edits": head}).hex(), view.live[-1].seq + 1 if view.live else 0
            if edits != last.edits or next_seq < last.next_seq:
                with store.writing():
                    store.put(_LAST_CHANGE, last := _LastChange(model, edits, next_seq))
            signed_from = last.next_seq
        thinking = [event for event in view.live if any(part.kind is Kind.REASONING for part in event.parts)]
        self._has_sent_some = any(event.seq >= signed_from for event in thinking)
        return [event for event in thinking if event.seq < signed_from]
