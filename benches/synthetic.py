"""Iceberg tables that are made without an engine, for shapes that an engine would need hours to write."""

import json
import os
import random
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg import manifest as m
from pyiceberg.conversions import to_bytes
from pyiceberg.io.pyarrow import PyArrowFileIO, schema_to_pyarrow
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import IntegerType, LongType, NestedField, StringType
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

SCHEMA = Schema(NestedField(1, "id", LongType()), NestedField(2, "p", IntegerType()), NestedField(3, "v", StringType()))
SPEC = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "p"))
ENTRIES_PER_MANIFEST = 5000
Entry = Mapping[str, Any]


def _entry_schema() -> Any:
    entry = m.manifest_entry_schema_with_data_file(2, m.data_file_with_partition(SPEC.partition_type(SCHEMA), 2))
    text = json.dumps(AvroSchemaConversion().iceberg_to_avro(entry, schema_name="manifest_entry"))
    # PyIceberg declares equality ids as longs, which Java refuses.
    return json.loads(text.replace('"element-id": 136, "items": "long"', '"element-id": 136, "items": "int"'))


def _by_field(figures: Mapping[int, object]) -> list[dict[str, object]]:
    return [{"key": key, "value": value} for key, value in figures.items()]


def numbers(start: int, count: int) -> pa.Array:
    return pc.add(pc.cumulative_sum(pa.repeat(pa.scalar(1, pa.int64()), count)), start - 1)


def rows(start: int, count: int, partition: int = 0, text: pa.Array | None = None) -> pa.Table:
    ids = numbers(start, count)
    scattered = pc.cast(pc.bit_wise_and(pc.multiply(ids, 0x9E3779B97F4A7C1), (1 << 48) - 1), pa.string())
    return pa.table({"id": ids, "p": pa.repeat(partition, count), "v": scattered if text is None else text})


