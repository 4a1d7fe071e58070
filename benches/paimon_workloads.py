"""Paimon's procedures, run by Java Paimon and then by Lakeside on copies of one table."""

import subprocess
from collections.abc import Callable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from benches import paimon_tables as tables
from benches.measure import (
    Bench,
    Figure,
    Peer,
    Result,
    check_same,
    cores,
    files_in,
    replace_folder,
    seconds_of,
    time_call,
    time_served,
    warm_up,
)
from benches.paimon_tables import FOLDER, NAME, JavaPeer, Shape, keeping
from benches.slow_link import SlowLink
from harness.lakeside import Server
from harness.maven import PAIMON_S3
from harness.minio import Minio
from paimon import disk

JAVA = "Java Paimon"
EXPIRY_MB = 100
S3_DELAY_SECONDS = 0.020
LISTED_COLUMNS = "file_path partition bucket schema_id level record_count file_size_in_bytes creation_time"

Arguments = Mapping[str, object]


def threads(count: int) -> Arguments:
    return {"options": f"file-operation.thread-num={count},scan.manifest.parallelism={count}"}


class Copy:
    """A table in memory that can be put back as it was."""

    def __init__(self, bench: Bench, shape: Shape) -> None:
        self.bench, self.original = bench, shape.scaled(bench.scale).warehouse()
        self.warehouse = bench.scratch / "paimon"
        self.folder = self.warehouse / FOLDER

    def reset(self) -> None:
        replace_folder(self.warehouse, self.original)

    def files(self) -> set[str]:
        return files_in(self.folder)

    def live_files(self, java: JavaPeer) -> set[str]:
        java.ask("list_files", warehouse=self.warehouse, table=NAME, columns=["file_path"])
        return self.last_listed(java)

    def last_listed(self, java: JavaPeer) -> set[str]:
        file = self.bench.scratch / "listed"
        java.ask("save_listed", file=file)
        return {path.removeprefix("file:") for path in file.read_text().splitlines()}

    def by_java(self, java: JavaPeer, procedure: str, arguments: Arguments, tuning: Arguments) -> Figure:
        """Once it is warm, the better of its default and its tuned threads."""

        def run(settings: Arguments) -> Figure:
            return time_served(java.process.pid, lambda: java.call(self.warehouse, procedure, settings))

        warm_up(self.reset, partial(run, arguments))
        figures = [self.bench.repeat(self.reset, partial(run, {**arguments, **more})) for more in ({}, tuning)]
        return min(figures, key=lambda figure: figure.seconds)

    def by_lakeside(self, procedure: str, arguments: Arguments) -> Figure:
        return self.bench.repeat(self.reset, lambda: time_call(self.warehouse, procedure, {"table": NAME, **arguments}))

    def by_rm(self, files: Set[str]) -> Figure:
        """Unlinking on every core, with nothing to read or decide."""
        command = ["xargs", "--null", "--max-args=2000", f"--max-procs={cores()}", "rm"]
        remove = partial(subprocess.run, command, input="\0".join(sorted(files)).encode(), cwd=self.folder, check=True)
        return self.bench.repeat(self.reset, lambda: Figure(seconds_of(remove)))

    def race(
        self, procedure: str, arguments: Arguments, tuning: Arguments, outcome: Callable[[JavaPeer], set[str]]
    ) -> tuple[Figure, Figure, set[str]]:
        """Our figure, Java's, and the files that both took out of `outcome`."""
        with JavaPeer() as java:
            theirs = self.by_java(java, procedure, arguments, tuning)
            expected = outcome(java)
            ours = self.by_lakeside(procedure, arguments)
            check_same("remaining files", outcome(java), expected)
            self.reset()
            return ours, theirs, outcome(java) - expected

    def race_to_expire(self, kept: int) -> tuple[Figure, Figure, set[str]]:
        return self.race("expire_snapshots", keeping(kept), threads(16), lambda _: self.files())


def _expired(gone: Set[str]) -> str:
    snapshots = sum(name.startswith("snapshot/") for name in gone)
    return f"Expire {snapshots:,} snapshots and {len(gone):,} files"


