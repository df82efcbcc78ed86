"""A database of sessions."""

import asyncio
import os
from collections.abc import Generator
from contextlib import suppress
from datetime import datetime
from typing import Any, Self
from weakref import WeakValueDictionary

from backscroll.api.session import AsyncSession
from backscroll.compaction.model_calls import check_summary_room
from backscroll.engine.calibration import RequestShape
from backscroll.engine.driver import OnCompaction, check_callback
from backscroll.engine.stored import OpenSession
from backscroll.errors import InvalidInput, NotFound, StoreError
from backscroll.history.times import seconds_of
from backscroll.masking import Reader
from backscroll.models.protocol import Model
from backscroll.recall.across import search_across
from backscroll.recall.search import Hits
from backscroll.recall.semantic.background import Embedder
from backscroll.recall.semantic.loading import check_extra, try_to_load
from backscroll.recall.tool import scope_of
from backscroll.record import privacy
from backscroll.record.catalogue import SessionInfo, checked_owner, every_session, info, listed, open_session
from backscroll.record.labels import relabel
from backscroll.record.opening import connect_to
from backscroll.settings import Settings
from backscroll.store.location import Location, ServerUrl, location_of
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow
from backscroll.store.state import REDACT
from backscroll.store.worker import Worker, aside

_KEPT_WARM = 128


class AsyncDatabase:
    """Made by `connect_async`."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._semantic_model: str | None = None  # that of the last session opened with one
        self._open: WeakValueDictionary[int, OpenSession] = WeakValueDictionary()
        self._recent: dict[int, OpenSession] = {}  # oldest first
        files = [worker.db.location.resolve()]
        self._embedder = Embedder(lambda: files)

    async def session(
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
    ) -> AsyncSession:
        """Open a session, creating it if need be. `model` picks from `model_policies`, as "provider/model".

        A session is forgotten along with its `parent`, which is another's id. Its `title` is its first request,
        unless one is given. `on_compaction` gets the report of each commit that this object begins, and may be async.
        A session with no `owner` takes the first that is given, and another owner's open raises `InvalidInput`.
        An open with none is the operator's, and reaches any session.
        """
        if summary_model is not None and not hasattr(summary_model, "complete"):
            raise InvalidInput("summary_model must be a Model, such as OpenAIChatModel(name, context_window=...)")
        check_callback(on_compaction)
        chosen = Settings.of({**settings, "context_window": context_window}).for_model(model)
        if summary_model is not None:
            check_summary_room(summary_model, chosen)
        if chosen.semantic:
            check_extra()

        def opened() -> tuple[SessionStore, SessionRow, bool]:
            while True:
                store = open_session(self._worker.db, id, format, parent, owner)
                try:
                    with store.reading():
                        row, redact = store.row(), store.get(REDACT)
                    if redact not in (True, chosen.redact) or chosen.redact:
                        privacy.set_redaction(store, chosen.redact)
                    if title is not None or project is not None:
                        relabel(store, title, project)
                    return store, row, bool(redact or chosen.redact)
                except NotFound:  # if another process has just forgotten it, it starts again
                    with store.reading():
                        if store.exists():
                            raise

        store, row, is_redacted = await self._worker.lane().run(opened)
        shared = self._open.setdefault(store.id, OpenSession(self._worker.lane(), store))
        self._keep_warm(store.id, shared)
        shared.remember(row, is_redacted=is_redacted)
        if chosen.semantic:
            shared.reader = Reader(chosen.semantic_model)
            self._semantic_model = chosen.semantic_model
            self._embedder.watch(store.name, chosen.semantic_model)
        return AsyncSession(shared, RequestShape(chosen, model or ""), summary_model, on_compaction)

    async def sessions(
        self,
        *,
        owner: str | None = None,
        project: str | None = None,
        parent: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        subagents: bool = True,
    ) -> list[SessionInfo]:
        """Newest first: all, or those of an owner, a project or a parent, or that were active between two times."""
        first, end = seconds_of(since, "since"), seconds_of(until, "until")

        def read() -> list[SessionInfo]:
            stores = every_session(self._worker.db, checked_owner(owner))
            chosen = listed(stores, project=project, parent=parent, since=first, until=end, subagents=subagents)
            return [info(store) for store in chosen]

        return await self._worker.lane().read(read)

    async def search(
        self,
        query: str | None = None,
        *,
        owner: str | None = None,
        project: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 10,
        origin: str | None = None,
        tool: str | None = None,
        newest: bool = False,
        subagents: bool = True,
        offset: int = 0,
    ) -> Hits:
        """Across sessions; each hit names its own, and copies of a message are one hit.

        With no query, the newest events that pass the filters. The result's `next_offset` is the next page's `offset`.
        """
        scope = scope_of(since, until, origin=origin, tool=tool, limit=limit, offset=offset)
        if model := self._semantic_model:
            await aside(lambda: try_to_load(model, may_download=False))

        def read() -> Hits:
            stores = every_session(self._worker.db, checked_owner(owner))
            return search_across(
                stores, query, scope, limit,
                newest=newest, project=project, subagents=subagents, offset=offset, reader=Reader(model),
            )[0]  # fmt: skip

        return await self._worker.lane().read(read)

    async def forget(self, id: str | None = None, *, owner: str | None = None) -> None:
        """Remove a session and its descendants from the file's bytes, for good.

        With an `owner`, only that one's sessions are found; and with no id, all of them are removed.
        """
        self._recent = {}
        await self._worker.lane().run(lambda: privacy.forget_named(self._worker.db, id, checked_owner(owner)))

    async def close(self) -> None:
        """Cancel any running compaction, which then commits nothing, and close the file."""
        for session in list(self._open.values()):
            await session.scheduler.close()
            with suppress(StoreError):  # it is closed already
                await session.worker.run(lambda: None)  # what was asked of it before comes first
        with suppress(StoreError):  # it is closed already
            await self._worker.run(self._embedder.close)
        await self._worker.close()

    def _keep_warm(self, id: int, session: OpenSession) -> None:
        """A service opens its session at each request, and would fetch the view from the server every time."""
        if isinstance(self._worker.db.location, ServerUrl):
            self._recent.pop(id, None)
            self._recent[id] = session
            if len(self._recent) > _KEPT_WARM:
                self._recent.pop(next(iter(self._recent)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class _Connecting:
    def __init__(self, path: Location) -> None:
        self._path = path

    def __await__(self) -> Generator[Any, None, AsyncDatabase]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncDatabase:
        self._database = AsyncDatabase(Worker(await asyncio.to_thread(connect_to, self._path)))
        return self._database

    async def __aexit__(self, *exception: object) -> None:
        await self._database.close()


def connect_async(path: str | os.PathLike[str]) -> _Connecting:
    """Open or create a database: a file, or a postgresql:// URL. Await it, or use it in `async with`."""
    return _Connecting(location_of(path))
