"""Spark with Iceberg over one warehouse, and the trial in which it and Lakeside delete from the same table."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyiceberg.table import StaticTable

from harness.jvm import Jvm
from harness.lakeside import Outcome, call
from harness.maven import SPARK

Rows = list[list[str | None]]
MERGE_ON_READ = {"write.delete.mode": "merge-on-read"}
MODES: dict[str, dict[str, str]] = {
    "copy_on_write": {"format-version": "2"},
    "position_deletes": {"format-version": "2", **MERGE_ON_READ},
    "deletion_vectors": {"format-version": "3", **MERGE_ON_READ},
}


def delete_call(table: str, where: str, **more: str | bool) -> str:
    def literal(value: str | bool) -> str:
        return str(value) if isinstance(value, bool) else "'" + value.replace("'", "''") + "'"

    arguments: dict[str, str | bool] = {"`table`": f"test.{table}", "delete_where": where, **more}
    return f"CALL sys.delete_from_dataset({', '.join(f'{key} => {literal(v)}' for key, v in arguments.items())})"


def figures(outcome: Outcome) -> dict[str, Any]:
    return dict(zip(outcome.json["columns"], outcome.json["rows"][0], strict=True))


def details(outcome: Outcome, name: str) -> list[str]:
    return [detail["value"] for detail in outcome.json["details"] if detail["name"] == name]


class Spark:
    """Tables are named without their database, which is `test`."""

    def __init__(self, warehouse: Path, jars: Sequence[str] = (), flags: Sequence[str] = ()) -> None:
        self.warehouse = warehouse
        sources = [Path(__file__).parent / "java" / name for name in ("SparkDriver.java", "FormatFiles.java")]
        self.jvm = Jvm("SparkDriver", sources, [SPARK], args=[warehouse], jars=jars, flags=flags)
        self.sql("CREATE NAMESPACE test")
        self.sql("USE test")

    def sql(self, text: str) -> Rows:
        rows: Rows = self.jvm.ask("sql", text=text)
        return rows

    def column(self, query: str) -> list[str | None]:
        return [row[0] for row in self.sql(query)]

    def rows(self, table: str, columns: str = "*") -> Rows:
        return sorted(self.sql(f"SELECT {columns} FROM {table}"), key=repr)

    def ids(self, table: str) -> list[int]:
        return sorted(int(str(cell)) for cell in self.column(f"SELECT id FROM {table}"))

    def create(self, table: str, columns: str, partitions: str = "", properties: Mapping[str, str] = {}) -> None:
        shutil.rmtree(self.path(table), ignore_errors=True)
        partitioned = f"PARTITIONED BY ({partitions})" if partitions else ""
        listed = ", ".join(f"'{key}'='{value}'" for key, value in {"format-version": "2", **properties}.items())
        self.sql(f"CREATE TABLE {table} ({columns}) USING iceberg {partitioned} TBLPROPERTIES ({listed})")

    def declare(self, table: str, fields: Sequence[object], partitions: Sequence[object] = ()) -> None:
        """Creates a table from the JSON of its fields, which may have types that Spark cannot declare."""
        shutil.rmtree(self.path(table), ignore_errors=True)
        schema, spec = {"type": "struct", "fields": fields}, {"spec-id": 0, "fields": partitions}
        self.jvm.ask("create", location=self.path(table), schema=schema, spec=spec)

    def set_properties(self, table: str, properties: Mapping[str, str]) -> None:
        listed = ", ".join(f"'{key}'='{value}'" for key, value in properties.items())
        self.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ({listed})")

    def path(self, table: str) -> Path:
        return self.warehouse / "test" / table.split("$")[0]

    def files(self, table: str) -> set[Path]:
        return {file for file in self.path(table).rglob("*") if file.is_file()}

    def metadata_file(self, table: str) -> Path:
        folder = self.path(table) / "metadata"
        return folder / f"v{(folder / 'version-hint.text').read_text()}.metadata.json"

    def pyiceberg(self, table: str) -> StaticTable:
        return StaticTable.from_metadata(str(self.metadata_file(table)))

    @contextmanager
    def restored(self, table: str) -> Iterator[None]:
        """Afterwards the table is as it was, at the same path."""
        with tempfile.TemporaryDirectory() as saved:
            shutil.copytree(self.path(table), Path(saved) / "table")
            try:
                yield
            finally:
                shutil.rmtree(self.path(table))
                shutil.move(Path(saved) / "table", self.path(table))

    def delete(self, table: str, where: str, *flags: str, **more: str | bool) -> Outcome:
        """Lakeside's delete."""
        return call(self.warehouse, delete_call(table, where, **more), *flags, env={"TZ": "UTC"})

    def compare(self, table: str, where: str, columns: str = "*", **more: str | bool) -> dict[str, Any]:
        """Lakeside's delete must leave the rows that Spark's leaves. The table stays as Lakeside left it."""
        name = table.replace("$", ".")
        name = f"test.{name}" if "." in name else name
        with self.restored(table):
            self.sql(f"DELETE FROM {name} AS target WHERE {where}")
            expected = self.rows(name, columns)
        result = figures(self.delete(table, where, **more))
        assert self.rows(name, columns) == expected, where
        assert result["rows_after"] in (None, len(expected)), where
        return result
