"""Warehouses that Java Paimon and PyIceberg wrote, without a JVM."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.table import Table

from harness.cache import REPOSITORY
from harness.minio import Minio

FIXTURES = REPOSITORY / "tests" / "fixtures"
ORDERS = "default.db/orders"
EXPIRE = "CALL sys.expire_snapshots('default.orders', 2)"


def paimon_on_disk(warehouse: Path) -> Path:
    return Path(shutil.copytree(FIXTURES / "warehouse" / ORDERS, warehouse / ORDERS))


def paimon_in_bucket(minio: Minio, prefix: str) -> str:
    minio.upload(FIXTURES / "warehouse" / ORDERS, f"{prefix}/{ORDERS}")
    return minio.uri(prefix)


def assert_expired(minio: Minio, prefix: str) -> None:
    """Of the files that Java reaches from any root, those stay that it reaches from what `EXPIRE` keeps."""
    reach: dict[str, list[str]] = json.loads((FIXTURES / "reach" / "orders.json").read_text())
    kept = ["snapshot/snapshot-11", "snapshot/snapshot-12", "tag/tag-audit"]
    known = set(reach).union(*reach.values())
    assert minio.keys(f"{prefix}/{ORDERS}") & known == set(kept).union(*(reach[root] for root in kept))


def iceberg_table(warehouse: str, rows: pa.Table, settings: Mapping[str, str], **properties: str) -> Table:
    """`test.t`, in the directory where the Hadoop catalog looks for it."""
    catalog = InMemoryCatalog("c", warehouse=warehouse, **settings)
    catalog.create_namespace("test")
    table = catalog.create_table("test.t", rows.schema, location=f"{warehouse}/test/t", properties=properties)
    table.append(rows)
    return table


def as_first_version(table: Table, properties: Mapping[str, str] | None = None) -> None:
    """Hands the table over to the Hadoop catalog."""
    metadata = json.loads(table.metadata.model_dump_json())
    for file in [table.metadata_location, *(entry["metadata-file"] for entry in metadata["metadata-log"])]:
        table.io.delete(file)
    metadata |= {"metadata-log": [], "properties": {**table.properties, **(properties or {})}}
    with table.io.new_output(f"{table.location()}/metadata/v1.metadata.json").create() as file:
        file.write(json.dumps(metadata).encode())
