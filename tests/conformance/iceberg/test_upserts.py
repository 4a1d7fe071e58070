"""Tables that Flink wrote in upsert mode, whose equality deletes hide older versions of rows; and erasing from them."""

import pyarrow.parquet as pq
import pytest

from iceberg.spark import MERGE_ON_READ, details, figures

ADA = "ada@example.com"


@pytest.fixture(scope="module", autouse=True)
def _upserted(spark, flink):
    flink.sql(
        "CREATE TABLE c.test.upserts (email STRING, p INT, id INT, plan STRING,"
        " PRIMARY KEY (email, p) NOT ENFORCED)"
        " PARTITIONED BY (p) WITH ('format-version'='2', 'write.upsert.enabled'='true')"
    )
    for rows in (
        f"('{ADA}', 0, 1, 'free'), ('b', 0, 2, 'free'), ('c', 0, 3, 'free'), ('b', 1, 4, 'free')",
        "('d', 1, 5, 'pro'), ('e', 0, 6, 'free'), ('f', 0, 7, 'free')",
        f"('{ADA}', 0, 8, 'trial'), ('{ADA}', 0, 9, 'pro'), ('b', 0, 10, 'pro'), ('e', 0, 11, 'pro')",
    ):
        flink.sql(f"INSERT INTO c.test.upserts VALUES {rows}")
    assert spark.ids("upserts") == [3, 4, 5, 7, 9, 10, 11]


@pytest.fixture(autouse=True)
def _restored(spark, _upserted):
    with spark.restored("upserts"):
        yield


def files_holding(spark, table, value):
    parquet = (file for file in spark.files(table) if file.suffix == ".parquet")
    return [file for file in parquet if value in str(pq.ParquetFile(file).read().to_pydict())]


def expire(spark, table):
    spark.sql(f"CALL system.expire_snapshots(table => 'test.{table}', older_than => TIMESTAMP '2999-01-01')")


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_older_versions_neither_match_nor_come_back(spark, mode):
    spark.sql(f"ALTER TABLE upserts SET TBLPROPERTIES ('write.delete.mode'='{mode}')")
    result = spark.compare("upserts", "plan = 'free' AND id <> 7 OR id = 10")
    assert (result["deleted_rows"], result["rows_before"]) == (3, None)
    assert spark.compare("upserts", "p = 0")["deleted_rows"] == 3


def test_an_input_shows_only_its_current_rows(spark):
    spark.create("t", "id INT")
    spark.sql("INSERT INTO t SELECT id FROM range(12)")
    spark.compare("t", "id IN (SELECT id FROM upserts)", inputs="upserts=test.upserts")
    assert spark.ids("t") == [0, 1, 2, 6, 8]


def test_after_an_erase_and_an_expiry_no_file_holds_the_value(spark):
    spark.sql("ALTER TABLE upserts CREATE TAG kept")
    snapshots = spark.column("SELECT snapshot_id FROM test.upserts.snapshots ORDER BY committed_at")
    erased = spark.delete("upserts", f"email = '{ADA}'", erase=True)
    assert (figures(erased)["deleted_rows"], details(erased, "hidden_rows_erased")) == (1, ["2"])
    assert (details(erased, "held_by_snapshot"), details(erased, "held_by_tag")) == (snapshots, ["kept"])
    assert spark.ids("upserts") == [3, 4, 5, 7, 10, 11]

    spark.sql("ALTER TABLE upserts DROP TAG kept")
    assert files_holding(spark, "upserts", ADA)
    expire(spark, "upserts")
    assert files_holding(spark, "upserts", ADA) == []
    assert spark.ids("upserts") == [3, 4, 5, 7, 10, 11]
    assert details(spark.delete("upserts", f"email = '{ADA}'", "--dry-run", erase=True), "held_by_snapshot") == []


def test_erasing_only_an_older_version_keeps_the_current_row(spark):
    assert figures(spark.delete("upserts", "id = 2", erase=True))["deleted_rows"] == 0
    assert spark.ids("upserts") == [3, 4, 5, 7, 9, 10, 11]


@pytest.mark.parametrize("version", ["2", "3"])
def test_erasing_reaches_a_row_that_a_merge_on_read_delete_left_in_its_file(spark, version):
    spark.create("t", "id INT, email STRING", properties={**MERGE_ON_READ, "format-version": version})
    spark.sql(f"INSERT INTO t VALUES (1, '{ADA}'), (2, 'b'), (3, 'c')")
    spark.sql("DELETE FROM t WHERE id IN (1, 2)")
    spark.sql("ALTER TABLE t CREATE BRANCH other")
    assert details(spark.delete("t", f"email = '{ADA}'", erase=True), "held_by_branch") == ["other"]
    assert details(spark.delete("t$branch_other", f"email = '{ADA}'", erase=True), "held_by_branch") == []
    expire(spark, "t")
    assert (files_holding(spark, "t", ADA), spark.ids("t"), spark.ids("test.t.branch_other")) == ([], [3], [3])
