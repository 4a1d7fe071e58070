from collections.abc import Iterator
from pathlib import Path

import pytest

from paimon.java_paimon import JavaPaimon
from warehouse.site import IcebergWriter, Site


@pytest.fixture(scope="package")
def writers() -> Iterator[tuple[JavaPaimon, IcebergWriter]]:
    with JavaPaimon() as paimon, IcebergWriter() as iceberg:
        yield paimon, iceberg


@pytest.fixture
def site(writers: tuple[JavaPaimon, IcebergWriter], tmp_path: Path) -> Site:
    return Site(*writers, tmp_path / "site" / "warehouse")
