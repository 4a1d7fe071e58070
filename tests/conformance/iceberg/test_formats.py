"""Data and delete files in ORC and Avro. Java writes them, and must read the same rows from what replaces them."""

import datetime
import decimal
import random
import shutil
import zoneinfo
from pathlib import Path

import fastavro
import pytest

from iceberg.formats import add_deletes, add_files, append, check_rewrite, create, every_type, hive_orc
from iceberg.spark import MODES, details, figures

FULL = pytest.mark.full
both = pytest.mark.parametrize("file_format", ["orc", "avro"])
LINEAGE = "*, _row_id, _last_updated_sequence_number"
ADA = "ada@example.com"


def field(number, name, kind, required=False):
    return {"id": number, "name": name, "required": required, "type": kind}


def formats(spark):
    return set(spark.column("SELECT file_format FROM test.t.data_files"))


@both
def test_every_type_survives_a_rewrite(spark, file_format):
    fields, rows = every_type()
    create(spark, fields)
    append(spark, file_format, rows)
    check_rewrite(spark)


@both
def test_variants_geometries_and_unknowns_survive_a_rewrite(spark, file_format):
    point = "0101000000000000000000f03f0000000000000040"
    # In ORC, Java writes neither geometries nor variants.
    more = {
        "v": ("variant", "text"),
        "g": ("geometry", point),
        "h": ("geography", point),
        "w": ({"v": "variant"}, ["inner"]),
    }
    more = more if file_format == "avro" else {}
    kinds = {name: kind for name, (kind, _) in more.items()}
    create(spark, {"id": "int", "u": "unknown", "s": {"u": "unknown", "n": "int"}, **kinds})
    rows = [[n, None, [None, n], *(value for _, value in more.values())] for n in range(3)]
    append(spark, file_format, [*rows, [3, None, None, *(None for _ in more)]])
    check_rewrite(spark)


@both
def test_a_string_that_is_not_utf8_is_kept(spark, file_format):
    spark.create("t", "id INT, s STRING, l ARRAY<STRING>", properties={"write.format.default": file_format})
    text = "CAST(unhex(IF(id % 2 = 0, '4DFC6C6C6572', '61')) AS STRING)"
    spark.sql(f"INSERT INTO t SELECT id, {text}, array({text}) FROM range(6)")
    assert spark.compare("t", "id = 0 OR s = 'a'", "id, hex(s), hex(l[0])")["deleted_rows"] == 4


@both
@pytest.mark.parametrize("mode", ["position_deletes", *(pytest.param(m, marks=FULL) for m in MODES if "pos" not in m)])
def test_deletes_follow_field_ids_through_schema_changes(spark, file_format, mode):
    columns = (
        "id INT, p INT, gone STRING, f FLOAT, d DECIMAL(5, 2), s STRUCT<a: INT, b: STRING>, l ARRAY<STRUCT<x: INT>>"
    )
    spark.create("t", columns, "p", {"write.format.default": file_format, **MODES[mode]})
    spark.sql(
        "INSERT INTO t SELECT id, id DIV 10, 'old', id / 4, id * 1.5, IF(id % 4 = 0, NULL, struct(id, 'b' || id)),"
        " array(struct(id)) FROM range(20)"
    )
    spark.sql("DELETE FROM t WHERE id IN (1, 11)")
    for change in (
        "DROP COLUMNS (gone, s.b)",
        "RENAME COLUMN s.a TO b",
        "RENAME COLUMN f TO g",
        "ADD COLUMNS (gone STRING FIRST, s.a STRING, l.element.y INT)",
        "ALTER COLUMN id TYPE BIGINT, g TYPE DOUBLE, d TYPE DECIMAL(20, 2), s.b TYPE BIGINT, l.element.x TYPE BIGINT",
    ):
        spark.sql(f"ALTER TABLE t {change}")
    columns = LINEAGE if mode == "deletion_vectors" else "*"
    assert spark.compare("t", "gone IS NULL AND (s.b = 2 OR g = 3.25 OR d = 4.5)", columns)["deleted_rows"] == 3
    before = spark.rows("t", columns + ", id")
    reply = spark.delete("t", "id IN (1, 15)", erase=True)
    assert any("are Parquet" in warning for warning in reply.json["warnings"])
    assert spark.rows("t", columns + ", id") == [row for row in before if row[-1] != "15"]
    assert formats(spark) == {"PARQUET"}


