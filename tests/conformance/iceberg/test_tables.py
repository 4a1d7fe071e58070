"""Tables as they come: every format version, transform and evolution, and the deletes that they already have."""

import datetime
import decimal
import json
import uuid

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from iceberg.spark import MERGE_ON_READ, MODES, details, figures

LINEAGE = "*, _row_id, _last_updated_sequence_number"


def numbers(spark, table, properties, partitions="p"):
    spark.create(table, "id INT, p INT, s STRING", partitions, properties)
    spark.sql(f"INSERT INTO {table} SELECT id, id DIV 10, concat('row ', id) FROM range(30)")


def summary(spark, table):
    metadata = json.loads(spark.metadata_file(table).read_text())
    return next(s["summary"] for s in metadata["snapshots"] if s["snapshot-id"] == metadata["current-snapshot-id"])


@pytest.mark.parametrize("properties", [{"format-version": "1"}, {"format-version": "3"}, *MODES.values()], ids=str)
def test_others_read_write_compact_and_expire_after_us(spark, properties):
    numbers(spark, "t", properties)
    spark.sql("ALTER TABLE t CREATE TAG before")
    columns = LINEAGE if properties["format-version"] == "3" else "*"
    where, left = "p = 0 OR id IN (11, 25)", [10, *range(12, 25), *range(26, 30)]
    with spark.restored("t"):
        spark.sql("DELETE FROM t WHERE id IN (11, 25)")
        sparks = summary(spark, "t")
    with spark.restored("t"):
        spark.delete("t", "id IN (11, 25)")
        counts = {key for key in sparks if key.startswith(("operation", "added", "deleted", "total", "changed"))}
        counts = {key for key in counts if "size" not in key}
        assert {key: summary(spark, "t").get(key) for key in counts} == {key: sparks[key] for key in counts}

    result = spark.compare("t", where, columns)
    changed = "files_given_deletes" if "write.delete.mode" in properties else "rewritten_files"
    assert (result["rows_before"], result["deleted_rows"], result["dropped_files"], result[changed]) == (30, 12, 1, 2)
    assert sorted(spark.pyiceberg("t").scan().to_arrow()["id"].to_pylist()) == left
    assert len(spark.rows("t VERSION AS OF 'before'")) == 30

    spark.sql("INSERT INTO t VALUES (99, 1, 'new')")
    spark.sql("CALL system.rewrite_data_files(table => 'test.t', options => map('rewrite-all', 'true'))")
    assert spark.ids("t") == [*left, 99]
    if columns == LINEAGE:
        assert len(set(spark.column("SELECT _row_id FROM t"))) == len(left) + 1


def test_sparks_expiry_frees_what_we_replaced_and_nothing_else(spark):
    numbers(spark, "t", {})
    originals = {file for file in spark.files("t") if file.suffix == ".parquet"}
    spark.delete("t", "id < 12")
    spark.sql("CALL system.expire_snapshots(table => 'test.t', older_than => TIMESTAMP '2999-01-01', retain_last => 1)")
    assert spark.ids("t") == list(range(12, 30))
    assert {file.parent.name for file in originals if file.exists()} == {"p=2"}


