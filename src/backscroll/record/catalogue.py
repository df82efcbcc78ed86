"""Finds, creates and lists sessions, with their families and what each has spent."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from backscroll.errors import InvalidInput, NotFound, StoreError
from backscroll.formats import format_named
from backscroll.history.times import moment
from backscroll.models.protocol import Usage
from backscroll.record.labels import FORKED_FROM
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow, Sessions
from backscroll.store.state import StateKey

_USAGE = StateKey("usage", Usage, Usage())


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    """One line of `Database.sessions`."""

    id: str
    title: str | None
    project: str | None
    parent: str | None
    forked_from: str | None = None
    owner: str | None = None
    started: datetime
    updated: datetime  # of its newest event
    format: str
    events: int
    tokens: int  # an estimate, over all of its events
    bytes: int  # in the database, without its index
    log: str | None  # the host's file, if it is linked
    usage: Usage = field(default_factory=Usage)  # of its summary calls


class OtherOwner(InvalidInput):
    """The session, or one of its family, belongs to another owner, who is never named."""


def find_session(db: Connection, name: str, owner: str | None = None) -> SessionStore:
    """Open a session that must exist. For an owner, the sessions of others do not."""
    with db.reading():
        row = Sessions(db).find(_checked(name))
    if row is None or checked_owner(owner) not in (None, row.owner):
        raise NotFound(f"there is no session {name!r} in {db.location}; `backscroll sessions` lists them")
    return SessionStore(db, row)


def by_prefix(stores: Sequence[SessionStore], name: object) -> SessionStore | None:
    """Pick the session with this id, or else the only one whose id starts so. It is for readers alone.

    A subagent's id may start with its parent's, and then the parent is meant.
    """
    starting = {
        one.name: one for one in reversed(stores) if isinstance(name, str) and name and one.name.startswith(name)
    }
    if name in list(starting):
        return starting[str(name)]
    parents = {id: store.row().parent or "" for id, store in starting.items()}
    ids = sorted(id for id, parent in parents.items() if not (parent in starting and id.startswith(parent)))
    if len(ids) > 1:
        raise InvalidInput(f"{len(ids)} sessions start with {name!r}: {', '.join(ids[:5])}{', …' * (len(ids) > 5)}")
    return starting[ids[0]] if ids else None


def open_session(
    db: Connection, name: str, format: str | None, parent: str | None = None, owner: str | None = None
) -> SessionStore:
    """Find or create a session, all or nothing. A format, a parent or an owner that is named must be the one stored."""
    if parent is not None and _checked(parent) == name:
        raise InvalidInput(f"session {name!r} cannot be its own parent")
    wanted, owner = format_named(format or "openai-chat").name, checked_owner(owner)
    with db.reading():
        row = Sessions(db).find(_checked(name))
    if row:
        _check_matches(row, format, parent, owner)
        if owner in (None, row.owner) and (parent in (None, row.parent) or db.is_read_only):
            return SessionStore(db, row)
    elif db.is_read_only:
        raise StoreError(f"{db.location}: there is no session {name!r}, and the database is read-only here")
    with db.writing():
        Sessions(db).hold_family(name)
        if Sessions(db).find(name) is None:
            Sessions(db).create(name, wanted)
        store = find_session(db, name)
        _check_matches(store.row(), format, parent, owner)  # again, now under the lock
        join_family(store, parent=parent, owner=owner)
    return store


def join_family(store: SessionStore, *, parent: str | None = None, owner: str | None = None) -> None:
    """Give a session the parent and the owner that it lacks, or change nothing. Needs a transaction.

    An owner passes down to all descendants, so forgetting a session never reaches those of another owner.
    """
    sessions = store.sessions
    sessions.hold_family(store.name)
    row = store.row()
    owners = {owner, row.owner}
    if parent := row.parent or parent:
        sessions.hold_family(parent)
        owners.add(sessions.owner_of(parent))
    if owner := next(filter(None, owners), None):
        names = [kin.name for kin in sessions.descendants([store.name])]
        family = [row, *filter(None, (sessions.find(name) for name in names if name != row.name))]
        if (owners | {kin.owner for kin in family}) - {None, owner}:
            raise OtherOwner(f"session {store.name!r}, its parent or a descendant belongs to another owner")
        for kin in family:
            sessions.change(kin, owner=owner)
    store.change(parent=parent)


def note_parent(store: SessionStore, parent: str | None) -> None:
    """Give a session the parent that its log names, unless it has one or owners differ. Needs a transaction."""
    if parent and parent.isprintable() and parent != store.name and store.row().parent is None:
        with suppress(OtherOwner):
            join_family(store, parent=parent)


def checked_owner(owner: str | None) -> str | None:
    """An empty owner is refused, since it must not pass for the operator."""
    return None if owner is None else _checked(owner, "an owner")


def with_descendants(db: Connection, stores: Sequence[SessionStore]) -> list[SessionStore]:
    """These sessions, and all that descend from them."""
    with db.reading():
        rows = Sessions(db).descendants([store.name for store in stores])
    known = {store.name for store in stores}
    return [*stores, *(SessionStore(db, row) for row in rows if row.name not in known)]


def every_session(db: Connection, owner: str | None = None) -> list[SessionStore]:
    """Open all sessions, or one owner's, the most recently active first."""
    with db.reading():
        return [SessionStore(db, row) for row in Sessions(db).every(owner)]