@FULL
@both
def test_stored_row_lineage_and_a_default_survive(spark, file_format):
    spark.create("t", "id INT, s STRING", properties={"write.format.default": file_format, "format-version": "3"})
    spark.sql("INSERT INTO t SELECT id, 'a' FROM range(6)")
    spark.sql("UPDATE t SET s = 'b' WHERE id = 2")
    before = spark.rows("t", "id, s, 'none', _row_id, _last_updated_sequence_number")
    spark.jvm.ask("add_text_column", location=spark.path("t"), name="note", default="none")
    assert figures(spark.delete("t", "id = 0 AND note = 'none'"))["deleted_rows"] == 1
    assert spark.rows("t", LINEAGE) == before[1:]


@FULL
@pytest.mark.parametrize(
    ("file_format", "codec"),
    [("orc", codec) for codec in ("none", "zlib", "snappy", "lzo", "lz4", "zstd", "0.11")]
    + [("avro", codec) for codec in ("uncompressed", "gzip", "snappy", "zstd")],
)
def test_each_codec_over_many_stripes_and_blocks(spark, file_format, codec):
    setting = "orc.write.format" if codec == "0.11" else f"write.{file_format}.compression-codec"
    properties = {"write.format.default": file_format, setting: codec, "write.orc.stripe-size-bytes": "1500000"}
    columns = {
        "id INT": "id",
        "patched BIGINT": "IF(pmod(hash(id), 300) = 0, xxhash64(id) DIV 99, pmod(hash(id), 50) - 99)",
        "bits BIGINT": "shiftright(xxhash64(id), int(id DIV 600 % 64))",
        "falling BIGINT": "-id * id",
        "flag BOOLEAN": "IF(id % 11 = 0, NULL, hash(id) > 0)",
        "few STRING": "IF(id % 7 = 0, NULL, repeat('word', int(id % 30)))",
        "many STRING": "md5(string(id)) || repeat(string(id DIV 500), int(id % 9))",
        "price DECIMAL(24, 4)": "xxhash64(id) / 1000BD",
        "at TIMESTAMP": "timestamp_micros(xxhash64(id) DIV 200)",
        "m MAP<INT, STRUCT<a: DOUBLE>>": "IF(id % 5 = 0, NULL, map(id, IF(id % 3 = 0, NULL, struct(id / 7D))))",
    }
    spark.create("t", ", ".join(columns), properties=properties)
    spark.sql(f"INSERT INTO t SELECT {', '.join(columns.values())} FROM range(40000)")
    if file_format == "orc":
        assert int(spark.column("SELECT size(split_offsets) FROM test.t.files")[0]) > 1
    digest = "SELECT count(*), sum(hash(to_json(struct(*)))) FROM t"
    expected = spark.sql(f"{digest} WHERE NOT (id % 1000 = 3 OR many LIKE 'ab%')")
    spark.delete("t", "id % 1000 = 3 OR many LIKE 'ab%'")
    assert (spark.sql(digest), formats(spark)) == (expected, {"PARQUET"})


@FULL
@both
def test_rows_too_large_for_one_batch_and_a_wide_schema(spark, file_format):
    wide = "".join(f", c{number} INT" for number in range(400))
    spark.create("t", f"id INT, s STRING{wide}", properties={"write.format.default": file_format})
    spark.sql(
        "INSERT INTO t (id, s) SELECT id, repeat(string(id % 3), IF(id BETWEEN 8200 AND 8270, 1000000, 1))"
        " FROM range(8300)"
    )
    spark.set_properties("t", {"write.delete.mode": "merge-on-read"})
    assert figures(spark.delete("t", "s LIKE '11%' OR id IN (5, 8299)"))["deleted_rows"] == 26
    assert spark.ids("t") == [n for n in range(8299) if n != 5 and not (8200 <= n <= 8270 and n % 3 == 1)]


