"""Java Iceberg, reading the metadata that a Paimon table publishes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import store
from harness.jvm import Jvm
from harness.maven import HADOOP, Stack
from paimon.java_paimon import Rows, Table

STORAGE = "metadata.iceberg.storage"
FORMAT_VERSION = "metadata.iceberg.format-version"
READER = Stack(
    "iceberg-reader",
    (*(f"org.apache.iceberg:iceberg-{part}:1.12.0" for part in ("core", "data", "parquet", "orc")), *HADOOP),
)


class JavaIceberg(Jvm):
    def __init__(self) -> None:
        source = Path(__file__).parent / "java" / "IcebergReader.java"
        super().__init__("IcebergReader", [source], [READER], flags=["-Duser.timezone=UTC"])

    def ask(self, op: str, /, **arguments: object) -> Any:
        return super().ask(op, **arguments, copies={copy.uri: copy.folder for copy in store.current.copies.values()})


@dataclass(frozen=True)
class Seen:
    """All that a reader finds in a view. To make one, Java has read every listed snapshot."""

    uuid: str
    head: int
    rows: Rows
    snapshots: dict[int, Rows]
    refs: dict[str, int]

    @property
    def ids(self) -> list[int]:
        return ids(self.rows)


def ids(rows: Rows) -> list[int]:
    return sorted(int(str(row[0])) for row in rows)


@dataclass(frozen=True)
class View:
    """The Iceberg side of a Paimon table."""

    java: JavaIceberg
    table: Table

    @property
    def location(self) -> Path:
        database, name = self.table.name.split(".")
        in_catalog = self.table.warehouse / "iceberg" / database / name
        return in_catalog if in_catalog.exists() else self.table.path

    @property
    def folder(self) -> Path:
        return self.location / "metadata"

    def versions(self) -> list[int]:
        return sorted(int(file.name[1:].split(".")[0]) for file in self.folder.glob("v*.metadata.json"))

    def file(self) -> Path:
        return self.folder / f"v{self.versions()[-1]}.metadata.json"

    def metadata(self) -> dict[str, Any]:
        return dict(json.loads(self.file().read_text()))

    def seen(self, pointer: Path | None = None) -> Seen:
        """Through the version hint, or through the one metadata file that a Hive table would point at."""
        found = self.java.ask("read_all", location=pointer or self.location)
        snapshots = {int(snapshot): rows for snapshot, rows in found["snapshots"].items()}
        return Seen(found["uuid"], found["head"], found["rows"], snapshots, found["refs"])

    def read(self, ref: str | None = None, where: Mapping[str, object] | None = None) -> Rows:
        rows: Rows = self.java.ask("read", location=self.location, ref=ref, where=where or {})
        return rows

    def files(self) -> dict[str, dict[str, Any]]:
        return dict(self.java.ask("files", location=self.location))
