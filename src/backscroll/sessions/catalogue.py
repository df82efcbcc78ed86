"""Finding, creating and listing sessions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from backscroll.compaction.usage import Usage
from backscroll.errors import InvalidInput, NotFound, StoreError
from backscroll.formats import format_named
from backscroll.history.times import moment
from backscroll.sessions.spending import usage_of
from backscroll.store import connect_to, sessions
from backscroll.store.connection import Connection
from backscroll.store.location import Location
from backscroll.store.session import SessionStore


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    """One line of `Database.sessions`."""

    id: str
    title: str | None
    project: str | None
    parent: str | None
    started: datetime
    updated: datetime  # of its newest event
    format: str
    events: int
    tokens: int  # an estimate, over all of its events
    bytes: int  # in the database, without its index
    log: str | None  # the host's file, if it is linked
    usage: Usage = field(default_factory=Usage)  # of its summary calls


def find_session(db: Connection, name: str) -> SessionStore:
    with db.reading():
        row = sessions.find(db, _checked(name))
    if row is None:
        raise NotFound(f"there is no session {name!r} in {db.location}; `backscroll sessions` lists them")
    return SessionStore(db, row)


def open_session(db: Connection, name: str, format: str | None, parent: str | None = None) -> SessionStore:
    """Find or create it. A format or a parent that is named must be the one stored."""
    if parent is not None and _checked(parent) == name:
        raise InvalidInput(f"session {name!r} cannot be its own parent")
    wanted = format_named(format or "openai-chat").name
    try:
        store = find_session(db, name)
    except NotFound:
        if db.is_read_only:
            raise StoreError(
                f"{db.location}: there is no session {name!r}, and the database is read-only here"
            ) from None
        with db.writing():
            sessions.create(db, name, wanted)
            store = find_session(db, name)
    if format and store.format.name != format:
        raise InvalidInput(f"session {name!r} holds {store.format.name} messages, not {format}; choose another id")
    if parent is not None:
        _give_parent(store, parent)
    return store


def note_parent(store: SessionStore, parent: str | None) -> None:
    """The parent that its log names, unless it has one. Needs a transaction."""
    if parent and parent.isprintable() and parent != store.name and store.row().parent is None:
        store.change(parent=parent)


def with_descendants(db: Connection, stores: Sequence[SessionStore], *names: str) -> list[SessionStore]:
    """These sessions, and all that descend from them or from the names."""
    with db.reading():
        rows = sessions.descendants(db, [*names, *(store.name for store in stores)])
    ids = {store.id for store in stores}
    return [*stores, *(SessionStore(db, row) for row in rows if row.id not in ids)]


def every_session(db: Connection) -> list[SessionStore]:
    """The most recently active first."""
    with db.reading():
        return [SessionStore(db, row) for row in sessions.every(db)]


@contextmanager
def reading_sessions(databases: Iterable[Location], *, read_only: bool = False) -> Iterator[list[SessionStore]]:
    with ExitStack() as stack:
        stores = []
        for path in databases:
            db = stack.enter_context(closing(connect_to(path, read_only=read_only)))
            stack.enter_context(db.reading())
            stores += every_session(db)
        yield stores


def info(store: SessionStore) -> SessionInfo:
    with store.db.reading():
        row = store.row()
        events, tokens, size = sessions.size(store.db, row.id)
        usage = usage_of(store)
    return SessionInfo(
        id=row.name, title=row.title, project=row.project, parent=row.parent, format=row.format, log=row.log,
        started=moment(row.started), updated=moment(row.last_active), events=events, tokens=tokens, bytes=size,
        usage=usage,
    )  # fmt: skip


def listed(
    stores: Iterable[SessionStore],
    *,
    project: str | None = None,
    parent: str | None = None,
    since: float | None = None,
    until: float | None = None,
) -> list[SessionStore]:
    """Those that were active between the two times, newest first. Needs a transaction."""
    rows = {store: store.row() for store in stores}
    chosen = (
        store for store, row in rows.items() if parent in (None, row.parent) and row.is_within(project, since, until)
    )
    return sorted(chosen, key=lambda store: -rows[store].last_active)


def _give_parent(store: SessionStore, parent: str) -> None:
    with store.db.reading():
        known = store.row().parent
    if known not in (None, parent):
        raise InvalidInput(f"session {store.name!r} is a child of {known!r}, not of {parent!r}; choose another id")
    if known is None and not store.db.is_read_only:
        with store.db.writing():
            note_parent(store, parent)


def _checked(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= 512 and name.isprintable()):
        raise InvalidInput(f"a session id is 1 to 512 printable characters, not {name!r:.60}")
    return name