def test_every_transform_prunes_and_keeps_its_partition(spark):
    columns = "id INT, y DATE, mo TIMESTAMP_NTZ, d TIMESTAMP, h TIMESTAMP, s STRING, l BIGINT,"
    columns += " m DECIMAL(9,2), `a b` STRUCT<c: STRING>, x DOUBLE"
    transforms = "years(y), months(mo), days(d), hours(h), truncate(2, s), bucket(7, l), truncate(50, m), `a b`.c, x"
    spark.create("t", columns, transforms)
    groups = [
        ("1969-12-31 23:30:00", "äöü", -1, "-0.01", "-0.0D"),
        ("2024-02-29 10:00:00", "abc", 34, "1.10", "double('NaN')"),
    ]
    rows = [
        f"({2 * n + k}, date('{at}'), TIMESTAMP_NTZ '{at}', TIMESTAMP '{at}', TIMESTAMP '{at}',"
        f" '{s}', {long}, {m}, struct('{s}'), {x})"
        for n, (at, s, long, m, x) in enumerate(groups)
        for k in (0, 1)
    ]
    spark.sql("ALTER TABLE t SET TBLPROPERTIES ('write.metadata.metrics.default'='none')")
    spark.sql(f"INSERT INTO t VALUES {', '.join(rows)}, (4{', NULL' * 9}), (5{', NULL' * 9})")
    for where in (
        "y >= '2024-01-01'", "mo >= '2024-02-01'", "d BETWEEN '2024-02-29' AND '2024-03-01'",
        "h > '2024-02-29 09:59:59'", "s LIKE 'ab%'", "m >= 1", "`a b`.c = 'abc'", "x = double('NaN')",
    ):  # fmt: skip
        preview = spark.delete("t", where, "--dry-run")
        assert (figures(preview)["deleted_rows"], details(preview, "files_searched")) == (2, ["0"]), where
    preview = spark.delete("t", "l = 34", "--dry-run")
    assert (figures(preview)["deleted_rows"], details(preview, "files_searched")) == (2, ["1"])

    partitions = spark.rows("test.t.files", "partition")
    assert spark.compare("t", "id % 2 = 0")["rewritten_files"] == 3
    assert spark.rows("test.t.files", "partition") == partitions
    assert spark.column("SELECT id FROM t WHERE l = 34 AND s = 'abc' AND h > '2024-01-01' AND m = 1.10") == ["3"]


@pytest.mark.parametrize("mode", MODES)
def test_a_delete_crosses_a_change_of_partition_spec(spark, mode):
    spark.create("t", "id INT, ts TIMESTAMP", "days(ts)", MODES[mode])
    insert = "INSERT INTO t SELECT id + {}, timestamp_seconds(1700006400 + id * 1200) FROM range(6)"
    spark.sql(insert.format(0))
    spark.sql("ALTER TABLE t REPLACE PARTITION FIELD days(ts) WITH hours(ts)")
    spark.sql(insert.format(10))
    assert spark.compare("t", "id % 10 = 1 OR ts >= TIMESTAMP('2023-11-15 01:00:00')")["deleted_rows"] == 8
    assert sorted(spark.pyiceberg("t").scan().to_arrow()["id"].to_pylist()) == [0, 2, 10, 12]
    for path, spec_id in spark.sql("SELECT path, partition_spec_id FROM test.t.manifests"):
        with open(path.removeprefix("file:"), "rb") as manifest:  # noqa: PTH123
            names = {name for entry in fastavro.reader(manifest) for name in entry["data_file"]["partition"]}
        assert names == {"ts_day" if spec_id == "0" else "ts_hour"}


def test_columns_are_read_by_id_at_every_level(spark):
    nested = "st STRUCT<x: INT, y: INT>, items ARRAY<STRUCT<u: FLOAT, v: STRING>>, m MAP<INT, STRUCT<w: DECIMAL(4,1)>>"
    spark.create("t", f"id INT, a STRING, b STRING, gone STRING, n INT, {nested}", "n", {"format-version": "3"})
    values = (
        "id, concat('a', id), concat('b', id), 'old', 7, struct(id, -id), array(struct(0.1, 'v')), map(1, struct(1.5))"
    )
    spark.sql(f"INSERT INTO t SELECT {values} FROM range(8)")
    for change in (
        "RENAME COLUMN a TO c", "RENAME COLUMN b TO a", "DROP COLUMN gone", "ADD COLUMN gone STRING",
        "ALTER COLUMN n TYPE BIGINT", "DROP COLUMN st.x", "RENAME COLUMN st.y TO x", "ADD COLUMN st.y INT FIRST",
        "ALTER COLUMN items.element.u TYPE DOUBLE", "ADD COLUMN items.element.t INT FIRST",
        "ALTER COLUMN m.value.w TYPE DECIMAL(20,1)",
    ):  # fmt: skip
        spark.sql(f"ALTER TABLE t {change}")
    assert spark.compare("t", "a = 'b1' OR st.x = -2 OR gone = 'old' OR st.y = 3 OR n <> 7")["deleted_rows"] == 2
    spark.jvm.ask("add_text_column", location=spark.path("t"), name="tier", default="basic")
    assert figures(spark.delete("t", "tier = 'basic' AND id = 5"))["deleted_rows"] == 1
    assert spark.rows("t", "id, tier") == [[str(n), "basic"] for n in (0, 3, 4, 6, 7)]


