"""Metadata that Java opens: upgraded, with dropped and retyped columns, and in the forms of early and other writers."""

import json
import shutil

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.lakeside import call, run
from iceberg.formats import records
from iceberg.spark import details, figures
from iceberg.test_history import FUTURE, age, metadata, ours, snapshots
from iceberg.twin import damaged_files, maintain_beside_twin

ROWS = "SELECT id, concat('2024-01-0', id % 2 + 1) AS p, id AS n FROM range({}, {})"
DROPS = ("ALTER TABLE t DROP PARTITION FIELD p", f"INSERT INTO t {ROWS.format(8, 12)}", "ALTER TABLE t DROP COLUMN p")
CLEAN = f"CALL system.expire_snapshots('test.t', TIMESTAMP '{FUTURE}', clean_expired_metadata => true)"
REPLACE = "CREATE OR REPLACE TABLE t USING iceberg PARTITIONED BY (p) AS SELECT id, {} FROM range(8)"
HISTORIES = {
    "upgraded": (1, "ALTER TABLE t SET TBLPROPERTIES ('format-version'='3')"),
    "dropped_source": (1, *DROPS),
    "cleaned_source": (2, *DROPS, "INSERT INTO t VALUES (20, 20)", CLEAN),
    "unknown": (3, REPLACE.format("'a' AS p, NULL AS note")),
    "dropped_unknown": (3, REPLACE.format("'a' AS p, NULL AS note"), "ALTER TABLE t DROP COLUMN note"),
    "retyped_source": (2, REPLACE.format("date_add(DATE '2024-01-01', int(id % 2)) AS p")),
}


def two_commits(spark, version):
    spark.create("t", "id BIGINT, p STRING, n BIGINT", "p", {"format-version": str(version)})
    for start in (0, 4):
        spark.sql(f"INSERT INTO t {ROWS.format(start, start + 4)}")


def edit(spark, change):
    file, document = spark.metadata_file("t"), metadata(spark, "t")
    change(document)
    file.write_text(json.dumps(document))
    file.with_name(f".{file.name}.crc").unlink(missing_ok=True)


@pytest.mark.parametrize("name", HISTORIES)
def test_what_sparks_statements_leave_is_maintained(spark, name):
    version, *statements = HISTORIES[name]
    two_commits(spark, version)
    for statement in statements:
        spark.sql(statement)
    maintain_beside_twin(spark, "id IN (1, 6)", lambda: spark.rows("t"), erase=True)


def without_operations(document):
    del document["snapshots"][0]["summary"]
    del document["snapshots"][1]["summary"]["operation"]


def as_the_first_writers(document):
    for key in (
        "table-uuid",
        "schemas",
        "current-schema-id",
        "partition-specs",
        "default-spec-id",
        "last-partition-id",
    ):
        del document[key]
    for key in ("sort-orders", "default-sort-order-id", "refs", "statistics", "partition-statistics", "snapshot-log"):
        del document[key]
    del document["partition-spec"][0]["field-id"]


def without_manifest_lists(document):
    for snapshot in document["snapshots"]:
        with open(snapshot.pop("manifest-list"), "rb") as listed:  # noqa: PTH123
            snapshot["manifests"] = [entry["manifest_path"] for entry in fastavro.reader(listed)]


def with_an_unknown_transform(document):
    field = {"name": "z", "transform": "zorder[3]", "source-id": 3, "field-id": 1001}
    document["partition-specs"].append({"spec-id": 1, "fields": [field]})
    document["last-partition-id"] = 1001


@pytest.mark.parametrize(
    ("version", "change"),
    [(1, without_operations), (1, as_the_first_writers), (1, without_manifest_lists), (2, with_an_unknown_transform)],
)
def test_the_forms_of_other_writers_are_maintained(spark, version, change):
    two_commits(spark, version)
    edit(spark, change)
    # Spark cannot read a table that has no UUID or an unknown transform, and Iceberg's own reader can.
    expected = [row for row in records(spark) if row[0] not in ("1", "6")]
    assert damaged_files(spark) == []
    assert figures(spark.delete("t", "id IN (1, 6)"))["deleted_rows"] == 2
    assert ours(spark, "expire_snapshots", "t", f"older_than => '{FUTURE}'").json["deleted_files"] > 0
    assert (records(spark), len(snapshots(spark, "t")), damaged_files(spark)) == (expected, 1, [])