def info(store: SessionStore) -> SessionInfo:
    with store.reading():
        row = store.row()
        events, tokens, size = store.sessions.size(row)
        usage, source = usage_of(store), store.get(FORKED_FROM)
    return SessionInfo(
        id=row.name, title=row.title, project=row.project, parent=row.parent, format=row.format, log=row.log,
        started=moment(row.started), updated=moment(row.last_active), events=events, tokens=tokens, bytes=size,
        owner=row.owner, usage=usage, forked_from=source,
    )  # fmt: skip


def listed(
    stores: Iterable[SessionStore],
    *,
    project: str | None = None,
    parent: str | None = None,
    since: float | None = None,
    until: float | None = None,
    subagents: bool = True,
) -> list[SessionStore]:
    """Pick the sessions that were active between the two times, newest first. Needs a transaction."""
    rows = {store: store.row() for store in stores if subagents or store.row().parent is None}
    chosen = (
        store for store, row in rows.items() if parent in (None, row.parent) and row.is_within(project, since, until)
    )
    return sorted(chosen, key=lambda store: -rows[store].last_active)


def idle_since(stores: Sequence[SessionStore], time: float) -> list[SessionStore]:
    """Pick the sessions in whose whole family none has been active from then on. Needs a transaction."""
    rows = {store.name: store.row() for store in stores}

    def line_of(name: str | None) -> set[str]:
        """The session and its ancestors, of which the last may be only a name."""
        line: set[str] = set()
        while name is not None and name not in line:
            line.add(name)
            name = rows[name].parent if name in rows else None
        return line

    active = {name for row in rows.values() if row.last_active >= time for name in line_of(row.name)}
    return [store for store in stores if active.isdisjoint(line_of(store.name))]


def _check_matches(row: SessionRow, format: str | None, parent: str | None, owner: str | None) -> None:
    """Raise if the stored session differs. The owner comes first, as the other errors tell something of it."""
    if owner and row.owner not in (None, owner):
        raise OtherOwner(f"session {row.name!r} belongs to another owner; choose another id")
    if format and row.format != format:
        raise InvalidInput(f"session {row.name!r} holds {row.format} messages, not {format}; choose another id")
    if parent and row.parent not in (None, parent):
        raise InvalidInput(f"session {row.name!r} is a child of {row.parent!r}, not of {parent!r}; choose another id")


def _checked(name: str, role: str = "a session id") -> str:
    if not (isinstance(name, str) and 0 < len(name) <= 512 and name.isprintable()):
        raise InvalidInput(f"{role} is 1 to 512 printable characters, not {name!r:.60}")
    return name


def usage_of(store: SessionStore) -> Usage:
    """Read the total of a session's summary calls, from every process."""
    return store.get(_USAGE)


def add_usage(store: SessionStore, more: Usage) -> None:
    store.row()  # locks it, so that no other process adds between the read and the write
    store.put(_USAGE, usage_of(store) + more)