def test_imported_files_are_read_through_the_name_mapping(spark, tmp_path):
    (tmp_path / "region=north").mkdir()
    rows = {
        "id": pa.array([1, 2, 3], pa.int16()),
        "at": [datetime.datetime(9999, 12, 31), datetime.datetime(2020, 1, 1), None],
        "who": [{"name": name, "pets": [{"kind": "cat"}]} for name in "abc"],
    }
    pq.write_table(pa.table(rows), tmp_path / "region=north" / "part.parquet", use_deprecated_int96_timestamps=True)
    who = "STRUCT<name: STRING, pets: ARRAY<STRUCT<kind: STRING>>>"
    spark.create("t", f"id INT, at TIMESTAMP, who {who}, region STRING", "region")
    spark.sql(f"CALL system.add_files(table => 'test.t', source_table => '`parquet`.`{tmp_path}`')")
    spark.sql("ALTER TABLE t RENAME COLUMN who.name TO called")
    assert figures(spark.delete("t", "who.called = 'b' AND region = 'north'"))["rewritten_files"] == 1
    assert spark.rows("t", "id, string(at), to_json(who), region") == [
        ["1", "9999-12-31 00:00:00", '{"called":"a","pets":[{"kind":"cat"}]}', "north"],
        ["3", None, '{"called":"c","pets":[{"kind":"cat"}]}', "north"],
    ]
    assert [file.name for file in tmp_path.rglob("*.parquet")] == ["part.parquet"]


def test_types_that_spark_cannot_declare_survive_a_rewrite(spark):
    kinds = {"id": "int", "u": "uuid", "key": "uuid", "fx": "fixed[2]", "tiny": "decimal(1,0)", "huge": "decimal(38,4)"}
    fields = [{"id": n, "name": name, "required": n == 1, "type": kinds[name]} for n, name in enumerate(kinds, 1)]
    spec = [{"source-id": 3, "field-id": 1000, "name": "key_bucket", "transform": "bucket[2]"}]
    schema = {"type": "struct", "fields": fields}
    spark.jvm.ask("create", location=spark.path("odd"), schema=schema, spec={"spec-id": 0, "fields": spec})
    ids = [uuid.UUID(int=n << 126) for n in range(4)]
    rows = (f"({n}, '{u}', '{ids[3]}', X'0{n}FF', {n}, -{n}{'0' * 30}.5)" for n, u in enumerate(ids))
    spark.sql(f"INSERT INTO odd VALUES {', '.join(rows)}")
    assert spark.compare("odd", f"u = '{ids[2]}' OR fx = X'00FF'")["deleted_rows"] == 2
    assert spark.pyiceberg("odd").scan().to_arrow()["tiny"].to_pylist() == [decimal.Decimal(1), decimal.Decimal(3)]


def test_one_vector_holds_every_delete_of_its_file_since_version_2(spark):
    numbers(spark, "t", {**MERGE_ON_READ, "write.delete.granularity": "partition"}, partitions="")
    spark.sql("INSERT INTO t VALUES (40, 4, 'a'), (41, 4, 'b')")
    spark.sql("DELETE FROM t WHERE id IN (1, 40)")
    assert spark.compare("t", "id IN (1, 2)")["deleted_rows"] == 1
    spark.sql("ALTER TABLE t SET TBLPROPERTIES ('format-version'='3')")
    spark.compare("t", "id = 3")
    spark.sql("DELETE FROM t WHERE id = 4")
    spark.compare("t", "id = 5", LINEAGE)
    vectors = "SELECT record_count FROM test.t.delete_files WHERE file_format = 'PUFFIN'"
    assert spark.column(vectors) == ["5"]
    assert sorted(spark.pyiceberg("t").scan().to_arrow()["id"].to_pylist()) == [0, *range(6, 30), 41]

    spark.sql("ALTER TABLE t SET TBLPROPERTIES ('write.delete.mode'='copy-on-write')")
    assert spark.compare("t", "6 / (id - 3) = 2", LINEAGE)["deleted_rows"] == 1
    assert spark.column(vectors) == []
    spark.compare("t", "id = 7", LINEAGE)


