"""The part of a migration that has to read what a session says. The store runs it in the migration's transaction."""

from contextlib import suppress
from typing import Any

from backscroll.errors import BackscrollError
from backscroll.formats.encoding import encode_message, message_hash
from backscroll.history.events import Kind
from backscroll.history.tokens import estimate_content
from backscroll.record.catalogue import every_session
from backscroll.record.health import rebuild_index, reread_events
from backscroll.record.indexing import Indexer, index_again, keep_beside
from backscroll.record.labels import mask_title
from backscroll.store.connection import Connection
from backscroll.store.events import origins_in
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey

_CALIBRATION = StateKey[dict[str, Any]]("calibration", dict[str, Any], {})
_POSITION_FIELDS = {"openai-chat": "position", "anthropic": "index"}  # by the format in which each adapter stores
_FORMER_PRICE = 1600  # of all media, so a cheaper event has none and need not be read


def upgrade(db: Connection, version: int) -> None:
    """Put right what that format stored. A session that is damaged, or whose log is away, is left as it is."""
    if version == 1:
        reread_events(db)
        rebuild_index(db)
    steps = [
        _drop_positions,
        *([_reprice_media, mask_title, _reopen_digests] if version == 2 else []),
        _read_documents,
    ]
    for store in every_session(db):
        for step in steps:
            with suppress(BackscrollError):
                step(store)


def _drop_positions(store: SessionStore) -> None:
    """The first framework adapters numbered each message, from 0, so that `sync` knew it only at that position."""
    field = _POSITION_FIELDS.get(store.row().format)
    if field is None or (first := store.events.get(0)) is None or store.message(first).get(field) != 0:
        return
    rows = list(store.events.between())
    if all(type(store.message(row).get(field)) is int for row in rows):
        for row in rows:
            bare = {key: value for key, value in store.message(row).items() if key != field}
            store.events.rewrite(row.seq, encode_message(bare), message_hash(bare))


def _read_documents(store: SessionStore) -> None:
    """Keep and index the text of the PDFs that were stored without it."""
    indexer, read = Indexer(store), set()
    for row in [row for row in store.events.between() if row.tokens >= _FORMER_PRICE]:
        with suppress(BackscrollError):
            content = store.event(row).content
            if (documents := indexer.documents_in(content)) and store.events.spill(row.seq) is None:
                passages = keep_beside(store, row.seq, content, documents)
                store.events.set_sizes({row.seq: (row.tokens, sum(len(passage.text) for passage in passages))})
                store.events.set_origins({row.seq: origins_in(passages)})
                read.add(row.seq)
    if read:
        store.index.erase(read)
        index_again(store, read)


def _reopen_digests(store: SessionStore) -> None:
    store.graph.reopen_refused_digests()


def _reprice_media(store: SessionStore) -> None:
    """Events out of the view are priced too, since an undo brings them back. One that cannot be read is left."""
    sizes = {}
    for row in store.events.between():
        if row.tokens >= _FORMER_PRICE:
            with suppress(BackscrollError):
                content = store.event(row).content
                if any(part.kind is Kind.MEDIA and part.media.tokens != _FORMER_PRICE for part in content.parts):
                    sizes[row.seq] = estimate_content(content), row.chars
    store.events.set_sizes(sizes)
    # A scale that was learnt from the old prices has made up for them, and would now count the difference twice.
    if sizes and (learnt := store.get(_CALIBRATION)):
        store.put(_CALIBRATION, learnt | {"scales": {}})
