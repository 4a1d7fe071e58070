"""What Lakeside writes, Spark and PyIceberg read: the same rows with a filter as without one."""

import datetime
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import EqualTo

from iceberg import round_trip
from iceberg.round_trip import PARTITIONS, UUIDS
from iceberg.spark import MODES, figures

CODECS = ("zstd", "gzip", "snappy", "lz4", "lz4_raw", "uncompressed")
QUICK = ("decimal(38,2)", "truncate[2]")


def case(key, transform, every_column=False):
    marks = () if (key, transform) == QUICK and not every_column else pytest.mark.full
    return pytest.param(key, transform, every_column, marks=marks, id=f"{key}-{transform}{'-all' * every_column}")


@pytest.mark.parametrize(("key", "transform", "every_column"), [*(case(*p) for p in PARTITIONS), case(*QUICK, True)])
def test_no_filter_loses_a_row_after_our_write(spark, pytestconfig, key, transform, every_column):
    number = PARTITIONS.index((key, transform))
    seed = random.Random(f"{pytestconfig.getoption('seed')} {key} {transform}")
    properties = {"write.parquet.compression-codec": CODECS[number % len(CODECS)], "format-version": seed.choice("23")}
    leaves = round_trip.create(spark, seed, key, transform, properties)
    if not every_column:
        leaves = [leaves[0], *seed.sample(leaves[1:], 2)]
    before = spark.rows("t", "id, to_json(struct(*))")
    originals = set(spark.column("SELECT file_path FROM test.t.files"))

    assert figures(spark.delete("t", "id % 7 = 3"))["rewritten_files"] == len(originals)
    spark.set_properties("t", {"write.delete.mode": "merge-on-read"})
    assert figures(spark.delete("t", "id % 100 = 1"))["files_given_deletes"] > 0

    kept = [row for row in before if int(row[0]) % 7 != 3 and int(row[0]) % 100 != 1]
    assert spark.rows("t", "id, to_json(struct(*))") == kept
    assert (
        round_trip.wrong_in_spark(spark, seed, leaves),
        list(round_trip.wrong_in_pyiceberg(spark, seed, leaves)),
    ) == ([], [])


def field(number, name, kind):
    return {"id": number, "name": name, "required": False, "type": kind}


@pytest.mark.parametrize("mode", ["copy_on_write", pytest.param("position_deletes", marks=pytest.mark.full)])
def test_uuid_partitions_of_both_signs_are_found(spark, mode):
    partition = {"source-id": 2, "field-id": 1000, "name": "tenant", "transform": "identity"}
    spark.declare("t", [field(1, "id", "int"), field(2, "tenant", "uuid")], [partition])
    spark.set_properties("t", MODES[mode])
    spark.sql(f"INSERT INTO t VALUES {', '.join(f'({n}, {UUIDS[n % 5]!r})' for n in range(10))}")
    assert figures(spark.delete("t", "id < 4"))["deleted_rows"] == 4
    for tenant, ids in zip(UUIDS, ([5], [6], [7], [8], [4, 9]), strict=True):
        assert spark.ids(f"t WHERE tenant = '{tenant}'") == ids
    table = spark.pyiceberg("t")
    ours = [
        m
        for m in table.current_snapshot().manifests(table.io)
        if m.added_snapshot_id == table.metadata.current_snapshot_id
    ]
    assert ours
    for manifest in ours:
        tenants = sorted(entry.data_file.partition[0].bytes for entry in manifest.fetch_manifest_entry(table.io, False))
        assert (manifest.partitions[0].lower_bound, manifest.partitions[0].upper_bound) == (tenants[0], tenants[-1])
    assert figures(spark.delete("t", f"tenant IN ('{UUIDS[0]}', '{UUIDS[3]}')"))["deleted_rows"] == 2


@pytest.mark.full
def test_a_uuid_column_of_both_signs_is_found(spark):
    spark.declare("t", [field(1, "id", "int"), field(2, "u", "uuid")])
    spark.sql(f"INSERT INTO t VALUES {', '.join(f'({n}, {UUIDS[n % 5]!r})' for n in range(6))}")
    spark.delete("t", "id = 5")
    assert [spark.ids(f"t WHERE u = '{u}'") for u in UUIDS] == [[0], [1], [2], [3], [4]]