@both
def test_equality_deletes_hide_rows_and_lose_erased_keys(spark, file_format):
    create(spark, {"id": "int", "email": "string", "plan": "string", "n": "int"}, {"format-version": "2"})
    append(spark, file_format, [[1, ADA, "free", 1], [2, "b", "free", 1], [3, "b", "free", 2], [4, "c", "pro", 1]])
    add_deletes(spark, file_format, [field(2, "email", "string"), field(4, "n", "int")], [[ADA, 1], ["b", 1]], [2, 4])
    assert spark.ids("t") == [3, 4]
    assert figures(spark.delete("t", "plan = 'free'", "--dry-run"))["deleted_rows"] == 1
    assert details(spark.delete("t", f"email = '{ADA}'", erase=True), "equality_delete_files_dropped") == ["1"]
    assert (spark.ids("t"), formats(spark)) == ([3, 4], {"PARQUET"})


@both
def test_the_proof_of_an_erase_searches_orphans_and_position_delete_rows(spark, file_format):
    create(spark, {"id": "int", "email": "string"}, {"format-version": "2"})
    first, second = (append(spark, file_format, rows) for rows in ([[1, ADA], [2, "b"]], [[3, "c"], [4, "d"]]))
    row = {"type": "struct", "fields": [field(1, "id", "int"), field(2, "email", "string")]}
    fields = [field(2147483546, "file_path", "string", True), field(2147483545, "pos", "long", True)]
    fields.append(field(2147483544, "row", row))
    holding = add_deletes(spark, file_format, fields, [[str(first), 0, [1, ADA]]])
    harmless = add_deletes(spark, file_format, fields, [[str(second), 0, [3, "c"]]])
    orphans = [
        shutil.copy(file, file.with_name(f"orphan-{n}")) for n, file in enumerate([first, holding, second, harmless])
    ]
    torn = first.with_name(f"torn.{file_format}")
    torn.write_bytes(second.read_bytes()[:-5])

    reply = spark.delete("t", f"email = '{ADA}'", erase=True)
    assert details(reply, "held_by_file") == [*map(str, orphans[:2]), str(torn)]
    assert [Path(path).name for path in spark.column("SELECT file_path FROM test.t.delete_files")] == [harmless.name]
    assert spark.ids("t") == [2, 4]


@both
def test_a_damaged_file_is_named_and_nothing_changes(spark, file_format):
    create(spark, {"id": "int"})
    file = append(spark, file_format, [[n] for n in range(50)])
    whole, before = file.read_bytes(), spark.files("t")
    for damaged in (whole[:-9], whole[:-9] + bytes(9)):
        file.write_bytes(damaged)
        error = spark.delete("t", "id % 2 = 0").error
        assert (file.name in error, "Restore the file" in error, spark.files("t")) == (True, True, before), error


def moments(count, seed):
    """From the year 2 to the last day of 9999, and most of them in the years of changing rules."""
    chosen = random.Random(seed)
    spans = [(-62_100_000_000, 253_402_200_000), (-2_300_000_000, 0), (-2_300_000_000, 0), (0, 4_200_000_000)]
    seconds = [chosen.randrange(*chosen.choice(spans)) for _ in range(count)]
    edges = [-1, 0, -2_208_988_801, -2_208_988_800, -12_219_292_801, 253_402_250_000]
    return [[second, chosen.choice([0, 1000, 999_000, 1_000_000, 123_456_000])] for second in seconds + edges]


@pytest.mark.parametrize(
    "zones",
    [
        pytest.param(["America/Los_Angeles", "Europe/Amsterdam", "Asia/Kolkata", "GMT+08:00", "PST"], id="some"),
        pytest.param(
            sorted(name for name in zoneinfo.available_timezones() if "/" in name)[::7], id="many", marks=FULL
        ),
    ],
)
def test_imported_orc_keeps_the_time_on_its_writers_clock(spark, tmp_path, zones):
    create(spark, {"id": "int", "zone": "string", "at": "timestamp"})
    for number, zone in enumerate(zones):
        rows = [[number * 1000 + row if row else 0, zone, at] for row, at in enumerate(moments(60, number))]
        hive_orc(spark, tmp_path / f"{number}.orc", "struct<id:int,zone:string,at:timestamp>", rows, zone)
    add_files(spark, "orc", tmp_path)
    check_rewrite(spark)


