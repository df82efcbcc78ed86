"""The scripted model server that all tests and benchmarks share.

    with ScriptedServer(window=16_000) as server:
        server.on_summary = lambda request: Reply("half a summ", truncated=True)
        ...  # point any client at server.url
        assert not server.refused

It speaks OpenAI chat completions, OpenAI Responses and Anthropic Messages under any path prefix,
streaming or not. Like a provider, it refuses a request that overflows the model's window, holds more than
`most_images`, parts a tool call from its result, or breaks a rule in its wire's `invalid`: stale thinking,
roles that do not alternate, a lone surrogate. Scripts run on the request's own thread, and what they raise
fails the test.
"""

import json
import select
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from itertools import takewhile
from typing import Self
from urllib.parse import urlsplit

from tests.support.script import Reply, Request, count_images, count_tokens, plausible_summary
from tests.support.wire import WIRES
from tests.support.wire.base import Json, Message, Usage, Wire, to_json

__all__ = ["Reply", "Request", "ScriptedServer", "count_tokens", "plausible_summary"]

Script = Callable[[Request], Reply]

_POLL_SECONDS = 0.005
_SYSTEM_ROLES = ("system", "developer")


class ScriptedServer:
    def __init__(
        self,
        *,
        window: int = 128_000,
        windows: Mapping[str, int] | None = None,
        count: Callable[[str], int] = count_tokens,
        on_summary: Script = plausible_summary,
        on_turn: Script = lambda request: Reply("ok"),
    ) -> None:
        self.window = window
        self.windows = dict(windows or {})
        self.most_images: int | None = None
        self.count = count
        self.on_summary = on_summary
        self.on_turn = on_turn
        self.requests: list[Request] = []
        self.peak_concurrency = 0
        self.in_flight = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._script_errors: list[Exception] = []

    def __enter__(self) -> Self:
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"
        threading.Thread(target=self._listener.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing.set()
        self._listener.shutdown()
        self._listener.server_close()
        if self._script_errors:
            raise self._script_errors[0]

    @property
    def summaries(self) -> list[Request]:
        return [request for request in self.requests if request.is_summary]

    @property
    def refused(self) -> list[Request]:
        return [request for request in self.requests if request.refused]

    def wait_until(self, condition: Callable[[], object], timeout: float = 10) -> None:
        """Block until `condition()` holds. From a coroutine, call it through `asyncio.to_thread`."""
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"still waiting after {timeout} s; got {self.requests}"
            time.sleep(_POLL_SECONDS)

    def _read(self, wire: Wire, body: Json, headers: dict[str, str], messages: list[Message]) -> Request:
        system = "\n".join(m.text for m in messages if m.role in _SYSTEM_ROLES and m.text)
        turns = [m for m in messages if m.role not in _SYSTEM_ROLES]
        text = "\n".join(m.all_text for m in turns)
        trailing = list(takewhile(lambda m: m.results, reversed(turns)))
        tools = to_json(body["tools"]) if body.get("tools") else ""
        return Request(
            api=wire.api,
            model=body["model"],
            body=body,
            headers=headers,
            system=system,
            text=text,
            last_text=turns[-1].all_text if turns else "",
            tool_results=[result for m in reversed(trailing) for _, result in m.results],
            max_tokens=next((body[name] for name in wire.cap_fields if body.get(name)), None),
            input_tokens=sum(self.count(part) for part in (system, text, tools) if part),
            images=count_images([body.get("messages"), body.get("input")]),
            is_summary="x-deepseek-harness-compact" in headers or "You condense transcripts" in system,
        )

    def _refusal(self, wire: Wire, request: Request, messages: list[Message]) -> Reply | None:
        if reason := wire.unpaired(messages):
            request.refused = "pairing"
            return Reply(status=400, error=reason)
        if reason := wire.invalid(request.body):
            request.refused = "invalid"
            return Reply(status=400, error=reason)
        if self.most_images is not None and request.images > self.most_images:
            request.refused = "images"
            return Reply(status=400, error=f"Too many images in request. Max is {self.most_images}.")
        window, cap = self.windows.get(request.model, self.window), request.max_tokens or 0
        if request.input_tokens + cap > window:
            request.refused = "overflow"
            return Reply(status=400, error=wire.overflow(request.input_tokens, cap, window))
        return None

    def _run_script(self, request: Request) -> Reply:
        try:
            return (self.on_summary if request.is_summary else self.on_turn)(request)
        except Exception as error:
            self._script_errors.append(error)
            return Reply(status=400, error=f"The test's script raised {error!r}")

    @contextmanager
    def _serving(self, request: Request) -> Iterator[None]:
        with self._lock:
            self.requests.append(request)
            self.in_flight += 1
            self.peak_concurrency = max(self.peak_concurrency, self.in_flight)
        try:
            yield
        finally:
            with self._lock:
                self.in_flight -= 1

    def _encode(self, wire: Wire, request: Request, reply: Reply) -> tuple[str, str]:
        """The reply's content type and body."""
        streaming = reply.status == 200 and request.body.get("stream")
        content_type = "text/event-stream" if streaming else "application/json"
        if reply.raw is not None:
            return content_type, reply.raw
        error = reply.error or (None if reply.status == 200 else f"Scripted failure {reply.status}.")
        if isinstance(error, str):
            error = wire.error(reply.status, error)
        usage = Usage(
            input=request.input_tokens if reply.input_tokens is None else reply.input_tokens,
            cached=reply.cached_tokens,
            output=self.count(reply.reasoning + reply.text + "".join(map(to_json, reply.calls))),
        )
        response = wire.signed(wire.response(request.model, reply, usage), request.body)
        if not streaming:
            return content_type, json.dumps(error or response)
        events = list(wire.events(response, request.body))
        if error:
            events[len(events) // 2 :] = [wire.error_event(error)]
        return content_type, "".join(events)


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128
    owner: ScriptedServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def do_POST(self) -> None:
        owner = self.server.owner
        length = int(self.headers.get("content-length", 0))
        content = self.rfile.read(length)
        if len(content) < length:
            return
        wire = next((wire for wire in WIRES if urlsplit(self.path).path.endswith(wire.path)), None)
        if wire is None:
            self.send_error(404)
            return
        body = json.loads(content)
        messages = list(wire.messages(body))
        request = owner._read(wire, body, {k.lower(): v for k, v in self.headers.items()}, messages)
        refusal = owner._refusal(wire, request, messages)
        # The count drops before the reply leaves, or a quick client's next call would overlap this one.
        with owner._serving(request):
            reply = refusal or owner._run_script(request)
            if reply.hold and not self._wait(reply.hold, request):
                return
        try:
            self._send(reply, *owner._encode(wire, request, reply))
        except ConnectionError:
            request.disconnected = True

    def _wait(self, hold: threading.Event, request: Request) -> bool:
        """Whether the hold was released while there was still someone to answer."""
        while not hold.wait(_POLL_SECONDS):
            request.disconnected = self._client_left()
            if request.disconnected or self.server.owner._closing.is_set():
                self.close_connection = True
                return False
        return True

    def _client_left(self) -> bool:
        try:
            readable, _, _ = select.select([self.connection], [], [], 0)
            return bool(readable) and not self.connection.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            return True

    def _send(self, reply: Reply, content_type: str, body: str) -> None:
        data = body.encode()
        headers = {"content-type": content_type, "content-length": str(len(data)), "connection": "close"}
        self.send_response(reply.status)
        for name, value in (headers | {k.lower(): v for k, v in reply.headers.items()}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if reply.cut else data)

    def log_message(self, format: str, *args: object) -> None:
        pass
