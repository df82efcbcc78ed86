"""JSON-RPC in both directions, one message a line, with cancellation."""

import asyncio
import itertools
import json
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any, BinaryIO

from backscroll.errors import BackscrollError
from backscroll.hosts.core.contract import phrase_of

log = logging.getLogger("backscroll")

Handler = Callable[[str, dict[str, Any]], Awaitable[Any]]


class RemoteError(BackscrollError):
    """The other side's handler failed."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


def take_standard_input() -> BinaryIO:
    """Return it under another descriptor, and leave the null device in its place.

    On Windows, whatever looks at a pipe waits for a pending read of it. numpy looks as it loads (numpy#24290).
    """
    taken = os.fdopen(os.dup(0), "rb")
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    return taken


class Peer:
    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._ids = itertools.count(1)
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}

    async def call(self, method: str, **params: Any) -> Any:
        id = next(self._ids)
        answer = self._asked[id] = asyncio.get_running_loop().create_future()
        self._send(id=id, method=method, params=params)
        try:
            return await answer
        except asyncio.CancelledError:
            self.notify("cancel", id=id)
            raise
        finally:
            del self._asked[id]

    def notify(self, method: str, **params: Any) -> None:
        self._send(method=method, params=params)

    async def serve(self, handle: Handler) -> None:
        """Until the other side goes away."""
        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def read() -> None:  # on a thread, since asyncio cannot read standard input on Windows
            try:
                for line in self._incoming:
                    loop.call_soon_threadsafe(self._receive, json.loads(line), handle)
            finally:
                loop.call_soon_threadsafe(ended.set)

        threading.Thread(target=read, daemon=True).start()
        await ended.wait()

    def _receive(self, message: dict[str, Any], handle: Handler) -> None:
        if message.get("method") == "cancel":
            if task := self._answering.get(message["params"]["id"]):
                task.cancel()
        elif "method" in message:
            self._answering[message["id"]] = asyncio.create_task(self._answer(message, handle))
        elif (answer := self._asked.get(message["id"])) and not answer.done():
            if "error" in message:
                answer.set_exception(RemoteError(message["error"]["message"], message["error"]["data"]))
            else:
                answer.set_result(message.get("result"))

    async def _answer(self, request: dict[str, Any], handle: Handler) -> None:
        try:
            self._send(id=request["id"], result=await handle(request["method"], request["params"]))
        except Exception as error:
            if not isinstance(error, BackscrollError):
                log.exception("%s failed", request["method"])
            told = phrase_of(error)
            self._send(id=request["id"], error={"code": -32000, "message": told["message"], "data": told})
        finally:
            del self._answering[request["id"]]

    def _send(self, **message: Any) -> None:
        try:
            self._outgoing.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._outgoing.flush()
        except OSError:  # Windows has no BrokenPipeError for this
            pass  # the host is gone, and `serve` is about to end
