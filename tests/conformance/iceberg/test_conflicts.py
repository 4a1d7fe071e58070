"""Spark commits after Lakeside has opened the table and before Lakeside commits."""

import pytest

from harness.faulty_proxy import FaultyProxy
from harness.lakeside import run
from iceberg.spark import MODES, delete_call, figures

COMPACT = "CALL system.rewrite_data_files(table => 'test.t', options => map('rewrite-all', 'true'))"
LEFT = [0, 2, 3, 4, 5, 6, 7]


@pytest.fixture(scope="module")
def race(spark, minio):
    """Inputs are opened after the target, so Spark commits while an unused input on S3 is being opened."""
    spark.create("gate", "id INT")
    minio.upload(spark.path("gate"), "iceberg-race/test/gate")

    def delete_around(statement, **more):
        pending = [statement]

        def commit_once(_request):
            if pending:
                spark.sql(pending.pop())

        with FaultyProxy(minio.port) as proxy:
            proxy.interfere = commit_once
            warehouses = ["--warehouse", spark.warehouse, "--warehouse", f"slow={minio.uri('iceberg-race')}"]
            text = delete_call("t", "id % 100 = 1 AND p = 0", inputs="gate=dataos://slow:test/gate")
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in more.items()]
            outcome = run(
                "call", *warehouses, "--output", "json", *flags, text, env=minio.aws_environment(proxy.endpoint)
            )
        assert not pending
        return outcome

    return delete_around


def create(spark, properties):
    spark.create("t", "id INT, p INT", "p", properties)
    spark.sql("INSERT INTO t SELECT id, id DIV 4 FROM range(8)")


def unreferenced(spark):
    known = spark.column("SELECT file_path FROM test.t.all_files UNION ALL SELECT path FROM test.t.all_manifests")
    ours = {file for file in spark.files("t") if file.suffix in (".parquet", ".puffin") or "-m" in file.stem[-4:]}
    return {file for file in ours if not file.name.startswith(".")} - {spark.path("t") / str(path) for path in known}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("statement", "left"),
    [(COMPACT, LEFT), ("DELETE FROM t WHERE id = 2", [0, *LEFT[2:]])],
    ids=["compaction", "delete"],
)
def test_a_change_to_our_file_is_neither_lost_nor_voids_the_delete(spark, race, mode, statement, left):
    create(spark, MODES[mode])
    assert figures(race(statement))["deleted_rows"] == 1
    assert spark.ids("t") == left
    assert unreferenced(spark) == set()


@pytest.mark.parametrize(("isolation", "escaped"), [("serializable", []), ("snapshot", [101])])
def test_new_matching_rows_follow_the_isolation_level(spark, race, isolation, escaped):
    create(spark, {"write.delete.isolation-level": isolation})
    assert figures(race("INSERT INTO t VALUES (101, 0)"))["deleted_rows"] == 2 - len(escaped)
    assert spark.ids("t") == [*LEFT, *escaped]


def test_an_append_elsewhere_needs_no_new_plan(spark, race):
    create(spark, {"format-version": "3"})
    [planned_on] = spark.column("SELECT snapshot_id FROM test.t.snapshots")
    assert str(race("INSERT INTO t VALUES (101, 9)").json["snapshot_id"]) == planned_on
    assert spark.ids("t") == [*LEFT, 101]
    assert len(set(spark.column("SELECT _row_id FROM t"))) == len(LEFT) + 1


def test_a_rollback_that_brings_rows_back_is_noticed(spark, race):
    create(spark, MODES["position_deletes"])
    spark.sql("INSERT INTO t VALUES (101, 0), (102, 0)")
    [earlier] = spark.column("SELECT snapshot_id FROM test.t.refs")
    spark.sql("DELETE FROM t WHERE id = 101")
    assert figures(race(f"CALL system.rollback_to_snapshot('test.t', {earlier})"))["deleted_rows"] == 2
    assert spark.ids("t") == [*LEFT, 102]


def test_a_call_that_is_tied_to_a_preview_does_not_plan_again(spark, race):
    create(spark, {})
    previewed = spark.delete("t", "id = 1", "--dry-run").json["snapshot_id"]
    assert "preview the call again" in race("INSERT INTO t VALUES (101, 9)", expected_snapshot_id=previewed).error
    assert spark.ids("t") == [*range(8), 101]
    assert unreferenced(spark) == set()
