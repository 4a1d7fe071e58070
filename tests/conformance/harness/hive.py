"""A real Hive metastore on loopback, and a bare client with which to look into it."""

import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from hive_metastore import ttypes
from hive_metastore.ThriftHiveMetastore import Client
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport

from harness.cache import cached
from harness.jvm import JAVA, Jvm
from harness.maven import HADOOP, MINI_CLUSTER, Stack

_HIVE_4 = "org.apache.hive:hive-standalone-metastore-server:4.0.1"
STACKS = {
    2: Stack(
        "hive-2", (*HADOOP, "org.apache.hive:hive-metastore:2.3.10", "org.apache.hive:hive-exec:2.3.10:core"), True
    ),
    3: Stack("hive-3", (*HADOOP, "org.apache.hive:hive-standalone-metastore:3.1.3"), True),
    4: Stack("hive-4", (*HADOOP, _HIVE_4, MINI_CLUSTER), True),
}
# What the engines need to reach a metastore of version 2 or 3.
CLIENT = STACKS[2]
_DISTRIBUTION = Stack("hive-schemas", (f"{_HIVE_4}:bin:tar.gz",), True)
_PACKAGE = "org.apache.hadoop.hive.metastore"
LOCK_SECONDS = 2


def _schema(version: int) -> Path:
    name = f"hive-schema-{'3.1.0' if version == 3 else '4.0.0'}.derby.sql"

    def extract(folder: Path) -> None:
        with tarfile.open(_DISTRIBUTION.class_path()[0]) as archive:
            script = archive.extractfile(next(member for member in archive if member.name.endswith(name)))
            assert script
            (folder / name).write_bytes(script.read())

    return cached("hive-schema", [name], extract) / name


class Hive(Jvm):
    """Its locks lapse after `LOCK_SECONDS`, but only when `drop_lapsed_locks` is asked for."""

    def __init__(self, version: int, folder: Path) -> None:
        super().__init__("HiveServer", [JAVA / "HiveServer.java"], [STACKS[version]])
        settings = {
            "hive.metastore.warehouse.dir": folder.as_uri(),
            "hive.metastore.schema.verification": "false",
            "hive.txn.timeout": f"{LOCK_SECONDS}s",
            "datanucleus.schema.autoCreateAll": str(version == 2).lower(),
        }
        if version > 2:
            # Their defaults are classes of the query engine.
            settings["hive.metastore.expression.proxy"] = f"{_PACKAGE}.DefaultPartitionExpressionProxy"
            settings["metastore.task.threads.always"] = f"{_PACKAGE}.events.EventCleanerTask"
        schema = _schema(version) if version > 2 else None
        self.port: int = self.ask("start", version=version, settings=settings, schema=schema)
        self.uri = f"thrift://127.0.0.1:{self.port}"

    @contextmanager
    def client(self) -> Iterator[Any]:
        with closing(TBufferedTransport(TSocket("127.0.0.1", self.port))) as transport:
            transport.open()
            yield Client(TBinaryProtocol(transport))

    def entry(self, name: str) -> Any:
        with self.client() as client:
            return client.get_table_req(ttypes.GetTableRequest(*name.split("."))).table

    def partitions(self, name: str) -> list[str]:
        with self.client() as client:
            return sorted(client.get_partition_names(*name.split("."), -1))

    def locks(self) -> list[Any]:
        with self.client() as client:
            return list(client.show_locks(ttypes.ShowLocksRequest()).locks or [])

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """As a Java writer holds it for a commit."""
        component = ttypes.LockComponent(ttypes.LockType.EXCLUSIVE, ttypes.LockLevel.TABLE, *name.split("."))
        with self.client() as client:
            lock = client.lock(ttypes.LockRequest([component], user="writer", hostname="localhost"))
            assert lock.state == ttypes.LockState.ACQUIRED
            try:
                yield
            finally:
                client.unlock(ttypes.UnlockRequest(lock.lockid))
