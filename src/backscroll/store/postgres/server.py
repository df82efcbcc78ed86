"""The pool of connections to one server."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from backscroll.errors import InvalidInput, StoreError
from backscroll.store.location import ServerUrl
from backscroll.store.postgres import text

Link = psycopg.Connection[Any]

MOST_LINKS = 10
WAIT_SECONDS = 15.0
_SCHEMA = re.compile(r"(?<=[?&])schema=([^&]*)&?")
# Values are bound here and nothing is prepared, so that statements can go out together, and through any pooler.
_OPTIONS = {"autocommit": True, "prepare_threshold": None, "cursor_factory": psycopg.ClientCursor}
_DEFAULTS = {"connect_timeout": "10", "application_name": "backscroll", "keepalives_idle": "30"}


class Server:
    def __init__(self, url: ServerUrl) -> None:
        self.url = url
        self.schema = unquote(named[1]) if (named := _SCHEMA.search(url.secret)) else "backscroll"
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InvalidInput(f"{url}: a schema's name is made of a to z, digits and underscores")
        try:
            given = conninfo_to_dict(_SCHEMA.sub("", url.secret).rstrip("?&"))
        except psycopg.Error:  # its message may quote the password
            raise InvalidInput(f"{url}: the URL has an unknown option, or a % that is not written as %25") from None
        self._options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8", **_OPTIONS}
        self._pools: dict[int, ConnectionPool[Link]] = {}  # by process; a parent's is kept, and never touched
        self._is_closed = False

    def check(self) -> None:
        """Connect once without the pool, which would hide the cause of a failure and keep trying."""
        with self.explained(), psycopg.connect(**self._options) as link:
            if link.info.server_version < 130_000:
                raise StoreError(f"{self.url}: Backscroll needs PostgreSQL 13 or later")
            if link.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
                raise StoreError(f"{self.url}: the database's encoding must be UTF8")

    def borrow(self) -> Link:
        if self._is_closed:
            raise StoreError(f"{self.url}: the database is closed")
        try:
            return self._pool().getconn()
        except PoolTimeout:
            self.check()
            return self._pool().getconn()

    def give_back(self, link: Link) -> None:
        self._pool().putconn(link)

    def close(self) -> None:
        self._is_closed = True
        if pool := self._pools.get(os.getpid()):
            pool.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            # Only the first line: the others quote the statement, and so the conversation.
            raise StoreError(f"{self.url}: {str(error).partition(chr(10))[0]}") from None

    def _pool(self) -> ConnectionPool[Link]:
        if (pool := self._pools.get(process := os.getpid())) is None:
            new: ConnectionPool[Link] = ConnectionPool(
                kwargs=self._options, configure=text.register, min_size=0, max_size=MOST_LINKS, open=False,
                timeout=WAIT_SECONDS, reconnect_timeout=WAIT_SECONDS / 2, num_workers=1, name="backscroll",
            )  # fmt: skip
            (pool := self._pools.setdefault(process, new)).open()
        return pool
