"""Paimon tables on HDFS and in a Hive metastore."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benches import paimon_tables as tables
from benches.measure import (
    FULL_SPEED,
    Bench,
    Figure,
    Peer,
    Result,
    check_same,
    files_in,
    time_call,
    time_command,
    time_served,
    warm_up,
)
from benches.paimon_tables import NAME, JavaPeer, keeping
from benches.paimon_workloads import EXPIRY_MB, JAVA, threads
from harness.hdfs import SERVICE, Hdfs
from harness.hive import CLIENT, Hive
from harness.relay import Relay

IDLE_TABLES = 1000


def expire_on_hdfs(bench: Bench) -> Result:
    """One run on each side, since each needs the table uploaded afresh."""
    original, arguments = tables.SHORT_BACKLOG.scaled(bench.scale).warehouse(), {"table": NAME, **keeping(10)}
    with Hdfs(bench.scratch / "hadoop", flags=FULL_SPEED) as hdfs, JavaPeer() as java:
        options = {f"hadoop.{key}": value for key, value in hdfs.settings.items()}
        for name in ("default", "tuned", "lakeside"):
            hdfs.ask("upload", folder=original, path=f"/{name}")

        def files(name: str) -> set[str]:
            return {entry for entry in hdfs.entries(f"/{name}") if not entry.endswith("/")}

        before = files("lakeside")

        def by_java(name: str, more: dict[str, object]) -> Figure:
            expire = partial(java.call, f"{SERVICE}/{name}", "expire_snapshots", catalog_options=options)
            expire(keeping(len(before)))
            return time_served(java.process.pid, lambda: expire({**arguments, **more}))

        # The first run also warms up both JVMs.
        theirs = min(by_java("default", {}), by_java("tuned", dict(threads(16))), key=lambda figure: figure.seconds)
        ours = time_call(f"{SERVICE}/lakeside", "expire_snapshots", arguments, hdfs.environment)
        left = files("tuned")
        check_same("remaining files", files("lakeside"), left)
    return Result(f"Expire {len(before - left):,} files on HDFS", ours, [Peer(JAVA, theirs, 3)], EXPIRY_MB)


def maintain_on_hive(bench: Bench) -> Result:
    """Nothing is due. The requests are those to the metastore."""
    warehouse, config = bench.scratch / "hive", bench.scratch / "hive.toml"
    names = [f"idle.t{n}" for n in range(max(2, round(IDLE_TABLES * bench.scale)))]
    with Hive(3, warehouse) as hive, Relay(hive.port) as relay, JavaPeer(CLIENT.class_path()) as java:
        ask = partial(java.ask, warehouse=warehouse.as_uri(), catalog_options={"metastore": "hive", "uri": hive.uri})
        for name in names:
            ask("create", table=name, columns={"id": "INT"}, options={"file.format": "avro"})
            ask("write", table=name, rows=[[1]], kind="INSERT")
        before = files_in(warehouse)

        def expire_each() -> None:
            for name in names:
                ask("call", procedure="expire_snapshots", arguments={"table": name})

        def by_lakeside() -> Figure:
            requests: list[bytes] = []
            relay.interfere = requests.append
            return replace(time_command("maintain", "--config", config, "*.*"), requests=len(requests))

        by_java = partial(time_served, java.process.pid, expire_each)
        warm_up(lambda: None, by_java)
        theirs = bench.repeat(lambda: None, by_java)
        config.write_text(f'[catalogs.lake]\nmetastore = "hive"\nuri = "thrift://127.0.0.1:{relay.port}"\n')
        ours = bench.repeat(lambda: None, by_lakeside)
        check_same("files", files_in(warehouse), before)
    return Result(f"Maintain {len(names):,} idle Hive tables", ours, [Peer(JAVA, theirs)], EXPIRY_MB)


WORKLOADS: dict[str, Callable[[Bench], Result]] = {"expire-hdfs": expire_on_hdfs, "maintain-hive": maintain_on_hive}
