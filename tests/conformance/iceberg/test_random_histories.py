"""Whatever Spark and Flink did to a table, Lakeside maintains it as Spark does. LAKESIDE_SEEDS names other seeds."""

import pytest

from harness.lakeside import run
from iceberg.random_history import FUTURE, RandomHistory
from iceberg.spark import figures
from iceberg.test_history import age, ours, plant, snapshots
from paimon.matrix import seeds


def damaged_files(spark):
    return run("verify", "--warehouse", spark.warehouse, "--files", "--output", "json", "test.t").rows


def orphans_in_spark(spark):
    age(spark, "t")
    return spark.column("CALL system.remove_orphan_files(table => 'test.t', dry_run => true)")


@pytest.mark.parametrize("seed", seeds(range(24), 0, 1, 2))
def test_java_reads_what_it_reads_from_a_twin_that_it_maintained(spark, flink, seed):
    history = RandomHistory(spark, flink, seed)
    history.run(steps=12)
    where, rows_before = history.filter(), len(spark.ids("t"))
    print(f"DELETE WHERE {where}")
    with spark.restored("t"):
        spark.sql(f"DELETE FROM t WHERE {where}")
        spark.sql(f"CALL system.expire_snapshots('test.t', TIMESTAMP '{FUTURE}')")
        expected, kept = history.rows_by_ref(), len(snapshots(spark, "t"))

    assert damaged_files(spark) == []
    deleted = figures(spark.delete("t", where, erase=seed % 2 == 1))["deleted_rows"]
    assert 0 < deleted == rows_before - len(expected["main"])

    # A write that Java gave up on can leave files of its own.
    orphans = orphans_in_spark(spark)
    assert ours(spark, "expire_snapshots", "t", f"older_than => '{FUTURE}'").rows
    assert (len(snapshots(spark, "t")), sorted(orphans_in_spark(spark))) == (kept, sorted(orphans))

    plant(spark.path("t") / "data" / "lost.parquet")
    assert ours(spark, "remove_orphan_files", "t").json["deleted_files"] == len(orphans) + 1
    assert (history.rows_by_ref(), orphans_in_spark(spark)) == (expected, [])
    assert damaged_files(spark) == []
    spark.sql("DELETE FROM t WHERE id % 2 = 0")
    assert spark.ids("t") == sorted(int(row[0]) for row in expected["main"] if int(row[0]) % 2)
