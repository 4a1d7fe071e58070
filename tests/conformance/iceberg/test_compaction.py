"""rewrite_data_files on tables that Spark wrote, beside Spark's own."""

import itertools
import math
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from harness.lakeside import Server, call, run
from iceberg.compaction import ALL, compare, delete_files, layout, ours, pack, snapshot_count
from iceberg.spark import MODES, details, figures

TWO = {"min-input-files": 2}


def create(spark, properties=None, partitions="p", files=6):
    spark.create("t", "id INT, p INT, s STRING", partitions, {"write.distribution-mode": "none", **(properties or {})})
    spark.sql(f"INSERT INTO t SELECT id, id % 2, 's' || pmod(hash(id), 97) FROM range(0, {files * 20}, 1, {files})")


def data_files(spark):
    return [Path(path) for path in spark.column("SELECT file_path FROM test.t.data_files")]


def column_by_file(spark, name):
    return [pq.ParquetFile(file).read([name])[name].to_pylist() for file in data_files(spark)]


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_small_files_are_packed_once(spark, version):
    create(spark, {"format-version": version})
    lineage = "*, _row_id, _last_updated_sequence_number" if version == "3" else "*"
    assert compare(spark, pack(), columns=lineage, cells=5)["added_data_files_count"] == 2
    assert spark.column("SELECT operation FROM test.t.snapshots ORDER BY committed_at")[-1] == "replace"
    assert (ours(spark, pack()).rows, snapshot_count(spark)) == ([["0"] * 5], 2)
    spark.sql("INSERT INTO t VALUES (-1, 0, 'x')")
    assert spark.ids("t") == list(range(-1, 120))


def test_options_choose_the_files_that_spark_chooses(spark):
    create(spark)
    for arguments, options in [
        ("", {"min-input-files": 7}),
        ("where => 'p = 1'", {}),
        ("where => 'id < 40 AND s <> \"x\"'", TWO),
        ("", {"max-file-group-size-bytes": 3000, **TWO}),
        ("", {"max-files-to-rewrite": 8, "rewrite-job-order": "bytes-desc"}),
        ("", {"min-file-size-bytes": 10}),
    ]:
        with spark.restored("t"):
            compare(spark, pack(arguments, options=options))


