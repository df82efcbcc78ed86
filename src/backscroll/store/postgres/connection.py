"""Transactions on a PostgreSQL server, in few round trips: statements wait until a result is read, and go out together.

They go as one query. psycopg's pipeline takes a cursor for each statement, which costs more CPU for the same trips.
"""

import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus

from backscroll.errors import StoreError
from backscroll.store.connection import Connection, Dialect, Result, Upgrade, check_version
from backscroll.store.location import ServerUrl
from backscroll.store.postgres import migrations
from backscroll.store.postgres.index import PostgresIndex
from backscroll.store.postgres.server import MOST_LINKS, WAIT_SECONDS, Link, Server

_LOCK_KEY = "hashtext(current_setting('search_path')), hashtext(?)"  # of an advisory lock, from its name

_MOST_WAITING = 500
_MOST_WAITING_BYTES = 4 * 2**20
_PARAMETER = re.compile(r"\?(\d*)")
_FORMAT = "SELECT version FROM backscroll_format"
_FOR_ALL = ("SET LOCAL jit = off", "SET LOCAL extra_float_digits = 3")  # with fewer digits, times come back rounded
_FOR_WRITERS = (
    "SET LOCAL lock_timeout = '60s'",
    "SET LOCAL idle_in_transaction_session_timeout = '10min'",  # one that is cut off must not hold its locks for ever
    # With `off`, a crash loses commits that were acknowledged.
    "SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'",
)
_STARTED = "extract(epoch FROM pg_postmaster_start_time())::text"
_IDENTITY = f"SELECT pg_current_xact_id()::text, {_STARTED}, extract(epoch FROM now())::text"
# Also whether this is the same run of the same server. Recovering from a crash resets the statistics, even where
# the main process lives on. A standby gives no row, since it may be behind.
_OUTCOME = f"""SELECT pg_xact_status(?::xid8), {_STARTED} = ? AND extract(epoch FROM stats_reset) < ?::numeric
               FROM pg_stat_bgwriter WHERE NOT pg_is_in_recovery()"""


class PostgresConnection(Connection):
    dialect = Dialect(
        PostgresIndex,
        numbers="SELECT json_array_elements_text(?)::bigint AS value",
        session_lock="SELECT 1 FROM sessions WHERE name = ? FOR UPDATE",
        named_lock=f"SELECT pg_advisory_xact_lock({_LOCK_KEY})",
        is_remote=True,
    )

    def __init__(self, server: Server, *, read_only: bool) -> None:
        super().__init__(server.url, read_only=read_only)
        self._server = server
        self._open: Transaction | None = None

    @classmethod
    def opened(cls, url: ServerUrl, *, read_only: bool, upgrade: Upgrade | None) -> Self:
        db = cls(server := Server(url), read_only=read_only)
        try:
            server.check()
            migrations.migrate(cls(server, read_only=False), server.schema, may_create=not read_only, upgrade=upgrade)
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
        """Do nothing: deleted rows are left to the server's own vacuum, and to its backups."""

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


