"""Where Lakeside finds a warehouse that Java writes and judges on disk: there, or in MinIO behind the faulty proxy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import lakeside
from harness.bucket_copy import BucketCopy
from harness.faulty_proxy import FaultyProxy, Turbulence
from harness.lakeside import Outcome, Server
from harness.minio import Minio


class Disk:
    def __init__(self) -> None:
        self.copies: dict[Path, BucketCopy] = {}

    def run(self, command: str, warehouse: Path, *words: object) -> Outcome:
        return lakeside.run(command, "--warehouse", warehouse, "--output", "json", *words)

    @contextmanager
    def server(self, warehouse: Path) -> Iterator[Server]:
        with Server("--warehouse", warehouse) as server:
            yield server

    def local_path(self, uri: str) -> Path:
        """The file on disk that a path in Lakeside's output stands for."""
        for copy in self.copies.values():
            if uri.startswith(f"{copy.uri}/"):
                return copy.folder / uri.removeprefix(f"{copy.uri}/")
        return Path(uri.removeprefix("file://"))


class FaultyS3(Disk):
    """Copies the warehouse to the bucket before each command, and back after it. External paths stay on disk."""

    def __init__(self, minio: Minio, proxy: FaultyProxy, seed: str) -> None:
        super().__init__()
        self.turbulence = proxy.interfere = Turbulence(seed)
        self.minio = minio
        self._env = minio.aws_environment(proxy.endpoint)
        self.used = False

    def run(self, command: str, warehouse: Path, *words: object) -> Outcome:
        with self._lent(warehouse) as uri:
            return lakeside.run(command, "--warehouse", uri, "--output", "json", *words, env=self._env)

    @contextmanager
    def server(self, warehouse: Path) -> Iterator[Server]:
        with self._lent(warehouse) as uri, Server("--warehouse", uri, env=self._env) as server:
            yield server

    def pushed(self, warehouse: Path) -> BucketCopy:
        copy = self.copies.setdefault(warehouse, BucketCopy(self.minio, warehouse))
        copy.push()
        return copy

    @contextmanager
    def _lent(self, warehouse: Path) -> Iterator[str]:
        self.used = True
        copy, writes = self.pushed(warehouse), self.turbulence.writes
        yield copy.uri
        if self.turbulence.writes > writes:
            copy.pull()
            # So a write shows on disk even if it left nothing behind.
            warehouse.touch()


current = Disk()