def test_a_type_from_the_future_is_kept_and_stops_only_what_needs_its_values(spark):
    two_commits(spark, 3)

    def retype(document, kind):
        document["schemas"][0]["fields"][2].update({"type": kind, "vendor": [1.5, None]})
        document["vendor"] = {"big": 2**63 - 1}

    edit(spark, lambda document: retype(document, "tensor(3)"))
    before, files = metadata(spark, "t"), spark.files("t")
    for where in ("id = 1", "n IS NULL"):
        assert "the column n has the type tensor(3)" in spark.delete("t", where).error
    assert spark.files("t") == files

    assert ours(spark, "create_tag", "t", "tag => 'old'").rows
    assert figures(spark.delete("t", "p = '2024-01-01'"))["dropped_files"] == 2
    assert ours(spark, "expire_snapshots", "t", f"older_than => '{FUTURE}'").json["deleted_files"] == 1
    assert (ours(spark, "remove_orphan_files", "t").json["deleted_files"], damaged_files(spark)) == (0, [])
    assert [metadata(spark, "t")[key] for key in ("schemas", "vendor")] == [before["schemas"], before["vendor"]]
    edit(spark, lambda document: retype(document, "long"))
    assert spark.ids("t") == [1, 3, 5, 7]


def test_a_snapshot_from_before_a_retyped_column_counts_as_holding_erased_rows(spark):
    two_commits(spark, 2)
    old = snapshots(spark, "t")
    spark.sql(HISTORIES["retyped_source"][1])
    held = details(spark.delete("t", "p = DATE '2024-01-01'", erase=True), "held_by_snapshot")
    assert {str(snapshot) for snapshot in old} <= set(held)


def test_a_table_inside_stops_orphan_removal_whatever_form_its_metadata_has(spark):
    two_commits(spark, 2)
    inner = {**metadata(spark, "t"), "table-uuid": "another", "metadata-log": None}
    file = spark.path("t") / "inner" / "metadata" / "v1.metadata.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(inner))
    age(spark, "t")
    assert "SHARED_LOCATION" in ours(spark, "remove_orphan_files", "t").error


def test_a_file_without_ids_a_mapping_without_names_and_a_tiny_default_are_read(spark, tmp_path):
    spark.create("t", "id BIGINT, s STRING", properties={"format-version": "3"})
    pq.write_table(pa.table({"a": [1, 2, 3], "b": ["x", "y", "z"]}), tmp_path / "bare.parquet")
    spark.jvm.ask("add_file", location=spark.path("t"), path=tmp_path / "bare.parquet", rows=3, deletes=False)
    assert spark.compare("t", "s = 'x'")["deleted_rows"] == 1
    spark.set_properties("t", {"schema.name-mapping.default": '[{"field-id": 1, "names": ["id"]}, {"field-id": 2}]'})
    tiny = {"id": 3, "name": "d", "required": False, "type": "decimal(20, 10)", "initial-default": "-1.5E-9"}
    edit(spark, lambda now: (now["schemas"][0]["fields"].append(tiny), now.update({"last-column-id": 3})))
    assert spark.compare("t", "id = 2")["rewritten_files"] == 1


def test_nested_namespaces_are_found_by_calls_listings_and_maintain(spark, request):
    request.addfinalizer(lambda: [shutil.rmtree(spark.warehouse / top, ignore_errors=True) for top in ("a", "a.b")])
    retention = "TBLPROPERTIES ('history.expire.max-snapshot-age-ms'='1')"
    for table in ("a.t", "a.b.t", "a.b.c.t"):
        spark.sql(f"CREATE TABLE {table} USING iceberg {retention} AS SELECT id FROM range(3)")
    spark.sql("CREATE NAMESPACE a.empty")

    def delete(table, number):
        return call(spark.warehouse, f"CALL sys.delete_from_dataset('{table}', 'id = {number}')")

    for number, table in enumerate(("`a.b.c`.t", "a.b.c.t")):
        assert figures(delete(table, number))["deleted_rows"] == 1
    assert [spark.ids(table) for table in ("a.t", "a.b.t", "a.b.c.t")] == [[0, 1, 2], [0, 1, 2], [2]]

    target = ("--warehouse", spark.warehouse, "--output", "json")
    listed = run("list", *target, "tables").rows
    assert [row[:2] for row in listed if row[0].startswith("a")] == [["a", "t"], ["a.b", "t"], ["a.b.c", "t"]]
    assert run("maintain", *target, "`a.b*`.*").rows
    assert spark.column("SELECT count(*) FROM a.b.c.t.snapshots") == ["1"]
    assert call(spark.warehouse, "CALL sys.remove_orphan_files('`a.empty`.*')").json["deleted_files"] == 0

    spark.sql("CREATE TABLE `a.b`.t USING iceberg AS SELECT id FROM range(3)")
    assert "AMBIGUOUS_TABLE" in delete("`a.b`.t", 0).error