class Pending:
    """The result of a statement that may not have been sent yet."""

    def __init__(self, transaction: "Transaction") -> None:
        self._transaction = transaction
        self.answer: tuple[Iterator[Any], int] | None = None

    @property
    def rowcount(self) -> int:
        return self._answered()[1]

    def fetchone(self) -> Any:
        return next(iter(self), None)

    def fetchall(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Iterator[Any]:
        return self._answered()[0]

    def _answered(self) -> tuple[Iterator[Any], int]:
        if self.answer is None:
            self._transaction.send()
        assert self.answer
        return self.answer


class Transaction:
    """A reader's first statements are their own transaction, since an ordinary turn needs no others."""

    def __init__(self, server: Server, *, writes: bool, checks_format: bool = True) -> None:
        self._server, self._writes = server, writes
        self._format = server.format if checks_format else None
        self._link: Link | None = None
        self._waiting: list[tuple[str, Any, Pending]] = []
        self._bytes = self._trips = 0
        self._identity: tuple[str, ...] = ()  # a writer's, by which to ask the server about it
        self._failure: BaseException | None = None

    def add(self, statement: str, parameters: Any = ()) -> Pending:
        if len(self._waiting) >= _MOST_WAITING or self._bytes > _MOST_WAITING_BYTES:
            self.send()
        self._waiting.append((statement, parameters, result := Pending(self)))
        self._bytes += sum(len(value) for value in parameters if isinstance(value, bytes | str))
        return result

    def send(self) -> None:
        if self._failure:  # that a caller passed over. The server would answer a commit by rolling back in silence
            raise self._failure
        try:
            self._send()
        except BaseException as error:
            self._failure = error
            if self._format and isinstance(error, psycopg.Error) and not isinstance(error, psycopg.OperationalError):
                with suppress(psycopg.Error):  # the tables may have changed under the statement
                    check_version(self._server.url, self._ask_apart(_FORMAT)[0], self._format)
            raise

    def commit(self) -> None:
        if not self._writes:
            if self._trips > 1:
                self._waiting.clear()
                self.add("COMMIT").fetchall()
            return
        if self._failure:
            raise self._failure
        if not self._trips:
            if not self._waiting:
                return
            self.send()  # the commit goes out only once there is an id by which to ask about it
        try:
            self.add("COMMIT").fetchall()
        except psycopg.OperationalError:
            if not (self._link and self._link.broken):
                raise
            if not self._was_committed():
                raise StoreError(f"{self._server.url}: the connection dropped, and nothing was changed") from None

    def release(self) -> None:
        """Rolls back what is not committed."""
        if link := self._link:
            self._link = None
            if link.info.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                with suppress(psycopg.Error):
                    link.execute("ROLLBACK")
            self._server.give_back(link)

    def _send(self) -> None:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        opening = {statement: Pending(self) for statement in self._opening()}
        statements = [*((statement, (), result) for statement, result in opening.items()), *waiting]
        # Until something has been read, a dropped connection costs nothing. After a restart, all in the pool are.
        for retries in reversed(range(1 if self._trips else MOST_LINKS + 1)):
            link = self._link = self._link or self._server.take()
            deadline = time.monotonic() + min(WAIT_SECONDS, link.patience)  # silence is not waited out twice
            try:
                _run(link, statements)
                break
            except psycopg.OperationalError:
                if not (link.broken and retries and time.monotonic() < deadline):
                    raise
                self.release()
        self._trips += 1
        if _IDENTITY in opening:
            self._identity = opening[_IDENTITY].fetchone()
        if self._format and opening:
            check_version(self._server.url, opening[_FORMAT].fetchone()[0], self._format)

    def _opening(self) -> list[str]:
        """Settings last for the transaction only, since a pooler gives the connection to others after it."""
        if self._trips > (0 if self._writes else 1):
            return []
        settings = [f'SET LOCAL search_path = "{self._server.schema}"', *_FOR_ALL]
        checks = [_FORMAT] if self._format else []
        if not self._writes:
            return ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"] * self._trips + settings + checks
        if checks:  # a migration takes this lock for itself, so the format cannot change before the commit
            checks.insert(0, f"SELECT pg_advisory_xact_lock_shared({_LOCK_KEY})".replace("?", "'migration'"))
        return ["BEGIN ISOLATION LEVEL READ COMMITTED", *settings, *_FOR_WRITERS, *checks, _IDENTITY]

    def _ask_apart(self, query: str, parameters: Any = ()) -> Any:
        """Ends this transaction, and gives the query's first row from another."""
        self.release()
        asking = Transaction(self._server, writes=False, checks_format=False)
        try:
            return asking.add(query, parameters).fetchone()
        finally:
            asking.release()

    def _was_committed(self) -> bool:
        """Ask whether a commit took effect as the connection dropped. A caller who guessed might store a message twice.

        A crash or a failover frees the ids of the transactions that it lost. After one, "aborted" still shows that
        this one did not commit, but "committed" may be said of another that took its id.
        """
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            try:
                status, is_same_run = self._ask_apart(_OUTCOME, self._identity) or (None, False)
            except psycopg.errors.InvalidParameterValue:  # the server crashed before it had written that id down
                return False
            except (psycopg.Error, StoreError):
                status, is_same_run = None, False
            if status == "aborted":
                return False
            if status == "committed":
                if is_same_run:
                    return True
                break
            time.sleep(0.1)
        raise StoreError(
            f"{self._server.url}: the connection dropped during a commit, and the server cannot say whether it took "
            "effect. Use `sync`, or check `messages`, before adding the same messages again"
        )


def _run(link: Link, statements: list[tuple[str, Any, Pending]]) -> None:
    with psycopg.ClientCursor(link) as cursor:
        texts, values = [], []
        for statement, parameters, _ in statements:
            text, order = _positional(statement)
            texts.append(text)
            values += [parameters[at] for at in order]
        cursor.execute(";\n".join(texts), values)
        for _, _, result in statements:
            result.answer = iter(cursor.fetchall() if cursor.description else ()), cursor.rowcount
            cursor.nextset()


@lru_cache(maxsize=512)
def _positional(statement: str) -> tuple[str, tuple[int, ...]]:
    """In psycopg's style, with the index of each parameter in turn. A bare `?` is the one after the highest so far."""
    order: list[int] = []
    for number in _PARAMETER.findall(statement):
        order.append(int(number) - 1 if number else max(order, default=-1) + 1)
    return _PARAMETER.sub("%s", statement.replace("%", "%%")), tuple(order)
