"""Seeded tables of every type, and the check that a reader's filters lose no row to what Lakeside wrote."""

import math
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pyiceberg.expressions import BooleanExpression, EqualTo, GreaterThanOrEqual, IsNull, LessThan, Reference

from iceberg.spark import Spark

ROWS = 1200
NAMES = ("geo.zip", "a b", "1st", "größe", "名前", "x-y/z", "q?#%", "🙂", "नाम", "m²", "UPPER", "_x2E")
INSTANTS = ("0001-01-02 00:00:00", "1582-10-10 12:00:00", "1969-12-31 23:59:59.999999", "9999-12-30 23:59:59.999999")
UUIDS = tuple(f"{high}0000000-0000-4000-{low}000-000000000001" for high, low in ("18", "10", "78", "98", "e8"))
BY_TIME = ("identity", "bucket[3]", "year", "month", "day")
BY_VALUE = ("identity", "bucket[3]", "truncate[2]")


@dataclass(frozen=True)
class Kind:
    spark: str
    #: Grows with `id`, so that pages and row groups have bounds of their own.
    ordinary: str
    awkward: Sequence[str]
    transforms: Sequence[str] = ("identity",)

    def literal(self, text: str) -> str:
        """Binary values are given in hexadecimal."""
        return f"X'{text}'" if self.spark == "BINARY" else f"CAST(string(X'{text.encode().hex()}') AS {self.spark})"

    def as_text(self, column: str) -> str:
        return f"hex({column})" if self.spark == "BINARY" else f"string({column})"


def _decimal(precision: int) -> Kind:
    largest = "9" * (precision - 2) + ".98"
    return Kind(f"DECIMAL({precision},2)", "(id - 600) / 4", (largest, f"-{largest}", "-0.01", "1.28"), BY_VALUE)


KINDS = {
    "boolean": Kind("BOOLEAN", "id > 600", ("true", "false")),
    "int": Kind("INT", "id - 600", ("-2147483648", "2147483647", "-1", "0"), (*BY_VALUE, "void")),
    "long": Kind("BIGINT", "(id - 600) * 10000000000", (str(-(2**63)), str(2**63 - 1), "-1", "0"), BY_VALUE),
    "float": Kind("FLOAT", "(id - 600) / 4", ("NaN", "-Infinity", "Infinity", "-0.0", "1.5")),
    "double": Kind("DOUBLE", "(id - 600) / 3", ("NaN", "-Infinity", "1.7976931348623157E308", "-0.0", "4.9E-324")),
    "decimal(9,2)": _decimal(9),
    "decimal(18,2)": _decimal(18),
    "decimal(38,2)": _decimal(38),
    "date": Kind("DATE", "date_from_unix_date(int(id) - 600)", [at[:10] for at in INSTANTS], BY_TIME),
    "timestamp": Kind("TIMESTAMP_NTZ", "timestamp_millis((id - 600) * 1001)", INSTANTS, (*BY_TIME, "hour")),
    "timestamptz": Kind("TIMESTAMP", "timestamp_millis((id - 600) * 1001)", INSTANTS, (*BY_TIME, "hour")),
    "string": Kind("STRING", "format_string('é%020d', id)", ("", "a/b=c", "\uffff", "🙂" * 17, "\U0010ffff"), BY_VALUE),
    "binary": Kind("BINARY", "unhex(format_string('%04x', id * 50))", ("", "00", "7F", "80", "FF" * 20), BY_VALUE),
    "fixed[2]": Kind("BINARY", "unhex(format_string('%04x', id * 50))", ("0000", "7FFF", "FFFF"), ("bucket[3]",)),
    "uuid": Kind("STRING", "format_string('%08x-0000-4000-%04x-000000000000', id * 3500000, id % 2 * 40000)", UUIDS,
                 BY_VALUE[:2]),
}  # fmt: skip
PARTITIONS = [(name, transform) for name, kind in KINDS.items() for transform in kind.transforms]


@dataclass(frozen=True)
class Leaf:
    path: tuple[str, ...]
    type: str

    @property
    def sql(self) -> str:
        return ".".join(f"`{name}`" for name in self.path)

    @property
    def is_float(self) -> bool:
        return self.type in ("float", "double")


