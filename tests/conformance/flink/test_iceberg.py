"""Row deletes on tables that Flink's own Iceberg connector writes and reads."""

import shutil

import pytest

from flink.cluster import literal, wrapping
from harness.jvm import JavaError

FILTER = "exists (SELECT 1 FROM city WHERE city.id = target.city_id AND city.closed)"


@pytest.fixture
def shop(flink_of, warehouse, sidecar):
    flink = flink_of("1.20")
    flink.use(wrapping(sidecar.url, warehouse, "iceberg"))
    flink.sql("CREATE DATABASE test")
    flink.sql("USE test")
    return flink


def test_a_delete_with_inputs_is_seen_through_the_cached_catalog(shop, warehouse, sidecar, tmp_path):
    shop.sql("CREATE TABLE customer (id INT, city_id INT)")
    shop.sql("CREATE TABLE city (id INT, closed BOOLEAN)")
    shop.sql("INSERT INTO customer VALUES (1, 10), (2, 20), (3, 10), (4, CAST(NULL AS INT))")
    shop.sql("INSERT INTO city VALUES (10, true), (20, false)")
    assert "delete_from_dataset" in shop.column("SHOW PROCEDURES")
    hint = f"/*+ OPTIONS('delete_where' = {literal(FILTER)}, 'inputs' = 'city=test.city') */"
    assert shop.column(f"SELECT id FROM `customer$lakeside_matching_rows` {hint}") == ["1", "3"]

    delete = (
        "CALL sys.delete_from_dataset(`table` => 'test.customer', "
        f"delete_where => {literal(FILTER)}, inputs => 'city=test.city')"
    )
    staging = shutil.copytree(warehouse, tmp_path / "staging")
    columns, rows = shop.result(delete)
    assert (columns[0], rows[0][0]) == ("deleted_rows", "2")
    assert shop.column("SELECT id FROM customer") == ["2", "4"]

    shop.use(wrapping(sidecar.url, staging, "iceberg"))
    with pytest.raises(JavaError, match="LOCATION_MISMATCH"):
        shop.sql("CALL sys.delete_from_dataset('test.customer', 'true')")


def test_each_compaction_runs_as_a_procedure(shop):
    shop.sql("CREATE TABLE t (id INT, v INT, PRIMARY KEY (id) NOT ENFORCED) WITH ('write.upsert.enabled' = 'true')")
    shop.sql("INSERT INTO t VALUES (1, 0), (2, 0)")
    shop.sql("INSERT INTO t VALUES (2, 1), (3, 1)")
    everything = "(`table` => 'test.t', options => 'rewrite-all=true,min-input-files=2')"
    for call in [
        "convert_equality_deletes('test.t')",
        f"rewrite_position_delete_files{everything}",
        "rewrite_manifests('test.t')",
        f"rewrite_data_files{everything}",
    ]:
        assert int(shop.sql(f"CALL sys.{call}")[0][0]) > 0, call
        assert sorted(shop.sql("SELECT * FROM t")) == [["1", "0"], ["2", "1"], ["3", "1"]], call
    assert shop.column("SELECT content FROM `t$files`") == ["0"]


def test_matching_rows_have_the_values_that_iceberg_reads(shop):
    values = {
        "BOOLEAN": "true",
        "INT": "-1",
        "BIGINT": "9007199254740993",
        "FLOAT": "1.5",
        "DOUBLE": "-2.25",
        "DECIMAL(9, 2)": "-12.34",
        "DECIMAL(38, 10)": "'1234567890123456789012345678.0123456789'",
        "STRING": "'Grüße'",
        "BYTES": "x'00ff'",
        "DATE": "DATE '1969-12-31'",
        "TIME": "TIME '23:59:58'",
        "TIMESTAMP(6)": "TIMESTAMP '1969-12-31 23:59:59.123456'",
        "TIMESTAMP_LTZ(6)": "TIMESTAMP '2024-01-01 12:00:00.000001'",
        "ARRAY<INT>": "ARRAY[1, CAST(NULL AS INT), 3]",
        "MAP<STRING, INT>": "MAP['a', 1]",
        "ROW<x INT, y ARRAY<STRING>>": "ROW(1, ARRAY['b'])",
    }
    names = [f"c{n}" for n in range(len(values))]
    shop.sql(f"CREATE TABLE every_type ({', '.join(map(' '.join, zip(names, values, strict=True)))})")
    full = ", ".join(f"CAST({value} AS {kind})" for kind, value in values.items())
    empty = ", ".join(f"CAST(NULL AS {kind})" for kind in values)
    shop.sql(f"INSERT INTO every_type SELECT {full} UNION ALL SELECT {empty}")

    cells = ", ".join(f"CAST({name} AS STRING)" for name in names)
    hint = "/*+ OPTIONS('delete_where' = 'true') */"
    ours = shop.sql(f"SELECT {cells} FROM `every_type$lakeside_matching_rows` {hint}")
    assert sorted(ours, key=str) == sorted(shop.sql(f"SELECT {cells} FROM every_type"), key=str)
    assert len(ours) == 2


def test_a_preview_of_an_erase_with_no_work_left_gives_what_holds_the_rows(shop, warehouse):
    shop.sql("CREATE TABLE person (id INT)")
    shop.sql("INSERT INTO person VALUES (1), (2)")
    [holder] = shop.column("SELECT snapshot_id FROM `person$snapshots`")
    erase = "CALL sys.delete_from_dataset(`table` => 'test.person', delete_where => 'id = 1', erase => true{})"

    def preview():
        [[deleted_rows, *_, snapshot_id]] = shop.sql(erase.format(", dry_run => true"))
        return deleted_rows, snapshot_id

    assert preview() == ("1", None)
    assert shop.column(erase.format("")) == ["1"]
    assert preview() == ("0", holder)
    shop.sql("CALL sys.expire_snapshots(`table` => 'test.person', retain_max => 1)")
    assert (preview(), shop.column("SELECT id FROM person")) == (("0", None), ["2"])
    (warehouse / "test" / "person" / "data" / "half-written.parquet").write_bytes(b"PAR1")
    assert preview() == ("0", "-1")
