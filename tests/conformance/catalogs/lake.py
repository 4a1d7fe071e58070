"""One catalog, as PyIceberg and as Lakeside reach it."""

import json
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.table import Table

from harness.lakeside import Outcome, run

# The fixtures that give one.
KINDS = [
    "rest",
    "java_postgres",
    "java_mariadb",
    "java_sqlite",
    "python_postgres",
    "python_sqlite",
    "hive_3",
    "hive_4",
    "glue",
]
SCHEMA = pa.schema([("id", pa.int64())])


def rows(*ids: int) -> pa.Table:
    return pa.table({"id": ids}, schema=SCHEMA)


def ids(table: Table, ref: str = "main") -> list[int]:
    snapshot_id = table.refresh().refs()[ref].snapshot_id
    return sorted(table.scan(snapshot_id=snapshot_id).to_arrow()["id"].to_pylist())


def needed(table: Table) -> set[str]:
    """The names of the lists, manifests and data files that the table's snapshots reach."""
    paths = set()
    for snapshot in table.refresh().snapshots():
        paths.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            paths.add(manifest.manifest_path)
            paths.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
    return {Path(path).name for path in paths}


def folder(table: Table) -> Path:
    return Path(urlsplit(table.location()).path)


def stored(table: Table) -> set[str]:
    """The names of a local table's files, other than its versions and their checksums."""
    files = folder(table).rglob("*.*")
    return {file.name for file in files if ".metadata.json" not in file.name}


@dataclass(frozen=True)
class Configured:
    """Lakeside with one catalog."""

    settings: Mapping[str, object]
    folder: Path
    env: Mapping[str, str] | None = None

    def but(self, **settings: object) -> Self:
        """With other settings for Lakeside. An empty one is left out."""
        return replace(
            self, settings={key: value for key, value in {**self.settings, **settings}.items() if value != ""}
        )

    def config(self) -> str:
        with tempfile.NamedTemporaryFile("w", dir=self.folder, suffix=".toml", delete=False) as file:
            print("[catalogs.lake]", file=file)
            file.writelines(f"{key} = {json.dumps(value)}\n" for key, value in self.settings.items())
        return file.name

    def run(self, command: str, *words: str) -> Outcome:
        return run(command, "--config", self.config(), "--output", "json", *words, env=self.env)


@dataclass(frozen=True, kw_only=True)
class Lake(Configured):
    writer: Catalog
    # Hive and Glue have no nested namespaces.
    is_flat: bool = False

    def call(self, procedure: str, table: Table, arguments: str = "") -> Outcome:
        *levels, name = table.name()
        more = f", {arguments}" if arguments else ""
        return self.run("call", f"CALL sys.{procedure}(table => '`{'.'.join(levels)}`.{name}'{more})")

    def table(self, database: str = "db", properties: Mapping[str, str] = {}) -> Table:
        """A new table that held the row 1, and now holds 2, 3 and 4."""
        database = database.replace(".", "_") if self.is_flat else database
        self.writer.create_namespace_if_not_exists(database)
        table = self.writer.create_table(f"{database}.t{uuid.uuid4().hex[:8]}", SCHEMA, properties=dict(properties))
        table.append(rows(1))
        table.overwrite(rows(2, 3, 4))
        return table
