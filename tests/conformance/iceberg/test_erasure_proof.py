"""After the documented steps, either no file holds an erased row or the dry run names what does."""

import shutil
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.lakeside import call
from iceberg.spark import details, figures

ADA = "ada@example.com"
WHERE = f"email = '{ADA}'"
LATER = "older_than => TIMESTAMP '2999-01-01'"


def people(spark, properties={}):  # noqa: B006
    spark.create("t", "id INT, email STRING", properties=properties)
    spark.sql(f"INSERT INTO t VALUES (1, '{ADA}'), (2, 'b'), (3, 'c')")
    return Path(spark.column("SELECT file_path FROM test.t.files")[0])


def expire(spark):
    spark.sql(f"CALL system.expire_snapshots(table => 'test.t', {LATER})")


def proof(spark):
    reply = spark.delete("t", WHERE, "--dry-run", erase=True).json
    return {(detail["name"], detail["value"]) for detail in reply["details"] if detail["name"].startswith("held_by")}


def files_holding(spark):
    return [file for file in spark.files("t") if file.suffix == ".parquet" and ADA in str(pq.read_table(file))]


@pytest.mark.parametrize(
    "name",
    [
        "failed.parquet",
        *(pytest.param(n, marks=pytest.mark.full) for n in ("killed.parquet#1", "_temporary/0/000000_0")),
    ],
)
def test_the_proof_names_a_fresh_orphan(spark, name):
    original = people(spark)
    orphan = original.parent / name
    orphan.parent.mkdir(parents=True, exist_ok=True)
    orphan.write_bytes(original.read_bytes()[: -100 if "killed" in name else None])
    assert details(spark.delete("t", WHERE, erase=True), "held_by_file") == [str(orphan)]
    expire(spark)
    assert call(spark.warehouse, "CALL sys.remove_orphan_files(`table` => 'test.t')").json["deleted_files"] == 0
    assert proof(spark) == {("held_by_file", str(orphan))}

    orphan.unlink()
    shutil.copy(spark.column("SELECT file_path FROM test.t.files")[0], original.parent / "harmless.parquet")
    (original.parent / "notes.txt").write_text("no rows")
    assert (proof(spark), files_holding(spark), spark.ids("t")) == (set(), [], [2, 3])


@pytest.mark.full
def test_the_proof_searches_a_data_path_outside_the_table(spark, tmp_path):
    orphan = shutil.copy(people(spark, {"write.data.path": str(tmp_path)}), tmp_path / "failed.parquet")
    spark.delete("t", WHERE, erase=True)
    expire(spark)
    assert proof(spark) == {("held_by_file", str(orphan))}


def manifests_holding(spark):
    def bounds(file):
        with file.open("rb") as stream:
            return str(list(fastavro.reader(stream)))

    return [file for file in spark.files("t") if file.suffix == ".avro" and ADA in bounds(file)]


def test_bounds_that_outlive_a_plain_delete_are_named_and_erased(spark):
    people(spark)
    [manifest] = manifests_holding(spark)
    orphan = shutil.copy(manifest, manifest.with_name("failed-m0.avro"))
    spark.sql(f"DELETE FROM t WHERE {WHERE}")
    expire(spark)
    [head] = spark.column("SELECT snapshot_id FROM test.t.snapshots")
    assert (files_holding(spark), len(manifests_holding(spark))) == ([], 2)
    assert proof(spark) == {("held_by_snapshot", head), ("held_by_file", str(orphan))}
    for where in ("email = 'b0'", "id = 9"):
        other = spark.delete("t", where, erase=True)
        assert (figures(other)["snapshot_id"], other.json["warnings"]) == (None, [])

    assert figures(spark.delete("t", WHERE, erase=True))["snapshot_id"] is not None
    expire(spark)
    orphan.unlink()
    assert (proof(spark), manifests_holding(spark), spark.ids("t")) == (set(), [], [2, 3])


def delete_with_rows(spark, rows):
    """Commits a position delete file that keeps each row, given as its file, its position and its values."""

    def field(name, kind, number):
        return pa.field(name, kind, nullable=name in ("id", "email"), metadata={"PARQUET:field_id": str(number)})

    row = pa.struct([field("id", pa.int32(), 1), field("email", pa.string(), 2)])
    fields = [("file_path", pa.string(), 2147483546), ("pos", pa.int64(), 2147483545), ("row", row, 2147483544)]
    path = spark.path("t") / "data" / f"{len(spark.files('t'))}-deletes.parquet"
    columns = [list(column) for column in zip(*sorted(rows), strict=True)]
    pq.write_table(pa.table(columns, schema=pa.schema(field(*each) for each in fields)), path)
    spark.jvm.ask("add_file", location=spark.path("t"), path=path, rows=len(rows), deletes=True)
    return path


@pytest.mark.parametrize("data_file_is_gone", [pytest.param(False, marks=pytest.mark.full), True])
def test_a_row_that_a_position_delete_file_keeps_is_erased(spark, data_file_is_gone):
    first = str(people(spark))
    spark.sql("INSERT INTO t VALUES (4, 'd'), (5, 'e'), (6, 'f')")
    [second] = set(spark.column("SELECT file_path FROM test.t.files")) - {first}
    holding = delete_with_rows(spark, [(first, 0, (1, ADA)), (second, 0, (4, "d"))])
    harmless = delete_with_rows(spark, [(second, 1, (5, "e"))])
    assert spark.ids("t") == [2, 3, 6]
    if data_file_is_gone:
        assert figures(spark.delete("t", "id = 2"))["rewritten_files"] == 1
        expire(spark)
        assert files_holding(spark) == [holding]
        assert [name for name, _ in proof(spark)] == ["held_by_snapshot"]

    assert details(spark.delete("t", WHERE, erase=True), "position_delete_files_dropped") == ["1"]
    assert spark.column("SELECT file_path FROM test.t.delete_files") == [f"file:{harmless}"]
    expire(spark)
    assert (proof(spark), files_holding(spark)) == (set(), [])
    assert spark.ids("t") == ([3, 6] if data_file_is_gone else [2, 3, 6])
