"""Adds files to an Iceberg table through PyIceberg, in shapes that its own writer does not make."""

import io
import uuid
from collections.abc import Iterable
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.typedef import Record


def write(table: Table, rows: pa.Table, partition: int | None = None, keys: list[int] | None = None) -> DataFile:
    """One row group of the table's first columns. With the ids of `keys` it is an equality delete file."""
    file = table.io.new_output(f"{table.location()}/data/{uuid.uuid4()}.parquet")
    fields = [field.with_metadata({"PARQUET:field_id": str(n)}) for n, field in enumerate(rows.schema, 1)]
    rows = pa.table(rows.columns, schema=pa.schema(fields))
    with file.create() as out:
        pq.write_table(rows, out, len(rows), use_dictionary=False, compression="zstd", write_batch_size=8)
    written = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES if keys else DataFileContent.DATA,
        file_path=file.location,
        file_format=FileFormat.PARQUET,
        partition=Record() if partition is None else Record(partition),
        record_count=len(rows),
        file_size_in_bytes=len(file),
        equality_ids=keys,
    )
    written.spec_id = table.spec().spec_id
    return written


def append(table: Table, files: Iterable[DataFile]) -> None:
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as appending:
        for file in files:
            appending.append_data_file(file)


def append_deletes(table: Table, files: Iterable[DataFile]) -> None:
    """PyIceberg lists every manifest as one of data, so the list is corrected afterwards."""
    append(table, files)
    head = max(table.snapshots(), key=lambda snapshot: snapshot.sequence_number or 0)
    with table.io.new_input(head.manifest_list).open() as file:
        reader = fastavro.reader(io.BytesIO(file.read()))
    manifests: list[Any] = list(reader)
    for manifest in manifests:
        manifest["content"] |= manifest["added_snapshot_id"] == head.snapshot_id
    corrected = io.BytesIO()
    fastavro.writer(corrected, reader.writer_schema, manifests)
    with table.io.new_output(head.manifest_list).create(overwrite=True) as out:
        out.write(corrected.getvalue())
