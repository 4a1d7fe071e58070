from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("paimon.state", "paimon.trial", "iceberg_view.checks")

from iceberg_view.java_iceberg import JavaIceberg, View  # noqa: E402
from iceberg_view.kinds import APPEND, ViewWriter  # noqa: E402
from paimon.java_paimon import JavaPaimon, Table  # noqa: E402


@pytest.fixture(scope="package")
def java() -> Iterator[JavaPaimon]:
    with ViewWriter() as jvm:
        yield jvm


@pytest.fixture(scope="package")
def iceberg() -> Iterator[JavaIceberg]:
    with JavaIceberg() as jvm:
        yield jvm


@pytest.fixture(autouse=True)
def _every_case_follows_the_store_option(chosen_store: None) -> None:
    pass


@pytest.fixture
def warehouse(tmp_path: Path) -> Path:
    return tmp_path / "site" / "warehouse"


@pytest.fixture
def table(java: JavaPaimon, warehouse: Path) -> Table:
    """An empty append table, partitioned by `dt`, that publishes to a Hadoop catalog."""
    return APPEND.create(java, warehouse)


@pytest.fixture
def view(iceberg: JavaIceberg, table: Table) -> View:
    return View(iceberg, table)
