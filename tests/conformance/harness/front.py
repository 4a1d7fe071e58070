"""An HTTP server on loopback that stands in for a cloud service, mostly by passing requests on to a real server."""

import http.client
import json
import re
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.minio import Minio


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, value: object, status: int = 200) -> Self:
        return cls(status, json.dumps(value).encode(), {"content-type": "application/json"})

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Request:
    """Header names are in lower case."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    def sent_to(self, endpoint: str) -> Reply:
        with closing(http.client.HTTPConnection(urlsplit(endpoint).netloc)) as connection:
            connection.request(self.method, self.target, self.body or None, self.headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), {name.lower(): value for name, value in reply.getheaders()})

    def is_signed_for(self, service: str) -> bool:
        """Whether AWS's own library gives the same signature, with MinIO's key."""
        found = re.search(r"SignedHeaders=([^,]+), ?Signature=(\w+)", self.headers.get("authorization", ""))
        if not found:
            return False
        headers = {name: self.headers[name] for name in found[1].split(";")}
        request = AWSRequest(self.method, f"http://{self.headers['host']}{self.target}", headers, self.body)
        request.context["timestamp"] = self.headers["x-amz-date"]
        signer = SigV4Auth(Credentials(Minio.ACCESS_KEY, Minio.SECRET_KEY), service, Minio.REGION)
        signature: str = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        return signature == found[2]


class Front(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, answer: Callable[[Request], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.seen: list[Request] = []
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Front

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        self.server.seen.append(request)
        reply = self.server.answer(request)
        if self.command != "HEAD" or "content-length" not in reply.headers:
            reply.headers["content-length"] = str(len(reply.body))
        self.send_response_only(reply.status)
        for name in reply.headers.keys() - {"transfer-encoding", "connection"}:
            self.send_header(name, reply.headers[name])
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve
