"""Serving the page on this machine, to whoever holds its address."""

import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from backscroll.errors import BackscrollError
from backscroll.explorer.page import page_html
from backscroll.explorer.rows import Json

Respond = Callable[[str | None, Json], Json]  # given the session in the address, and the request

_MOST_REQUEST_BYTES = 1 << 20


class Server(ThreadingHTTPServer):
    def __init__(self, port: int, respond: Respond) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.respond = respond
        self.token = secrets.token_urlsafe(24)

    def url(self, session: str | None) -> str:
        query = {"token": self.token} | ({"session": session} if session else {})
        return f"http://127.0.0.1:{self.server_port}/?{urlencode(query)}"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged, since every address holds the token."""

    def do_GET(self) -> None:
        if self._admit():
            self._send(HTTPStatus.OK, "text/html", page_html())

    def do_POST(self) -> None:
        if not self._admit():
            return
        try:
            length = int(self.headers.get("Content-Length", ""))
            request = json.loads(self.rfile.read(length)) if 0 < length <= _MOST_REQUEST_BYTES else None
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            self._refuse(HTTPStatus.BAD_REQUEST, "a request is a JSON object of at most 1 MiB")
            return
        try:
            reply = self.server.respond(self._parameter("session"), request)
        except (BackscrollError, OSError) as error:
            reply = {"error": str(error)}
        self._send(HTTPStatus.OK, "application/json", json.dumps(reply))

    def _admit(self) -> bool:
        # Another site can point a name of its own at 127.0.0.1. Any port will do, so that a tunnel works.
        if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            self._refuse(HTTPStatus.FORBIDDEN, "the explorer answers only at 127.0.0.1 and localhost")
        elif not secrets.compare_digest((self._parameter("token") or "").encode(), self.server.token.encode()):
            self._refuse(HTTPStatus.FORBIDDEN, "open the whole address that `backscroll explore` printed")
        elif urlsplit(self.path).path != "/":
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such page")
        else:
            return True
        return False

    def _parameter(self, name: str) -> str | None:
        return dict(parse_qsl(self.path.partition("?")[2])).get(name)

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, "application/json", json.dumps({"error": reason}))

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "SAMEORIGIN")
        self.end_headers()
        self.wfile.write(body)