class Synthetic:
    def __init__(self, warehouse: Path) -> None:
        self.warehouse, self.folder, self._io = warehouse, warehouse / "bench" / "t", PyArrowFileIO()
        for name in ("data", "metadata"):
            (self.folder / name).mkdir(parents=True)
        properties = {"write.parquet.compression-codec": "zstd"}
        metadata = new_table_metadata(SCHEMA, SPEC, UNSORTED_SORT_ORDER, str(self.folder), properties)
        self._publish(1, json.loads(metadata.model_dump_json()))

    def write(self, table: pa.Table, partition: int = 0, **options: int) -> Entry:
        """A data file or, if the table has only ids, an equality delete file."""
        schema, path = SCHEMA.select(*table.column_names), self._new("data", ".parquet")
        table = table.cast(schema_to_pyarrow(schema))
        pq.write_table(table, path, compression="zstd", use_dictionary=False, **options)
        footer, is_delete = pq.read_metadata(path), table.column_names == ["id"]
        numeric = [
            (f.field_id, f.name, f.field_type)
            for f in schema.fields
            if isinstance(f.field_type, IntegerType | LongType)
        ]
        lower, upper = (
            {field_id: to_bytes(kind, side(table[name]).as_py()) for field_id, name, kind in numeric}
            for side in (pc.min, pc.max)
        )
        return {
            "content": m.DataFileContent.EQUALITY_DELETES if is_delete else m.DataFileContent.DATA,
            "file_path": path,
            "file_format": "PARQUET",
            "partition": {"p": partition},
            "record_count": len(table),
            "file_size_in_bytes": Path(path).stat().st_size,
            "column_sizes": _by_field(dict.fromkeys(schema.field_ids, 100)),
            "value_counts": _by_field(dict.fromkeys(schema.field_ids, len(table))),
            "null_value_counts": _by_field(dict.fromkeys(schema.field_ids, 0)),
            "lower_bounds": _by_field(lower),
            "upper_bounds": _by_field(upper),
            "split_offsets": [footer.row_group(n).column(0).data_page_offset for n in range(footer.num_row_groups)],
            "equality_ids": [1] if is_delete else None,
            "sort_order_id": 0,
        }

    def link(self, entry: Entry) -> Entry:
        """The same file under another name."""
        path = self._new("data", ".parquet")
        os.link(entry["file_path"], path)
        return {**entry, "file_path": path}

    def append(self, entries: Sequence[Entry]) -> None:
        """Tries again after a lost race."""
        snapshot_id = random.getrandbits(62)
        new = [
            self._manifest(snapshot_id, group[start : start + ENTRIES_PER_MANIFEST])
            for group in ([e for e in entries if e["content"] == kind] for kind in m.DataFileContent)
            for start in range(0, len(group), ENTRIES_PER_MANIFEST)
        ]
        while not self._commit(snapshot_id, new):
            pass

    def load(self) -> tuple[int, Any]:
        version = max(int(file.name[1:].split(".")[0]) for file in (self.folder / "metadata").glob("v*.metadata.json"))
        return version, json.loads((self.folder / "metadata" / f"v{version}.metadata.json").read_text())

    def _new(self, folder: str, ending: str) -> str:
        return f"{self.folder}/{folder}/{uuid.uuid4()}{ending}"

    def _manifest(self, snapshot_id: int, entries: Sequence[Entry]) -> m.ManifestFile:
        """In blocks of Java's size. PyIceberg's own writer makes a block of each entry, and is ten times slower."""
        path, has_deletes = self._new("metadata", "-m0.avro"), entries[0]["content"] != m.DataFileContent.DATA
        header = {
            "schema": SCHEMA.model_dump_json(),
            "partition-spec": json.dumps([field.model_dump() for field in SPEC.fields]),
            "partition-spec-id": "0",
            "format-version": "2",
            "content": "deletes" if has_deletes else "data",
        }
        records = ({"status": 1, "snapshot_id": snapshot_id, "data_file": entry} for entry in entries)
        with Path(path).open("wb") as out:
            fastavro.writer(out, _entry_schema(), records, "deflate", sync_interval=64_000, metadata=header)
        partitions = [Record(entry["partition"]["p"]) for entry in entries]
        return m.ManifestFile.from_args(
            manifest_path=path,
            manifest_length=Path(path).stat().st_size,
            partition_spec_id=0,
            content=m.ManifestContent(has_deletes),
            sequence_number=m.UNASSIGNED_SEQ,
            min_sequence_number=m.UNASSIGNED_SEQ,
            added_snapshot_id=snapshot_id,
            added_files_count=len(entries),
            added_rows_count=sum(entry["record_count"] for entry in entries),
            partitions=m.construct_partition_summaries(SPEC, SCHEMA, partitions),
            existing_files_count=0,
            existing_rows_count=0,
            deleted_files_count=0,
            deleted_rows_count=0,
        )

    def _commit(self, snapshot_id: int, new: Iterable[m.ManifestFile]) -> bool:
        version, metadata = self.load()
        parent, sequence = metadata.get("current-snapshot-id"), metadata["last-sequence-number"] + 1
        lists = [snapshot["manifest-list"] for snapshot in metadata["snapshots"] if snapshot["snapshot-id"] == parent]
        old = [manifest for path in lists for manifest in m.read_manifest_list(self._io.new_input(path))]
        path, now = self._new("metadata", "-list.avro"), max(time.time_ns() // 10**6, metadata["last-updated-ms"])
        with m.write_manifest_list(2, self._io.new_output(path), snapshot_id, parent, sequence, "deflate") as writer:
            writer.add_manifests([*new, *old])
        stamp = {"snapshot-id": snapshot_id, "timestamp-ms": now}
        snapshot = {**stamp, "sequence-number": sequence, "manifest-list": path, "summary": {"operation": "append"}}
        metadata["snapshots"].append(snapshot | ({"parent-snapshot-id": parent} if lists else {}))
        metadata["snapshot-log"].append(stamp)
        metadata["refs"]["main"] = {"snapshot-id": snapshot_id, "type": "branch"}
        head = {"current-snapshot-id": snapshot_id, "last-sequence-number": sequence, "last-updated-ms": now}
        return self._publish(version + 1, metadata | head)

    def _publish(self, version: int, metadata: Mapping[str, object]) -> bool:
        staged = Path(self._new("metadata", ".tmp"))
        staged.write_text(json.dumps(metadata))
        try:
            os.link(staged, staged.with_name(f"v{version}.metadata.json"))
        except FileExistsError:
            return False
        finally:
            staged.unlink()
        staged.write_text(str(version))
        staged.rename(staged.with_name("version-hint.text"))
        return True
