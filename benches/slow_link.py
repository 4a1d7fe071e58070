"""A relay on loopback that counts HTTP requests and holds each one, as the way to a remote object store would.

It shares the cores with what is measured, so it parses no more than it needs to find where a request ends.
"""

import asyncio
import re
import threading
from contextlib import suppress
from typing import Self

_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_CHUNK = 1 << 18


class SlowLink:
    def __init__(self, upstream_port: int, delay_seconds: float) -> None:
        self.requests = 0
        self._upstream_port, self._delay_seconds = upstream_port, delay_seconds
        self._runner = asyncio.Runner()
        self._closing = asyncio.Event()
        self._server = self._runner.run(asyncio.start_server(self._relay, "127.0.0.1", 0, backlog=1024))
        self.endpoint = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._runner.run, args=(self._closing.wait(),))
        self._thread.start()

    async def _relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._upstream_port)
        replies = asyncio.create_task(_pass_replies(from_server, to_client))
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while True:
                head = await from_client.readuntil(b"\r\n\r\n")
                self.requests += 1
                await asyncio.sleep(self._delay_seconds)
                # The head goes first, because a client may wait for `100 Continue`. S3 clients always state a length.
                to_server.write(head)
                if length := _CONTENT_LENGTH.search(head):
                    to_server.write(await from_client.readexactly(int(length[1])))
        to_server.close()
        await replies

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.get_loop().call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._server.close()
        self._runner.close()


async def _pass_replies(from_server: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    with suppress(asyncio.CancelledError, ConnectionError):
        while chunk := await from_server.read(_CHUNK):
            to_client.write(chunk)
    to_client.close()
