"""A table that Java writes and judges on disk, while Lakeside acts on its copy in MinIO through a faulty proxy."""

import subprocess

from harness import lakeside
from harness.bucket_copy import BucketCopy
from harness.faulty_proxy import FaultyProxy
from harness.lakeside import Outcome
from harness.minio import Minio
from harness.process import environment
from paimon.java_paimon import Table
from paimon.trial import statement


class Mirror(BucketCopy):
    def __init__(self, table: Table, minio: Minio, proxy: FaultyProxy) -> None:
        super().__init__(minio, table.warehouse)
        self.table = table
        self.proxy = proxy
        self._env = minio.aws_environment(proxy.endpoint)
        self.push()

    def publish(self, *names: str) -> None:
        """Uploads these files of the table and changes nothing else, so it may happen during a call."""
        self.upload(str((self.table.path / name).relative_to(self.folder)) for name in names)

    def call(self, procedure: str, *flags: str, **arguments: object) -> Outcome:
        text = statement(self.table, procedure, **arguments)
        outcome = lakeside.call(self.uri, text, *flags, env=self._env)
        self.pull()
        return outcome

    def start(self, procedure: str, **arguments: object) -> subprocess.Popen[bytes]:
        text = statement(self.table, procedure, **arguments)
        command = [str(lakeside.binary()), "call", "--warehouse", self.uri, text]
        quiet = subprocess.DEVNULL
        return subprocess.Popen(command, env=environment(self._env), stdout=quiet, stderr=quiet)
