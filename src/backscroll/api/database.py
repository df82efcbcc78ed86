"""A database of sessions."""

import asyncio
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from backscroll.api.open_session import OpenSession
from backscroll.api.session import AsyncSession
from backscroll.compaction.model_calls import check_summary_room
from backscroll.engine.calibration import Terms
from backscroll.errors import InvalidInput
from backscroll.models.protocol import Model
from backscroll.recall.semantic.background import Embedder
from backscroll.recall.semantic.fusion import search_by
from backscroll.recall.semantic.loading import check_extra
from backscroll.sessions import privacy
from backscroll.sessions.catalogue import open_session
from backscroll.settings import Settings
from backscroll.store.worker import Worker


class AsyncDatabase:
    """Made by `connect_async`."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._open: WeakValueDictionary[int, OpenSession] = WeakValueDictionary()
        files = [worker.db.path.resolve()]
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
        **settings: Any,
    ) -> AsyncSession:
        """Open a session, creating it if need be. `model` picks from `model_policies`, as "provider/model".

        A session is forgotten along with its `parent`, which is another's id.
        """
        if summary_model is not None and not hasattr(summary_model, "complete"):
            raise InvalidInput("summary_model must be a Model, such as OpenAIChatModel(name, context_window=...)")
        chosen = Settings.of({**settings, "context_window": context_window}).for_model(model)
        if summary_model is not None:
            check_summary_room(summary_model, chosen)
        if chosen.semantic:
            check_extra()
        store = await self._worker.run(lambda: open_session(self._worker.db, id, format, parent))
        if chosen.redact:
            await self._worker.run(lambda: privacy.start_redacting(store))
        shared = self._open.setdefault(store.id, OpenSession(self._worker, store))
        await self._worker.read(shared.note_terms)
        if chosen.semantic:
            search_by(chosen.semantic_model, shared.record.store)
            self._embedder.watch(store.name, chosen.semantic_model)
        return AsyncSession(shared, Terms(chosen, model or ""), summary_model)

    async def forget(self, id: str) -> None:
        """Remove a session and its descendants from the file's bytes, for good. This rewrites the whole file."""
        await self._worker.run(lambda: privacy.forget_named(self._worker.db, id))

    async def close(self) -> None:
        """Cancel any running compaction, which then commits nothing, and close the file."""
        for session in list(self._open.values()):
            await session.slot.close()
        await self._worker.run(self._embedder.close)
        await self._worker.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class _Connecting:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __await__(self) -> Generator[Any, None, AsyncDatabase]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncDatabase:
        self._database = AsyncDatabase(await asyncio.to_thread(Worker, self._path))
        return self._database

    async def __aexit__(self, *exception: object) -> None:
        await self._database.close()


def connect_async(path: str | os.PathLike[str]) -> _Connecting:
    """Open or create a database. Await it, or use it in `async with`."""
    return _Connecting(Path(path).expanduser())
