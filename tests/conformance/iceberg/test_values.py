"""Values that a rewrite must carry unchanged, and that a filter must read as Spark does."""

import pyarrow.parquet as pq
import pytest

from iceberg.formats import append, check_rewrite, create, records
from iceberg.spark import figures

POINT = "0101000000000000000000f03f0000000000000040"
# Latin-1, a lone continuation, a character cut short, a true U+FFFD, and the private character that stands for 0xE9.
STRINGS = (
    "636166E9",
    "636166E8",
    "636166C3A9",
    "636166EFBFBD",
    "636166F48FBBA9",
    "80",
    "E9616263",
    "636166ED959C",
    "626F62",
)
FAR_DATES = ("9999-12-31", "0001-01-01", "2020-02-29", "+10000-02-29", "-0044-03-15", "+290000-07-31")


@pytest.fixture(scope="module")
def _latin(spark):
    spark.create("latin", "id INT, s STRING, inside STRUCT<l: ARRAY<STRING>>")
    rows = (f"({n}, string(X'{text}'), struct(array(string(X'{text}'))))" for n, text in enumerate(STRINGS))
    spark.sql(f"INSERT INTO latin VALUES {', '.join(rows)}")
    spark.create("wanted", "s STRING")
    spark.sql("INSERT INTO wanted VALUES (string(X'636166E9'))")


@pytest.mark.usefixtures("_latin")
@pytest.mark.parametrize(
    "where",
    [
        "s = 'bob' OR s = 'caf\ufffd'",
        "s IN (SELECT s FROM wanted)",
        "CAST(s AS BINARY) = X'636166E8' OR inside.l[0] = 'caf\U0010fee9'",
        "concat(s, '') > 'caf\ud55c'",
        "upper(s) = 'CAF\ufffd'",
        "length(s) = 2 OR instr(s, 'a') = 0 AND s <> 'bob'",
        "concat(s, '') LIKE 'c_f_' AND s NOT RLIKE '\ufffd'",
    ],
)
def test_strings_that_are_not_utf8_are_filtered_and_kept_by_their_bytes(spark, where):
    with spark.restored("latin"):
        result = spark.compare("latin", where, "id, hex(s), hex(inside.l[0])", inputs="wanted=test.wanted")
        assert result["rewritten_files"] == 1
        assert spark.ids("latin WHERE s >= 'c'") == spark.ids("latin WHERE concat(s, '') >= 'c'")


def test_bounds_that_java_decoded_with_a_loss_decide_nothing(spark):
    """Spark believes them, so it is no judge here."""
    spark.create("t", "id INT, s STRING")
    spark.sql("INSERT INTO t VALUES (1, string(X'41C47A')), (2, 'Ařek'), (3, 'Zoe')")
    for where, erase, left in (("s <> 'Ařek'", False, [2]), ("s = 'Ařek'", True, [1, 3])):
        with spark.restored("t"):
            assert figures(spark.delete("t", where, erase=erase))["deleted_rows"] == 3 - len(left)
            assert spark.ids("t") == left


@pytest.mark.parametrize("shredded", ["false", "true"])
def test_variants_survive_a_rewrite(spark, shredded):
    properties = {"format-version": "3", "write.parquet.shred-variants": shredded}
    # Spark reads shredded variants only row by row.
    properties["read.parquet.vectorization.enabled"] = "false"
    spark.create("t", "id INT, v VARIANT, s STRUCT<v: VARIANT>", properties=properties)
    values = ('{"a":1,"b":"é","c":[1.5,{"d":true}]}', '{"a":70000,"z":null}', '{"a":"text","c":[]}', "{}")
    rows = (
        f"({n}, parse_json('{text}'), struct(parse_json('{text}')))" for n, text in enumerate((*values, *values[:3]))
    )
    spark.sql(f"INSERT INTO t VALUES {', '.join(rows)}, (18, NULL, NULL), (19, NULL, struct(CAST(NULL AS VARIANT)))")
    [path] = spark.column("SELECT file_path FROM test.t.files")
    assert (b"typed_value" in (spark.path("t") / path).read_bytes()) == (shredded == "true")
    assert spark.compare("t", "id = 0", "id, to_json(v), to_json(s)")["rewritten_files"] == 1
    assert spark.compare("t", "v IS NULL AND id = 18", "id, to_json(v), to_json(s)")["deleted_rows"] == 1
    assert "_SQL]" in spark.delete("t", "v = 7").error


def test_geometries_and_unknowns_survive_a_rewrite(spark):
    shapes = {"g": "geometry", "h": "geometry(srid:3857)", "i": "geography(srid:4269, karney)", "l": ["geography"]}
    create(spark, {"id": "int", "u": "unknown", "s": {"u": "unknown", "n": "int"}, **shapes})
    rows = [[n, None, [None, n], POINT, POINT, POINT, [POINT, None]] for n in range(3)]
    old = append(spark, "parquet", [*rows, [3, *[None] * 6]])
    check_rewrite(spark, "id = 0 AND u IS NULL AND g IS NOT NULL")
    [new] = set(spark.path("t").rglob("*.parquet")) - {old}
    stored = [[str(column.logical_type) for column in pq.read_metadata(file).schema] for file in (old, new)]
    assert stored[1][:-2] == stored[0]


def test_a_column_that_parquet_cannot_hold_is_refused_by_name(spark):
    create(spark, {"id": "int", "nothing": ["unknown"]})
    append(spark, "avro", [[n, [None]] for n in range(2)])
    files = spark.files("t")
    assert "nothing.element has a type that Parquet cannot hold" in spark.delete("t", "id = 0").error
    assert spark.files("t") == files
    assert figures(spark.delete("t", "true"))["dropped_files"] == 1
    assert records(spark) == []


@pytest.fixture(scope="module")
def _far(spark):
    spark.create("far", "id INT, d DATE, ts TIMESTAMP, ntz TIMESTAMP_NTZ")
    rows = (
        f"({n}, DATE '{day}', TIMESTAMP '{day} 23:59:59.999999', TIMESTAMP_NTZ '{day} 23:30:00')"
        for n, day in enumerate(FAR_DATES)
    )
    spark.sql(f"INSERT INTO far VALUES {', '.join(rows)}")


@pytest.mark.usefixtures("_far")
@pytest.mark.parametrize(
    ("zone", "where"),
    [
        ("UTC", "d + INTERVAL 1 YEAR < current_date()"),
        ("UTC", "string(add_months(d, 12)) IN ('+10001-02-28', '-0043-03-15') OR date_add(d, 1) = '+10000-01-01'"),
        ("Pacific/Kiritimati", "year(ts) = 10000 AND dayofweek(ts) = 7 OR to_date(ts) = '+290000-08-01'"),
        ("America/New_York", "hour(ts + INTERVAL 6 MONTH) = 19 OR date_trunc('year', ts) = '+10000-01-01'"),
        (
            "Asia/Kolkata",
            "ts + INTERVAL 1 DAY > '+10000-01-01 12:00:00' AND ntz + INTERVAL 1 HOUR < ts + INTERVAL 1 DAY",
        ),
    ],
)
def test_date_arithmetic_holds_over_sparks_range(spark, zone, where):
    spark.sql(f"SET TIME ZONE '{zone}'")
    try:
        with spark.restored("far"):
            assert 0 < spark.compare("far", where, time_zone=zone)["deleted_rows"] < len(FAR_DATES)
    finally:
        spark.sql("SET TIME ZONE 'UTC'")