def test_one_small_file_in_each_partition_is_left(spark):
    create(spark, files=1)
    assert compare(spark, pack(options={"min-input-files": 1}))["rewritten_data_files_count"] == 0


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ("", {"min-input-file": 2}, "did you mean `min-input-files`"),
        ("", {"min-input-files": "two"}, "must be a whole number"),
        ("", {"min-file-size-bytes": 2**40}, "must lie between"),
        ("", {"output-spec-id": 7}, "no such spec"),
        ("", {"max-output-size": 7}, "no option"),
        ("strategy => 'heap'", {}, "not binpack"),
        ("strategy => 'sort'", {}, "has no sort order"),
        ("strategy => 'binpack', sort_order => 'id'", {}, "takes no sort_order"),
        ("sort_order => 'idd'", {}, 'no column "idd"'),
        ("sort_order => 'id,'", {}, "a column is missing"),
        ("sort_order => 'zorder(id), s'", {}, "cannot stand beside"),
        ("sort_order => 'hilbert(id, s)'", {}, "not supported"),
        ("sort_order => 'hours(s)'", {}, "not supported"),
        ("where => 'id % 2 = 1'", {}, "cannot be judged"),
        ("branch => 'nope'", {}, "no branch"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(spark, small, arguments, options, message):
    before = spark.files(small)
    assert message in ours(spark, pack(arguments, small, options)).error
    assert spark.files(small) == before


@pytest.fixture(scope="module")
def small(spark):
    spark.create("small", "id INT, s STRING")
    spark.sql("INSERT INTO small SELECT id, 'a' FROM range(0, 50, 1, 5)")
    return "small"


def test_one_large_file_is_split_and_a_second_run_finds_nothing(spark):
    spark.create("t", "id BIGINT, s STRING")
    spark.sql("INSERT INTO t SELECT id, md5(string(id)) FROM range(0, 60000, 1, 1)")
    text = pack(options={"target-file-size-bytes": 200_000})
    assert figures(ours(spark, text))["added_data_files_count"] > 3
    assert spark.sql("SELECT count(*), count(DISTINCT id), count_if(s = md5(string(id))) FROM t") == [["60000"] * 3]
    sizes = sorted(file.stat().st_size for file in data_files(spark))
    assert sizes[1] >= 150_000
    assert sizes[-1] <= 360_000
    assert figures(ours(spark, text))["rewritten_data_files_count"] == 0


@pytest.mark.parametrize("mode", ["position_deletes", "deletion_vectors"])
def test_deletes_are_applied_and_no_delete_file_remains(spark, mode):
    create(spark, MODES[mode])
    spark.sql("DELETE FROM t WHERE id % 3 = 0 OR id < 20")
    assert delete_files(spark)
    compare(spark, pack(options={"min-file-size-bytes": 1}))
    assert delete_files(spark) == []


def test_a_delete_file_that_also_covers_another_file_stays(spark):
    create(spark, {**MODES["position_deletes"], "write.delete.granularity": "partition"}, partitions="")
    spark.set_properties("t", {"write.delete.distribution-mode": "range"})
    spark.sql("DELETE FROM t WHERE id % 10 = 0")
    before = delete_files(spark)
    compare(spark, pack("where => 'id < 40'", options=TWO))
    assert delete_files(spark) == before


def test_compacting_a_branch_leaves_main_alone(spark):
    create(spark)
    spark.sql("ALTER TABLE t CREATE BRANCH b")
    spark.sql("ALTER TABLE t CREATE TAG kept")
    main, rows = layout(spark), spark.rows("t")
    assert figures(ours(spark, pack("branch => 'b'")))["added_data_files_count"] == 2
    assert (layout(spark), spark.rows("test.t.branch_b")) == (main, rows)
    assert "is a tag" in ours(spark, pack("branch => 'kept'")).error


@pytest.mark.parametrize(
    "fields",
    [
        ["bucket(3, id)", "truncate(2, s)"],
        ["days(at)", "truncate(40, id)"],
        ["months(at)", "bucket(2, s)", "bucket(2, at)"],
        ["years(d)", "truncate(500, m)", "n.flag"],
        pytest.param(["hours(at)", "bucket(2, m)", "bucket(2, d)", "s"], marks=pytest.mark.full),
    ],
    ids=lambda fields: fields[0],
)
def test_rows_move_to_the_partitions_that_spark_gives_them(spark, fields):
    spark.create("t", "id INT, s STRING, at TIMESTAMP, d DATE, m DECIMAL(9, 2), n STRUCT<flag: BOOLEAN>")
    spark.sql(
        "INSERT INTO t SELECT id, elt(1 + pmod(id, 4), 'äöü', 'a/b', NULL, ''), timestamp_seconds(id * 200000 - 1),"
        " date_from_unix_date(int(id) * 30), id * 0.33, if(id % 5 = 0, NULL, named_struct('flag', id > 3))"
        " FROM range(-15, 15, 1, 2)"
    )
    for field in fields:
        spark.sql(f"ALTER TABLE t ADD PARTITION FIELD {field}")
    with spark.restored("t"):
        spark.sql(pack(options=ALL))
        expected = layout(spark), spark.rows("t")
    assert figures(ours(spark, pack(options=ALL)))["rewritten_data_files_count"] == 2
    assert (layout(spark), spark.rows("t")) == expected
    assert spark.column("SELECT id FROM t WHERE id = -7 AND at < TIMESTAMP '1970-01-01 00:00:00'") == ["-7"]


def test_evolved_columns_keep_their_values(spark):
    spark.create("t", "id INT, a STRING, b STRING, n STRUCT<x: INT, y: FLOAT>")
    spark.sql("INSERT INTO t VALUES (1, 'a', 'b', named_struct('x', 1, 'y', 1.5))")
    for change in ("RENAME COLUMN a TO c", "DROP COLUMN b", "ADD COLUMN a STRING FIRST", "ALTER COLUMN id TYPE BIGINT"):
        spark.sql(f"ALTER TABLE t {change}")
    spark.sql("ALTER TABLE t ALTER COLUMN n.y TYPE DOUBLE")
    spark.sql("INSERT INTO t VALUES ('new', 2, 'c', NULL)")
    assert compare(spark, pack(options=TWO))["added_data_files_count"] == 1


def test_sorted_files_do_not_overlap_and_name_the_order(spark):
    spark.create("t", "id BIGINT, s STRING")
    spark.sql("INSERT INTO t SELECT id, if(id % 999 = 0, NULL, md5(string(id))) FROM range(0, 30000, 1, 6)")
    rows, size = spark.sql("SELECT count(*), sum(hash(*)) FROM t"), {"target-file-size-bytes": 150_000, **ALL}
    assert figures(ours(spark, pack("strategy => 'sort', sort_order => 'S desc, id'", options=size)))
    files = sorted(column_by_file(spark, "s"), key=lambda values: values[0] or "", reverse=True)
    values = list(itertools.chain(*files))
    assert len(files) > 2
    assert values == [*sorted(filter(None, values), reverse=True), *[None] * 31]
    assert set(spark.column("SELECT sort_order_id FROM test.t.files")) == {"0"}

    spark.sql("ALTER TABLE t WRITE ORDERED BY id")
    assert figures(ours(spark, pack("strategy => 'sort'", options=size)))
    assert list(itertools.chain(*sorted(column_by_file(spark, "id")))) == list(range(30000))
    assert set(spark.column("SELECT sort_order_id FROM test.t.files")) == {"1"}
    assert spark.sql("SELECT count(*), sum(hash(*)) FROM t") == rows


def test_a_z_order_takes_floats_and_null_binaries(spark):
    spark.create("t", "id INT, x INT, f DOUBLE, b BINARY")
    spark.sql(
        "INSERT INTO t SELECT id, id % 4, elt(1 + int(id DIV 4), '-Infinity', '-1.5', '0.5', 'NaN')::DOUBLE, NULL"
        " FROM range(0, 16, 1, 2) ORDER BY hash(id)"
    )
    rows = spark.rows("t")
    assert figures(ours(spark, pack("strategy => 'sort', sort_order => 'zorder(x, f, b)'", options=ALL)))
    [points] = [
        list(zip(*columns, strict=True)) for columns in zip(*(column_by_file(spark, c) for c in "xf"), strict=True)
    ]
    ranked = [(x, math.inf if math.isnan(f) else f) for x, f in points]
    assert not [(a, b) for a, b in itertools.combinations(ranked, 2) if b[0] <= a[0] and b[1] <= a[1]]
    assert spark.rows("t") == rows


def test_an_unreadable_file_commits_nothing_or_with_partial_progress_fails_its_group(spark):
    create(spark)
    rows, broken = spark.rows("t"), next(file for file in data_files(spark) if "p=1" in str(file))
    whole, before = broken.read_bytes(), spark.files("t")
    broken.write_bytes(whole[:-20] + bytes(20))
    assert broken.name in ours(spark, pack()).error
    assert spark.files("t") == before

    partial = ours(spark, pack(options={"partial-progress.enabled": "true"}))
    assert (partial.status, broken.name in partial.stdout, "p=1, 6 files" in partial.stdout) == (1, True, True)
    broken.write_bytes(whole)
    assert (len(data_files(spark)), spark.rows("t")) == (7, rows)


def test_partial_progress_commits_in_steps(spark):
    create(spark)
    options = {"partial-progress.enabled": "true", "partial-progress.max-commits": 3, "max-file-group-input-files": 2}
    assert len(details(ours(spark, pack(options=options | TWO)), "committed_snapshot")) == 3
    assert (snapshot_count(spark), len(data_files(spark)), spark.ids("t")) == (4, 6, list(range(120)))


def test_an_unreadable_manifest_commits_nothing(spark):
    create(spark)
    [manifest] = map(Path, spark.column("SELECT path FROM test.t.manifests"))
    manifest.write_bytes(manifest.read_bytes()[:-30])
    before = spark.files("t")
    assert manifest.name in ours(spark, pack()).error
    assert spark.files("t") == before


def test_the_dry_run_and_the_listing_show_what_is_due(spark):
    create(spark, MODES["position_deletes"])
    spark.sql("DELETE FROM t WHERE id = 1")
    preview = call(
        spark.warehouse, "CALL sys.rewrite_data_files('test.t', options => 'min-input-files=2')", "--dry-run"
    )
    assert [group.split(",")[0] for group in details(preview, "group")] == ["p=0: 6 data files", "p=1: 6 data files"]
    changes = [
        details(preview, f"{name}_{side}") for name in ("data_files", "delete_files") for side in ("before", "after")
    ]
    assert changes == [["12"], ["2"], ["1"], ["0"]]
    with Server("--warehouse", spark.warehouse) as server:
        assert sorted(server.candidates(pack())["path"].to_pylist()) == sorted(
            spark.column("SELECT file_path FROM test.t.files")
        )
    listed = run("list", "--warehouse", spark.warehouse, "--output", "json", "partitions", "test.t").json
    names = ["partition", "record_count", "small_file_count", "position_delete_file_count"]
    assert [[row[listed["columns"].index(name)] for name in names] for row in listed["rows"]] == [
        ["p=0", 60, 6, 0],
        ["p=1", 60, 6, 1],
    ]


def test_progress_counts_files_and_bytes(spark, tmp_path):
    create(spark)
    size = int(spark.column("SELECT sum(file_size_in_bytes) FROM test.t.files")[0])
    config = tmp_path / "slow.toml"
    config.write_text(f"[catalogs.lake]\nwarehouse = '{spark.warehouse}'\nmax_requests_per_second = 15\n")
    with Server("--config", config) as server, ThreadPoolExecutor(1) as pool:
        call = pool.submit(run, "call", "--server", server.url, pack("request_id => 'followed'"))
        while (watched := run("operations", "watch", "--server", server.url, "followed")).status and not call.done():
            pass
        assert call.result().status == 0
    steps = re.findall(rf"rewriting files \((.+) of {size / 1024:.2f} KiB\) (\d+)/12", watched.stdout)
    assert len({done for done, _ in steps}) == len({files for _, files in steps}) > 2, watched.stdout


WORKFLOW = """version: v1
type: workflow
workflow:
  dag:
    - name: compact
      spec:
        stack: flare:6.0
        stackSpec:
          job:
            inputs:
              - name: events
                dataset: dataos://lakehouse:test/t?acl=rw
                format: Iceberg
            actions:
              - name: rewrite_manifest
                input: events
                options:
                  useCaching: true
              - name: rewrite_dataset
                input: events
                options:
                  strategy: sort
                  sortOrder: (id, DESC NULLS FIRST).
                  where: p = 1
                  properties:
                    "target-file-size-bytes": "2500048"
              - name: rewrite_dataset
"""


def test_flare_s_actions(spark, tmp_path):
    create(spark)
    spark.sql("INSERT INTO t VALUES (120, 0, 'x')")
    (tmp_path / "flow.yaml").write_text(WORKFLOW)
    done = run("run", "--warehouse", f"lakehouse={spark.warehouse}", "--output", "json", tmp_path / "flow.yaml").json
    assert [reply["rows"][0][:2] for reply in done["replies"]] == [[2, 1], [6, 1], [7, 1]]
    assert list(range(119, 0, -2)) in column_by_file(spark, "id")
    assert spark.ids("t") == list(range(121))
