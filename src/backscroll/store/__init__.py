"""Opens a store. `Sessions` and `SessionStore` are its interface, and the other modules hold its SQL."""

from pathlib import Path

from backscroll.errors import InvalidInput
from backscroll.store.connection import Connection, Upgrade
from backscroll.store.location import Location
from backscroll.store.sqlite.connection import SqliteConnection


def connect_to(location: Location, *, read_only: bool = False, upgrade: Upgrade | None = None) -> Connection:
    """Open or create the store. An older format is refused unless `upgrade` is given, as `record.opening` does."""
    if isinstance(location, Path):
        return SqliteConnection(location, read_only=read_only, upgrade=upgrade)
    try:
        from backscroll.store.postgres.connection import PostgresConnection
    except ImportError as error:
        raise InvalidInput(f'PostgreSQL needs the extra: pip install "backscroll[postgres]" ({error})') from None
    return PostgresConnection.opened(location, read_only=read_only, upgrade=upgrade)
