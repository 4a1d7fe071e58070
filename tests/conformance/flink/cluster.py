"""Flink with the shaded plug-in on its class path, as it would be in `lib/`."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.cache import REPOSITORY
from harness.flink_sql import FlinkSql
from harness.jvm import JAVA, Jvm
from harness.maven import FLINK_1_18, FLINK_1_20, FLINK_2_2

LINES = {"1.18": FLINK_1_18, "1.20": FLINK_1_20, "2.2": FLINK_2_2}
# Not the sidecar's zone, so that a call which left it out would be seen.
ZONE = "Asia/Shanghai"
STREAMING_SOURCES = sorted((Path(__file__).parent / "java").glob("*.java"))
LOOPBACK = dict.fromkeys(
    ("rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host"),
    "127.0.0.1",
)

_catalog_numbers = itertools.count()


def plug_in(line: str) -> Path:
    for jar in (REPOSITORY / "clients" / "flink" / "target").glob(f"lakeside-flink-{line}-*.jar"):
        return jar
    raise FileNotFoundError(f"no plug-in for Flink {line}: run `mvn -f clients/flink package`")


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def with_clause(options: Mapping[str, object]) -> str:
    return "WITH (" + ", ".join(f"{literal(key)} = {literal(value)}" for key, value in options.items()) + ")"


def reaching(endpoint: str) -> dict[str, object]:
    """The options of a connection, with patience for a busy machine."""
    return {"lakeside.endpoint": endpoint, "lakeside.connect-timeout": "2 min"}


def wrapping(endpoint: str, warehouse: Path, connector: str = "paimon") -> dict[str, object]:
    """The options of a Lakeside catalog around a Paimon or an Iceberg one."""
    own = {"catalog-type": "hadoop"} if connector == "iceberg" else {}
    ours = {"type": "lakeside", **reaching(endpoint), "lakeside.wraps": connector}
    return {**ours, "warehouse": warehouse.as_uri(), **own}


class Flink(FlinkSql):
    """One batch session."""

    def __init__(self, line: str, jars: Sequence[str] = ()) -> None:
        sources = [JAVA / "FlinkSqlDriver.java"]
        Jvm.__init__(self, "FlinkSqlDriver", sources, [LINES[line]], jars=[plug_in(line), *jars], env={"TZ": ZONE})
        self.line = line

    def use(self, options: Mapping[str, object]) -> str:
        """Creates a catalog, makes it the current one and returns its name."""
        name = f"catalog_{next(_catalog_numbers)}"
        self.sql(f"CREATE CATALOG {name} {with_clause(options)}")
        self.sql(f"USE CATALOG {name}")
        return name

    def column(self, query: str) -> list[str]:
        return sorted(str(row[0]) for row in self.sql(query))


class StreamingFlink(Jvm):
    def __init__(self, line: str) -> None:
        super().__init__("StreamingDriver", STREAMING_SOURCES, [LINES[line]], jars=[plug_in(line)])

    def run(self, settings: Mapping[str, object], *statements: str) -> Any:
        return self.ask("run", settings={**LOOPBACK, "table.dml-sync": "true", **settings}, statements=statements)
