"""Has Java write tests/fixtures/formats: `PYTHONPATH=tests/conformance python -m iceberg.make_format_fixtures`."""

import shutil
import tempfile
from pathlib import Path

from harness.cache import REPOSITORY
from iceberg.formats import append, create, hive_orc
from iceberg.spark import Spark

FIXTURES = REPOSITORY / "tests" / "fixtures" / "formats"
FIELDS = {
    "id": "long",
    "flag": "boolean",
    "word": "string",
    "price": "decimal(20, 2)",
    "at": "timestamptz",
    "s": {"x": "double", "key": "fixed[2]"},
    "l": ["string"],
    "m": ("date", "float"),
}


def row(n: int) -> list[object]:
    values = [n % 3 == 0, "ab" * (n % 3), f"{n}.50", f"19{n + 55}-01-01T00:00:00.25+00:00", [n % 2 + 0.5, "0A0B"]]
    values += [[f"item {n}", None][: n % 3], [["2024-01-01", 1.5]]]
    return [2**40 if n == 7 else n * 7 % 11, *(None if (n + i) % 5 == 0 else it for i, it in enumerate(values))]


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        spark = Spark(Path(folder))
        with spark.jvm:
            for name in ("none.orc", "zlib.orc", "snappy.orc", "lzo.orc", "lz4.orc", "zstd.orc", "uncompressed.avro"):
                codec, file_format = name.split(".")
                create(spark, FIELDS, {f"write.{file_format}.compression-codec": codec, "orc.row.index.stride": "0"})
                shutil.copy(append(spark, file_format, [row(n) for n in range(24)]), FIXTURES / name)
            settings = {"orc.compress": "NONE", "orc.write.format": "0.11", "orc.proleptic.gregorian": "true"}
            rows = [[n, "a ", -200_000 * n, [-(10**9) * n, 1000]] for n in range(4)]
            schema = "struct<tiny:tinyint,c:char(3),day:date,at:timestamp>"
            hive_orc(spark, Path(folder) / "hive.orc", schema, rows, "Europe/Oslo", settings)
            shutil.copy(Path(folder) / "hive.orc", FIXTURES)


if __name__ == "__main__":
    main()
