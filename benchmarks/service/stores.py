"""What is compared, each behind the same few calls."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import asyncpg
from agents.extensions.memory.sqlalchemy_session import SQLAlchemySession
from sqlalchemy.ext.asyncio import create_async_engine

import backscroll
from backscroll.history.events import Message

_WINDOW = 128_000  # which no session here fills, so no turn compacts


class BackscrollClient:
    def __init__(self, db: backscroll.AsyncDatabase) -> None:
        self.db = db

    async def open(self, name: str) -> backscroll.AsyncSession:
        return await self.db.session(name, context_window=_WINDOW)

    async def fill(self, name: str, messages: list[Message]) -> None:
        await (await self.open(name)).extend(messages)

    async def turn(self, session: backscroll.AsyncSession, message: Message) -> list[Message]:
        await session.append(message)
        return await session.context()


class SdkClient:
    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self._filler = SQLAlchemySession("", engine=engine)

    async def create_tables(self) -> None:
        await SQLAlchemySession("", engine=self._engine, create_tables=True).get_items()

    async def open(self, name: str) -> SQLAlchemySession:
        return SQLAlchemySession(name, engine=self._engine)

    async def fill(self, name: str, messages: list[Any]) -> None:
        self._filler.session_id = name  # a new object would compile its statements again
        await self._filler.add_items(messages)

    async def turn(self, session: SQLAlchemySession, message: Any) -> list[Any]:
        await session.add_items([message])
        return await session.get_items()


@dataclass(frozen=True)
class Store:
    name: str
    where: str  # a path, or a server's URL
    schema: str = ""  # on a server
    is_sdk: bool = False

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Any]:
        if self.is_sdk:
            engine = create_async_engine("postgresql+asyncpg://", async_creator=self._asyncpg)
            try:
                yield SdkClient(engine)
            finally:
                await engine.dispose()
        else:
            option = f"{'&' if '?' in self.where else '?'}schema={self.schema}" if self.schema else ""
            async with backscroll.connect_async(self.where + option) as db:
                yield BackscrollClient(db)

    async def create(self) -> None:
        async with self.client() as client:
            if self.is_sdk:
                await client.create_tables()

    async def _asyncpg(self) -> Any:
        return await asyncpg.connect(self.where, server_settings={"search_path": self.schema})
