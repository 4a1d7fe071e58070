"""A table that Java writes and judges on disk, while Lakeside acts on its copy in MinIO through a faulty proxy."""

import re
import subprocess
import uuid

from harness import lakeside
from harness.faulty_proxy import FaultyProxy
from harness.lakeside import Outcome
from harness.minio import Minio
from harness.process import environment
from paimon.java_paimon import Table
from paimon.trial import statement

_NEVER_REWRITTEN = re.compile(r"^(manifest|index|statistics)/|(^|/)bucket-")


class Mirror:
    def __init__(self, table: Table, minio: Minio, proxy: FaultyProxy) -> None:
        self.table = table
        self.proxy = proxy
        self._minio = minio
        self._warehouse = f"warehouse-{uuid.uuid4()}"
        self._prefix = f"{self._warehouse}/{table.path.relative_to(table.warehouse)}"
        self._env = minio.aws_environment(proxy.endpoint)
        self.push()

    def push(self) -> None:
        """Makes the bucket equal to the disk."""
        remote, local = self._minio.keys(self._prefix), self._local()
        for name in remote - local:
            self._minio.delete(f"{self._prefix}/{name}")
        self.upload(*(name for name in local if name not in remote or not _NEVER_REWRITTEN.search(name)))

    def upload(self, *names: str) -> None:
        for name in names:
            self._minio.write(f"{self._prefix}/{name}", (self.table.path / name).read_bytes())

    def pull(self) -> None:
        """Makes the disk equal to the bucket."""
        remote, local = self._minio.keys(self._prefix), self._local()
        for name in local - remote:
            (self.table.path / name).unlink()
        for name in remote:
            if name not in local or not _NEVER_REWRITTEN.search(name):
                (self.table.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.table.path / name).write_bytes(self._minio.read(f"{self._prefix}/{name}"))

    def call(self, procedure: str, *flags: str, **arguments: object) -> Outcome:
        text = statement(self.table, procedure, **arguments)
        outcome = lakeside.call(self._minio.uri(self._warehouse), text, *flags, env=self._env)
        self.pull()
        return outcome

    def start(self, procedure: str, **arguments: object) -> subprocess.Popen[bytes]:
        text = statement(self.table, procedure, **arguments)
        command = [str(lakeside.binary()), "call", "--warehouse", self._minio.uri(self._warehouse), text]
        quiet = subprocess.DEVNULL
        return subprocess.Popen(command, env=environment(self._env), stdout=quiet, stderr=quiet)

    def _local(self) -> set[str]:
        return {self.table.relative(file) for file in self.table.path.rglob("*") if file.is_file()}