def create(spark: Spark, seed: random.Random, key: str, transform: str, properties: dict[str, str]) -> list[Leaf]:
    """Has Spark write the table `t`, with a column of each type. Some lie in a struct, and one is the partition's."""
    ids = iter(range(1, 100))

    def field(name: str, kind: object) -> dict[str, object]:
        return {"id": next(ids), "name": name, "required": False, "type": kind}

    def value(kind: Kind, is_key: bool = False) -> str:
        literals = [*map(kind.literal, kind.awkward), "NULL"]
        awkward = f"element_at(array({', '.join(literals)}), int(id % {len(literals)}) + 1)"
        odd, empty = seed.randrange(ROWS - 50), seed.randrange(ROWS - 300)
        runs = (
            f"WHEN id BETWEEN {odd} AND {odd + 50} THEN {awkward} WHEN id BETWEEN {empty} AND {empty + 300} THEN NULL"
        )
        return awkward if is_key else f"CASE {runs} ELSE CAST({kind.ordinary} AS {kind.spark}) END"

    named = [(f"{seed.choice(NAMES)}{n}", kind) for n, kind in enumerate(seed.sample(list(KINDS), len(KINDS)))]
    inner, outer, key_name = named[:4], named[4:], f"{seed.choice(NAMES)}key"
    fields = [field("id", "long"), field(key_name, key), *(field(*column) for column in outer)]
    fields.append(field("in side", {"type": "struct", "fields": [field(*column) for column in inner]}))
    element = {"type": "struct", "fields": [field("e.f", "int")]}
    fields.append(field("a-list", {"type": "list", "element-id": 101, "element-required": False, "element": element}))
    pairs = {"key-id": 102, "key": "string", "value-id": 103, "value": "double", "value-required": False}
    fields.append(field("a-map", {"type": "map", **pairs}))
    name = key_name if transform == "identity" else f"{key_name} part"
    spark.declare("t", fields, [{"source-id": 2, "field-id": 1000, "name": name, "transform": transform}])

    leaves = [Leaf((key_name,), key), *(Leaf((name,), kind) for name, kind in outer)]
    leaves += [Leaf(("in side", name), kind) for name, kind in inner]
    blooms = {
        f"write.parquet.bloom-filter-enabled.column.{'.'.join(leaf.path)}": "true" for leaf in seed.sample(leaves, 3)
    }
    sizes = {"write.parquet.row-group-size-bytes": "8192", "write.parquet.page-row-limit": "20"}
    spark.set_properties("t", {**sizes, **properties})
    members = ", ".join(f"'{name}', {value(KINDS[kind])}" for name, kind in inner)
    values = ["id", value(KINDS[key], is_key=True), *(value(KINDS[kind]) for _, kind in outer)]
    values += [f"IF(id % 97 = 0, NULL, named_struct({members}))"]
    values += [
        "IF(id % 5 = 0, NULL, array_repeat(named_struct('e.f', int(id)), int(id % 3)))",
        "map(string(id), id / 2)",
    ]
    spark.sql(f"INSERT INTO t SELECT {', '.join(values)} FROM range({ROWS})")
    spark.set_properties("t", blooms)
    return leaves


def _probes(seed: random.Random, leaf: Leaf, values: Sequence[Any]) -> list[Any]:
    """Every partition value, or two of a column. Iceberg's own order of NaN and the zeros is not SQL's."""
    usable = [v for v in dict.fromkeys(values) if v is not None]
    usable = [v for v in usable if not leaf.is_float or str(v).lower() not in ("nan", "0.0", "-0.0")]
    return usable if len(usable) <= len(UUIDS) else seed.sample(usable, 2)


def wrong_in_spark(spark: Spark, seed: random.Random, leaves: Sequence[Leaf]) -> list[str]:
    """The filters that give other rows when they are handed to Iceberg than when Spark applies them."""
    stored = spark.rows("t", ", ".join(KINDS[leaf.type].as_text(leaf.sql) for leaf in leaves))
    filters = []
    for leaf, values in zip(leaves, zip(*stored, strict=True), strict=True):
        literals = [KINDS[leaf.type].literal(text) for text in _probes(seed, leaf, values)]
        filters += [f"{leaf.sql} IS NULL", *(f"{leaf.sql} = {literal}" for literal in literals)]
        # Spark orders a UUID as text, and Iceberg as signed numbers.
        if leaf.type != "uuid":
            without_nans = f" AND NOT isnan({leaf.sql})" if leaf.is_float else ""
            filters.append(f"{leaf.sql} {seed.choice(('<', '>='))} {seed.choice(literals)}{without_nans}")
    [applied] = spark.sql(f"SELECT {', '.join(f'sum(IF({f}, hash(id), NULL))' for f in filters)} FROM t")
    handed = [spark.column(f"SELECT sum(hash(id)) FROM t WHERE {f}")[0] for f in filters]
    return [f for f, a, b in zip(filters, applied, handed, strict=True) if a != b]


def wrong_in_pyiceberg(spark: Spark, seed: random.Random, leaves: Sequence[Leaf]) -> Iterator[BooleanExpression]:
    table = spark.pyiceberg("t")
    rows = table.scan().to_arrow().to_pylist()
    assert sorted(row["id"] for row in rows) == spark.ids("t")
    comparisons: list[tuple[Any, Callable[[Any, Any], bool]]] = [
        (LessThan, operator.lt),
        (GreaterThanOrEqual, operator.ge),
    ]
    identities = [field.name for field in table.spec().fields if str(field.transform) == "identity"]
    for leaf in leaves:
        name = ".".join(leaf.path)
        # Whoever wrote them, it finds no UUID partition, and rounds a double one to a float.
        if leaf.type in ("uuid", "double") and name in identities:
            continue
        cells = {row["id"]: reduce(lambda outer, part: outer and outer[part], leaf.path, row) for row in rows}
        # PyIceberg takes an infinite literal for one that is out of a float's range.
        probes = _probes(seed, leaf, [cells[n] for n in sorted(cells) if cells[n] not in (math.inf, -math.inf)])
        tests: list[tuple[Any, Any]] = [
            *(((EqualTo, operator.eq), probe) for probe in probes),
            (seed.choice(comparisons), seed.choice(probes)),
        ]
        expected: list[tuple[BooleanExpression, list[int]]] = [
            (IsNull(term=Reference(name)), [n for n, cell in cells.items() if cell is None])
        ]
        for (predicate, holds), probe in tests:
            matching = [n for n, cell in cells.items() if cell is not None and holds(cell, probe)]
            expected.append((predicate(name, probe), matching))
        for predicate, matching in expected:
            if sorted(table.scan(predicate, ("id",)).to_arrow()["id"].to_pylist()) != sorted(matching):
                yield predicate
