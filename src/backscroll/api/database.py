"""A database of sessions."""

import asyncio
import os
from collections.abc import Generator
from contextlib import suppress
from datetime import datetime
from typing import Any, Self
from weakref import WeakValueDictionary

from backscroll.api.open_session import OpenSession
from backscroll.api.session import AsyncSession
from backscroll.compaction.model_calls import check_summary_room
from backscroll.engine.calibration import Terms
from backscroll.engine.observing import OnCompaction, check_callback
from backscroll.errors import InvalidInput, StoreError
from backscroll.history.times import seconds_of
from backscroll.models.protocol import Model
from backscroll.recall.across import search_across
from backscroll.recall.search import Hits
from backscroll.recall.semantic.background import Embedder
from backscroll.recall.semantic.fusion import search_by
from backscroll.recall.semantic.loading import check_extra
from backscroll.recall.tool import scope_of
from backscroll.sessions import privacy
from backscroll.sessions.catalogue import SessionInfo, every_session, info, listed, open_session
from backscroll.sessions.labels import relabel
from backscroll.settings import Settings
from backscroll.store.location import Location, ServerUrl, location_of
from backscroll.store.worker import Worker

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
        title: str | None = None,
        project: str | None = None,
        on_compaction: OnCompaction | None = None,
        **settings: Any,
    ) -> AsyncSession:
        """Open a session, creating it if need be. `model` picks from `model_policies`, as "provider/model".

        A session is forgotten along with its `parent`, which is another's id. Its `title` is its first request,
        unless one is given. `on_compaction` gets the report of each commit that this object begins, and may be async.
        """
        if summary_model is not None and not hasattr(summary_model, "complete"):
            raise InvalidInput("summary_model must be a Model, such as OpenAIChatModel(name, context_window=...)")
        check_callback(on_compaction)
        chosen = Settings.of({**settings, "context_window": context_window}).for_model(model)
        if summary_model is not None:
            check_summary_room(summary_model, chosen)
        if chosen.semantic:
            check_extra()
        store = await self._worker.lane().run(lambda: open_session(self._worker.db, id, format, parent))
        if chosen.redact:
            await self._worker.lane().run(lambda: privacy.start_redacting(store))
        if title is not None or project is not None:
            await self._worker.lane().run(lambda: relabel(store, title, project))
        shared = self._open.setdefault(store.id, OpenSession(self._worker.lane(), store))
        self._keep_warm(store.id, shared)
        await shared.worker.read(shared.note_terms)
        if chosen.semantic:
            search_by(chosen.semantic_model, shared.record.store)
            self._semantic_model = chosen.semantic_model
            self._embedder.watch(store.name, chosen.semantic_model)
        return AsyncSession(shared, Terms(chosen, model or ""), summary_model, on_compaction)

    async def sessions(
        self,
        *,
        project: str | None = None,
        parent: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[SessionInfo]:
        """Newest first: all, or those of a project, of a parent, or that were active between two times."""
        first, end = seconds_of(since, "since"), seconds_of(until, "until")

        def read() -> list[SessionInfo]:
            stores = listed(every_session(self._worker.db), project=project, parent=parent, since=first, until=end)
            return [info(store) for store in stores]

        return await self._worker.lane().read(read)

    async def search(
        self,
        query: str | None = None,
        *,
        project: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 10,
        origin: str | None = None,
        tool: str | None = None,
        newest: bool = False,
    ) -> Hits:
        """Across sessions; each hit names its own. With no query, the newest events that pass the filters."""
        scope = scope_of(since, until, origin=origin, tool=tool, limit=limit)

        def read() -> Hits:
            stores = every_session(self._worker.db)
            search_by(self._semantic_model, *stores)
            return search_across(stores, query, scope, limit, newest=newest, project=project)[0]

        return await self._worker.lane().read(read)

    async def forget(self, id: str) -> None:
        """Remove a session and its descendants from the file's bytes, for good."""
        self._recent = {}
        await self._worker.lane().run(lambda: privacy.forget_named(self._worker.db, id))

    async def close(self) -> None:
        """Cancel any running compaction, which then commits nothing, and close the file."""
        for session in list(self._open.values()):
            await session.slot.close()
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
        self._database = AsyncDatabase(await asyncio.to_thread(Worker, self._path))
        return self._database

    async def __aexit__(self, *exception: object) -> None:
        await self._database.close()


def connect_async(path: str | os.PathLike[str]) -> _Connecting:
    """Open or create a database: a file, or a postgresql:// URL. Await it, or use it in `async with`."""
    return _Connecting(location_of(path))
