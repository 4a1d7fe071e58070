"""A seeded run of DDL and writes, by Spark and Flink, on the table `t`."""

import json
import random
from collections.abc import Callable
from typing import Any

from harness.flink_sql import FlinkSql
from harness.jvm import JavaError
from iceberg.round_trip import KINDS
from iceberg.spark import Spark

PLAIN = [name for name in KINDS if name not in ("uuid", "fixed[2]")]
WIDER = {"int": "long", "float": "double", "decimal(9,2)": "decimal(18,2)", "decimal(18,2)": "decimal(38,2)"}
#: Types that no filter and no partition uses: their names in Spark, and a value.
CARRIED = {
    "struct": (
        "STRUCT<a: INT, b: STRING>",
        "named_struct('a', int(id), 'b', IF(id % 2 = 0, 'é', string(X'E9')))",
    ),
    "list": ("ARRAY<DATE>", "array(DATE '9999-12-31', NULL)"),
    "map": ("MAP<INT, STRING>", "map(int(id), 'v')"),
    "variant": ("VARIANT", """parse_json(concat('{"n":', id, '}'))"""),
}
CODECS = {
    "parquet": ("uncompressed", "snappy", "gzip", "lz4", "zstd"),
    "orc": ("none", "zlib", "snappy", "lzo", "lz4", "zstd"),
    "avro": ("uncompressed", "gzip", "snappy", "zstd"),
}
FUTURE = "2999-01-01 00:00:00"


