"""Table properties that Java takes, bends or ignores."""

import pyarrow.parquet as pq
import pytest

from harness.jvm import JavaError
from iceberg.test_history import FUTURE, ours
from iceberg.test_tables import numbers

METRICS = "write.metadata.metrics"
LEVEL = "write.parquet.compression-level"


@pytest.mark.parametrize(
    ("properties", "warning"),
    [
        ({LEVEL: "-5"}, "zstd level -5"),
        ({"write.parquet.compression-codec": "GZIP", LEVEL: "BEST_SPEED"}, None),
        ({"write.parquet.compression-codec": "snappy", LEVEL: "fast"}, "has no levels"),
        ({f"{METRICS}.default": "truncate(0)"}, '"truncate(0)" is ignored'),
        ({f"{METRICS}.default": "counts", f"{METRICS}.column.s": "all"}, '"all" is ignored'),
        ({f"{METRICS}.max-inferred-column-defaults": "-1"}, "negative"),
        ({"write.parquet.bloom-filter-enabled.column.s": "yes"}, "counts as false"),
        ({"write.metadata.previous-versions-max": "-1", "write.metadata.delete-after-commit.enabled": "1"}, "as false"),
    ],
    ids=str,
)
def test_a_delete_goes_on_where_sparks_does(spark, properties, warning):
    numbers(spark, "t", properties, partitions="")
    bounds = "readable_metrics.s.lower_bound, readable_metrics.id.upper_bound, readable_metrics.s.value_count"
    with spark.restored("t"):
        spark.sql("DELETE FROM t WHERE id = 0")
        expected = spark.rows("t"), spark.rows("test.t.files", bounds)
    warnings = spark.delete("t", "id = 0").json["warnings"]
    assert (spark.rows("t"), spark.rows("test.t.files", bounds)) == expected
    assert [warning in text for text in warnings] == ([True] if warning else [])
    assert (spark.path("t") / "metadata" / "v1.metadata.json").exists()


def test_a_column_without_statistics_gets_none(spark):
    numbers(spark, "t", {"write.parquet.stats-enabled.column.s": "false"}, partitions="")
    spark.compare("t", "id = 0")
    [path] = spark.column("SELECT file_path FROM test.t.files")
    assert [pq.read_metadata(path).row_group(0).column(n).is_stats_set for n in (0, 2)] == [True, False]
    assert spark.ids("t WHERE s = 'row 7'") == [7]


@pytest.mark.parametrize("value", ["yes", "true "])
def test_only_true_enables_gc(spark, value):
    numbers(spark, "t", {"gc.enabled": value})
    spark.delete("t", "id < 12")
    with pytest.raises(JavaError, match="GC is disabled"):
        spark.sql(f"CALL system.expire_snapshots('test.t', TIMESTAMP '{FUTURE}')")
    assert "Java reads as false" in ours(spark, "expire_snapshots", "t", f"older_than => '{FUTURE}'").error


def test_a_negative_age_expires_nothing_and_matters_only_where_it_applies(spark):
    numbers(spark, "t", {"history.expire.max-snapshot-age-ms": "-1", "history.expire.min-snapshots-to-keep": "-1"})
    spark.delete("t", "id < 12")
    assert "is negative" in ours(spark, "expire_snapshots", "t").error
    assert ours(spark, "expire_snapshots", "t", f"older_than => '{FUTURE}'").rows == [["1"]]
    assert spark.ids("t") == list(range(12, 30))
