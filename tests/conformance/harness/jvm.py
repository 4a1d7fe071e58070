"""A long-lived JVM that runs one of our Java drivers and answers JSON lines (see java/JsonLines.java)."""

import json
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from harness.cache import cached, run_checked
from harness.maven import GSON, Stack
from harness.process import environment, stop

JAVA = Path(__file__).parent / "java"
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
_OPENED = (
    "java.lang java.lang.invoke java.io java.net java.nio java.util java.util.concurrent "
    "java.util.concurrent.atomic sun.nio.ch sun.util.calendar"
)


class JavaError(Exception):
    """The driver threw. The message holds the chain of causes."""


def compile_java(sources: Iterable[Path], class_path: Sequence[str]) -> Path:
    files = sorted(sources)

    def build(folder: Path) -> None:
        flags = ("-J-XX:TieredStopAtLevel=1", "-nowarn", "-proc:none", "-encoding", "UTF-8")
        run_checked("javac", *flags, "-d", folder, "-cp", ":".join(class_path), *files)

    return cached("classes", [*class_path, *(file.read_text() for file in files)], build)


class Jvm:
    """Compiles `sources` against `stacks` if they changed, and starts `main`. `jars` join only at run time."""

    def __init__(
        self,
        main: str,
        sources: Iterable[Path],
        stacks: Sequence[Stack],
        *,
        args: Sequence[object] = (),
        jars: Sequence[Path | str] = (),
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        class_path = [jar for stack in (*stacks, GSON) for jar in stack.class_path()]
        classes = compile_java([JAVA / "JsonLines.java", *sources], class_path)
        self._folder = tempfile.TemporaryDirectory(prefix="lakeside-jvm-", ignore_cleanup_errors=True)
        self.log = Path(self._folder.name) / "stderr.log"
        opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED.split()]
        options = [*QUICK_START, *opens, f"-Djava.io.tmpdir={self._folder.name}", *flags]
        run_path = ":".join([str(classes), *class_path, *map(str, jars)])
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["java", *options, "-cp", run_path, main, *map(str, args)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder.name,
                env=environment(env),
                encoding="utf-8",
            )

    def ask(self, op: str, /, **arguments: object) -> Any:
        """Sends `{"op": op, **arguments}` and returns the driver's result. Paths travel as text."""
        assert self.process.stdin
        assert self.process.stdout
        print(json.dumps({"op": op, **arguments}, default=str), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"the JVM died:\n{self.log.read_text(errors='replace')[-4000:]}")
        reply = json.loads(line)
        if "error" in reply:
            error = JavaError(reply["error"])
            error.add_note(reply["trace"])
            raise error
        return reply.get("result")

    def close(self) -> None:
        stop(self.process)
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