def test_a_branch_changes_alone(spark):
    numbers(spark, "t", {})
    spark.sql("ALTER TABLE t CREATE BRANCH audit RETAIN 7 DAYS")
    spark.sql("ALTER TABLE t CREATE TAG fixed")
    spark.sql("DELETE FROM t WHERE p = 2")
    assert spark.compare("t$branch_audit", "id IN (3, 25)")["deleted_rows"] == 2
    assert spark.ids("t") == list(range(20))
    assert spark.column("SELECT max_reference_age_in_ms FROM test.t.refs WHERE name = 'audit'") == ["604800000"]
    assert "is a tag" in spark.delete("t$branch_fixed", "true").error
    assert "did you mean `audit`" in spark.delete("t$branch_audti", "true").error


def test_new_files_have_sparks_statistics_and_the_tables_compression(spark):
    properties = {"write.parquet.compression-codec": "snappy", "write.metadata.metrics.column.secret": "counts"}
    columns = "id INT, s STRING, d DOUBLE, m DECIMAL(20,2), ts TIMESTAMP, st STRUCT<n: INT>, secret STRING, b BOOLEAN"
    spark.create("t", columns, properties={**properties, "write.metadata.compression-codec": "gzip"})
    spark.sql(
        "INSERT INTO t SELECT id, repeat('é', 15 + id), CASE id WHEN 1 THEN double('NaN') WHEN 2 THEN NULL ELSE id END,"
        " id - 2.5, timestamp_seconds(id), IF(id = 3, NULL, struct(id)), 'x', id > 1 FROM range(6)"
    )
    statistics = "record_count, value_counts, null_value_counts, nan_value_counts, hex(lower_bounds[4])"
    statistics += "".join(
        f", readable_metrics.`{c}`.lower_bound, readable_metrics.`{c}`.upper_bound"
        for c in ["id", "s", "d", "m", "ts", "st.n", "secret", "b"]
    )
    statistics = statistics.replace("value_counts,", "value_counts[3],")
    with spark.restored("t"):
        spark.sql("DELETE FROM t WHERE id IN (0, 5)")
        expected = spark.rows("test.t.files", statistics)
    spark.delete("t", "id IN (0, 5)")
    assert spark.rows("test.t.files", statistics) == expected
    [[path, size]] = spark.sql("SELECT file_path, file_size_in_bytes FROM test.t.files")
    assert pq.read_metadata(path).row_group(0).column(0).compression == "SNAPPY"
    assert (spark.path("t") / path).stat().st_size == int(size)


def test_statistics_spare_files_from_being_read(spark):
    numbers(spark, "t", {})
    for file in spark.files("t"):
        if file.suffix == ".parquet" and file.parent.name != "p=1":
            file.write_bytes(b"not Parquet")
    result = figures(spark.delete("t", "s <= 'row 1' OR id < 10 OR id = 15 OR upper(p) = '7' AND false"))
    assert (result["deleted_rows"], result["dropped_files"], result["rewritten_files"]) == (11, 1, 1)
    assert "p=2" in spark.delete("t", "id = 25").error


def test_nans_that_spark_overlooks_stay_and_are_reported(spark):
    spark.create("t", "id INT, d DOUBLE")
    spark.sql("INSERT INTO t VALUES (1, 1D), (2, double('NaN'))")
    assert spark.compare("t", "d > 5")["deleted_rows"] == 0
    assert "isnan" in spark.delete("t", "d > 5").json["warnings"][0]
    assert spark.compare("t", "d > 5 OR isnan(d)")["deleted_rows"] == 1


def test_a_file_that_is_listed_twice_is_refused(spark, tmp_path):
    pq.write_table(pa.table({"id": [1, 2]}), tmp_path / "part.parquet")
    spark.create("t", "id BIGINT", properties=MODES["deletion_vectors"])
    source = f"source_table => '`parquet`.`{tmp_path}`', check_duplicate_files => false"
    for _ in range(2):
        spark.sql(f"CALL system.add_files(table => 'test.t', {source})")
    assert "twice" in spark.delete("t", "id = 1").error


def test_a_null_partition_survives_an_inequality_although_spark_drops_it(spark):
    spark.create("t", "id INT, p INT", "p")
    spark.sql("INSERT INTO t VALUES (1, 1), (2, 2), (3, NULL)")
    with spark.restored("t"):
        spark.sql("DELETE FROM t WHERE p <> 2")
        assert spark.ids("t") == [2]
    assert spark.ids("t WHERE p <> 2") == [1]
    spark.delete("t", "p <> 2")
    assert spark.ids("t") == [2, 3]
