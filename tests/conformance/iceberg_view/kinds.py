"""The kinds of Paimon table that publish Iceberg metadata, and the rows that each publishes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import store
from harness.jvm import Jvm
from harness.maven import FLINK_2_2, PAIMON_S3
from iceberg_view.java_iceberg import FORMAT_VERSION, STORAGE
from paimon import java_paimon
from paimon.java_paimon import JavaPaimon, Rows, Table

V3 = {FORMAT_VERSION: "3"}
VECTORS = {**V3, "deletion-vectors.enabled": "true", "deletion-vectors.bitmap64": "true"}
_ONLY_READ = {"read", "read_roots", "read_system_table", "read_top_level", "reach", "ends", "tagged"}


class ViewWriter(JavaPaimon):
    def __init__(self) -> None:
        sources = [*java_paimon.JAVA.glob("*.java"), Path(__file__).parent / "java" / "ViewWriter.java"]
        Jvm.__init__(
            self, "ViewWriter", sources, [FLINK_2_2], flags=["-Duser.timezone=UTC"], jars=PAIMON_S3.class_path()
        )

    def ask(self, op: str, /, **arguments: Any) -> Any:
        """A view holds absolute paths. So when Lakeside acts on S3, Java writes there too, and reads the copy."""
        s3 = store.current
        if op in _ONLY_READ or not isinstance(s3, store.FaultyS3):
            return super().ask(op, **arguments)
        copy = s3.pushed(arguments["warehouse"])
        try:
            return super().ask(op, **{**arguments, "warehouse": copy.uri}, catalog_options=s3.minio.paimon_options())
        finally:
            copy.pull()


@dataclass(frozen=True)
class Kind:
    options: Mapping[str, str] = field(default_factory=dict)
    keyed: bool = False

    @property
    def publishes_every_row(self) -> bool:
        return not self.keyed or "deletion-vectors.enabled" in self.options

    def create(self, java: JavaPaimon, warehouse: Path, options: Mapping[str, str] | None = None) -> Table:
        buckets = {"bucket": "1"} if self.keyed else {}
        return java.create(
            warehouse,
            {STORAGE: "hadoop-catalog", **buckets, **self.options, **(options or {})},
            partition_keys=["dt"],
            primary_key=["id", "dt"] if self.keyed else [],
        )

    def published(self, table: Table) -> Rows:
        """Without deletion vectors, a primary-key table publishes its top level, which is Paimon's `$ro` table."""
        rows: Rows = table.read() if self.publishes_every_row else table.ask("read_top_level")
        return rows


APPEND = Kind()
KEYED = Kind(keyed=True)
KINDS = {
    "append": APPEND,
    "append_v3": Kind({**V3, STORAGE: "table-location"}),
    "keyed": KEYED,
    "keyed_vectors": Kind(VECTORS, keyed=True),
}
