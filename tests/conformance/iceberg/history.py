"""Calls on the history of a table that Spark wrote, and looks at it."""

import json
import os
import time
from pathlib import Path
from typing import Any

from harness.lakeside import Outcome, call
from iceberg.spark import Spark

FUTURE = "2999-01-01 00:00:00"
DAY = 86_400


def ours(spark: Spark, procedure: str, table: str, arguments: str = "", *flags: str) -> Outcome:
    named = f", {arguments}" if arguments else ""
    return call(spark.warehouse, f"CALL sys.{procedure}(table => 'test.{table}'{named})", *flags)


def metadata(spark: Spark, table: str) -> Any:
    return json.loads(spark.metadata_file(table).read_text())


def snapshots(spark: Spark, table: str) -> list[int]:
    return [snapshot["snapshot-id"] for snapshot in metadata(spark, table)["snapshots"]]


def plant(path: Path, days: float = 5) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("junk")
    os.utime(path, (time.time() - days * DAY,) * 2)
    return path


def age(spark: Spark, table: str) -> None:
    for file in spark.files(table):
        os.utime(file, (time.time() - 5 * DAY,) * 2)
