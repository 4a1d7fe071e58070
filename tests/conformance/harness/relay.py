"""A TCP relay on loopback that lets a test cut, stall or watch a conversation with a real server."""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto


class Mishap(Enum):
    LOSE_REQUEST = auto()
    LOSE_REPLY = auto()
    STALL = auto()


class Relay(socketserver.ThreadingTCPServer):
    """`interfere` sees each piece that a client sends. Bytes that it returns are the answer, in the server's place."""

    daemon_threads = True

    def __init__(self, upstream_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port = upstream_port
        self.port = self.server_address[1]
        self.interfere: Callable[[bytes], Mishap | bytes | None] = lambda _: None
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def once(self, sign: bytes, act: Callable[[], Mishap | bytes | None]) -> list[bytes]:
        """Acts on the first piece that holds `sign`. The list gets that piece."""
        met: list[bytes] = []

        def interfere(piece: bytes) -> Mishap | bytes | None:
            if met or sign not in piece:
                return None
            met.append(piece)
            return act()

        self.interfere = interfere
        return met

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(socketserver.BaseRequestHandler):
    server: Relay
    _loses_reply = False

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream, suppress(OSError):
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_replies, args=(upstream,), daemon=True).start()
            while piece := self.request.recv(1 << 20):
                mishap = self.server.interfere(piece)
                self._loses_reply = mishap is Mishap.LOSE_REPLY
                if mishap is Mishap.LOSE_REQUEST:
                    break
                if isinstance(mishap, bytes):
                    self.request.sendall(mishap)
                elif mishap is not Mishap.STALL:
                    upstream.sendall(piece)
            upstream.shutdown(socket.SHUT_RDWR)

    def _pass_replies(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            while (piece := upstream.recv(1 << 20)) and not self._loses_reply:
                self.request.sendall(piece)
            self.request.shutdown(socket.SHUT_RDWR)