def test_imported_orc_of_hives_types_and_either_calendar(spark, tmp_path):
    fields = {"id": "int", "tiny": "int", "small": "int", "c": "string", "v": "string", "day": "date"}
    create(spark, {**fields, "at": "timestamp", "instant": "timestamptz"})
    schema = "id:int,tiny:tinyint,small:smallint,c:char(4),v:varchar(3),day:date,at:timestamp"
    schema = f"struct<{schema},instant:timestamp with local time zone,ignored:string>"
    days = [0, -719_000, -171_597, -171_596, -171_595, -141_429, -141_428, -141_427, 2_932_896]
    rows = [[n, -n, -300 * n, "é ", "a ", day, *[[day * 86_400 + 7, 5000]] * 2, "x"] for n, day in enumerate(days)]
    for proleptic in ("false", "true"):
        settings = {"orc.proleptic.gregorian": proleptic, "orc.write.format": "0.11"}
        moved = [[row[0] * (100 if proleptic == "true" else 1), *row[1:]] for row in rows]
        hive_orc(
            spark,
            tmp_path / f"{proleptic}.orc",
            schema,
            [*moved, [len(proleptic) + 50] + [None] * 8],
            settings=settings,
        )
    add_files(spark, "orc", tmp_path)
    check_rewrite(spark, "id = 0 AND c = 'é'")


@FULL
def test_an_imported_orc_file_is_not_dropped_on_bounds_that_hide_a_nan(spark, tmp_path):
    rows = "VALUES (1, 1D, struct(1 AS a)), (2, double('NaN'), struct(1 AS a)), (3, 2D, NULL) AS r(id, d, s)"
    spark.sql(f"INSERT OVERWRITE DIRECTORY '{tmp_path}/in' USING orc SELECT /*+ COALESCE(1) */ * FROM {rows}")
    for where, left in (("d < 5", [2]), ("s.a = 1", [3]), ("id > 0", [])):
        spark.create("t", "id INT, d DOUBLE, s STRUCT<a: INT>")
        add_files(spark, "orc", tmp_path / "in")
        assert details(spark.delete("t", where), "files_searched") == ["1" if left else "0"]
        assert spark.ids("t") == left


def test_an_imported_orc_timestamp_is_not_taken_for_an_instant(spark, tmp_path):
    create(spark, {"id": "int", "at": "timestamptz"})
    hive_orc(spark, tmp_path / "a.orc", "struct<id:int,at:timestamp>", [[0, [0, 0]], [1, [0, 0]]], "Asia/Tokyo")
    add_files(spark, "orc", tmp_path)
    assert "a.orc: at is an ORC timestamp without a zone" in spark.delete("t", "id = 0").error


@pytest.mark.parametrize("codec", ["bzip2", pytest.param("xz", marks=FULL)])
def test_imported_avro_is_read_by_its_names(spark, tmp_path, codec):
    inner = {"type": "record", "name": "inner", "namespace": "a.b", "fields": [{"name": "x", "type": ["long", "null"]}]}
    types = {
        "id": "int",
        "colour": {"type": "enum", "name": "colour", "symbols": ["red", "green"]},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        "at": ["null", {"type": "long", "logicalType": "timestamp-millis"}],
        "first": inner,
        "more": {"type": "map", "values": "a.b.inner"},
    }
    schema = {"type": "record", "name": "row", "fields": [{"name": name, "type": kind} for name, kind in types.items()]}
    at = datetime.datetime(1950, 1, 2, 3, 4, 5, 6000, datetime.UTC)
    rows = [[n, "green", decimal.Decimal("-1.28") * n, at, {"x": n}, {"k": {"x": None}}] for n in range(3)]
    with (tmp_path / "part.avro").open("wb") as file:
        fastavro.writer(file, schema, [dict(zip(types, row, strict=True)) for row in rows], codec)
    columns = (
        "colour STRING, price DECIMAL(6, 2), at TIMESTAMP, first STRUCT<x: BIGINT>, more MAP<STRING, STRUCT<x: BIGINT>>"
    )
    spark.create("t", f"id BIGINT, {columns}")
    spark.jvm.ask("add_file", location=spark.path("t"), path=tmp_path / "part.avro", rows=3, deletes=False)
    with spark.restored("t"):
        assert spark.compare("t", "first.x = 1 AND colour = 'green'")["deleted_rows"] == 1
    spark.create("t", f"id BIGINT, {columns}")
    add_files(spark, "avro", tmp_path)
    spark.sql("ALTER TABLE t RENAME COLUMN first.x TO y")
    assert spark.compare("t", "first.y = 1 AND at < '1951-01-01'")["deleted_rows"] == 1
