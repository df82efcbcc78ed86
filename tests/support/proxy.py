"""A loopback proxy in front of the tests' own PostgreSQL, which counts requests and can break a connection."""

import selectors
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.port, self.round_trips = target, self.server_address[1], 0
        self.connections = 0
        self.drop = None  # the bytes of the one request at which to drop, and whether the server gets it first
        self.before_drop = lambda: None  # the client hears nothing while this runs


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client, is_waiting = self.server, self.request, False
        proxy.connections += 1
        with socket.create_connection(("127.0.0.1", proxy.target)) as server, selectors.DefaultSelector() as ready:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ready.register(end, selectors.EVENT_READ)
            with suppress(OSError):
                while data := (source := ready.select()[0][0].fileobj).recv(1 << 20):
                    if source is client and proxy.drop and proxy.drop[0] in data:
                        (_, is_delivered), proxy.drop = proxy.drop, None
                        if is_delivered:
                            server.sendall(data)
                            server.recv(1 << 20)
                        proxy.before_drop()
                        return
                    proxy.round_trips += source is client and not is_waiting
                    is_waiting = source is client
                    (server if source is client else client).sendall(data)


@contextmanager
def proxy_to(port):
    with Proxy(port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
