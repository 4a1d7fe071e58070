"""Iceberg's history procedures and listings, on a table that Flink's own connector writes and reads."""

from flink.cluster import wrapping


def test_a_write_is_undone_and_its_file_freed(flink_of, warehouse, sidecar):
    flink = flink_of("1.20")
    flink.use(wrapping(sidecar.url, warehouse, "iceberg"))
    flink.sql("CREATE DATABASE test")
    flink.sql("USE test")
    flink.sql("CREATE TABLE t (id INT)")
    flink.sql("INSERT INTO t VALUES (1)")
    assert flink.sql("CALL sys.create_tag(`table` => 'test.t', tag => 'good')") == [["Success"]]
    flink.sql("INSERT INTO t VALUES (2)")
    [first] = flink.column("SELECT snapshot_id FROM `t$lakeside_tags`")
    assert len(flink.column("SELECT snapshot_id FROM `t$lakeside_snapshots`")) == 2

    assert flink.sql("CALL sys.rollback_to(`table` => 'test.t', tag => 'good')")[0][1] == first
    assert flink.sql("CALL sys.rollback_to_timestamp('test.t', 9000000000000)") == [[first, first]]
    assert flink.column("SELECT id FROM t") == ["1"]
    assert flink.sql("CALL sys.delete_tag('test.t', 'good')") == [["Success"]]
    assert flink.sql("CALL sys.expire_snapshots(`table` => 'test.t', retain_max => 1)") == [["1"]]
    assert flink.sql("CALL sys.remove_orphan_files(`table` => 'test.t')") == [["0"], ["0"]]
    [left] = (warehouse / "test" / "t" / "data").glob("*.parquet")
    assert [path.rsplit("/")[-1] for path in flink.column("SELECT file_path FROM `t$lakeside_files`")] == [left.name]
    assert flink.column("SELECT id FROM t") == ["1"]
