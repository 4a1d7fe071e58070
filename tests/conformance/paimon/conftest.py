from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness.faulty_proxy import FaultyProxy
from harness.minio import Minio
from paimon.java_paimon import JavaPaimon, Table
from paimon.mirror import Mirror
from paimon.shapes import PLAIN, Shape


@pytest.fixture(scope="package")
def java() -> Iterator[JavaPaimon]:
    with JavaPaimon() as jvm:
        yield jvm


@pytest.fixture(autouse=True)
def _every_case_follows_the_store_option(chosen_store: None) -> None:
    pass


@pytest.fixture
def warehouse(tmp_path: Path) -> Path:
    return tmp_path / "site" / "warehouse"


@pytest.fixture
def create(java: JavaPaimon, warehouse: Path) -> Callable[[Shape], Table]:
    return lambda shape: shape.create(java, warehouse)


@pytest.fixture
def table(java: JavaPaimon, warehouse: Path) -> Table:
    """An empty, unpartitioned append table."""
    return PLAIN.create(java, warehouse)


@pytest.fixture
def on_s3(minio: Minio) -> Iterator[Callable[[Table], Mirror]]:
    with FaultyProxy(minio.port) as proxy:
        yield lambda table: Mirror(table, minio, proxy)
