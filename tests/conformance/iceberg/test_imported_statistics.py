"""An import can record statistics that its files do not have. They must neither drop rows nor hide them."""

from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import DayTransform

from harness.lakeside import run
from iceberg.spark import delete_call, details, figures

IN_2024 = [datetime(2024, 1, 1), datetime(2024, 6, 1)]


def imported(spark, folder, kind, values, **options):
    """The table `t`, whose one file has ids from 1 and the values as `c`."""
    ids = pa.array(range(1, len(values) + 1), pa.int32())
    pq.write_table(pa.table({"id": ids, "c": values}), folder / "part.parquet", **options)
    spark.create("t", f"id INT, c {kind}")
    spark.sql(f"CALL system.add_files(table => 'test.t', source_table => '`parquet`.`{folder}`')")


@pytest.fixture
def _milliseconds(spark, tmp_path):
    # From a dictionary, Spark reads even the rows as 1970.
    imported(spark, tmp_path, "TIMESTAMP", pa.array(IN_2024, pa.timestamp("ms", "UTC")), use_dictionary=False)
    spark.sql("INSERT INTO t VALUES (3, TIMESTAMP '2019-01-01'), (4, TIMESTAMP '2024-01-01')")


@pytest.mark.usefixtures("_milliseconds")
def test_millisecond_bounds_drop_no_file(spark):
    assert spark.compare("t", "c < '2020-01-01'")["deleted_rows"] == 1
    assert spark.ids("t") == [1, 2, 4]


@pytest.mark.usefixtures("_milliseconds")
def test_millisecond_bounds_hide_no_row_although_spark_misses_it(spark):
    assert spark.ids("t WHERE c > '2024-03-01'") == []
    spark.create("keys", "c TIMESTAMP")
    spark.sql("INSERT INTO keys VALUES (TIMESTAMP '2024-06-01')")
    for where in ("c > '2024-03-01'", "c IN (SELECT c FROM keys)"):
        for erase in (False, True):
            with spark.restored("t"):
                spark.delete("t", where, inputs="keys=test.keys", erase=erase)
                assert spark.ids("t") == [1, 3, 4], (where, erase)


@pytest.mark.full
@pytest.mark.usefixtures("_milliseconds")
def test_the_proof_finds_the_row_in_old_snapshots(spark):
    holding = spark.column("SELECT snapshot_id FROM test.t.snapshots ORDER BY committed_at")
    spark.sql("DELETE FROM t WHERE id = 2")
    assert details(spark.delete("t", "c = '2024-06-01'", "--dry-run", erase=True), "held_by_snapshot") == holding


@pytest.mark.full
@pytest.mark.usefixtures("_milliseconds")
def test_a_footer_that_agrees_spares_the_rows_from_being_read(spark):
    for where, dropped in (("id <= 2", 1), ("id > 9", 0)):
        preview = spark.delete("t", where, "--dry-run")
        assert (figures(preview)["dropped_files"], details(preview, "files_searched")) == (dropped, ["0"])


@pytest.mark.full
def test_int96_timestamps_are_read(spark, tmp_path):
    imported(spark, tmp_path, "TIMESTAMP", pa.array([*IN_2024, None]), use_deprecated_int96_timestamps=True)
    assert spark.compare("t", "c < '2024-03-01'")["deleted_rows"] == 1


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "values", "where"),
    [
        ("TIMESTAMP", pa.array(IN_2024, pa.timestamp("ns", "UTC")), "c > '2030-01-01'"),
        ("DECIMAL(9,2)", pa.array([Decimal("1.5"), Decimal("2.5")], pa.decimal128(9, 4)), "c > 100"),
        ("DOUBLE", pa.array([1, 2], pa.int64()), "c < 0.5 AND c IS NOT NULL"),
    ],
    ids=["nanoseconds", "another scale", "another type"],
)
def test_bounds_of_another_type_drop_no_file(spark, tmp_path, kind, values, where):
    imported(spark, tmp_path, kind, values)
    outcome = spark.delete("t", where)
    if kind == "TIMESTAMP":
        assert figures(outcome)["deleted_rows"] == 0
    else:
        assert "cannot be read as" in outcome.error
    assert spark.ids("t") == [1, 2]


@pytest.mark.full
def test_a_row_group_without_bounds_counts(spark, tmp_path):
    """pyarrow records none for a long value, and the import takes the other row group's for the file's."""
    imported(spark, tmp_path, "STRING", ["a", "z" * 5000], row_group_size=1)
    for where, left in (("c = 'a'", [2]), ("c > 'y'", [1])):
        with spark.restored("t"):
            spark.delete("t", where)
            assert spark.ids("t") == left


@pytest.mark.full
def test_nans_lie_outside_the_bounds(spark, tmp_path):
    imported(spark, tmp_path, "DOUBLE", [1.0, float("nan"), None])
    spark.delete("t", "c < 5 OR c IS NULL")
    assert spark.ids("t") == [2]


def test_nulls_in_a_partition_that_pyiceberg_inferred_are_neither_dropped_nor_hidden(tmp_path):
    rows = pa.table({"id": [1, 2], "at": [IN_2024[0], None], "n": pa.array([1, 4_000_000_000], pa.uint32())})
    pq.write_table(rows, tmp_path / "part.parquet")
    uri = f"sqlite:///{tmp_path}/catalog.db"
    catalog = SqlCatalog("lake", uri=uri, warehouse=f"file://{tmp_path}")
    catalog.create_namespace("test")
    config = tmp_path / "lakeside.toml"
    config.write_text(f'[catalogs.lake]\nmetastore = "sql"\nuri = "{uri}"\n')
    cases = (("at < '2025-01-01'", False, [2]), ("at IS NULL", True, [1]), ("n > 3000000000", False, [1]))
    for number, (where, erase, left) in enumerate(cases):
        table = catalog.create_table(f"test.t{number}", rows.schema.set(2, pa.field("n", pa.int64())))
        with table.update_spec() as spec:
            spec.add_field("at", DayTransform())
        table.add_files([f"file://{tmp_path}/part.parquet"])
        outcome = run("call", "--config", config, "--output", "json", delete_call(f"t{number}", where, erase=erase))
        assert figures(outcome)["deleted_rows"] == 1, where
        assert table.refresh().scan().to_arrow()["id"].to_pylist() == left, where
