"""ORC and Avro files of the types and writers that Spark's SQL lacks."""

import itertools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from iceberg.spark import Spark, figures

Fields = Mapping[str, Any]

# For each type: an ordinary value, and others at its edges.
VALUES: dict[str, list[Any]] = {
    "boolean": [True, False],
    "int": [1, -(2**31), 2**31 - 1],
    "long": [1, -(2**63), 2**63 - 1],
    "float": [1.5, -0.0, 3e38],
    "double": [1.5, -0.0, 5e-324],
    "decimal(9, 2)": ["1.50", "-9999999.99", "100.00"],
    "decimal(18, 0)": ["1", "-999999999999999999", "1000"],
    "decimal(38, 10)": ["1.5000000000", "-" + "9" * 28 + "." + "9" * 10, "0.0000000001"],
    "date": ["2024-02-29", "0001-01-01", "1582-10-10", "9999-12-31"],
    "time": ["12:00:00", "00:00:00", "23:59:59.999999"],
    "timestamp": [
        "2024-03-31T02:30:00",
        "0001-01-01T00:00:00.5",
        "1969-12-31T23:59:58.000001",
        "9999-12-31T23:59:59.999999",
    ],
    "timestamptz": ["2024-03-31T02:30:00+00:00", "1500-03-01T01:02:03.004+00:00", "1969-12-31T23:59:59.5+00:00"],
    "timestamp_ns": ["2024-03-31T02:30:00.000000001", "1677-09-22T00:00:00.999999999", "2262-04-11T00:00:00.1"],
    "timestamptz_ns": ["2024-03-31T02:30:00.123456789+00:00", "1969-12-31T23:59:50.000000007+00:00"],
    "string": ["a", "", "größe 🦆 "],
    "uuid": ["00000000-0000-0000-0000-000000000001", "f79c3e09-677c-4bbd-a479-3f349cb785e7"],
    "fixed[3]": ["000102", "FFFEFD"],
    "binary": ["00", "", "FF80"],
}


def declared(fields: Fields, ids: Iterator[int] | None = None) -> list[dict[str, Any]]:
    """Iceberg's JSON. A dict is a struct, a list holds the type of its elements, and a pair those of a map."""
    numbers = ids or itertools.count(1)

    def kind(short: Any) -> Any:
        if isinstance(short, dict):
            return {"type": "struct", "fields": declared(short, numbers)}
        if isinstance(short, list):
            return {"type": "list", "element-id": next(numbers), "element-required": False, "element": kind(short[0])}
        if isinstance(short, tuple):
            key = {"key-id": next(numbers), "key": kind(short[0])}
            return {"type": "map", **key, "value-id": next(numbers), "value-required": False, "value": kind(short[1])}
        return short

    return [{"id": next(numbers), "name": name, "required": False, "type": kind(it)} for name, it in fields.items()]


def create(spark: Spark, fields: Fields, properties: Mapping[str, str] = {}) -> None:
    """The table `t`, in version 3 unless the properties say otherwise."""
    shutil.rmtree(spark.path("t"), ignore_errors=True)
    schema = {"type": "struct", "fields": declared(fields)}
    spark.jvm.ask(
        "formats",
        what="create",
        location=spark.path("t"),
        schema=schema,
        properties={"format-version": "3", **properties},
    )


def append(spark: Spark, file_format: str, rows: Sequence[object]) -> Path:
    return Path(spark.jvm.ask("formats", what="commit", location=spark.path("t"), format=file_format, rows=rows))


def add_deletes(
    spark: Spark, file_format: str, fields: Sequence[object], rows: Sequence[object], keys: Sequence[int] = ()
) -> Path:
    """Equality deletes on `keys`, or else position deletes."""
    request = {"format": file_format, "schema": {"type": "struct", "fields": fields}, "rows": rows, "keys": keys}
    return Path(spark.jvm.ask("formats", what="commit", location=spark.path("t"), **request))


def records(spark: Spark) -> list[Any]:
    """By Iceberg's own reader, which has every type."""
    return sorted(spark.jvm.ask("formats", what="read", location=spark.path("t")), key=lambda row: int(row[0]))


def check_rewrite(spark: Spark, where: str = "id = 0") -> None:
    """Deletes the rows with the id 0, after which Java must read the others from Parquet as it read them before."""
    before = records(spark)
    result = figures(spark.delete("t", where))
    assert result["deleted_rows"] == result["rewritten_files"] == sum(row[0] == "0" for row in before) > 0
    for ours, javas in zip(records(spark), (row for row in before if row[0] != "0"), strict=True):
        assert ours == javas


def every_type() -> tuple[Fields, list[list[Any]]]:
    """Each type as a column, inside a struct, in a list, and as the key and the value of a map."""
    names = {f"c{number}": kind for number, kind in enumerate(VALUES)}
    maps = {f"m{name}": (kind, kind) for name, kind in names.items()}
    fields = {
        "id": "int",
        **names,
        "s": {"inner": names},
        "l": [names],
        "ll": [["int"]],
        **maps,
        "k": ({"a": "int"}, ["int"]),
    }

    def row(number: int) -> list[Any]:
        values = [[*each, None][number % (len(each) + 1)] for each in VALUES.values()]
        pairs = [[[each[0], value], [each[1], None]] for each, value in zip(VALUES.values(), values, strict=True)]
        nested = [[values], [values, None, values], [[number, None], [], None], *pairs, [[[number], [1]]]]
        odd: dict[int, list[Any]] = {3: [[None], [], [], *([] for _ in pairs), []], 5: [None] * len(nested)}
        return [number, *values, *odd.get(number % 7, nested)]

    return fields, [row(number) for number in range(12)]


def hive_orc(
    spark: Spark, path: Path, schema: str, rows: Sequence[object], zone: str = "UTC", settings: Mapping[str, str] = {}
) -> None:
    spark.jvm.ask("formats", what="hive_orc", path=path, schema=schema, rows=rows, zone=zone, settings=settings)


def add_files(spark: Spark, file_format: str, folder: Path) -> None:
    spark.sql(f"CALL system.add_files(table => 'test.t', source_table => '`{file_format}`.`{folder}`')")
