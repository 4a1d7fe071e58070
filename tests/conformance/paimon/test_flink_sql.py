"""Tables that real Flink jobs wrote, and Paimon's procedures as Flink SQL runs them."""

import pytest

from harness.flink_sql import FlinkSql
from paimon import disk
from paimon.java_paimon import Table
from paimon.state import State
from paimon.trial import KEEP_ONE, call_text, like_java


@pytest.fixture(scope="module")
def written_by_flink(java, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("site") / "warehouse"
    with FlinkSql() as flink:
        flink.sql(f"CREATE CATALOG p WITH ('type'='paimon', 'warehouse'='{warehouse}', 'cache-enabled'='false')")
        flink.sql("USE CATALOG p")
        flink.sql(
            "CREATE TABLE T (id INT, dt STRING, note STRING, PRIMARY KEY (id, dt) NOT ENFORCED) PARTITIONED BY (dt) "
            "WITH ('deletion-vectors.enabled'='true', 'changelog-producer'='lookup')"
        )
        flink.sql("INSERT INTO T VALUES (1, '2024-01-01', 'a'), (2, '2099-01-01', 'b'), (3, '2099-01-01', 'c')")
        flink.sql("DELETE FROM T WHERE id = 2")
        flink.sql("INSERT OVERWRITE T VALUES (4, '2024-01-01', 'd')")
        table = Table(java, warehouse, "default.T")
        (table.path / "manifest/orphan").write_text("nothing names this file")
        disk.age(table.path)
        yield flink, table, disk.Backup(table)


@pytest.mark.parametrize(
    "text",
    [
        "expire_snapshots(`table` => 'default.T', retain_max => 2, retain_min => 1)",
        "expire_changelogs(`table` => 'default.T', retain_max => 2)",
        "expire_partitions(`table` => 'default.T', expiration_time => '1 d', timestamp_formatter => 'yyyy-MM-dd')",
        "rollback_to(`table` => 'default.T', snapshot_id => cast(2 as bigint))",
        "rollback_to_timestamp(`table` => 'default.T', `timestamp` => 4102444800000)",
        "rollback_to_as_latest(`table` => 'default.T', snapshot_id => cast(2 as bigint))",
        "remove_orphan_files(`table` => 'default.T')",
        "purge_files('default.T')",
    ],
    ids=lambda text: text.split("(")[0],
)
def test_one_statement_gives_the_same_columns_rows_and_files_in_both(written_by_flink, text):
    flink, table, backup = written_by_flink
    backup.restore()
    before = State.of(table).files
    java_result = flink.result(f"CALL sys.{text}")
    java_files, java_rows = State.of(table).files & before, table.read()
    backup.restore()

    ours = call_text(table, f"CALL sys.{text}")
    assert (ours.json["columns"], ours.rows) == java_result
    after = State.of(table)
    after.assert_whole()
    assert (after.files & before, table.read()) == (java_files, java_rows)


def test_flink_reads_writes_and_compacts_after_our_commits(written_by_flink):
    flink, table, backup = written_by_flink
    backup.restore()
    for text in ("rollback_to_as_latest('default.T', null, 2)", "expire_partitions('default.T', '1 d')"):
        assert call_text(table, f"CALL sys.{text}").rows
    assert call_text(table, "CALL sys.expire_snapshots('default.T', 1)").rows
    flink.sql("INSERT INTO T VALUES (3, '2099-01-01', 'updated'), (1, '2024-01-01', 'late')")
    flink.sql("CALL sys.compact(`table` => 'default.T')")
    assert sorted(flink.sql("SELECT id, note FROM T WHERE dt = '2099-01-01'")) == [["2", "b"], ["3", "updated"]]
    assert table.ids() == [1, 2, 3]


KEYED = "id INT, note STRING, PRIMARY KEY (id) NOT ENFORCED"
THREE_ROWS = "INSERT INTO T VALUES (1, 'a'), (2, 'b'), (3, 'c')"


@pytest.mark.full
@pytest.mark.parametrize(
    ("statements", "goes"),
    [
        (
            [
                f"CREATE TABLE T ({KEYED}) "
                "WITH ('bucket'='3', 'changelog-producer'='input', 'precommit-compact'='true')",
                THREE_ROWS,
                THREE_ROWS,
            ],
            "compacted-changelog-",
        ),
        (
            [
                f"CREATE TABLE T ({KEYED}) WITH ('bucket'='-2', 'postpone.batch-write-fixed-bucket'='false')",
                THREE_ROWS,
                "CALL sys.compact(`table` => 'default.T')",
                THREE_ROWS,
            ],
            "bucket-postpone/",
        ),
        (
            [
                "CREATE TABLE T (id INT, note STRING) WITH ('file-index.bloom-filter.columns'='id', "
                "'file-index.in-manifest-threshold'='1 b')",
                THREE_ROWS,
                "ALTER TABLE T SET ('file-index.bloom-filter.columns'='id,note')",
                "CALL sys.rewrite_file_index(`table` => 'default.T')",
            ],
            ".index",
        ),
        (
            [
                "CREATE TABLE T (id INT, picture BYTES) WITH ('row-tracking.enabled'='true', "
                "'data-evolution.enabled'='true', 'blob-field'='picture')",
                "INSERT INTO T VALUES (1, x'0102')",
                "INSERT OVERWRITE T VALUES (2, x'0304')",
            ],
            ".blob",
        ),
    ],
    ids=["packed_changelogs", "postponed_compaction", "rewritten_file_index", "blobs"],
)
def test_files_that_only_flink_jobs_write_expire_too(written_by_flink, java, warehouse, statements, goes):
    flink = written_by_flink[0]
    flink.sql(f"CREATE CATALOG other WITH ('type'='paimon', 'warehouse'='{warehouse}', 'cache-enabled'='false')")
    flink.sql("USE CATALOG other")
    try:
        for text in statements:
            flink.sql(text)
    finally:
        flink.sql("USE CATALOG p")
        flink.sql("DROP CATALOG other")
    table = Table(java, warehouse, "default.T")
    rows = table.read()
    # Java takes the ADD of a data file to cancel its DELETE, the replaced index included.
    java_leaks = r"\.index$" if goes == ".index" else None
    trial = like_java(table, "expire_snapshots", java_leaks=java_leaks, **KEEP_ONE)
    assert any(goes in name for name in trial.gone)
    assert table.read() == rows
