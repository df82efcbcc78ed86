"""The pool of connections to one server, and how each of them is set up."""

import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import unquote

import psycopg
from psycopg.abc import Buffer, PQGen
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from backscroll.errors import InvalidInput, StoreError
from backscroll.store.location import ServerUrl

T = TypeVar("T")

MOST_LINKS = 10
WAIT_SECONDS = 15.0
SILENCE_SECONDS = 120.0  # well over the longest wait for a lock
_BEFORE_OPTIONS = re.compile(r"postgresql://(?:[^@/]*@)?[^?]*\??")
_SCHEMA = re.compile(r"(?<=[?&])schema=([^&]*)&?")
# Values are bound here and nothing is prepared, so that statements can go out together, and through any pooler.
_OPTIONS = {"autocommit": True, "prepare_threshold": None, "cursor_factory": psycopg.ClientCursor}
_DEFAULTS = {
    "application_name": "backscroll",
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",  # keepalives are not sent while a request is unacknowledged
}
# PostgreSQL's text holds neither NUL nor a lone surrogate, so those are escaped on the way in and out.
_UNSTORABLE = re.compile("[\0\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


class Link(psycopg.Connection[Any]):
    """A connection that breaks when the server is silent for too long, which TCP cannot see behind a proxy."""

    patience = math.inf  # in seconds

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._impatient(gen), *arguments, **options)

    def _impatient(self, steps: PQGen[T]) -> PQGen[T]:
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.patience:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"the server has not answered for {self.patience:g} seconds")
                wanted = steps.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result


class Server:
    def __init__(self, url: ServerUrl) -> None:
        self.url = url
        self.schema = unquote(named[1]) if (named := _SCHEMA.search(url.secret)) else "backscroll"
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InvalidInput(f"{url}: a schema's name is made of a to z, digits and underscores")
        try:
            given = conninfo_to_dict(_SCHEMA.sub("", url.secret).rstrip("?&"))
        except psycopg.Error:  # its message may quote the password
            raise InvalidInput(f"{url}: {_fault_in(url)}") from None
        self.format: int | None = None  # the schema's, once it has been migrated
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

    def take(self) -> Link:
        if self._is_closed:
            raise StoreError(f"{self.url}: the database is closed")
        try:
            link = self._pool().getconn()
        except PoolTimeout:
            self.check()
            link = self._pool().getconn()
        link.patience = SILENCE_SECONDS if self.format else math.inf  # a migration may rewrite whole tables
        return link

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
                connection_class=Link, kwargs=self._options, configure=_escape_text, min_size=0, max_size=MOST_LINKS,
                open=False, timeout=WAIT_SECONDS, reconnect_timeout=WAIT_SECONDS / 2, num_workers=1, name="backscroll",
            )  # fmt: skip
            (pool := self._pools.setdefault(process, new)).open()
        return pool


def _fault_in(url: ServerUrl) -> str:
    """Why libpq refuses the URL, in words that hold no piece of its password."""
    options = _SCHEMA.sub("", _BEFORE_OPTIONS.sub("?", url.secret, count=1))[1:]
    is_after_password = False
    for option in filter(None, options.split("&")):
        name = re.split(r"[^\w.-]", option)[0]
        if not _is_accepted(option):
            if _is_accepted(f"{name}=x"):
                return f"the URL's option {name} needs one = and a value, in which % is written as %25 and = as %3D"
            if is_after_password:
                return "an option after password= is unknown to libpq; in a password, write & as %26"
            return f"the URL's option {name} is unknown to libpq; leave it out"
        is_after_password |= name.endswith("password")
    return "the URL has a % that is not written as %25"


def _is_accepted(option: str) -> bool:
    try:
        conninfo_to_dict(f"postgresql://?{option}")
    except psycopg.Error:
        return False
    return True


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return _UNSTORABLE.sub(lambda match: f"\uffff{ord(match[0]):04x}", obj).encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "\uffff" in text else text


def _escape_text(link: psycopg.Connection[Any]) -> None:
    link.adapters.register_dumper(str, _TextDumper)
    link.adapters.register_loader("text", _TextLoader)
