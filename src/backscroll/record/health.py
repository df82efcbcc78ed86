"""Checking that a session keeps the promises."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from backscroll.errors import BackscrollError
from backscroll.formats.encoding import message_hash
from backscroll.history.events import Event
from backscroll.history.nodes import Source
from backscroll.history.tokens import estimate_content
from backscroll.masking import note_secret_places
from backscroll.recall.expand import sources_under
from backscroll.record import privacy
from backscroll.record.catalogue import every_session
from backscroll.record.indexing import entries_of, index_again, index_session
from backscroll.record.labels import fill_in
from backscroll.store.connection import Connection
from backscroll.store.events import State, origins_in
from backscroll.store.session import SessionStore
from backscroll.store.state import IS_UNREAD

_REBUILD = "run `backscroll doctor --rebuild-index`"
_MOST_TOLD = 5


def coverage_faults(store: SessionStore) -> Iterator[str]:
    """Each covered event must lie, whole, under exactly one path of the DAG; and no other event may."""
    checkpoint = store.graph.current()
    stretches: dict[int, list[Source]] = defaultdict(list)
    for root in checkpoint.roots if checkpoint else ():
        for source in sources_under(store, root):
            stretches[source.seq].append(source)
    for row in store.events.between():
        found = stretches.pop(row.seq, [])
        if row.state != State.COVERED:
            if found:
                yield f"event {row.seq} is {row.state}, and yet under a summary"
        elif [0, *(source.end for source in found)] != [*(source.start for source in found), None]:
            yield f"event {row.seq} is not under exactly one path of the summaries"
    for seq in stretches:
        yield f"a summary points at event {seq}, which does not exist"


def pointer_faults(store: SessionStore) -> Iterator[str]:
    """Each event must still read back as what was given."""
    store.check_log()
    for row in store.events.between():
        if message_hash(store.message(row)) != row.hash:
            yield f"event {row.seq} is not the message that was given"


def index_faults(store: SessionStore) -> Iterator[str]:
    if store.is_log_gone:
        return
    unclaimed, wrong = store.index.numbers(), 0
    for number, cut in entries_of(store):
        wrong += bool(cut) and number not in unclaimed
        unclaimed.discard(number)
    if wrong:
        yield f"{wrong} entries are missing from the index; {_REBUILD}"
    if unclaimed:
        yield f"the index has {len(unclaimed)} entries for nothing; {_REBUILD}"


def faults_of(db: Connection) -> Iterator[str]:
    yield from db.faults()
    if privacy.is_unfinished(db):
        yield "a `forget` was interrupted, and old bytes may remain; run it again"
    for store in every_session(db):
        for check in (coverage_faults, pointer_faults, index_faults):
            try:
                with db.reading():
                    faults = list(islice(check(store), _MOST_TOLD))
            except BackscrollError as error:
                faults = [str(error)]
            yield from (f"session {store.name!r}: {fault}" for fault in faults)


def reread_events(db: Connection) -> None:
    """Note what format 1 did not. A log that is away is left to `read_returned_log`."""
    for store in every_session(db):
        if not store.is_log_gone:
            _note_from_text(store)


def read_returned_log(store: SessionStore) -> None:
    """Work out all that a migration, a copy or a new index could not while the session's log was away."""
    with store.reading():
        is_unread = store.get(IS_UNREAD)
    if is_unread:
        with store.writing():
            store.change(revision=store.row().revision + 1)  # other handles hold the old times and sizes
            _note_from_text(store)
            index_again(store, {row.seq for row in store.events.between()})
            store.put(IS_UNREAD, store.is_log_gone)


def _note_from_text(store: SessionStore) -> None:
    fill_in(store, _reread(store))
    if store.is_redacted:
        with suppress(BackscrollError):
            note_secret_places(store)


def _reread(store: SessionStore) -> Iterator[Event]:
    """Yield each event that can be read, and after the last store their origins and sizes."""
    origins, sizes = {}, {}
    for row in store.events.between():
        with suppress(BackscrollError):
            event = store.event(row)
            if row.frame is None or message_hash(event.message) == row.hash:  # a host's log can change
                passages = store.passages_of(row)
                origins[row.seq] = origins_in(passages)
                sizes[row.seq] = estimate_content(event.content), sum(len(passage.text) for passage in passages)
                yield event
    store.events.set_origins(origins)
    store.events.set_sizes(sizes)


def rebuild_index(db: Connection) -> None:
    with db.writing():
        db.dialect.search_index.erase_sessions(db, None)
        for store in every_session(db):
            index_session(store)
