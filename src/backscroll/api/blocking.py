"""The synchronous API: the async one, run on a private loop thread, so that it works inside other loops."""

import asyncio
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from backscroll.api.database import AsyncDatabase
from backscroll.api.session import AsyncSession
from backscroll.engine.driver import OnCompaction
from backscroll.errors import InvalidInput
from backscroll.forks import ForkSafeLock
from backscroll.models.protocol import Model
from backscroll.record.opening import connect_to
from backscroll.store.location import location_of
from backscroll.store.worker import Worker, run_here

P = ParamSpec("P")
T = TypeVar("T")

_starting = ForkSafeLock()


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process: a fork does not inherit the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="backscroll", daemon=True).start()
    return loop


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    if threading.current_thread().name == "backscroll":
        work.close()
        raise InvalidInput("a callback or a Model cannot call the synchronous API: it would wait for itself")
    with _starting:
        loop = _loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, this closes the model's requests


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]], run: Callable[[Coroutine[Any, Any, T]], T] = run_here
) -> Callable[Concatenate[Any, P], T]:
    """A method that only uses the store needs no loop, and two changes of thread would double its time."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(method(self._async, *args, **kwargs))

    return call


class Session:
    """Made by `Database.session`. Each method is `AsyncSession`'s, waited for."""

    def __init__(self, session: AsyncSession) -> None:
        self._async = session

    @property
    def id(self) -> str:
        return self._async.id

    @property
    def tool(self) -> Any:
        """See `AsyncSession.tool`."""
        return self._async.tool

    def context(
        self, *, tools: Any = None, system: Any = None, max_output_tokens: int | None = None, background: bool = False
    ) -> list[Any]:
        """See `AsyncSession.context`."""
        log = self._async._log_for(tools, system, max_output_tokens)
        ready = run_here(self._async._context_if_nothing_is_due(log, background))
        return wait_for(self._async._compact_for_context(log, background)) if ready is None else ready

    append = _blocking(AsyncSession.append)
    extend = _blocking(AsyncSession.extend)
    sync = _blocking(AsyncSession.sync)
    retract = _blocking(AsyncSession.retract)
    pop = _blocking(AsyncSession.pop)
    clear = _blocking(AsyncSession.clear)
    messages = _blocking(AsyncSession.messages)
    pin = _blocking(AsyncSession.pin)
    unpin = _blocking(AsyncSession.unpin)
    pins = _blocking(AsyncSession.pins)
    compact = _blocking(AsyncSession.compact, wait_for)
    preview = _blocking(AsyncSession.preview, wait_for)
    undo = _blocking(AsyncSession.undo)
    prepare = _blocking(AsyncSession.prepare, wait_for)
    report_usage = _blocking(AsyncSession.report_usage)
    report_overflow = _blocking(AsyncSession.report_overflow)
    usage = _blocking(AsyncSession.usage)
    backoff = _blocking(AsyncSession.backoff)
    search = _blocking(AsyncSession.search)
    embed = _blocking(AsyncSession.embed, wait_for)
    expand = _blocking(AsyncSession.expand)
    describe = _blocking(AsyncSession.describe)
    outline = _blocking(AsyncSession.outline)
    brief = _blocking(AsyncSession.brief)
    recall = _blocking(AsyncSession.recall)
    recall_with_media = _blocking(AsyncSession.recall_with_media)
    attachments = _blocking(AsyncSession.attachments)


class Database:
    """Made by `connect`."""

    def __init__(self, database: AsyncDatabase) -> None:
        self._async = database

    def session(
        self,
        id: str,
        *,
        format: str | None = None,
        context_window: int | None = None,
        summary_model: Model | None = None,
        model: str | None = None,
        parent: str | None = None,
        owner: str | None = None,
        title: str | None = None,
        project: str | None = None,
        on_compaction: OnCompaction | None = None,
        **settings: Any,
    ) -> Session:
        """See `AsyncDatabase.session`."""
        opening = self._async.session(
            id,
            format=format,
            context_window=context_window,
            summary_model=summary_model,
            model=model,
            parent=parent,
            owner=owner,
            title=title,
            project=project,
            on_compaction=on_compaction,
            **settings,
        )
        return Session(wait_for(opening))

    sessions = _blocking(AsyncDatabase.sessions)
    search = _blocking(AsyncDatabase.search)
    forget = _blocking(AsyncDatabase.forget)
    close = _blocking(AsyncDatabase.close, wait_for)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(path: str | os.PathLike[str]) -> Database:
    """Open or create a database: a file, or a postgresql:// URL."""
    return Database(AsyncDatabase(Worker(connect_to(location_of(path)))))
