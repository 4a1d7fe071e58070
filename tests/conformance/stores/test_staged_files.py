"""A process that dies in the middle of a write to a disk. A limit on the size of files kills it exactly there."""

import random
import signal
import subprocess

import pyarrow as pa
import pytest
from pyiceberg.table import StaticTable

from harness import lakeside
from harness.process import environment
from iceberg.spark import delete_call
from paimon.disk import age
from stores.lakes import EXPIRE, as_first_version, iceberg_table, paimon_on_disk
from warehouse.site import records


def files(folder):
    return {file for file in folder.rglob("*") if file.is_file()}


def die_writing(warehouse, statement, *flags, after_kib):
    """The files that the call leaves. Like SIGKILL, the signal lets no code run."""
    before = files(warehouse)
    command = [lakeside.binary(), "call", "--warehouse", warehouse, *flags, statement]
    limited = ["bash", "-c", f'ulimit -c 0 -f {after_kib} && exec "$@"', "bash", *command]
    ended = subprocess.run(limited, env=environment(), capture_output=True, check=False)
    assert ended.returncode == -signal.SIGXFSZ, ended.stderr
    return files(warehouse) - before


def assert_taken_only_past_the_cutoff(warehouse, table, left):
    everything, size = files(warehouse), sum(file.stat().st_size for file in left)
    listed = records(lakeside.run("list", "storage", table, "--warehouse", warehouse, "--output", "json"))
    assert [(row["files"], row["bytes"]) for row in listed if row["kept_by"] == "orphans"] == [(len(left), size)]
    remove = f"CALL sys.remove_orphan_files('{table}')"
    assert lakeside.call(warehouse, remove).json["deleted_files"] == 0
    age(warehouse, days=4)
    assert lakeside.call(warehouse, remove).json["deleted_files"] == len(left)
    assert files(warehouse) == everything - left


def test_a_rewrite_that_dies_in_its_upload_leaves_no_rows_behind(tmp_path):
    chance = random.Random(1)
    rows = pa.table({"id": range(240), "blob": [chance.randbytes(1 << 16) for _ in range(240)]})
    table = iceberg_table(str(tmp_path), rows, {})
    as_first_version(table)
    # Parts are written in any order, so the limit lies inside the last one.
    (left,) = die_writing(tmp_path, delete_call("t", "id = 7"), after_kib=12 << 10)
    assert (left.suffix, left.stat().st_size) == (".parquet#1", 12 << 20)
    assert_taken_only_past_the_cutoff(tmp_path, "test.t", {left})
    assert StaticTable.from_metadata(f"{table.location()}/metadata/v1.metadata.json").scan().to_arrow().num_rows == 240


@pytest.mark.parametrize(("flags", "kind"), [([], "expiring"), (["--request-id", "once"], "requests")])
def test_a_staged_record_of_an_iceberg_table_is_an_orphan(tmp_path, flags, kind):
    table = iceberg_table(str(tmp_path), pa.table({"id": [1]}), {})
    table.append(pa.table({"id": [2]}))
    as_first_version(table)
    first = table.snapshots()[0].snapshot_id
    call = f"rollback_to('test.t', {first})" if flags else "expire_snapshots('test.t', retain_max => 1)"
    (left,) = die_writing(tmp_path, f"CALL sys.{call}", *flags, after_kib=0)
    assert left.parent == tmp_path / "test/t/_lakeside" / kind
    assert_taken_only_past_the_cutoff(tmp_path, "test.t", {left})


def test_a_hidden_directory_stays_although_it_is_named_like_a_staged_file(tmp_path):
    as_first_version(iceberg_table(str(tmp_path), pa.table({"id": [1]}), {}))
    name = ".job.0b0e3c0e-6a55-4a0b-9a43-0d7f0a5c1e11.tmp"
    staged, hidden = tmp_path / "test/t/data" / name, tmp_path / "test/t" / name / "part.parquet"
    hidden.parent.mkdir()
    for file in (staged, hidden):
        file.write_text("half")
    age(tmp_path, days=4)
    assert lakeside.call(tmp_path, "CALL sys.remove_orphan_files('test.t')").json["deleted_files"] == 1
    assert hidden.exists()


def test_staged_files_of_a_paimon_table_are_orphans_and_finished_records_are_not(tmp_path):
    table = paimon_on_disk(tmp_path)
    create_tag = "CALL sys.create_tag('default.orders', 'kept', 12)"
    assert lakeside.call(tmp_path, create_tag, "--request-id", "once").json
    assert files(table / "_lakeside/requests")
    (record,) = die_writing(tmp_path, EXPIRE, after_kib=0)
    assert record.parent == table / "_lakeside/pending"
    # These are written after a record, so the limit cannot reach them.
    others = {table / directory / record.name for directory in ("tag", "consumer", "metadata", "_lakeside/undo")}
    others.add(next(table.rglob("bucket-*")) / "data-1.parquet#1")
    for file in others:
        file.parent.mkdir(exist_ok=True)
        file.write_text("half")
    assert_taken_only_past_the_cutoff(tmp_path, "default.orders", {record, *others})
