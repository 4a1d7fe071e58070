"""A real S3 server on loopback."""

import subprocess
import time
from pathlib import Path
from typing import Self

import minio
from pyarrow.fs import FileSelector, S3FileSystem

from harness.process import await_port, environment, free_port, stop
from harness.tools import tool


class Minio:
    """Serves `folder`, with one bucket. Keys are given without the bucket's name."""

    BUCKET = "lake"
    ACCESS_KEY = "lakeside-test"
    SECRET_KEY = "lakeside-test-secret"
    REGION = "us-east-1"

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        settings = {
            "MINIO_ROOT_USER": self.ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": self.SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        self.process = subprocess.Popen(
            [tool("minio", "minio-server"), "server", "--quiet", "--address", f"127.0.0.1:{self.port}", folder],
            env=environment(settings),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        await_port(self.port, self.process)
        self.store = S3FileSystem(
            access_key=self.ACCESS_KEY,
            secret_key=self.SECRET_KEY,
            region=self.REGION,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
            allow_delayed_open=True,
        )
        self.client = minio.Minio(
            f"127.0.0.1:{self.port}", self.ACCESS_KEY, self.SECRET_KEY, secure=False, region=self.REGION
        )
        self._create_bucket()

    def _create_bucket(self) -> None:
        # The port opens before the server is ready.
        for _ in range(100):
            try:
                self.store.create_dir(self.BUCKET)
                return
            except OSError:
                time.sleep(0.2)
        raise TimeoutError("MinIO did not become ready")

    def aws_environment(self, endpoint: str | None = None) -> dict[str, str]:
        """What the binary needs to reach this server, or a proxy in front of it."""
        return {
            "AWS_ACCESS_KEY_ID": self.ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET_KEY,
            "AWS_REGION": self.REGION,
            "AWS_ENDPOINT_URL": endpoint or self.endpoint,
            "AWS_ALLOW_HTTP": "true",
        }

    def paimon_options(self) -> dict[str, str]:
        """What a catalog of Java Paimon needs to reach this server."""
        return {
            "s3.endpoint": self.endpoint,
            "s3.endpoint.region": self.REGION,
            "s3.access-key": self.ACCESS_KEY,
            "s3.secret-key": self.SECRET_KEY,
            "s3.path.style.access": "true",
        }

    def uri(self, prefix: str) -> str:
        return f"s3://{self.BUCKET}/{prefix}"

    def keys(self, prefix: str) -> set[str]:
        """The objects below `prefix`, relative to it."""
        root = f"{self.BUCKET}/{prefix}"
        listed = self.store.get_file_info(FileSelector(root, recursive=True, allow_not_found=True))
        return {info.path.removeprefix(f"{root}/") for info in listed if info.is_file}

    def read(self, key: str) -> bytes:
        with self.store.open_input_stream(f"{self.BUCKET}/{key}", compression=None) as stream:
            return bytes(stream.read())

    def write(self, key: str, content: bytes) -> None:
        with self.store.open_output_stream(f"{self.BUCKET}/{key}", compression=None) as stream:
            stream.write(content)

    def delete(self, key: str) -> None:
        self.store.delete_file(f"{self.BUCKET}/{key}")

    def upload(self, folder: Path, prefix: str) -> None:
        for file in folder.rglob("*"):
            if file.is_file():
                self.write(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())

    def download(self, prefix: str, folder: Path) -> None:
        for key in self.keys(prefix):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(self.read(f"{prefix}/{key}"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        stop(self.process)
