"""Opening a store, so that one of an older format is upgraded whole."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import backscroll.store
from backscroll.errors import NotFound
from backscroll.record.catalogue import every_session
from backscroll.record.upgrading import upgrade
from backscroll.store.connection import Connection
from backscroll.store.location import Location
from backscroll.store.session import SessionStore


def connect_to(location: Location, *, read_only: bool = False) -> Connection:
    """Open the store, creating or migrating it if need be."""
    return backscroll.store.connect_to(location, read_only=read_only, upgrade=upgrade)


def connect_to_source(location: Location) -> Connection:
    """Open a store that must not change. An older file is read through a copy, and an older schema is refused."""
    return backscroll.store.connect_to(
        location, read_only=True, upgrade=upgrade if isinstance(location, Path) else None
    )


def check_exists(location: Location) -> None:
    """Raise unless a store has been made there. It creates nothing."""
    if not isinstance(location, Path):
        connect_to(location, read_only=True).close()
    elif not (location.exists() and location.stat().st_size):
        raise NotFound(f"{location}: there is no such file, or it is empty")


@contextmanager
def reading_sessions(
    databases: Iterable[Location], *, owner: str | None = None, read_only: bool = False
) -> Iterator[list[SessionStore]]:
    with ExitStack() as stack:
        stores = []
        for path in databases:
            db = stack.enter_context(closing(connect_to(path, read_only=read_only)))
            stack.enter_context(db.reading())
            stores += every_session(db, owner)
        yield stores
