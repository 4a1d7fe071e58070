"""Compactions, point deletes and expiry, by Spark and Lakeside on copies of one table, locally and on S3."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benches import native_peer
from benches.iceberg_tables import LARGER_THAN_SPARK, Copy, Spark, customers, overwrites, upserts
from benches.measure import Bench, Figure, Peer, Result, check_same, time_command, time_served
from benches.paimon_workloads import S3_DELAY_SECONDS
from benches.slow_link import SlowLink
from harness.maven import ICEBERG_AWS
from harness.minio import Minio

ROWS = "SELECT count(*), sum(bigint(hash(*))) FROM bench.t"
PACK = "CALL system.rewrite_data_files(table => 'bench.t')"


def _scaled(count: int, scale: float, least: int = 1) -> int:
    return max(round(count * scale), least)


def small_files(scale: float) -> list[str]:
    return [customers("t", _scaled(5_000_000, scale), 10, _scaled(1000, scale, 50))]


def one_file(scale: float) -> list[str]:
    return [customers("t", _scaled(10_000_000, scale), 1, 1)]


def twenty_files(scale: float, *properties: str) -> list[str]:
    return [customers("t", _scaled(10_000_000, scale), 20, 20, *properties)]


@dataclass(frozen=True)
class Work:
    description: str
    table: Callable[[float], list[str]]
    # A CALL that both sides take, or the filter of a delete.
    text: str
    target: float
    by_flink: bool = False
    has_native_peer: bool = False

    @property
    def is_call(self) -> bool:
        return self.text.startswith("CALL")

    def for_spark(self) -> str:
        return self.text if self.is_call else f"DELETE FROM bench.t WHERE {self.text}"

    def for_lakeside(self) -> str:
        quoted = self.text.replace("'", "''")
        return self.text if self.is_call else f"CALL sys.delete_from_dataset('bench.t', '{quoted}')"


def _outline(spark: Spark) -> set[str]:
    """What holds however the rows are cut into files."""
    return spark.sql(ROWS) | spark.sql("SELECT operation, count(*) FROM bench.t.snapshots GROUP BY operation")


def _state(spark: Spark, work: Work) -> set[str]:
    """A delete by Spark writes a file for each of its tasks, so only a procedure's files are counted."""
    return _outline(spark) | (spark.sql("SELECT count(*) FROM bench.t.data_files") if work.is_call else set())


def _result(work: Work, ours: Figure, theirs: Figure, *others: Peer) -> Result:
    most_written = theirs.written_mb * LARGER_THAN_SPARK if theirs.written_mb else None
    return Result(work.description, ours, [Peer("Spark", theirs, work.target), *others], max_written_mb=most_written)


def local(work: Work, bench: Bench) -> Result:
    copy = Copy(bench, work.table(bench.scale), work.by_flink)
    # Before the JVM starts, which goes on compiling long after its last statement.
    ours = copy.repeat(partial(time_command, "call", "--warehouse", copy.warehouse, work.for_lakeside()))
    with Spark(copy.warehouse) as spark:
        state, outline = _state(spark, work), _outline(spark)
        theirs = copy.by_spark(spark, work.for_spark())
        check_same("rows, files and snapshots of Lakeside and Spark", state, _state(spark, work))
    if not work.has_native_peer:
        return _result(work, ours, theirs)
    native = native_peer.compact(copy)
    with Spark(copy.warehouse) as spark:
        check_same(f"rows and snapshots of {native_peer.NAME} and Lakeside", _outline(spark), outline)
    return _result(work, ours, theirs, Peer(native_peer.NAME, native, 1))


def on_s3(work: Work, bench: Bench) -> Result:
    """Spark has no Hadoop catalog on S3 here, so on both sides the data files are there and the metadata is local."""
    copy = Copy(bench, work.table(bench.scale))
    with Minio(bench.scratch / "minio") as minio, SlowLink(minio.port, S3_DELAY_SECONDS) as link:
        io = {
            "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
            "client.region": minio.REGION,
            "s3.endpoint": link.endpoint,
            "s3.access-key-id": minio.ACCESS_KEY,
            "s3.secret-access-key": minio.SECRET_KEY,
            "s3.path-style-access": "true",
        }
        settings = {f"sql.catalog.lake.{key}": value for key, value in io.items()}

        def counted(run: Callable[[], Figure]) -> Figure:
            link.requests = 0
            return replace(run(), requests=link.requests)

        with Spark(copy.warehouse, settings, ICEBERG_AWS.class_path()) as spark:
            spark.sql("USE bench")
            spark.sql(work.for_spark())
            spark.sql("DROP TABLE bench.t")
            [creation] = work.table(bench.scale)
            spark.sql(
                creation.replace("TBLPROPERTIES (", f"TBLPROPERTIES ('write.data.path' = '{minio.uri('data')}', ")
            )
            [start] = spark.sql("SELECT snapshot_id FROM bench.t.snapshots")
            theirs = counted(partial(time_served, spark.process.pid, partial(spark.sql, work.for_spark())))
            expected = spark.sql(ROWS)
            spark.sql(f"CALL system.rollback_to_snapshot('bench.t', {start.strip('[]')})")
            words = ("call", "--warehouse", copy.warehouse, work.for_lakeside())
            ours = counted(partial(time_command, *words, env=minio.aws_environment(link.endpoint)))
            check_same("rows of Lakeside and Spark", spark.sql(ROWS), expected)
    return _result(replace(work, description=f"{work.description}, on S3"), ours, theirs)


LEVEL_3 = "'write.parquet.compression-level' = '3'"
TWENTY = f"id IN ({', '.join(str(7 + 499_979 * number) for number in range(20))})"
EXPIRE = "CALL system.expire_snapshots('bench.t', TIMESTAMP '2999-01-01 00:00:00', 10)"
SORT = "CALL system.rewrite_data_files(table => 'bench.t', strategy => 'sort', sort_order => 'city_id')"
PACKING = Work("Pack 1,000 files of 5,000 rows", small_files, PACK, 5, has_native_peer=True)
SCATTERED = Work("Delete a scattered 2%", twenty_files, "state_code = 'S7'", 5)
LOCAL = {
    "splice-row": Work("Delete one row from a file of 10M", one_file, "id = 4321987", 20),
    "splice-rows": Work("Delete twenty rows from a file of 10M", one_file, TWENTY, 20),
    "pack": PACKING,
    "sort": Work("Sort 1,000 files of 5,000 rows", small_files, SORT, 4),
    "pack-upserts": Work(
        "Compact 1M keys after 20 upserts",
        lambda scale: upserts(_scaled(1_000_000, scale), 20),
        PACK,
        10,
        by_flink=True,
        has_native_peer=True,
    ),
    "expire-iceberg": Work(
        "Expire 90 snapshots and 9,000 files", lambda scale: overwrites(100, _scaled(100, scale)), EXPIRE, 25
    ),
    "delete-level-3": Work(
        "Delete a scattered 2% at zstd level 3", lambda scale: twenty_files(scale, LEVEL_3), SCATTERED.text, 4
    ),
}
WORKLOADS: dict[str, Callable[[Bench], Result]] = {
    **{name: partial(local, work) for name, work in LOCAL.items()},
    "delete-s3": partial(on_s3, SCATTERED),
    "pack-s3": partial(on_s3, PACKING),
}
