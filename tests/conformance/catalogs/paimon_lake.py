"""One Paimon catalog with a metastore, as Java Paimon and as Lakeside reach it."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from catalogs.lake import Configured
from harness.lakeside import Outcome
from paimon.java_paimon import COLUMNS, JavaPaimon, Table

OLD, FUTURE = "2001-01-01", "2999-01-01"


@dataclass(frozen=True)
class ListedTable(Table):
    catalog: Mapping[str, str] = field(default_factory=dict)

    def ask(self, op: str, /, **arguments: object) -> Any:
        place = {"warehouse": self.catalog["warehouse"], "catalog_options": self.catalog}
        return self.java.ask(op, **place, table=self.name, **arguments)


@dataclass(frozen=True, kw_only=True)
class PaimonLake(Configured):
    """Tables lie in `folder`, unless Java's `options` name another warehouse."""

    java: JavaPaimon
    options: Mapping[str, str]

    def create(self, options: Mapping[str, str] = {}, keys: Sequence[str] = ("dt",), name: str = "") -> ListedTable:
        # A metastore keeps a database's location, so each warehouse has its own.
        database = f"db_{self.folder.name.replace('-', '_').lower()}"
        catalog = {"warehouse": self.folder.as_uri(), **self.options}
        table = ListedTable(self.java, self.folder, name or f"{database}.t{uuid.uuid4().hex[:8]}", catalog)
        table.ask("create", columns=COLUMNS, partition_keys=keys, options={"file.format": "avro", **options})
        return table

    def table(self, options: Mapping[str, str] = {}) -> ListedTable:
        """The rows 1 and 2 in an old partition, and 3 in a future one, each from its own commit."""
        table = self.create(options)
        for row in [(1, OLD, "a"), (2, OLD, "b"), (3, FUTURE, "c")]:
            table.insert(row)
        return table

    def call(self, procedure: str, table: Table, arguments: str = "") -> Outcome:
        return self.run("call", f"CALL sys.{procedure}(table => '{table.name}'{arguments and ', '}{arguments})")


def files(folder: Path) -> set[Path]:
    return {file for file in folder.rglob("*") if file.is_file() and "_lakeside" not in file.parts}
