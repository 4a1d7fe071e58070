"""The compactions of manifests and delete files, and all of them on tables that Flink upserts."""

import io
from pathlib import Path

import fastavro
import pytest

from iceberg.compaction import ALL, compare, delete_files, ours, pack, snapshot_count, statement
from iceberg.spark import MODES, delete_call, figures

CONVERT = statement("convert_equality_deletes")
ENTRIES = "snapshot_id, sequence_number, file_sequence_number, data_file.file_path, data_file.content_offset"


def live_entries(spark):
    return spark.rows("test.t.entries WHERE status < 2", ENTRIES)


@pytest.mark.parametrize("mode", [None, "position_deletes", "deletion_vectors"])
def test_rewritten_manifests_keep_their_entries(spark, mode):
    spark.create("t", "id INT, p INT", "p", MODES.get(mode, {"format-version": "1"}))
    for start in (0, 10, 20):
        spark.sql(f"INSERT INTO t SELECT id, id % 3 FROM range({start}, {start + 10})")
        spark.sql(f"DELETE FROM t WHERE id = {start + 1}")
    entries, text = live_entries(spark), statement("rewrite_manifests")
    compare(spark, text, columns="*, _row_id" if mode == "deletion_vectors" else "*")
    assert live_entries(spark) == entries
    assert ours(spark, text).rows == [["0", "0"]]
    spark.sql("INSERT INTO t VALUES (99, 0)")
    assert len(spark.ids("t")) == 28


def test_manifests_are_split_by_partition_and_only_once(spark):
    spark.create("t", "id INT, a INT, b INT", "a, b", {"commit.manifest.target-size-bytes": "12000"})
    for _ in range(3):
        spark.sql("INSERT INTO t SELECT id, id % 2, id % 3 FROM range(6)")
    text = statement("rewrite_manifests", arguments="sort_by => array('b')")
    count = figures(ours(spark, text))["added_manifests_count"]
    manifests = spark.pyiceberg("t").inspect.manifests()["partition_summaries"].to_pylist()
    bounds = sorted((b["lower_bound"], b["upper_bound"]) for _, b in manifests)
    assert len(bounds) == count > 1
    assert [bound for pair in bounds for bound in pair] == sorted(bound for pair in bounds for bound in pair)
    assert (ours(spark, text).rows, len(spark.ids("t"))) == ([["0", "0"]], 18)
    assert "no partition field" in ours(spark, statement("rewrite_manifests", arguments="sort_by => array('c')")).error


@pytest.fixture
def masked(spark):
    """Six delete files, each for both data files."""
    spark.create("t", "id INT", properties={**MODES["position_deletes"], "write.delete.granularity": "partition"})
    spark.sql("INSERT INTO t SELECT id FROM range(0, 40, 1, 2)")
    for number in range(6):
        spark.sql(f"DELETE FROM t WHERE id % 20 = {number}")


@pytest.mark.usefixtures("masked")
@pytest.mark.parametrize(
    ("change", "left"),
    [
        ({}, [["1", "PARQUET", "12"]]),
        ({"write.delete.granularity": "file"}, [["1", "PARQUET", "6"]] * 2),
        ({"format-version": "3"}, [["1", "PUFFIN", "6"]] * 2),
    ],
    ids=["partition", "file", "vectors"],
)
def test_position_deletes_are_merged(spark, change, left):
    spark.set_properties("t", {"a": "b", **change})
    text = statement("rewrite_position_delete_files")
    compare(spark, text)
    assert (delete_files(spark), ours(spark, text).rows) == (left, [["0"] * 4])
    spark.sql("DELETE FROM t WHERE id = 39")
    assert len(spark.ids("t")) == 27


@pytest.mark.usefixtures("masked")
def test_positions_of_files_that_are_gone_are_dropped(spark):
    spark.sql(pack("where => 'id < 20'", options=ALL))
    compare(spark, statement("rewrite_position_delete_files", options=ALL))
    assert delete_files(spark) == [["1", "PARQUET", "6"]]


def upsert(flink, *rows):
    flink.sql(f"INSERT INTO c.test.t VALUES {', '.join(map(str, rows))}")


@pytest.mark.usefixtures("masked")
def test_deletes_in_a_manifest_of_data_are_refused(spark):
    path = Path(spark.column("SELECT manifest_list FROM test.t.snapshots ORDER BY committed_at")[-1])
    reader = fastavro.reader(io.BytesIO(path.read_bytes()))
    with path.open("wb") as out:
        fastavro.writer(out, reader.writer_schema, [manifest | {"content": 0} for manifest in reader])
    files = spark.files("t")
    for text in (pack(options=ALL), statement("rewrite_manifests"), delete_call("t", "true")):
        assert "does not belong in a manifest of data" in ours(spark, text).error
    assert spark.files("t") == files


@pytest.fixture
def upserted(spark, flink):
    spark.create("t", "id INT NOT NULL, p INT NOT NULL, v INT", "p", {"write.upsert.enabled": "true"})
    spark.sql("ALTER TABLE t SET IDENTIFIER FIELDS id, p")
    upsert(flink, *((key, key % 2, 0) for key in range(8)))
    upsert(flink, (0, 0, 1), (1, 1, 1), (1, 1, 2))
    upsert(flink, (0, 0, 3), (2, 0, 3))
    return [["0", "0", "3"], ["1", "1", "2"], ["2", "0", "3"], *([str(key), str(key % 2), "0"] for key in range(3, 8))]


@pytest.mark.parametrize("version", ["2", "3"])
def test_equality_deletes_become_positions(spark, flink, upserted, version):
    spark.set_properties("t", {"format-version": version})
    data = spark.rows("test.t.data_files", "file_path")
    assert ours(spark, CONVERT, "--dry-run").rows[0][:2] == ours(spark, CONVERT).rows[0][:2]
    assert (spark.rows("t"), spark.rows("test.t.data_files", "file_path")) == (upserted, data)
    assert {content for content, _, _ in delete_files(spark)} == {"1"}
    assert spark.column("SELECT operation FROM test.t.snapshots ORDER BY committed_at")[-1] == "delete"
    assert (ours(spark, CONVERT).rows, snapshot_count(spark)) == ([["0"] * 4], 4)
    upsert(flink, (7, 1, 0))
    spark.sql(pack(options=ALL))
    assert spark.rows("t") == upserted


def test_compacted_upserts_leave_no_delete_file(spark, upserted):
    compare(spark, pack(options=ALL))
    assert (spark.rows("t"), delete_files(spark)) == (upserted, [])


def test_an_unpartitioned_equality_delete_stays_while_it_reaches_another_partition(spark, flink):
    spark.create("t", "id INT NOT NULL, p INT", "p", {"write.upsert.enabled": "true"})
    spark.sql("INSERT INTO t VALUES (1, 0), (2, 0), (3, 1), (4, 1)")
    spark.sql("ALTER TABLE t DROP PARTITION FIELD p")
    spark.sql("ALTER TABLE t SET IDENTIFIER FIELDS id")
    upsert(flink, (1, 5), (3, 5))
    options = {"output-spec-id": 0, "remove-dangling-deletes": "true", **ALL}
    assert figures(ours(spark, pack("where => 'p = 0'", options=options)))["removed_delete_files_count"] == 0
    assert spark.rows("t") == [["1", "5"], ["2", "0"], ["3", "5"], ["4", "1"]]
