"""Opens a store. `Sessions` and `SessionStore` are its interface, and the other modules hold its SQL."""

from pathlib import Path

from backscroll.errors import InvalidInput, NotFound
from backscroll.store.connection import Connection
from backscroll.store.location import Location
from backscroll.store.sqlite.connection import SqliteConnection


def check_exists(location: Location) -> None:
    """Raise unless a store has been made at the location. Nothing is created."""
    if not isinstance(location, Path):
        connect_to(location, read_only=True).close()
    elif not (location.exists() and location.stat().st_size):
        raise NotFound(f"{location}: there is no such file, or it is empty")


def connect_to(location: Location, *, read_only: bool = False) -> Connection:
    """Open the store, creating or migrating it if need be."""
    if isinstance(location, Path):
        return SqliteConnection(location, read_only=read_only)
    try:
        from backscroll.store.postgres.connection import PostgresConnection
    except ImportError as error:
        raise InvalidInput(f'PostgreSQL needs the extra: pip install "backscroll[postgres]" ({error})') from None
    return PostgresConnection.opened(location, read_only=read_only)
