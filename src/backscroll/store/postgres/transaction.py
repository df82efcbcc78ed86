"""A transaction in few round trips: statements wait until a result is read, and then go out together."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from backscroll.errors import StoreError
from backscroll.store.postgres.server import MOST_LINKS, WAIT_SECONDS, Link, Server

_MOST_WAITING = 500
_MOST_WAITING_BYTES = 4 * 2**20
_PARAMETER = re.compile(r"\?(\d*)")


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

    def __init__(self, server: Server, *, writes: bool) -> None:
        self._server, self._writes = server, writes
        self._link: Link | None = None
        self._waiting: list[tuple[str, Any, Pending]] = []
        self._bytes = self._trips = 0
        self._id: str | None = None  # the server's, for a writer

    def add(self, statement: str, parameters: Any = ()) -> Pending:
        if len(self._waiting) >= _MOST_WAITING or self._bytes > _MOST_WAITING_BYTES:
            self.send()
        self._waiting.append((statement, parameters, result := Pending(self)))
        self._bytes += sum(len(value) for value in parameters if isinstance(value, bytes | str))
        return result

    def send(self) -> None:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        opening = [(statement, (), Pending(self)) for statement in self._opening()]
        # Until something has been read, a dropped connection costs nothing. After a restart, all in the pool are.
        for retries in reversed(range(1 if self._trips else MOST_LINKS + 1)):
            link = self._link = self._link or self._server.borrow()
            try:
                _run(link, [*opening, *waiting])
                break
            except psycopg.OperationalError:
                if not (link.broken and retries):
                    raise
                self.release()
        self._trips += 1
        if self._writes and opening:
            (self._id,) = opening[-1][2].fetchone()

    def commit(self) -> None:
        if not self._writes:
            if self._trips > 1:
                self._waiting.clear()
                self.add("COMMIT").fetchall()
            return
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

    def _opening(self) -> list[str]:
        """Settings last for the transaction only, since a pooler gives the connection to others after it."""
        settings = [f'SET LOCAL search_path = "{self._server.schema}"', "SET LOCAL jit = off"]
        if self._writes and not self._trips:
            begin, id = "BEGIN ISOLATION LEVEL READ COMMITTED", "SELECT pg_current_xact_id()::text"
            # A writer that is cut off must not hold its session's lock for ever.
            limits = ["SET LOCAL lock_timeout = '60s'", "SET LOCAL idle_in_transaction_session_timeout = '10min'"]
            return [begin, *settings, *limits, id]
        if self._writes or self._trips > 1:
            return []
        return ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"] * self._trips + settings

    def _was_committed(self) -> bool:
        """After the connection dropped with the commit under way. A caller who guessed might store a message twice."""
        self.release()
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            asking = Transaction(self._server, writes=False)
            try:
                (status,) = asking.add("SELECT pg_xact_status(?::xid8)", (self._id,)).fetchone()
                if status != "in progress":
                    return bool(status == "committed")
            except psycopg.errors.InvalidParameterValue:  # the server crashed before it had written that id down
                return False
            except (psycopg.Error, StoreError):
                pass
            finally:
                asking.release()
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
