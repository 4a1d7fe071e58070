from collections.abc import Iterator

import pytest

from harness.hdfs import Hdfs
from paimon.java_paimon import JavaPaimon


@pytest.fixture(scope="package")
def hdfs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Hdfs]:
    with Hdfs(tmp_path_factory.mktemp("hadoop")) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def java() -> Iterator[JavaPaimon]:
    with JavaPaimon() as started:
        yield started
