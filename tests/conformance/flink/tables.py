"""Paimon tables, written by Java, on which each documented example has something to do."""

import json
import os
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from flink.cluster import ZONE
from paimon.java_paimon import JavaPaimon, Table

COMMITS = 25
WATERMARK = 1730292023000
HOUR = 3_600_000
# The examples' '2024-01-01 12:00:00', as the Flink JVM reads it.
NOON = int(datetime(2024, 1, 1, 12, tzinfo=ZoneInfo(ZONE)).timestamp() * 1000)


def commit_time(snapshot: int) -> int:
    """Snapshots 2 to 13 lead up to noon hour by hour, and only the last three follow the examples' epoch time."""
    if snapshot == 1:
        return 5
    return NOON + (snapshot - 13) * HOUR - HOUR // 2 if snapshot <= 22 else WATERMARK + snapshot


def history(java: JavaPaimon, warehouse: Path) -> None:
    """Row n arrives in snapshot n. Three partitions are old, and snapshot 15 has the examples' watermark."""
    columns = {"id": "INT", "dt": "STRING", "hm": "STRING"}
    table = java.create(warehouse, columns=columns, partition_keys=["dt", "hm"])
    for n in range(1, COMMITS + 1):
        table.insert([n, f"2024-01-0{n}" if n <= 3 else "2999-01-01", "01:00"], watermark=WATERMARK + n - 15)
    _backdate(table)


def changelogs(java: JavaPaimon, warehouse: Path) -> None:
    """Changelogs 1 to 22 have outlived their snapshots."""
    options = {
        "bucket": "1",
        "changelog-producer": "input",
        "changelog.num-retained.min": "100",
        "changelog.num-retained.max": "100",
        "num-sorted-run.compaction-trigger": "100",
    }
    table = java.create(warehouse, options, primary_key=["id"])
    for n in range(1, COMMITS + 1):
        table.insert([n, "", ""])
    _backdate(table)
    table.expire_as_writer(keep=3)


def add_orphans(table: Path, count: int) -> list[str]:
    folder = table / "dt=2999-01-01" / "hm=01%3A00" / "bucket-0"
    assert folder.is_dir()
    paths = [f"{folder}/data-orphan-{n}.parquet" for n in range(count)]
    for path in paths:
        os.mknod(path)
        os.utime(path, (0, 0))
    return paths


def files(table: Path) -> set[str]:
    """Every file of a table but for the sidecar's own records."""
    found = {str(file.relative_to(table)) for file in table.rglob("*") if file.is_file()}
    return {name for name in found if not name.startswith("_lakeside/")}


def roots(table: Path) -> set[str]:
    return {name for name in files(table) if name.startswith(("snapshot/snapshot-", "changelog/changelog-"))}


def _backdate(table: Table) -> None:
    assert table.snapshot_ids() == list(range(1, COMMITS + 1))
    for n in table.snapshot_ids():
        dated = {**table.snapshot(n), "timeMillis": commit_time(n)}
        (table.path / "snapshot" / f"snapshot-{n}").write_text(json.dumps(dated))
