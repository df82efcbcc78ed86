"""The part of the migration to format 3 that has to read what a session says."""

from contextlib import suppress
from typing import Any

from backscroll.errors import BackscrollError
from backscroll.history.events import Kind
from backscroll.history.tokens import estimate_content
from backscroll.record.catalogue import every_session
from backscroll.record.labels import mask_title
from backscroll.store.connection import Connection
from backscroll.store.state import TOOL_TOKENS, StateKey

_FORMER_PRICE = 1600  # of all media, so a cheaper event has none and need not be read
_HEADER: StateKey[dict[str, Any]] = StateKey("header", dict[str, Any], {})  # once the only place of the tools' tokens


def mend_format_2(db: Connection) -> None:
    _reprice_media(db)
    for store in every_session(db):
        with suppress(BackscrollError):  # a session that redacts needs the extra, and its title is masked already
            mask_title(store)
        with suppress(BackscrollError):
            store.graph.reopen_refused_digests()


def mend_state(db: Connection) -> None:
    """Bring the state and the notes of either older format into today's shape."""
    for store in every_session(db):
        store.put(TOOL_TOKENS, store.get(_HEADER).get("tools", 0))
        with suppress(BackscrollError):
            store.graph.drop_notes_without("state")  # format 1 did not follow the working state


def _reprice_media(db: Connection) -> None:
    """Events out of the view are priced too, since an undo brings them back. One that cannot be read is left."""
    for store in every_session(db):
        sizes = {}
        for row in store.events.between():
            if row.tokens >= _FORMER_PRICE:
                with suppress(BackscrollError):
                    content = store.event(row).content
                    if any(part.kind is Kind.MEDIA and part.media.tokens != _FORMER_PRICE for part in content.parts):
                        sizes[row.seq] = estimate_content(content), row.chars
        store.events.set_sizes(sizes)
        # A scale that was learnt from the old prices has made up for them, and would now count the difference twice.
        if sizes and (learnt := store.facts.get("calibration")):
            store.facts.set("calibration", learnt | {"scales": {}})
