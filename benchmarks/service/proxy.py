"""Counting round trips to a server, on the wire."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Counted:
    url: str = ""  # the server's, by way of the proxy
    round_trips: int = 0


@asynccontextmanager
async def counting_proxy(url: str) -> AsyncIterator[Counted]:
    """A round trip begins whenever a client speaks and the server was the last to have spoken."""
    parts, counted = urlsplit(url), Counted()

    async def serve(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(parts.hostname, parts.port or 5432)
        last = from_server

        async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            nonlocal last
            with closing(writer), suppress(ConnectionError):
                while data := await reader.read(1 << 16):
                    counted.round_trips += reader is from_client and last is from_server
                    last = reader
                    writer.write(data)

        with suppress(asyncio.CancelledError):
            await asyncio.gather(relay(from_client, to_server), relay(from_server, to_client))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        user, at, _ = parts.netloc.rpartition("@")
        counted.url = parts._replace(netloc=f"{user}{at}127.0.0.1:{server.sockets[0].getsockname()[1]}").geturl()
        yield counted
