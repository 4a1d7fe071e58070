"""AWS's catalogs: moto's Glue, and what a production server adds to Iceberg's REST server."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from moto.server import ThreadedMotoServer

from harness.front import Front, Reply, Request
from harness.minio import Minio

KEYS = {"AWS_ACCESS_KEY_ID": Minio.ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": Minio.SECRET_KEY, "AWS_REGION": Minio.REGION}


def client(service: str, endpoint: str) -> Any:
    keys = {"aws_access_key_id": Minio.ACCESS_KEY, "aws_secret_access_key": Minio.SECRET_KEY}
    return boto3.client(service, Minio.REGION, endpoint_url=endpoint, **keys)


@contextmanager
def glue() -> Iterator[Front]:
    """moto checks neither the signature nor `VersionId`, so the front does."""
    moto, turn = ThreadedMotoServer("127.0.0.1", 0, verbose=False), threading.Lock()
    moto.start()
    endpoint = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
    direct = client("glue", endpoint)

    def answer(request: Request) -> Reply:
        if not request.is_signed_for("glue"):
            return Reply.of({"__type": "InvalidSignatureException", "message": "wrong signature"}, 400)
        asked = json.loads(request.body)
        with turn:
            if "VersionId" in asked:
                table = direct.get_table(DatabaseName=asked["DatabaseName"], Name=asked["TableInput"]["Name"])
                if table["Table"]["VersionId"] != asked["VersionId"]:
                    return Reply.of({"__type": "ConcurrentModificationException", "message": "stale version"}, 400)
            return request.sent_to(endpoint)

    try:
        with Front(answer) as front:
            yield front
    finally:
        moto.stop()


class Vending:
    """Answers for a REST server that hands out keys for one table, or signatures, and for the store behind it."""

    def __init__(self, server: str, minio: Minio) -> None:
        self.server, self.minio = server, minio
        self.access = "vended-credentials"
        self.seconds = 900.0
        self.store_endpoint = ""
        self.store_delay = 0.0
        self.ends: dict[str, float] = {}

    def as_store(self, request: Request) -> Reply:
        if self.ends.get(request.headers.get("x-amz-security-token", ""), float("inf")) < time.time():
            return Reply(400, b"<Error><Code>ExpiredToken</Code></Error>")
        time.sleep(self.store_delay)
        return request.sent_to(self.minio.endpoint)

    def as_catalog(self, request: Request) -> Reply:
        route = request.path
        if route.endswith("/sign"):
            return Reply.of(self._signed(json.loads(request.body)))
        request.target = request.target.removesuffix("/credentials")
        reply = request.sent_to(self.server)
        if reply.status != 200 or self.access not in request.headers.get("x-iceberg-access-delegation", ""):
            return reply
        if route.endswith("/credentials"):
            return Reply.of(self._keys(reply.json["metadata"]["location"]))
        config = {"s3.endpoint": self.store_endpoint, "client.region": Minio.REGION}
        if self.access == "remote-signing":
            config |= {"s3.remote-signing-enabled": "true", "signer.endpoint": f"{route}/sign"}
            return Reply.of({**reply.json, "config": config})
        config["client.refresh-credentials-endpoint"] = f"{route}/credentials"
        return Reply.of({**reply.json, "config": config, **self._keys(reply.json["metadata"]["location"])})

    def _keys(self, location: str) -> dict[str, object]:
        bucket, prefix = location.removeprefix("s3://").split("/", 1)
        inside = {"StringLike": {"s3:prefix": [f"{prefix}/*"]}}
        rules = [
            {"Effect": "Allow", "Action": ["s3:*"], "Resource": [f"arn:aws:s3:::{bucket}/{prefix}/*"]},
            {
                "Effect": "Allow",
                "Action": ["s3:ListBucket"],
                "Resource": [f"arn:aws:s3:::{bucket}"],
                "Condition": inside,
            },
        ]
        policy = json.dumps({"Version": "2012-10-17", "Statement": rules})
        sts = client("sts", self.minio.endpoint)
        keys = sts.assume_role(RoleArn="arn:aws:iam::1:role/one-table", RoleSessionName="test", Policy=policy)
        token, end = keys["Credentials"]["SessionToken"], time.time() + self.seconds
        self.ends[token] = end
        config = {
            "s3.access-key-id": keys["Credentials"]["AccessKeyId"],
            "s3.secret-access-key": keys["Credentials"]["SecretAccessKey"],
            "s3.session-token": token,
            "s3.session-token-expires-at-ms": str(int(end * 1000)),
        }
        return {"storage-credentials": [{"prefix": location, "config": config}]}

    def _signed(self, asked: dict[str, Any]) -> dict[str, object]:
        headers = {
            name: values[0] for name, values in asked["headers"].items() if re.match("(?i)x-amz|content-md5", name)
        }
        request = AWSRequest(asked["method"], asked["uri"], headers)
        request.context["client_config"] = Config(s3={"payload_signing_enabled": False})
        S3SigV4Auth(Credentials(Minio.ACCESS_KEY, Minio.SECRET_KEY), "s3", Minio.REGION).add_auth(request)
        return {"uri": asked["uri"], "headers": {name: [value] for name, value in request.headers.items()}}
