"""Transactions on a PostgreSQL server."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

from backscroll.store.connection import Connection, Dialect, Result
from backscroll.store.location import ServerUrl
from backscroll.store.postgres import migrations
from backscroll.store.postgres.index import PostgresIndex
from backscroll.store.postgres.server import Server
from backscroll.store.postgres.transaction import LOCK_KEY, Transaction


class PostgresConnection(Connection):
    dialect = Dialect(
        PostgresIndex,
        numbers="SELECT json_array_elements_text(?)::bigint AS value",
        session_lock="SELECT 1 FROM sessions WHERE name = ? FOR UPDATE",
        named_lock=f"SELECT pg_advisory_xact_lock({LOCK_KEY})",
        is_remote=True,
    )

    def __init__(self, server: Server, *, read_only: bool) -> None:
        super().__init__(server.url, read_only=read_only)
        self._server = server
        self._open: Transaction | None = None

    @classmethod
    def opened(cls, url: ServerUrl, *, read_only: bool) -> Self:
        db = cls(server := Server(url), read_only=read_only)
        try:
            server.check()
            migrations.migrate(cls(server, read_only=False), server.schema, may_create=not read_only)
        except BaseException:
            db.close()
            raise
        server.format = max(migrations.MIGRATIONS)
        return db

    def execute(self, statement: str, parameters: Any = ()) -> Result:
        return self._open.add(statement, parameters) if self._open else self._query_alone(statement, parameters)

    def close(self) -> None:
        self._server.close()

    def twin(self) -> Connection:
        return PostgresConnection(self._server, read_only=self.is_read_only)

    def scrub(self) -> None:
        """That is the business of the server's own vacuum, and of its backups."""

    def faults(self) -> Iterator[str]:
        with self.reading():
            return iter(list(migrations.missing_parts(self, self._server.schema)))

    @contextmanager
    def _begun(self, *, writes: bool) -> Iterator[None]:
        transaction = self._open = Transaction(self._server, writes=writes)
        try:
            yield
            transaction.commit()
        finally:
            self._open = None
            transaction.release()

    def _explained(self) -> AbstractContextManager[None]:
        return self._server.explained()
