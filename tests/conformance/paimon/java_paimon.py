"""Java Paimon without a cluster: it writes tables, reads them back and runs its own procedures."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.jvm import Jvm
from harness.maven import FLINK_1_20, FLINK_2_2, Stack, paimon_bundle

JAVA = Path(__file__).parent / "java"
CURRENT = "2.1.0"
# The judge of tables with ORC or Parquet manifests, which 2.1 cannot read.
COLUMNAR = "1.3.1"
JUDGES = {CURRENT: FLINK_2_2, COLUMNAR: FLINK_1_20}
# The one Avro codec that Paimon does not bundle.
XZ = Stack("xz", ["org.tukaani:xz:1.10"])
COLUMNS = {"id": "INT", "dt": "STRING", "note": "STRING"}
# Histories stay whole until a test expires them.
NO_EXPIRY = {"snapshot.expire.limit": "0"}

Rows = list[list[str | None]]
Options = Mapping[str, str]


class JavaPaimon(Jvm):
    """Versions other than the `JUDGES` only create, alter, write, compact, tag, expire and read."""

    def __init__(self, version: str = CURRENT, time_zone: str = "UTC", jars: Sequence[str] = ()) -> None:
        flags = [f"-Duser.timezone={time_zone}"]
        if version in JUDGES:
            super().__init__("PaimonJudge", JAVA.glob("*.java"), [JUDGES[version], XZ], flags=flags, jars=jars)
        else:
            sources = [JAVA / f"{name}.java" for name in ("PaimonWriter", "Request", "Rows")]
            super().__init__("PaimonWriter", sources, [paimon_bundle(version)], flags=flags, jars=jars)

    def create(
        self,
        warehouse: Path,
        options: Options | None = None,
        *,
        name: str = "default.T",
        columns: Options = COLUMNS,
        partition_keys: Sequence[str] = (),
        primary_key: Sequence[str] = (),
    ) -> "Table":
        table = Table(self, warehouse, name)
        table.ask("create", columns=columns, partition_keys=partition_keys, primary_key=primary_key, options=options)
        return table


@dataclass(frozen=True)
class Table:
    """One branch of a table. Files are named relative to the table's folder, so external ones start with `..`."""

    java: JavaPaimon = field(repr=False)
    warehouse: Path
    name: str

    @property
    def path(self) -> Path:
        database, table = self.name.split("$")[0].split(".")
        return self.warehouse / f"{database}.db" / table

    @property
    def branch_path(self) -> Path:
        _, _, branch = self.name.partition("$branch_")
        return self.path / "branch" / f"branch-{branch}" if branch else self.path

    def on_branch(self, branch: str) -> "Table":
        main = self.name.split("$")[0]
        return replace(self, name=main if branch == "main" else f"{main}$branch_{branch}")

    def seen_by(self, java: JavaPaimon) -> "Table":
        return replace(self, java=java)

    def ask(self, op: str, /, **arguments: object) -> Any:
        return self.java.ask(op, warehouse=self.warehouse, table=self.name, **arguments)

    def insert(self, *rows: Sequence[object], watermark: int | None = None) -> None:
        self.ask("write", rows=rows, kind="INSERT", watermark=watermark, options=NO_EXPIRY)

    def overwrite(self, *rows: Sequence[object], watermark: int | None = None) -> None:
        """Replaces the partitions that the rows fall in, or all of an unpartitioned table."""
        self.ask("write", rows=rows, kind="INSERT", watermark=watermark, overwrite={}, options=NO_EXPIRY)

    def delete(self, *rows: Sequence[object]) -> None:
        self.ask("write", rows=rows, kind="DELETE", options=NO_EXPIRY)

    def compact(self) -> None:
        self.ask("compact", options=NO_EXPIRY)

    def analyze(self) -> None:
        self.ask("analyze", options=NO_EXPIRY)

    def alter(self, options: Options | None = None, add: Options | None = None, drop: Sequence[str] = ()) -> None:
        self.ask("alter", set=options, add=add, drop=drop)

    def set_option_in_file(self, key: str, value: str) -> None:
        """For options that Java accepts only with a metastore or class that the tests lack."""
        file = self.branch_path / "schema" / "schema-0"
        schema = json.loads(file.read_text())
        schema["options"][key] = value
        file.write_text(json.dumps(schema))

    def tag(self, name: str, snapshot: int | None = None) -> None:
        self.ask("tag", name=name, snapshot=snapshot or self.snapshot_ids()[-1])

    def branch(self, name: str, tag: str | None = None) -> "Table":
        self.call("create_branch", branch=name, **({"tag": tag} if tag else {}))
        return self.on_branch(name)

    def consumer(self, name: str, next_snapshot: int) -> None:
        self.ask("consumer", name=name, next=next_snapshot)

    def expire_as_writer(self, keep: int) -> None:
        """The expiry that follows a commit. Unlike the procedure, it keeps long-lived changelogs."""
        retention = {"snapshot.num-retained.min": keep, "snapshot.num-retained.max": keep}
        self.ask("expire_as_writer", options={**retention, "snapshot.expire.limit": 1000})

    def call(self, procedure: str, **arguments: object) -> Rows:
        """Runs Paimon's own Flink procedure."""
        rows: Rows = self.ask("call", procedure=procedure, arguments={"table": self.name, **arguments})
        return rows

    def read(self, partition: Mapping[str, object] | None = None, options: Options | None = None) -> Rows:
        rows: Rows = self.ask("read", partition=partition, options=options)
        return rows

    def ids(self, partition: Mapping[str, object] | None = None, options: Options | None = None) -> list[int]:
        """The first column of every row."""
        return sorted(int(str(row[0])) for row in self.read(partition, options))

    def ends(self) -> dict[str, int | None]:
        """`earliest`, `latest`, `earliest_changelog` and `latest_changelog`, as Java finds them through the hints."""
        return dict(self.ask("ends"))

    def reach(self) -> dict[str, set[str]]:
        """For the file of each root on any branch, the other files that it needs."""
        reached = self.on_branch("main").ask("reach")
        return {self.relative(root): {self.relative(file) for file in files} for root, files in reached.items()}

    def read_roots(self) -> dict[str, dict[str, Any]]:
        """For each root on any branch, its `rows` and streaming `changes`, or else an `error`."""
        return {self.relative(root): read for root, read in self.on_branch("main").ask("read_roots").items()}

    def relative(self, file: Path | str) -> str:
        return os.path.relpath(file, self.path)

    def snapshot_ids(self, kind: str = "snapshot") -> list[int]:
        return sorted(int(file.name.split("-")[1]) for file in (self.branch_path / kind).glob(f"{kind}-[0-9]*"))

    def tags(self) -> list[str]:
        return sorted(file.name.removeprefix("tag-") for file in self.branch_path.glob("tag/tag-*") if file.is_file())

    def snapshot(self, snapshot_id: int | None = None, kind: str = "snapshot") -> dict[str, Any]:
        file = self.branch_path / kind / f"{kind}-{snapshot_id or self.snapshot_ids(kind)[-1]}"
        return dict(json.loads(file.read_text()))
