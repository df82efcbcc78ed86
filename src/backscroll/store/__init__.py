"""All that is stored. The tables here are plain SQL over one `Connection`; `sqlite` and `postgres` have the rest."""

from pathlib import Path

from backscroll.errors import InvalidInput
from backscroll.store.connection import Connection
from backscroll.store.location import Location
from backscroll.store.sqlite.connection import SqliteConnection


def connect_to(location: Location, *, read_only: bool = False) -> Connection:
    """Open the store, creating or migrating it if need be."""
    if isinstance(location, Path):
        return SqliteConnection(location, read_only=read_only)
    try:
        from backscroll.store.postgres.connection import PostgresConnection
    except ImportError as error:
        raise InvalidInput(f'PostgreSQL needs the extra: pip install "backscroll[postgres]" ({error})') from None
    return PostgresConnection.opened(location, read_only=read_only)