class RandomHistory:
    """Each step is chosen from the table's own metadata. One that Java refuses is passed over."""

    def __init__(self, spark: Spark, flink: FlinkSql, seed: int) -> None:
        self._spark, self._flink, self._random = spark, flink, random.Random(seed)
        self._names, self._rows = 0, 0
        columns = ", ".join(self._new_column(kind) for kind in self._random.sample(PLAIN, 4))
        spark.create("t", f"id BIGINT NOT NULL, {columns}", properties={"format-version": str(seed % 3 + 1)})

    def run(self, steps: int) -> None:
        weights: dict[Callable[[], None], int] = {
            self._insert: 3,
            self._overwrite: 1,
            self._delete: 3,
            self._update: 1,
            self._flink_insert: 1,
            self._flink_upsert: 2,
            self._flink_add_column: 1,
            self._add_column: 3,
            self._drop_column: 3,
            self._rename_column: 2,
            self._widen_column: 2,
            self._add_partition_field: 4,
            self._drop_partition_field: 2,
            self._order: 1,
            self._upgrade: 2,
            self._replace: 1,
            self._change_format: 5,
            self._change_mode: 2,
            self._add_ref: 2,
            self._compact: 1,
            self._expire: 1,
        }
        self._insert()
        done = 0
        for step in self._random.choices(list(weights), list(weights.values()), k=steps * 3):
            try:
                step()
            except JavaError as refusal:
                print(f"   refused: {str(refusal)[:200]}")
                continue
            if (done := done + 1) == steps:
                self._insert()
                return
        raise AssertionError(f"Java took only {done} of {steps} steps")

    def filter(self) -> str:
        """Matches some rows of most files. Iceberg's order of floats is not SQL's, so they are left out."""
        name, kind = self._random.choice([("id", "long"), *self._plain(but=("float", "double"))])
        literal = KINDS[kind].literal(self._random.choice(KINDS[kind].awkward))
        test = self._random.choice((f"= {literal}", f"< {literal}", "IS NULL"))
        return f"{name} {test} AND id % 3 <> 0 OR id % 7 = {self._random.randrange(7)}"

    def rows_by_ref(self) -> dict[str, object]:
        """Strings are also read as bytes, which shows one that is not UTF-8."""
        structs = [f"hex({name}.b)" for name, kind in self._columns().items() if kind == "struct"]
        refs = [name for name in self._metadata()["refs"] if name != "main"]
        rows = {name: self._spark.rows(f"t VERSION AS OF '{name}'") for name in refs}
        return {**rows, "main": self._spark.rows("t", ", ".join(["*", *structs]))}

    def _metadata(self) -> Any:
        return json.loads(self._spark.metadata_file("t").read_text())

    def _fields(self) -> Any:
        now = self._metadata()
        return next(schema for schema in now["schemas"] if schema["schema-id"] == now["current-schema-id"])["fields"]

    def _columns(self) -> dict[str, str]:
        """Every column but `id`, with its Iceberg type."""
        kinds = {field["name"]: field["type"] for field in self._fields() if field["name"] != "id"}
        return {name: kind.replace(" ", "") if isinstance(kind, str) else kind["type"] for name, kind in kinds.items()}

    def _plain(self, but: tuple[str, ...] = ()) -> list[tuple[str, str]]:
        return [(name, kind) for name, kind in self._columns().items() if kind in KINDS and kind not in but]

    def _partition_fields(self) -> list[tuple[str, int]]:
        now = self._metadata()
        spec = next(spec for spec in now["partition-specs"] if spec["spec-id"] == now["default-spec-id"])
        return [(field["name"], field["source-id"]) for field in spec["fields"] if field["transform"] != "void"]

    def _sql(self, statement: str) -> None:
        print(statement[:200])
        self._spark.sql(statement)

    def _flink_sql(self, statement: str) -> None:
        print(f"Flink: {statement}")
        self._flink.sql(statement)

    def _name(self) -> str:
        self._names += 1
        return f"c{self._names}"

    def _new_column(self, kind: str) -> str:
        return f"{self._name()} {KINDS[kind].spark if kind in KINDS else CARRIED[kind][0]}"

    def _value(self, kind: str) -> str:
        if kind not in KINDS:
            return "NULL" if kind == "unknown" else f"IF(id % 5 = 0, NULL, {CARRIED[kind][1]})"
        literals = [*map(KINDS[kind].literal, self._random.sample(KINDS[kind].awkward, 2)), "NULL"]
        return f"element_at(array({', '.join(literals)}), int(id % 3) + 1)"

    def _select(self, columns: dict[str, str]) -> str:
        self._rows += 20
        values = "".join(f", {self._value(kind)} AS {name}" for name, kind in columns.items())
        return f"SELECT id{values} FROM range({self._rows - 20}, {self._rows})"

    def _insert(self) -> None:
        self._sql(f"INSERT INTO t {self._select(self._columns())}")

    def _overwrite(self) -> None:
        self._sql(f"INSERT OVERWRITE t {self._select(self._columns())}")

    def _delete(self) -> None:
        self._sql(f"DELETE FROM t WHERE id % 11 = {self._random.randrange(11)}")

    def _update(self) -> None:
        self._sql(f"UPDATE t SET id = id + 1000 WHERE id % 13 = {self._random.randrange(13)}")

    def _flink_insert(self, options: str = "") -> None:
        ids = ", ".join(f"({self._random.randrange(self._rows)})" for _ in range(4))
        self._flink_sql(f"INSERT INTO c.test.t {options} (id) VALUES {ids}")

    def _flink_upsert(self) -> None:
        """Flink upserts only where the key decides the partition."""
        self._sql("ALTER TABLE t SET IDENTIFIER FIELDS id")
        if self._metadata()["format-version"] == 1:
            self._upgrade()
        for name, source in self._partition_fields():
            if source != 1:
                self._sql(f"ALTER TABLE t DROP PARTITION FIELD {name}")
        self._flink_insert("/*+ OPTIONS('upsert-enabled'='true') */")

    def _flink_add_column(self) -> None:
        self._flink_sql(f"ALTER TABLE c.test.t ADD {self._name()} {self._random.choice(('STRING', 'DATE', 'INT'))}")

    def _add_column(self) -> None:
        self._sql(f"ALTER TABLE t ADD COLUMN {self._new_column(self._random.choice([*PLAIN, *CARRIED, *CARRIED]))}")
        self._insert()

    def _drop_column(self) -> None:
        if len(columns := self._fields()[1:]) > 1:
            column = self._random.choice(columns)
            for name, source in self._partition_fields():
                if source == column["id"]:
                    self._sql(f"ALTER TABLE t DROP PARTITION FIELD {name}")
            self._sql(f"ALTER TABLE t DROP COLUMN {column['name']}")

    def _rename_column(self) -> None:
        self._sql(f"ALTER TABLE t RENAME COLUMN {self._random.choice(list(self._columns()))} TO {self._name()}")

    def _widen_column(self) -> None:
        for name, kind in self._plain():
            if kind in WIDER:
                self._sql(f"ALTER TABLE t ALTER COLUMN {name} TYPE {KINDS[WIDER[kind]].spark}")

    def _transform(self, name: str, kind: str) -> str:
        transform, _, width = self._random.choice(KINDS[kind].transforms).rstrip("]").partition("[")
        return name if transform in ("identity", "void") else f"{transform}({f'{width}, ' if width else ''}{name})"

    def _add_partition_field(self) -> None:
        name, kind = self._random.choice([("id", "long"), *self._plain()])
        self._sql(
            f"ALTER TABLE t ADD PARTITION FIELD {'bucket(2, id)' if name == 'id' else self._transform(name, kind)}"
        )
        self._insert()

    def _drop_partition_field(self) -> None:
        for name, _ in self._partition_fields()[:1]:
            self._sql(f"ALTER TABLE t DROP PARTITION FIELD {name}")

    def _order(self) -> None:
        self._sql(f"ALTER TABLE t WRITE ORDERED BY {self._random.choice([('id', ''), *self._plain()])[0]}")
        self._insert()
        self._sql("ALTER TABLE t WRITE UNORDERED")

    def _upgrade(self) -> None:
        version = self._random.randint(min(self._metadata()["format-version"] + 1, 3), 3)
        self._set({"format-version": str(version)})

    def _replace(self) -> None:
        """The columns keep their names, and so their ids, and get other types."""
        columns = {name: self._random.choice(PLAIN) for name in self._columns()}
        partition = self._transform(*next(iter(columns.items())))
        if self._metadata()["format-version"] == 3:
            columns[self._name()] = "unknown"
        self._sql(f"CREATE OR REPLACE TABLE t USING iceberg PARTITIONED BY ({partition}) AS {self._select(columns)}")

    def _set(self, properties: dict[str, str]) -> None:
        print(f"SET {properties}")
        self._spark.set_properties("t", properties)

    def _change_format(self) -> None:
        """Spark writes a variant to Parquet only."""
        chosen = "parquet" if "variant" in self._columns().values() else self._random.choice(list(CODECS))
        codec = self._random.choice(CODECS[chosen])
        self._set({"write.format.default": chosen, f"write.{chosen}.compression-codec": codec})
        self._insert()

    def _change_mode(self) -> None:
        if self._metadata()["format-version"] > 1:
            mode = self._random.choice(("copy-on-write", "merge-on-read", "merge-on-read"))
            self._set({"write.delete.mode": mode, "write.update.mode": mode})
            self._delete()

    def _add_ref(self) -> None:
        self._sql(f"ALTER TABLE t CREATE {self._random.choice(('TAG', 'BRANCH'))} {self._name()}")

    def _compact(self) -> None:
        self._sql(f"CALL system.{self._random.choice(('rewrite_data_files', 'rewrite_manifests'))}('test.t')")

    def _expire(self) -> None:
        arguments = f"older_than => TIMESTAMP '{FUTURE}', retain_last => 2, clean_expired_metadata => true"
        self._sql(f"CALL system.expire_snapshots(table => 'test.t', {arguments})")
