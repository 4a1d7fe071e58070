"""A round of upkeep on the table `t`, beside a twin on which Spark does the same."""

from collections.abc import Callable

from harness.lakeside import run
from iceberg.history import FUTURE, age, ours, plant, snapshots
from iceberg.spark import Spark, figures


def damaged_files(spark: Spark) -> object:
    return run("verify", "--warehouse", spark.warehouse, "--files", "--output", "json", "test.t").rows


def orphans_in_spark(spark: Spark) -> list[str]:
    age(spark, "t")
    return sorted(map(str, spark.column("CALL system.remove_orphan_files(table => 'test.t', dry_run => true)")))


def maintain_beside_twin(spark: Spark, where: str, read: Callable[[], object], erase: bool = False) -> None:
    """Verifies, deletes, expires and removes orphans. `read` must then give what it gives on the twin."""
    rows_before = len(spark.ids("t"))
    with spark.restored("t"):
        spark.sql(f"DELETE FROM t WHERE {where}")
        spark.sql(f"CALL system.expire_snapshots('test.t', TIMESTAMP '{FUTURE}')")
        expected, ids, kept = read(), spark.ids("t"), len(snapshots(spark, "t"))

    assert damaged_files(spark) == []
    assert 0 < figures(spark.delete("t", where, erase=erase))["deleted_rows"] == rows_before - len(ids)

    # A write that Java gave up on can leave files of its own. The expiry must add none.
    orphans = orphans_in_spark(spark)
    assert ours(spark, "expire_snapshots", "t", f"older_than => '{FUTURE}'").rows
    assert (len(snapshots(spark, "t")), orphans_in_spark(spark)) == (kept, orphans)

    plant(spark.path("t") / "data" / "lost.parquet")
    assert ours(spark, "remove_orphan_files", "t").json["deleted_files"] == len(orphans) + 1
    assert (read(), orphans_in_spark(spark), damaged_files(spark)) == (expected, [], [])
    spark.sql("DELETE FROM t WHERE id % 2 = 0")
    assert spark.ids("t") == [number for number in ids if number % 2]