def expire_on_s3(bench: Bench) -> Result:
    """One run on each side: Java takes a minute, and nearly all of that is waiting."""
    copy, arguments = Copy(bench, tables.SHORT_BACKLOG), {"table": NAME, **keeping(10)}
    with (
        Minio(bench.scratch / "minio") as minio,
        SlowLink(minio.port, S3_DELAY_SECONDS) as link,
        JavaPeer(PAIMON_S3.class_path()) as java,
    ):

        def upload(prefix: str) -> None:
            def put(name: str) -> None:
                minio.write(f"{prefix}/{name}", (copy.original / name).read_bytes())

            with ThreadPoolExecutor(8) as pool:
                list(pool.map(put, files_in(copy.original)))

        def counted(run: Callable[[], Figure]) -> Figure:
            link.requests = 0
            return replace(run(), requests=link.requests)

        options = {
            "s3.endpoint": link.endpoint,
            "s3.endpoint.region": minio.REGION,
            "s3.access-key": minio.ACCESS_KEY,
            "s3.secret-key": minio.SECRET_KEY,
            "s3.path.style.access": "true",
            "s3.connection.maximum": "256",
        }
        expire_by_java = partial(java.call, minio.uri("java"), "expire_snapshots", catalog_options=options)
        upload("java")
        upload("lakeside")
        before = minio.keys(f"java/{FOLDER}")
        # Java warms up on a local copy, and connects with a call that has nothing to do.
        copy.reset()
        java.call(copy.warehouse, "expire_snapshots", arguments)
        expire_by_java(keeping(len(before)))

        theirs = counted(lambda: time_served(java.process.pid, lambda: expire_by_java({**arguments, **threads(64)})))
        credentials = minio.aws_environment(link.endpoint)
        ours = counted(lambda: time_call(minio.uri("lakeside"), "expire_snapshots", arguments, credentials))
        left = minio.keys(f"java/{FOLDER}")
        check_same("remaining objects", minio.keys(f"lakeside/{FOLDER}"), left)
    peers = [Peer(f"{JAVA}, 64 threads", theirs, 12)]
    return Result(f"{_expired(before - left)} on S3", ours, peers, EXPIRY_MB, max_requests=1500)


def expire_backlog(bench: Bench) -> Result:
    copy = Copy(bench, tables.LONG_BACKLOG)
    ours, java, gone = copy.race_to_expire(kept=10)
    return Result(_expired(gone), ours, [Peer(JAVA, java, 2), Peer("rm", copy.by_rm(gone), 1 / 1.25)], EXPIRY_MB)


def expire_growth(bench: Bench) -> Result:
    tenth, whole = (
        Copy(bench, shape).by_lakeside("expire_snapshots", keeping(10))
        for shape in (tables.SHORT_BACKLOG, tables.LONG_BACKLOG)
    )
    return Result("Expire ten times the files", whole, [Peer("Lakeside on a tenth", tenth, 1 / 11)], EXPIRY_MB)


def _expire_ten(bench: Bench, shape: Shape, description: str, target: float) -> Result:
    copy = Copy(bench, shape)
    snapshots = len(list((copy.original / FOLDER / "snapshot").glob("snapshot-*")))
    ours, java, gone = copy.race_to_expire(kept=snapshots - 10)
    return Result(f"{_expired(gone)} of {description}", ours, [Peer(JAVA, java, target)], EXPIRY_MB)


def expire_routine(bench: Bench) -> Result:
    return _expire_ten(bench, tables.MILLION_FILES, "a large partitioned table", target=1)


def expire_keyed(bench: Bench) -> Result:
    return _expire_ten(bench, tables.MILLION_KEYED_FILES, "a large unpartitioned primary-key table", target=1)


def remove_orphans(bench: Bench) -> Result:
    copy = Copy(bench, tables.LONG_BACKLOG)
    littered = bench.scratch / "littered"
    replace_folder(littered, copy.original)
    for file in sorted(littered.glob(f"{FOLDER}/*/bucket-0/*"))[::10]:
        file.with_name(f"{file.stem}-uncommitted.parquet").write_text("stub")
    disk.age(littered)
    copy.original = littered
    ours, java, gone = copy.race("remove_orphan_files", {"mode": "local"}, {"parallelism": 16}, lambda _: copy.files())
    return Result(f"Remove {len(gone):,} orphans among {len(copy.files()):,} files", ours, [Peer(JAVA, java)])


def expire_partitions(bench: Bench) -> Result:
    copy = Copy(bench, tables.MILLION_FILES)
    arguments = {"expiration_time": "1 d", "timestamp_formatter": "yyyy-MM-dd", "max_expires": 10}
    ours, java, dropped = copy.race("expire_partitions", arguments, threads(16), copy.live_files)
    return Result(f"Expire 10 partitions with {len(dropped):,} files", ours, [Peer(JAVA, java)])


def list_files(bench: Bench) -> Result:
    """Our side is a Flight client reading from a server that has just started. Java reads its `$files` table."""
    copy = Copy(bench, tables.MILLION_FILES)
    copy.reset()
    with JavaPeer() as java:
        read = partial(java.ask, "list_files", warehouse=copy.warehouse, table=NAME, columns=LISTED_COLUMNS.split())
        read()
        theirs = bench.repeat(lambda: None, lambda: time_served(java.process.pid, read))
        expected = copy.last_listed(java)

    def stream() -> Figure:
        listings = []
        with Server("--warehouse", copy.warehouse) as server:
            figure = time_served(server.process.pid, lambda: listings.append(server.listing("default", "T", "files")))
        check_same("listed files", set(listings[0]["file_path"].to_pylist()), expected)
        return figure

    return Result(f"List {len(expected):,} files", bench.repeat(lambda: None, stream), [Peer(JAVA, theirs)])


WORKLOADS: dict[str, Callable[[Bench], Result]] = {
    "expire-s3": expire_on_s3,
    "expire-backlog": expire_backlog,
    "expire-routine": expire_routine,
    "expire-keyed": expire_keyed,
    "expire-growth": expire_growth,
    "remove-orphans": remove_orphans,
    "expire-partitions": expire_partitions,
    "list-files": list_files,
}
