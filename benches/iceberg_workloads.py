"""Row deletes, run by Spark, PyIceberg and Lakeside on copies of one table. Spark reads back what each leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pyiceberg.catalog.memory import InMemoryCatalog

from benches.iceberg_tables import LARGER_THAN_SPARK, Copy, Spark, customers
from benches.measure import Bench, Figure, Peer, Result, check_same, seconds_of, time_call, warm_up

ROWS = 10_000_000
FILES = 20
DELETE_MB = 400


def _creation(rows: int, file_format: str) -> list[str]:
    """Each file is a partition."""
    if file_format != "parquet":
        return [customers("rewritten", rows, FILES, FILES, f"'write.format.default' = '{file_format}'")]
    return [
        customers("rewritten", rows, FILES, FILES),
        customers("masked", rows, FILES, FILES, "'format-version' = '3'", "'write.delete.mode' = 'merge-on-read'"),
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


class Customers(Copy):
    def __init__(self, bench: Bench, rows: int, delete: Delete) -> None:
        super().__init__(bench, _creation(rows, delete.file_format))
        self.delete = delete

    def rows(self, spark: Spark) -> set[str]:
        return spark.sql(f"SELECT day, count(*), sum(bigint(hash(*))) FROM bench.{self.delete.table} GROUP BY day")

    def by_pyiceberg(self) -> Figure:
        """It runs in this process, so its memory is not known."""

        def run() -> Figure:
            catalog = InMemoryCatalog("bench", warehouse=str(self.warehouse))
            catalog.create_namespace("bench")
            with self.lent(self.delete.table, catalog, "bench.table") as table:
                return Figure(seconds_of(partial(table.delete, self.delete.condition)))

        warm_up(self.reset, run)
        return self.repeat(run)

    def by_lakeside(self) -> Figure:
        arguments = {"table": f"bench.{self.delete.table}", "delete_where": self.delete.condition}
        if self.delete.inputs:
            arguments["inputs"] = self.delete.inputs
        return self.repeat(partial(time_call, self.warehouse, "delete_from_dataset", arguments))


def race(delete: Delete, bench: Bench) -> Result:
    rows = round(ROWS * bench.scale)
    copy = Customers(bench, rows, delete)
    with Spark(copy.warehouse) as spark:
        by_spark = copy.by_spark(spark, f"DELETE FROM bench.{delete.table} AS target WHERE {delete.condition}")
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
    tenth, whole = (Customers(bench, count, SCATTERED).by_lakeside() for count in (rows // 10, rows))
    return Result("Delete from ten times the rows", whole, [Peer("Lakeside on a tenth", tenth, 1 / 11)], DELETE_MB)


WORKLOADS: dict[str, Callable[[Bench], Result]] = {
    **{name: partial(race, delete) for name, delete in DELETES.items()},
    "delete-growth": delete_growth,
}
