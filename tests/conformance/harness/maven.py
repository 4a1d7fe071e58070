"""The pinned Java engines, each resolved by Maven to a class path."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.cache import cached, run_checked

HADOOP = ("org.apache.hadoop:hadoop-client-api:3.4.2", "org.apache.hadoop:hadoop-client-runtime:3.4.2")
MINI_CLUSTER = "org.apache.hadoop:hadoop-client-minicluster:3.4.2"


@dataclass(frozen=True)
class Stack:
    """Jars that run together, as `group:artifact:version[:classifier[:type]]`."""

    name: str
    coordinates: Sequence[str]
    # Hive's POMs ask for the JDK's tools.jar, and those of its classified files for all of Hadoop 2.
    lean: bool = False

    def class_path(self) -> list[str]:
        folder = cached(f"stack-{self.name}", self.coordinates, self._resolve)
        return (folder / "class-path").read_text().strip().split(":")

    def _resolve(self, folder: Path) -> None:
        dependencies = "".join(_dependency(coordinate, self.lean) for coordinate in self.coordinates)
        pom = folder / "pom.xml"
        pom.write_text(
            "<project><modelVersion>4.0.0</modelVersion>"
            "<groupId>lakeside</groupId><artifactId>stack</artifactId><version>1</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        run_checked(
            "mvn", "-B", "-q", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={folder}/class-path"
        )


def _dependency(coordinate: str, lean: bool) -> str:
    parts = dict(zip(("groupId", "artifactId", "version", "classifier", "type"), coordinate.split(":"), strict=False))
    if lean:
        group = "*" if "classifier" in parts else "jdk.tools"
        parts["exclusions"] = f"<exclusion><groupId>{group}</groupId><artifactId>*</artifactId></exclusion>"
    return "<dependency>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in parts.items()) + "</dependency>"


def _flink(version: str, *connectors: str) -> Stack:
    modules = "clients table-api-java-bridge table-planner-loader table-runtime connector-files connector-base"
    engine = [f"org.apache.flink:flink-{module}:{version}" for module in modules.split()]
    return Stack(f"flink-{version}", (*engine, *connectors, *HADOOP))


def paimon_bundle(version: str) -> Stack:
    """Paimon without an engine."""
    return Stack(f"paimon-{version}", (f"org.apache.paimon:paimon-bundle:{version}", *HADOOP))


FLINK_2_2 = _flink("2.2.1", "org.apache.paimon:paimon-flink-2.2:2.1.0")
FLINK_1_20 = _flink(
    "1.20.3", "org.apache.paimon:paimon-flink-1.20:1.3.1", "org.apache.iceberg:iceberg-flink-runtime-1.20:1.11.0"
)
FLINK_1_18 = _flink("1.18.1", "org.apache.paimon:paimon-flink-1.18:0.8.2")
PAIMON_S3 = Stack("paimon-s3", ("org.apache.paimon:paimon-s3:1.4.2",))
SPARK = Stack(
    "spark", ("org.apache.spark:spark-sql_2.13:4.1.4", "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0")
)
ICEBERG_AWS = Stack("aws", ("org.apache.iceberg:iceberg-aws-bundle:1.12.0",))
GSON = Stack("gson", ("com.google.code.gson:gson:2.13.1",))
CHECKSTYLE = Stack("checkstyle", ("com.puppycrawl.tools:checkstyle:12.3.1",))
