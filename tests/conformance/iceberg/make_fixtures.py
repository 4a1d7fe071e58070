"""Has Spark and Flink write tests/fixtures/iceberg: `PYTHONPATH=tests/conformance python -m iceberg.make_fixtures`."""

import json
import shutil
from pathlib import Path

from harness.cache import REPOSITORY
from harness.flink_sql import FlinkSql
from harness.maven import FLINK_1_20
from iceberg.spark import MODES, Spark

FIXTURES = REPOSITORY / "tests" / "fixtures" / "iceberg"
# Iceberg's paths are absolute. The simulation mounts the tables here, in a store in memory.
WAREHOUSE = Path("/tmp/lakeside-fixtures")
FEW_VERSIONS = {"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "2"}


def history(spark: Spark, table: str, properties: dict[str, str]) -> None:
    def rows(base: int) -> str:
        return ", ".join(f"({base + n}, '{part}')" for n, part in enumerate("aaaabbbc", start=1))

    spark.create(table, "id INT, p STRING", "p", properties)
    spark.sql(f"INSERT INTO {table} VALUES (1, 'a'), (2, 'b')")
    spark.sql(f"CALL system.compute_table_stats('test.{table}')")
    spark.sql(f"INSERT OVERWRITE {table} VALUES {rows(10)}")
    spark.sql(f"ALTER TABLE {table} CREATE TAG kept")
    spark.sql(f"ALTER TABLE {table} CREATE BRANCH side")
    spark.sql(f"INSERT INTO test.{table}.branch_side VALUES (19, 'a')")
    spark.sql(f"DELETE FROM {table} WHERE id = 11")
    spark.sql(f"INSERT OVERWRITE {table} VALUES {rows(20)}")
    spark.sql(f"DELETE FROM {table} WHERE id = 21")


def wide(spark: Spark) -> None:
    """Small as Spark compressed it, and so large without compression that a copy is uploaded in parts."""
    spark.create("wide", "id INT, p STRING")
    spark.sql("INSERT INTO wide SELECT CAST(id AS INT), repeat(CAST(id AS STRING), 1500000) FROM range(1, 10, 1, 1)")
    spark.sql("ALTER TABLE wide SET TBLPROPERTIES ('write.parquet.compression-codec'='uncompressed')")


def upserts() -> None:
    flink = FlinkSql(FLINK_1_20)
    with flink:
        flink.sql(f"CREATE CATALOG c WITH ('type'='iceberg', 'catalog-type'='hadoop', 'warehouse'='{WAREHOUSE}')")
        flink.sql(
            "CREATE TABLE c.test.upserts (id INT, p STRING, PRIMARY KEY (id) NOT ENFORCED)"
            " WITH ('format-version'='2', 'write.upsert.enabled'='true')"
        )
        for rows in ("(1, 'old'), (2, 'old')", "(3, 'old'), (4, 'old')", "(1, 'new'), (3, 'new')"):
            flink.sql(f"INSERT INTO c.test.upserts VALUES {rows}")


def describe(spark: Spark, table: str) -> str:
    """For each snapshot, the ids that Spark reads and the files that it needs."""
    snapshots = {}
    for snapshot, manifest_list in spark.sql(f"SELECT snapshot_id, manifest_list FROM test.{table}.snapshots"):
        version = f"VERSION AS OF {snapshot}"
        paths = [manifest_list, *spark.column(f"SELECT path FROM test.{table}.manifests {version}")]
        paths += spark.column(f"SELECT file_path FROM test.{table}.files {version}")
        files = sorted({str(Path(str(path)).relative_to(spark.path(table))) for path in paths})
        snapshots[snapshot] = {"ids": spark.ids(f"{table} {version}"), "files": files}
    return json.dumps(snapshots, indent=1) + "\n"


def main() -> None:
    WAREHOUSE.mkdir()
    try:
        spark = Spark(WAREHOUSE)
        with spark.jvm:
            for mode, properties in MODES.items():
                history(spark, mode, properties if mode == "position_deletes" else properties | FEW_VERSIONS)
            wide(spark)
            upserts()
            shutil.rmtree(FIXTURES, ignore_errors=True)
            shutil.copytree(WAREHOUSE / "test", FIXTURES, ignore=shutil.ignore_patterns("*.crc"))
            for table in [*MODES, "wide", "upserts"]:
                (FIXTURES / f"{table}.json").write_text(describe(spark, table))
    finally:
        shutil.rmtree(WAREHOUSE)


if __name__ == "__main__":
    main()
