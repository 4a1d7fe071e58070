"""PostgreSQL, MariaDB, and the REST servers of Java Iceberg and Java Paimon."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.cache import run_checked
from harness.jvm import Jvm
from harness.maven import HADOOP, ICEBERG_AWS, Stack
from harness.process import await_port, environment, free_port, stop

PASSWORD = "p@ss/w%41rd #1"
TOKEN = "a-fixed-token"
CREDENTIAL = "lakeside:open:sesame&+"
WAREHOUSE = "lake one"
DLF_KEY = ("an-access-key", "a/secret+key")
JAVA = Path(__file__).parent / "java"
DRIVERS = Stack("jdbc", ("org.postgresql:postgresql:42.7.7", "com.mysql:mysql-connector-j:8.4.0"))
_PAIMON_REST = Stack(
    "paimon-rest",
    (
        "org.apache.paimon:paimon-bundle:2.1.0",
        *HADOOP,
        "org.apache.paimon:paimon-core:2.0.0:tests",
        "com.squareup.okhttp3:mockwebserver:4.12.0",
    ),
    True,
)


def rest_stack(version: str) -> Stack:
    return Stack(
        "iceberg-rest",
        (
            f"org.apache.iceberg:iceberg-api:{version}",
            f"org.apache.iceberg:iceberg-core:{version}",
            f"org.apache.iceberg:iceberg-core:{version}:tests",
            f"org.apache.iceberg:iceberg-aws:{version}",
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


@contextmanager
def mariadb() -> Iterator[int]:
    """The port of a new server, whose user `lake` has `PASSWORD` and the database `lake`."""
    server = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not server:
        raise RuntimeError("install MariaDB's server, or put mariadbd on the PATH")
    with tempfile.TemporaryDirectory(prefix="lakeside-mariadb-") as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", *(["--user=root"] if os.geteuid() == 0 else [])]
        run_checked("mariadb-install-db", *options, "--skip-test-db")
        script, port = Path(folder) / "start.sql", free_port()
        script.write_text(
            f"CREATE DATABASE lake;\nGRANT ALL ON lake.* TO lake@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
        )
        options += [
            f"--port={port}",
            "--bind-address=127.0.0.1",
            f"--socket={folder}/socket",
            f"--pid-file={folder}/pid",
        ]
        options += ["--skip-name-resolve", "--innodb-flush-log-at-trx-commit=0", f"--init-file={script}"]
        process = subprocess.Popen([server, *options], stderr=subprocess.DEVNULL, env=environment())
        try:
            await_port(port, process)
            yield port
        finally:
            stop(process)


@contextmanager
def paimon_rest(folder: Path) -> Iterator[str]:
    """The address of a server that keeps `WAREHOUSE` in `folder`. It takes `TOKEN`, or `DLF_KEY` with it."""
    with Jvm("PaimonRestServer", [JAVA / "PaimonRestServer.java"], [_PAIMON_REST]) as jvm:
        keys = {"token": TOKEN, "key_id": DLF_KEY[0], "key_secret": DLF_KEY[1]}
        yield f"http://127.0.0.1:{jvm.ask('start', folder=folder.as_uri(), warehouse=WAREHOUSE, **keys)}"


def rest_jvm(version: str = "1.12.0") -> Jvm:
    jars = [*DRIVERS.class_path(), *ICEBERG_AWS.class_path()]
    return Jvm("RestServer", [JAVA / "RestServer.java"], [rest_stack(version)], jars=jars)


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
