"""What the framework adapters share: sessions by id, opened on first use."""

import asyncio
import os
from collections import OrderedDict
from typing import Any, TypeVar

import backscroll
from backscroll.forks import ForkSafeLock
from backscroll.recall.tool import DESCRIPTION, SCHEMA
from backscroll.settings import Settings

__all__ = ["TOOL_DESCRIPTION", "TOOL_NAME", "TOOL_SCHEMA", "Sessions", "Where"]

S = TypeVar("S")
Where = str | os.PathLike[str]

# A framework wants the tool before any session is open.
TOOL_NAME, TOOL_DESCRIPTION, TOOL_SCHEMA = "lcm_recall", DESCRIPTION, SCHEMA

_OPEN_SESSIONS = 128  # each keeps its view in memory


class Sessions:
    """Constructed without I/O. `options` are those of `Database.session`; wrong ones are refused at once."""

    def __init__(self, where: Where, **options: Any) -> None:
        Settings.of(
            {name: value for name, value in options.items() if name not in ("format", "summary_model", "model")}
        )
        self._where, self._options = where, options
        self._lock = ForkSafeLock()
        self._blocking_db: backscroll.Database | None = None
        self._async_db: backscroll.AsyncDatabase | None = None
        self._blocking: OrderedDict[str, backscroll.Session] = OrderedDict()
        self._async: OrderedDict[str, backscroll.AsyncSession] = OrderedDict()

    async def get(self, id: str) -> backscroll.AsyncSession:
        if self._async_db is None:
            opened = await backscroll.connect_async(self._where)
            if self._async_db is None:
                self._async_db = opened
            else:  # another task was quicker
                await opened.close()
        return self._kept(self._async, id, self._async.get(id) or await self._async_db.session(id, **self._options))

    def get_blocking(self, id: str) -> backscroll.Session:
        with self._lock:
            db = self._blocking_db = self._blocking_db or backscroll.connect(self._where)
        return self._kept(self._blocking, id, self._blocking.get(id) or db.session(id, **self._options))

    async def close(self) -> None:
        """Cancel background work and close the file. A later use opens it again."""
        blocking, awaited = self._blocking_db, self._async_db
        self._blocking_db = self._async_db = None
        self._blocking.clear()
        self._async.clear()
        if awaited:
            await awaited.close()
        if blocking:
            await asyncio.to_thread(blocking.close)

    def _kept(self, sessions: OrderedDict[str, S], id: str, session: S) -> S:
        with self._lock:
            session = sessions.setdefault(id, session)
            sessions.move_to_end(id)
            if len(sessions) > _OPEN_SESSIONS:
                sessions.popitem(last=False)
            return session
