from collections.abc import Iterator

import pytest

from iceberg.spark import Spark


@pytest.fixture(scope="package")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Spark]:
    engine = Spark(tmp_path_factory.mktemp("iceberg"))
    with engine.jvm:
        yield engine
