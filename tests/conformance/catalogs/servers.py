"""PostgreSQL and Java Iceberg's REST server."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.jvm import Jvm
from harness.maven import HADOOP, Stack
from harness.process import environment, free_port

PASSWORD = "p@ss/w%41rd #1"
TOKEN = "a-fixed-token"
CREDENTIAL = "lakeside:open:sesame&+"
WAREHOUSE = "lake one"


def rest_stack(version: str) -> Stack:
    return Stack(
        "iceberg-rest",
        (
            f"org.apache.iceberg:iceberg-api:{version}",
            f"org.apache.iceberg:iceberg-core:{version}",
            f"org.apache.iceberg:iceberg-core:{version}:tests",
            "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.0.25",
            "org.postgresql:postgresql:42.7.7",
            "org.xerial:sqlite-jdbc:3.50.3.0",
            *HADOOP,
        ),
    )


@contextmanager
def postgres() -> Iterator[int]:
    """The port of a new cluster, whose user `lake` has `PASSWORD`."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")), shutil.which("pg_ctl")]
    if not found[0]:
        raise RuntimeError("install PostgreSQL, or put pg_ctl on the PATH")
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="lakeside-postgres-") as folder:

        def pg_ctl(*words: str) -> None:
            command = [str(found[0]), "--silent", "--pgdata=data", *words]
            subprocess.run(command, cwd=folder, user=user, env=environment(), check=True)

        if user:
            shutil.chown(folder, user)
        (Path(folder) / "password").write_text(PASSWORD)
        port = free_port()
        pg_ctl("initdb", "-o", "--no-sync --username=lake --pwfile=password --auth=scram-sha-256")
        pg_ctl("start", "--log=log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield port
        finally:
            pg_ctl("stop", "--mode=immediate")


def rest_jvm(version: str = "1.12.0") -> Jvm:
    return Jvm("RestServer", [Path(__file__).parent / "java" / "RestServer.java"], [rest_stack(version)])


class RestServer:
    """Serves the JdbcCatalog `name`. It takes `TOKEN`, and the tokens that it gives for `CREDENTIAL`."""

    def __init__(self, jvm: Jvm, name: str, properties: Mapping[str, str]) -> None:
        self.jvm = jvm
        self.port: int = jvm.ask("start", name=name, properties=properties)
        self.uri = f"http://127.0.0.1:{self.port}"
        self.revoke_tokens()
        self.configure()

    def _ask(self, op: str, **arguments: object) -> Any:
        return self.jvm.ask(op, port=self.port, **arguments)

    def revoke_tokens(self, seconds: int = 3600) -> None:
        """New tokens are said to last `seconds`."""
        self._ask("accept_only", token=TOKEN, seconds=seconds)

    def configure(self, overrides: Mapping[str, str] = {}, endpoints: Sequence[str] = ()) -> None:
        """What `/v1/config` says from now on, beside the prefix and the separator."""
        self._ask("configure", overrides=overrides, endpoints=endpoints)

    def refuse_next(self, method: str, status: int, headers: Mapping[str, str] = {}) -> None:
        self._ask("refuse_next", method=method, status=status, headers=headers)

    def take_log(self) -> list[str]:
        """The method and path of each request since the last time."""
        return list(self._ask("take_log"))
