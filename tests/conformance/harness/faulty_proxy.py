"""An HTTP proxy on loopback that lets a test fail, delay or race any request to a real server behind it."""

import http.client
import random
import socket
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import unquote

_S3_ERROR_CODES = {403: "AccessDenied", 500: "InternalError", 503: "SlowDown", 504: "GatewayTimeout"}
_HOP_BY_HOP = {"connection", "transfer-encoding", "content-length"}


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    body: bytes

    @property
    def writes(self) -> bool:
        return self.method not in ("GET", "HEAD")


@dataclass(frozen=True)
class Fault:
    """Answers with `status` and `body`, by default S3's error for it. Without a status, it resets the connection."""

    status: int | None = None
    after_effect: bool = False
    body: str | None = None


TRANSIENT = [Fault(503), Fault(500), Fault(), Fault(500, after_effect=True), Fault(after_effect=True)]


class Turbulence:
    """An interference that gives a seeded share of all requests a fault which the next try may not meet."""

    def __init__(self, seed: str, of_writes: float = 0.3, of_reads: float = 0.03) -> None:
        self._random = random.Random(seed)
        self._chance = {True: of_writes, False: of_reads}
        self.requests = self.writes = 0
        self.injected: list[Fault] = []

    def __call__(self, request: Request) -> Fault | None:
        self.requests += 1
        self.writes += request.writes
        if self._random.random() >= self._chance[request.writes]:
            return None
        self.injected.append(self._random.choice(TRANSIENT))
        return self.injected[-1]


class FaultyProxy:
    """`interfere` sees each request first, one at a time. It may act on the world, and return a fault."""

    def __init__(self, upstream_port: int) -> None:
        self.upstream_port = upstream_port
        self.interfere: Callable[[Request], Fault | None] = lambda _: None
        self._turn = threading.Lock()
        self._failures: list[Exception] = []
        self._server = _Server(self)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def decide(self, request: Request) -> Fault | None:
        with self._turn:
            try:
                return self.interfere(request)
            except Exception as failure:
                self._failures.append(failure)
                return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        if self._failures:
            raise ExceptionGroup("a test's interference failed", self._failures)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, proxy: FaultyProxy) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.proxy = proxy

    def handle_error(self, *_: object) -> None:
        """Clients are killed and connections reset on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def setup(self) -> None:
        super().setup()
        self._upstream = http.client.HTTPConnection("127.0.0.1", self.server.proxy.upstream_port)

    def finish(self) -> None:
        self._upstream.close()
        super().finish()

    def _relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.proxy.decide(Request(self.command, unquote(self.path), body))
        if fault is None:
            self._answer(*self._forward(body))
            return
        if fault.after_effect:
            self._forward(body)
        if fault.status is None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
        elif fault.body is not None:
            self._answer(fault.status, [], fault.body.encode())
        else:
            error = f"<Error><Code>{_S3_ERROR_CODES[fault.status]}</Code><Message>injected</Message></Error>"
            self._answer(fault.status, [], error.encode())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _relay

    def _forward(self, body: bytes) -> tuple[int, list[tuple[str, str]], bytes]:
        # The Host header stays ours: the request's signature covers it.
        self._upstream.request(self.command, self.path, body, dict(self.headers))
        reply = self._upstream.getresponse()
        return reply.status, reply.getheaders(), reply.read()

    def _answer(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        head_only = self.command == "HEAD"
        announced = next((value for name, value in headers if name.lower() == "content-length"), "0")
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _HOP_BY_HOP:
                self.send_header(name, value)
        self.send_header("Content-Length", announced if head_only else str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if head_only else body)

    def log_message(self, *_: object) -> None:
        pass
