"""The Iceberg tables that Spark and Flink write for the benchmarks, and copies of them in memory."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyiceberg.catalog import Catalog
from pyiceberg.table import Table

from benches.measure import FULL_SPEED, JAVA, Bench, Figure, cores, replace_folder, time_served, warm_up
from harness.cache import cached
from harness.flink_sql import FlinkSql
from harness.jvm import Jvm
from harness.maven import FLINK_1_20, SPARK

LARGER_THAN_SPARK = 1.1


class Spark(Jvm):
    def __init__(self, warehouse: Path | str, more: Mapping[str, str] = {}, jars: Sequence[str] = ()) -> None:
        settings = {
            "master": "local[*]",
            "ui.enabled": "false",
            "driver.host": "127.0.0.1",
            "driver.bindAddress": "127.0.0.1",
            "sql.shuffle.partitions": 2 * cores(),
            "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            "sql.defaultCatalog": "lake",
            "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "sql.catalog.lake.type": "hadoop",
            "sql.catalog.lake.warehouse": warehouse,
            "sql.catalog.lake.cache-enabled": "false",
            **more,
        }
        flags = [*FULL_SPEED, *(f"-Dspark.{key}={value}" for key, value in settings.items())]
        super().__init__("SparkPeer", [JAVA / "SparkPeer.java"], [SPARK], flags=flags, jars=jars)

    def sql(self, text: str) -> set[str]:
        return set(self.ask("sql", text=text))


def customers(name: str, rows: int, days: int, files: int, *properties: str) -> str:
    """One of 50 states, and 100 of 10,000 cities, are spread over all files. With several days, each is a partition."""
    columns = [
        "id",
        f"int(id * {days} DIV {rows}) AS day",
        "'S' || pmod(hash(id), 50) AS state_code",
        "pmod(hash(id, 1), 10000) AS city_id",
        "'user' || id || '@example.com' AS email",
        "left(md5(string(id)), 12) AS name",
        "pmod(hash(id, 2), 100000) / 100D AS amount",
        "timestamp_seconds(1700000000 + id) AS seen",
    ]
    listed = ", ".join(["'write.distribution-mode' = 'none'", *properties])
    query = f"SELECT {', '.join(columns)} FROM range(0, {rows}, 1, {files})"
    partitions = "PARTITIONED BY (day) " if days > 1 else ""
    return f"CREATE TABLE bench.{name} USING iceberg {partitions}TBLPROPERTIES ({listed}) AS {query}"


def overwrites(commits: int, files: int) -> list[str]:
    creation = "CREATE TABLE bench.t (id BIGINT, day INT) USING iceberg PARTITIONED BY (day)"
    overwrite = f"INSERT OVERWRITE bench.t SELECT id, int(id) FROM range(0, {files}, 1, 2)"
    return [f"{creation} TBLPROPERTIES ('write.distribution-mode' = 'none')", *[overwrite] * commits]


def upserts(keys: int, commits: int) -> list[str]:
    """For Flink. It loads the keys, and then each commit changes a scattered 2% of them."""
    columns = "id BIGINT, email STRING, name STRING, version INT, PRIMARY KEY (id) NOT ENFORCED"
    statements = [
        "CREATE DATABASE lake.bench",
        f"CREATE TABLE lake.bench.t ({columns}) WITH ('format-version' = '2', 'write.upsert.enabled' = 'true')",
    ]
    for version in range(commits + 1):
        count, key = (keys // 50, f"MOD(n * 7919 + {version * 104729}, {keys})") if version else (keys, "n")
        source = f"'number-of-rows' = '{count}', 'rows-per-second' = '100000000', 'fields.n.kind' = 'sequence'"
        bounds = f"'fields.n.start' = '0', 'fields.n.end' = '{count - 1}'"
        values = f"'user' || CAST({key} AS STRING) || '@example.com', LEFT(MD5(CAST(n + {version} AS STRING)), 12)"
        statements += [
            f"CREATE TEMPORARY TABLE keys{version} (n BIGINT) WITH ('connector' = 'datagen', {source}, {bounds})",
            f"INSERT INTO lake.bench.t SELECT {key}, {values}, {version} FROM keys{version}",
        ]
    return statements


def _flink(warehouse: Path) -> FlinkSql:
    flink = FlinkSql(FLINK_1_20)
    flink.sql(f"CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = '{warehouse}')")
    return flink


class Copy:
    """Iceberg's paths are absolute, so the warehouse is a link in the cache that leads to the copy in memory."""

    def __init__(self, bench: Bench, statements: list[str], by_flink: bool = False) -> None:
        self.bench, self._in_memory = bench, bench.scratch / "iceberg"

        def write(folder: Path) -> None:
            shutil.rmtree(folder / "warehouse", ignore_errors=True)
            engine = _flink(folder / "warehouse") if by_flink else Spark(folder / "warehouse")
            with engine:
                for statement in statements:
                    engine.sql(statement)
            (folder / "warehouse").rename(folder / "original")

        folder = cached("bench-iceberg", statements, write)
        self._original, self.warehouse = folder / "original", folder / "warehouse"
        self.warehouse.unlink(missing_ok=True)
        self.warehouse.symlink_to(self._in_memory)
        self.reset()

    def reset(self) -> None:
        replace_folder(self._in_memory, self._original)

    def repeat(self, run: Callable[[], Figure]) -> Figure:
        figure = self.bench.repeat(self.reset, run)
        written = _data_bytes(self._in_memory) - _data_bytes(self._original)
        return replace(figure, written_mb=max(written, 0) / (1 << 20))

    @contextmanager
    def lent(self, table: str, catalog: Catalog, name: str) -> Iterator[Table]:
        """For a peer without a Hadoop catalog. Its last commit is then put where Spark will look."""
        metadata = self.warehouse / "bench" / table / "metadata"
        version = int((metadata / "version-hint.text").read_text())
        yield catalog.register_table(name, str(metadata / f"v{version}.metadata.json"))
        shutil.copy(catalog.load_table(name).metadata_location, metadata / f"v{version + 1}.metadata.json")

    def by_spark(self, spark: Spark, statement: str) -> Figure:
        spark.sql("USE bench")
        run = partial(time_served, spark.process.pid, partial(spark.sql, statement))
        warm_up(self.reset, run)
        return self.repeat(run)


def _data_bytes(warehouse: Path) -> int:
    return sum(
        file.stat().st_size
        for file in warehouse.glob("*/*/data/**/*")
        if file.suffix in (".parquet", ".orc", ".puffin")
    )
