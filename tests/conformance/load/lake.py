"""Large Iceberg tables that PyIceberg writes cheaply, and a sidecar under a cap on its memory."""

import json
import random
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
from pyarrow import flight
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.table import StaticTable, Table

from harness.iceberg_files import append, append_deletes, write
from harness.lakeside import Server

BUDGET_MB, PEAK_MB, CAP_MB = 512, 640, 1024


def ids(start: int, count: int) -> pa.Table:
    return pa.table({"id": pa.array(range(start, start + count), pa.int64())})


def with_noise(rows: pa.Table, width: int) -> pa.Table:
    """Adds a column `v` that compresses to half."""
    return rows.append_column("v", pa.array(random.randbytes(width // 2).hex() for _ in range(len(rows))))


def delete(table: str, where: str, **more: str) -> str:
    arguments = {"`table`": f"t.{table}", "delete_where": where, **more}
    listed = ", ".join("{} => '{}'".format(name, text.replace("'", "''")) for name, text in arguments.items())
    return f"CALL sys.delete_from_dataset({listed})"


def matching_rows(statement: str) -> flight.FlightDescriptor:
    def field(number: int, value: bytes) -> bytes:
        length, size = bytearray(), len(value)
        while size >= 0x80:
            length.append(size & 0x7F | 0x80)
            size >>= 7
        return bytes([number << 3 | 2, *length, size]) + value

    command = field(2, field(1, statement.encode())) + bytes([3 << 3, 1])
    return flight.FlightDescriptor.for_command(field(1, b"/lakeside.v1.FlightCommand") + field(2, command))


class Lake:
    """Tables of a Hadoop catalog, in the database `t`."""

    def __init__(self, warehouse: Path) -> None:
        self.warehouse = warehouse
        self._catalog = InMemoryCatalog("load", warehouse=str(warehouse))
        self._catalog.create_namespace("t")

    def create(self, name: str, files: Iterable[pa.Table], snapshots: int = 1) -> None:
        """Each file is one row group. The snapshots before the last are copies of it."""
        files = iter(files)
        first = next(files)
        table = self._new(name, first.schema)
        append(table, [write(table, first), *(write(table, rows) for rows in files)])
        self._publish(table, snapshots)

    def create_upserted(self, name: str, partitions: int, keys: int) -> None:
        """Each partition has the ids from -1 to 8, and equality deletes of `keys` ids from 0 on."""
        table = self._new(name, pa.schema([("id", pa.int64()), ("p", pa.int32())]))
        table.update_spec().add_identity("p").commit()
        data = [(ids(-1, 10).append_column("p", pa.array([p] * 10, pa.int32())), p) for p in range(partitions)]
        append(table, [write(table, rows, p) for rows, p in data])
        deleted = ids(0, keys)
        append_deletes(table, [write(table, deleted, p, [1]) for p in range(partitions)])
        self._publish(table, 1)

    def ids(self, name: str) -> list[int]:
        """As PyIceberg reads them."""
        folder = self.warehouse / "t" / name / "metadata"
        latest = folder / f"v{(folder / 'version-hint.text').read_text().strip()}.metadata.json"
        return sorted(StaticTable.from_metadata(str(latest)).scan(selected_fields=("id",)).to_arrow()["id"].to_pylist())

    def _new(self, name: str, schema: pa.Schema) -> Table:
        return self._catalog.create_table(("t", name), schema, location=str(self.warehouse / "t" / name))

    @staticmethod
    def _publish(table: Table, snapshots: int) -> None:
        metadata = {**json.loads(Path(table.metadata_location).read_text()), "metadata-log": []}
        metadata["snapshots"][:0] = [{**metadata["snapshots"][-1], "snapshot-id": n} for n in range(1, snapshots)]
        folder = Path(table.metadata_location).parent
        for file in folder.glob("*.metadata.json"):
            file.unlink()
        (folder / "v1.metadata.json").write_text(json.dumps(metadata))
        (folder / "version-hint.text").write_text("1")


class Sidecar(Server):
    """It has a budget of `BUDGET_MB`, and is killed past `CAP_MB` as a container would be."""

    def __init__(self, lake: Lake, env: Mapping[str, str] | None = None, open_files: str | None = None) -> None:
        env = {"LAKESIDE__LIMITS__MEMORY_MB": str(BUDGET_MB), **(env or {})}
        launcher = ["prlimit", f"--nofile={open_files}"] if open_files else []
        super().__init__("--warehouse", lake.warehouse, env=env, launcher=launcher)
        self._ended = threading.Event()
        self._cap = threading.Thread(target=self._enforce_cap)
        self._cap.start()

    def flight(self) -> flight.FlightClient:
        """With a connection of its own, and a window that does not grow."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
        return flight.connect(f"grpc://{self.address}", generic_options=options)

    def peak_mb(self) -> int:
        _, found, rest = Path(f"/proc/{self.process.pid}/status").read_text().partition("VmHWM:")
        return int(rest.split()[0]) >> 10 if found else 0

    def _enforce_cap(self) -> None:
        while not self._ended.wait(0.05) and self.process.returncode is None:
            if self.peak_mb() > CAP_MB:
                self.process.kill()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._cap.join()
        super().__exit__()