@pytest.mark.full
def test_the_manifest_that_java_writes_for_a_fixed_partition_is_read(spark):
    """Java puts a length before the value, which its own schema and Avro do not allow."""
    partition = {"source-id": 2, "field-id": 1000, "name": "key", "transform": "identity"}
    spark.declare("t", [field(1, "id", "int"), field(2, "key", "fixed[2]")], [partition])
    spark.sql("INSERT INTO t VALUES (1, X'7FFF'), (2, X'7FFF'), (3, X'0000')")
    assert spark.compare("t", "id = 1")["rewritten_files"] == 1


@pytest.mark.parametrize("codec", ["lz4", *(pytest.param(c, marks=pytest.mark.full) for c in CODECS if c != "lz4")])
def test_large_pages_are_read_and_written(spark, codec):
    spark.create("t", "id INT, s STRING, few STRING", properties={"write.parquet.compression-codec": codec})
    long = "IF(id = 9, repeat(sha2('x', 256), 9000), sha2(string(id), 512))"
    spark.sql(f"INSERT INTO t SELECT id, {long}, md5(string(id % 2000)) FROM range(10000)")
    expected = spark.rows("t WHERE id <> 5", "count(*), sum(hash(*))")
    assert figures(spark.delete("t", "id = 5"))["rewritten_files"] == 1
    assert spark.rows("t", "count(*), sum(hash(*))") == expected
    assert spark.ids("t WHERE few = md5('5')") == [2005, 4005, 6005, 8005]
    assert len(spark.pyiceberg("t").scan().to_arrow()) == 9999


@pytest.mark.parametrize("codec", ["brotli", pytest.param("ZSTD", marks=pytest.mark.full)])
def test_a_codec_is_one_that_spark_has(spark, codec):
    spark.create("t", "id INT")
    spark.sql("INSERT INTO t VALUES (1), (2)")
    spark.set_properties("t", {"write.parquet.compression-codec": codec})
    assert spark.delete("t", "id < 3", "--dry-run").json["warnings"] == []
    warnings = spark.delete("t", "id = 1").json["warnings"]
    assert ["new files get zstd" in warning for warning in warnings] == [True] * (codec == "brotli")
    assert spark.ids("t") == [2]


def test_names_are_escaped_as_java_escapes_them(spark):
    columns = "id INT, `geo.zip` INT, `größe` INT, `1 🙂` STRUCT<`a-b`: ARRAY<STRUCT<`m²`: INT>>>"
    spark.create("t", columns, "`größe`")
    spark.sql("INSERT INTO t SELECT id, id, 7, struct(array(struct(1))) FROM range(3)")

    def paths():
        [file] = spark.column("SELECT file_path FROM test.t.files")
        return [column.path for column in pq.read_metadata(file).schema]

    javas = paths()
    assert figures(spark.delete("t", "id = 1"))["rewritten_files"] == 1
    assert paths() == javas
    assert spark.pyiceberg("t").scan(EqualTo("geo.zip", 2)).to_arrow()["id"].to_pylist() == [2]
    assert spark.ids("t WHERE `größe` = 7") == [0, 2]


@pytest.mark.full
def test_types_that_spark_cannot_read_keep_their_values_and_bounds(spark):
    spark.declare("t", [field(1, "id", "int"), field(2, "at", "time")])
    times = [datetime.time(0), datetime.time(12), datetime.time(23, 59, 59, 999999)]
    kinds = {"id": pa.int32(), "at": pa.time64("us")}
    schema = pa.schema(pa.field(k, kinds[k], metadata={"PARQUET:field_id": str(n)}) for n, k in enumerate(kinds, 1))
    path = spark.path("t") / "times.parquet"
    pq.write_table(pa.table([[0, 1, 2], times], schema=schema), path)
    spark.jvm.ask("add_file", location=spark.path("t"), path=path, rows=3, deletes=False)
    assert figures(spark.delete("t", "id = 1"))["rewritten_files"] == 1
    found = [spark.pyiceberg("t").scan(EqualTo("at", at)).to_arrow()["id"].to_pylist() for at in times]
    assert found == [[0], [], [2]]
