"""The Paimon tables of the benchmarks. Java writes each once, into the cache of the conformance tests."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from math import ceil
from pathlib import Path

from benches.measure import FULL_SPEED, JAVA, time_call
from harness.cache import cached
from harness.jvm import Jvm
from harness.maven import FLINK_2_2
from paimon import java_paimon

NAME = "default.T"
MIN_ROUNDS = 8
FOLDER = "default.db/T"
COLUMNS = {"dt": "STRING"} | {f"c{n}": "STRING" if n % 2 else "BIGINT" for n in range(12)}


class JavaPeer(Jvm):
    def __init__(self, jars: Sequence[str] = ()) -> None:
        shared = [java_paimon.JAVA / f"{name}.java" for name in ("PaimonWriter", "Procedures", "Request", "Rows")]
        sources = [JAVA / "PaimonPeer.java", JAVA / "History.java", *shared]
        super().__init__("PaimonPeer", sources, [FLINK_2_2], flags=FULL_SPEED, jars=jars)

    def call(self, warehouse: Path | str, procedure: str, arguments: Mapping[str, object], **more: object) -> object:
        return self.ask(
            "call", warehouse=warehouse, procedure=procedure, arguments={"table": NAME, **arguments}, **more
        )


def keeping(snapshots: int) -> dict[str, object]:
    return {"retain_max": snapshots, "retain_min": snapshots, "max_deletes": 1_000_000}


@dataclass(frozen=True)
class Rounds:
    """A round leaves two snapshots if it compacts, or else one. See java/History.java."""

    rounds: int
    added: int
    compacted: int = 0
    tag_every: int = 0


@dataclass(frozen=True)
class Shape:
    """Partitioned by day, unless it has a primary key. Its history is cut to `snapshots` before any timing."""

    phases: Sequence[Rounds]
    snapshots: int | None = None
    keyed: bool = False

    def scaled(self, scale: float) -> "Shape":
        """A smaller table has fewer rounds while it can. The rest of the change is in the files of each round."""

        def resize(phase: Rounds) -> Rounds:
            rounds = max(MIN_ROUNDS, round(phase.rounds * min(scale, 1)))
            files = scale * phase.rounds / rounds
            return replace(
                phase, rounds=rounds, added=ceil(phase.added * files), compacted=ceil(phase.compacted * files)
            )

        return replace(self, phases=[resize(phase) for phase in self.phases])

    def warehouse(self) -> Path:
        inputs = [repr(asdict(self)), (JAVA / "History.java").read_text()]
        return cached("bench-paimon", inputs, self._write) / "warehouse"

    def _write(self, folder: Path) -> None:
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        table = {"warehouse": folder / "warehouse", "table": NAME}
        keys = {"primary_key": ["c0"]} if self.keyed else {"partition_keys": ["dt"]}
        options = {"write-only": "true", "bucket": "16" if self.keyed else "-1"}
        with JavaPeer() as java:
            java.ask("create", **table, **keys, columns=COLUMNS, options=options)
            java.ask("begin_history", **table)
            for phase in self.phases:
                java.ask("grow", **asdict(phase))
        if self.snapshots:
            # Across many tags, Java takes longer over this than over writing the table.
            arguments = {"table": NAME, "options": "lakeside.check-replacements=false", **keeping(self.snapshots)}
            time_call(folder / "warehouse", "expire_snapshots", arguments)


SHORT_BACKLOG = Shape([Rounds(150, added=73, compacted=66)])
LONG_BACKLOG = Shape([Rounds(750, added=147, compacted=133)])
MILLION_FILES = Shape([Rounds(990, added=1030, compacted=20, tag_every=33)], snapshots=510)
MILLION_KEYED_FILES = Shape(
    [Rounds(8, added=125_000, tag_every=8), Rounds(8, added=1030, compacted=200)], snapshots=16, keyed=True
)
