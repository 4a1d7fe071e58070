"""The kinds of table under test, and a history that gives each kind something of everything."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from paimon.java_paimon import JavaPaimon, Table

OLD, OLDER, FUTURE = "2024-01-02", "2024-01-01", "2099-01-01"
LONG_LIVED = {"changelog.num-retained.min": "100", "changelog.num-retained.max": "1000"}
FILE_INDEX = {"file-index.bloom-filter.columns": "note", "file-index.in-manifest-threshold": "1 b"}
EXTERNAL = {"data-file.external-paths": "{site}/a,{site}/b", "data-file.external-paths.strategy": "round-robin"}
VECTORS = {"deletion-vectors.enabled": "true"}


@dataclass(frozen=True)
class Shape:
    options: Mapping[str, str] = field(default_factory=dict)
    keyed: bool = False
    partitioned: bool = True

    def with_options(self, options: Mapping[str, str]) -> "Shape":
        return replace(self, options={**self.options, **options})

    def create(self, java: JavaPaimon, warehouse: Path, name: str = "default.T") -> Table:
        # Avro data files are the quickest to write and read, and Lakeside never opens one.
        options = {"file.format": "avro", **({"bucket": "2"} if self.keyed else {}), **self.options}
        return java.create(
            warehouse,
            {key: value.format(site=warehouse.parent.as_uri()) for key, value in options.items()},
            name=name,
            partition_keys=["dt"] if self.partitioned else [],
            primary_key=["id", "dt"] if self.keyed else [],
        )


def keyed(options: Mapping[str, str] | None = None) -> Shape:
    return Shape(options or {}, keyed=True)


PLAIN = Shape(partitioned=False)
SHAPES = {
    "append": Shape({"file.format": "parquet"}),
    "append_unpartitioned": PLAIN,
    "append_fixed_buckets": Shape({"bucket": "2", "bucket-key": "id"}),
    "append_row_tracking": Shape({"row-tracking.enabled": "true"}),
    "fixed_buckets": keyed({"file.format": "orc"}),
    "dynamic_buckets": keyed({"bucket": "-1"}),
    "postponed_buckets": keyed({"bucket": "-2"}),
    "deletion_vectors": keyed(VECTORS),
    "input_changelog": keyed({"changelog-producer": "input"}),
    "lookup_changelog": keyed({"changelog-producer": "lookup"}),
    "full_compaction_changelog": keyed({"changelog-producer": "full-compaction"}),
    "file_indexes": Shape(FILE_INDEX),
    "external_paths": Shape({**EXTERNAL, **FILE_INDEX}),
    "external_indexes": keyed({**EXTERNAL, **VECTORS, "bucket": "-1", "index-file-in-data-file-dir": "true"}),
    "indexes_beside_data": keyed({**VECTORS, "index-file-in-data-file-dir": "true"}),
    "data_directory": Shape({"data-file.path-directory": "data", "data-file.prefix": "part-"}),
    "merged_manifests": keyed({"manifest.merge-min-count": "3"}),
    "manifest_sidecars": Shape({"manifest.sidecar.enabled": "true", "manifest.merge-min-count": "4"}),
    "snapshot_sequence_numbers": keyed({"write.sequence-number-init-mode": "snapshot"}),
}
# Those that differ in what a commit has to copy or carry over.
COMMIT_SHAPES = [
    "append",
    "append_row_tracking",
    "fixed_buckets",
    "postponed_buckets",
    "deletion_vectors",
    "external_indexes",
    "manifest_sidecars",
    "snapshot_sequence_numbers",
]
# Changelogs outlive snapshots here.
DECOUPLED = {
    "none_append": Shape(LONG_LIVED),
    "none": keyed(LONG_LIVED),
    **{name: keyed({**LONG_LIVED, "changelog-producer": name}) for name in ("input", "lookup", "full-compaction")},
}


def write_history(table: Table, shape: Shape) -> Table:
    """At least nine snapshots. The tag `early` is on files that are later compacted and overwritten."""
    table.insert(*[(n, OLDER, "first") for n in range(1, 41)], (41, OLD, "first"), watermark=100)
    table.insert((1 if shape.keyed else 42, OLDER, "second"), (43, FUTURE, "second"), watermark=200)
    table.tag("early")
    table.analyze()
    # Buckets with a single file only move up a level here: a DELETE and an ADD of one path.
    table.compact()
    if shape.keyed:
        table.delete((2, OLDER, "first"))
    table.insert((44, OLD, "third"), watermark=300)
    table.overwrite((45, OLD, "overwritten"), watermark=400)
    table.alter(add={"extra": "INT"})
    table.insert((3 if shape.keyed else 46, OLDER, "wider", 1), (47, FUTURE, "wider", 1), watermark=500)
    table.analyze()
    table.insert((48, OLD, "last", 2), watermark=600)
    table.insert((49, FUTURE, "last", 2), watermark=700)
    return table


def overwrites(table: Table, count: int) -> Table:
    """Snapshot n holds only the row n."""
    for n in range(1, count + 1):
        table.overwrite((n, OLD, "x"))
    return table


def inserts(table: Table, count: int) -> Table:
    """Snapshot n holds the rows 1 to n."""
    for n in range(1, count + 1):
        table.insert((n, OLD, "x"))
    return table
