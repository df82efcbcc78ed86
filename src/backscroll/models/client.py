"""What the clients on the official SDKs share: settings, a connection's life, and error handling."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from backscroll.errors import Failure, InvalidInput, ModelError
from backscroll.forks import ForkSafeLock, forking_only_at_waits
from backscroll.models.endpoint import Provider, resolve
from backscroll.models.failures import classify, parse_retry_after
from backscroll.models.protocol import LeastReasoning, ModelReply, ModelRequest

if TYPE_CHECKING:
    import ssl

    import httpx2

Client = TypeVar("Client", bound=AbstractAsyncContextManager[Any])

_GIVING_A_KEY = "pass api_key, or --api-key-env on the command line"

# Two threads that import one large package at once can see it half loaded.
_loading = ForkSafeLock()


class SdkModel(ABC, Generic[Client]):
    """A `Model` that opens a connection for each call.

    A connection belongs to one event loop, so keeping none lets a model move between loops and leaves
    nothing to close. Beside the seconds that a summary takes, the handshake does not show.
    """

    _provider: ClassVar[Provider]

    def __init__(
        self,
        name: str,
        *,
        context_window: int | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InvalidInput("The model needs a name")
        if isinstance(context_window, bool) or not isinstance(context_window, int) or context_window <= 0:
            raise InvalidInput(f"Set context_window to the number of tokens that {name} holds, not {context_window!r}")
        self.name = name
        self.context_window = context_window
        self._endpoint = resolve(self._provider, base_url, api_key)
        self._reasoning = LeastReasoning()

    def __repr__(self) -> str:
        settings = f"context_window={self.context_window}, host={self._endpoint.host!r}"
        return f"{type(self).__name__}({self.name!r}, {settings})"

    async def complete(self, request: ModelRequest) -> ModelReply:
        return await self._reasoning.ask(self._complete, request)

    async def _complete(self, request: ModelRequest) -> ModelReply:
        if self._endpoint.key is None and self._endpoint.url == self._provider.url:
            cause = f"No API key for {self.name}: set {self._provider.key_variable}, or {_GIVING_A_KEY}"
            raise ModelError(Failure.AUTH, cause)
        request = replace(request, system=_well_formed(request.system), prompt=_well_formed(request.prompt))
        # The first call imports the SDK and loads certificates, which takes a second or more.
        client = await asyncio.to_thread(self._open)
        response = await forking_only_at_waits(self._exchange(client, request))
        try:
            return self._read(response.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._unreadable(response) from None

    @abstractmethod
    def _new_client(self, key: str, tls: ssl.SSLContext) -> Client:
        """Import the SDK and make its client, with no retries and no timeout: the engine owns both."""

    @abstractmethod
    async def _send(self, client: Client, request: ModelRequest) -> httpx2.Response:
        """The successful response, with the SDK's errors raised through `_failed`."""

    @abstractmethod
    def _read(self, body: Any) -> ModelReply:
        """The reply in a JSON body. The SDKs validate nothing, so any shape can arrive."""

    @property
    def _key(self) -> str:
        """Local servers want no key, but the SDKs insist on one."""
        return self._endpoint.key or "no-key"

    def _headers(self, defaults: Iterable[str], omit: object, needed: dict[str, str] | None = None) -> dict[str, Any]:
        """What to lay over the SDK's default headers, given its value that leaves one out.

        The SDKs fill theirs from the environment, under any name, so another party's server gets none of them.
        """
        if self._endpoint.is_trusted:
            return {}
        ours = {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "backscroll",
            "Authorization": f"Bearer {self._key}",
            **(needed or {}),
        }
        return {name: omit for name in defaults if name not in ours} | ours

    async def _exchange(self, client: Client, request: ModelRequest) -> httpx2.Response:
        async with client:
            return await self._send(client, request)

    def _open(self) -> Client:
        try:
            with _loading:
                return self._new_client(self._key, _tls())
        except (ImportError, OSError, ValueError) as error:  # a bad proxy or certificate setting
            raise self._failed(error) from None

    def _failed(self, error: Exception) -> ModelError:
        """Raise the result `from None`: the SDK's own error may quote the key."""
        response: httpx2.Response | None = getattr(error, "response", None)
        if response is not None:
            return self._refusal(response.status_code, response)
        cause = error.__cause__ or error
        text = f"no complete answer from {self._endpoint.host} ({str(cause) or type(cause).__name__})"
        return classify(None, text, secret=self._endpoint.key)

    def _unreadable(self, response: httpx2.Response) -> ModelError:
        try:
            error = response.json()["error"]
        except (ValueError, LookupError, TypeError):
            error = None
        if not error:
            # The body is not classified: half a summary may well mention a context length.
            kind = response.headers.get("content-type", "no content type")
            return classify(None, f"{self._endpoint.host} sent a reply that cannot be read ({kind})")
        # A gateway that has already sent its 200 puts the real status in the body.
        status = error.get("code") if isinstance(error, dict) else None
        status = status if isinstance(status, int) and 400 <= status < 600 else None
        return self._refusal(status, response)

    def _refusal(self, status: int | None, response: httpx2.Response) -> ModelError:
        endpoint, provider = self._endpoint, self._provider
        error = classify(status, response.text, parse_retry_after(response.headers), secret=endpoint.key)
        if error.code is not Failure.AUTH:
            return error
        advice = f"to give {endpoint.host} a key, {_GIVING_A_KEY}"
        if not (endpoint.key or endpoint.is_trusted):
            advice += f"; {provider.key_variable} goes only to its provider, or to {provider.url_variable}"
        return ModelError(Failure.AUTH, f"{error} ({advice})")


def visible_text(content: Any) -> str:
    """A message's text, whether it came as a string or as blocks; reasoning blocks are left out."""
    if isinstance(content, str):
        return content
    return "".join(block["text"] for block in content or () if block["type"] == "text")


def reported(usage: Any, *names: str) -> int | None:
    """The sum of these usage fields. Servers that do not count send zeros, which read as None."""
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    return sum(count for count in counts if isinstance(count, int) and count > 0) or None


@cache
def _tls() -> ssl.SSLContext:
    import httpx2

    return httpx2.create_ssl_context()


def _well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
