import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from flink import tables
from flink.cluster import LINES, Flink
from harness.lakeside import Server
from paimon.java_paimon import JavaPaimon


@pytest.fixture(scope="package")
def flink_of() -> Iterator[Callable[[str], Flink]]:
    """The session of a Flink line, started when it is first needed."""
    with ExitStack() as started:
        yield cache(lambda line: started.enter_context(Flink(line)))


@pytest.fixture(params=LINES)
def flink(request: pytest.FixtureRequest, flink_of: Callable[[str], Flink]) -> Flink:
    return flink_of(request.param)


@pytest.fixture(scope="package")
def writer() -> Iterator[JavaPaimon]:
    with JavaPaimon() as java:
        yield java


@pytest.fixture(scope="package")
def templates(writer: JavaPaimon, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("templates")
    tables.history(writer, folder / "history")
    tables.changelogs(writer, folder / "changelogs")
    return folder


@pytest.fixture
def warehouse(tmp_path: Path) -> Path:
    (tmp_path / "lake").mkdir()
    return tmp_path / "lake"


@pytest.fixture
def history(templates: Path, warehouse: Path) -> Path:
    """The folder of `default.T`, with 25 snapshots."""
    shutil.copytree(templates / "history", warehouse, dirs_exist_ok=True)
    return warehouse / "default.db" / "T"


@pytest.fixture
def sidecar(warehouse: Path) -> Iterator[Server]:
    with Server("--warehouse", warehouse) as server:
        yield server
