"""Row deletes, run by Spark, PyIceberg and Lakeside on copies of one table. Spark reads back what each leaves."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pyiceberg.catalog.memory import InMemoryCatalog

from benches.measure import (
    FULL_SPEED,
    JAVA,
    Bench,
    Figure,
    Peer,
    Result,
    check_same,
    cores,
    replace_folder,
    seconds_of,
    time_call,
    time_served,
    warm_up,
)
from harness.cache import cached
from harness.jvm import Jvm
from harness.maven import SPARK

ROWS = 10_000_000
FILES = 20
DELETE_MB = 400
LARGER_THAN_SPARK = 1.1


class Spark(Jvm):
    def __init__(self, warehouse: Path) -> None:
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
        }
        flags = [*FULL_SPEED, *(f"-Dspark.{key}={value}" for key, value in settings.items())]
        super().__init__("SparkPeer", [JAVA / "SparkPeer.java"], [SPARK], flags=flags)

    def sql(self, text: str) -> set[str]:
        return set(self.ask("sql", text=text))


def _creation(rows: int, file_format: str) -> list[str]:
    """Each file is a partition. One of 50 states, and 100 of 10,000 cities, are spread over all of them."""
    columns = [
        "id",
        f"int(id * {FILES} DIV {rows}) AS day",
        "'S' || pmod(hash(id), 50) AS state_code",
        "pmod(hash(id, 1), 10000) AS city_id",
        "'user' || id || '@example.com' AS email",
        "left(md5(string(id)), 12) AS name",
        "pmod(hash(id, 2), 100000) / 100D AS amount",
        "timestamp_seconds(1700000000 + id) AS seen",
    ]

    def customers(name: str, *properties: str) -> str:
        listed = ", ".join(["'write.distribution-mode' = 'none'", *properties])
        query = f"SELECT {', '.join(columns)} FROM range(0, {rows}, 1, {FILES})"
        return f"CREATE TABLE bench.{name} USING iceberg PARTITIONED BY (day) TBLPROPERTIES ({listed}) AS {query}"

    if file_format != "parquet":
        return [customers("rewritten", f"'write.format.default' = '{file_format}'")]
    return [
        customers("rewritten"),
        customers("masked", "'format-version' = '3'", "'write.delete.mode' = 'merge-on-read'"),
        "CREATE TABLE bench.city USING iceberg AS SELECT int(id) AS city_id FROM range(0, 10000, 100)",
    ]


@dataclass(frozen=True)
class Delete:
    description: str
    condition: str
    table: str = "rewritten"
    inputs: str = ""
    # Our target beside PyIceberg, if it can run the delete.
    pyiceberg_target: float | None = None
    spark_target: float = 4
    file_format: str = "parquet"


class Copy:
    """Iceberg's paths are absolute, so the warehouse is a link in the cache that leads to the copy in memory."""

    def __init__(self, bench: Bench, rows: int, delete: Delete) -> None:
        self.bench, self.delete, self._in_memory = bench, delete, bench.scratch / "iceberg"
        statements = _creation(rows, delete.file_format)

        def write(folder: Path) -> None:
            shutil.rmtree(folder / "warehouse", ignore_errors=True)
            with Spark(folder / "warehouse") as spark:
                for statement in statements:
                    spark.sql(statement)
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
        return replace(figure, written_mb=written / (1 << 20))

    def rows(self, spark: Spark) -> set[str]:
        return spark.sql(f"SELECT day, count(*), sum(bigint(hash(*))) FROM bench.{self.delete.table} GROUP BY day")

    def by_spark(self, spark: Spark) -> Figure:
        statement = f"DELETE FROM bench.{self.delete.table} AS target WHERE {self.delete.condition}"
        spark.sql("USE bench")
        run = partial(time_served, spark.process.pid, partial(spark.sql, statement))
        warm_up(self.reset, run)
        return self.repeat(run)

    def by_pyiceberg(self) -> Figure:
        """It runs in this process, so its memory is not known."""
        metadata = self.warehouse / "bench" / self.delete.table / "metadata"

        def run() -> Figure:
            version = int((metadata / "version-hint.text").read_text())
            catalog = InMemoryCatalog("bench", warehouse=str(self.warehouse))
            catalog.create_namespace("bench")
            table = catalog.register_table("bench.table", str(metadata / f"v{version}.metadata.json"))
            seconds = seconds_of(partial(table.delete, self.delete.condition))
            # It has no Hadoop catalog, so its commit is put where Spark will look.
            shutil.copy(table.metadata_location, metadata / f"v{version + 1}.metadata.json")
            return Figure(seconds)

        warm_up(self.reset, run)
        return self.repeat(run)

    def by_lakeside(self) -> Figure:
        arguments = {"table": f"bench.{self.delete.table}", "delete_where": self.delete.condition}
        if self.delete.inputs:
            arguments["inputs"] = self.delete.inputs
        return self.repeat(partial(time_call, self.warehouse, "delete_from_dataset", arguments))


def _data_bytes(warehouse: Path) -> int:
    return sum(
        file.stat().st_size
        for file in warehouse.glob("*/*/data/**/*")
        if file.suffix in (".parquet", ".orc", ".puffin")
    )


def race(delete: Delete, bench: Bench) -> Result:
    rows = round(ROWS * bench.scale)
    copy = Copy(bench, rows, delete)
    with Spark(copy.warehouse) as spark:
        by_spark = copy.by_spark(spark)
        expected, peers = copy.rows(spark), [Peer("Spark", by_spark, delete.spark_target)]
        if delete.pyiceberg_target:
            peers.append(Peer("PyIceberg", copy.by_pyiceberg(), delete.pyiceberg_target))
            check_same("rows of PyIceberg and Spark", copy.rows(spark), expected)
        ours = copy.by_lakeside()
        check_same("rows of Lakeside and Spark", copy.rows(spark), expected)
    # Sizes compare only if both sides write Parquet.
    rewrites = by_spark.written_mb if (delete.table, delete.file_format) == ("rewritten", "parquet") else None
    most_written = rewrites * LARGER_THAN_SPARK if rewrites else None
    return Result(f"{delete.description} of {rows:,} rows", ours, peers, DELETE_MB, max_written_mb=most_written)


SCATTERED = Delete("Delete a scattered 2%", "state_code = 'S7'", pyiceberg_target=1.5)
DELETES = {
    "delete-rewrite": SCATTERED,
    "delete-vectors": Delete("Delete with vectors a scattered 2%", SCATTERED.condition, table="masked"),
    "delete-orc": Delete("Delete from ORC a scattered 2%", SCATTERED.condition, spark_target=2, file_format="orc"),
    "delete-exists": Delete(
        "Delete by EXISTS 1%",
        "EXISTS (SELECT city_id FROM city WHERE target.city_id = city_id)",
        inputs="city=bench.city",
    ),
    "delete-row": Delete("Delete one", "id = 4321", pyiceberg_target=1.5),
    "delete-partition": Delete("Delete one partition", "day = 3", pyiceberg_target=1),
}


def delete_growth(bench: Bench) -> Result:
    rows = round(ROWS * bench.scale)
    tenth, whole = (Copy(bench, count, SCATTERED).by_lakeside() for count in (rows // 10, rows))
    return Result("Delete from ten times the rows", whole, [Peer("Lakeside on a tenth", tenth, 1 / 11)], DELETE_MB)


WORKLOADS: dict[str, Callable[[Bench], Result]] = {
    **{name: partial(race, delete) for name, delete in DELETES.items()},
    "delete-growth": delete_growth,
}
