from collections.abc import Iterator

import pytest

from harness.flink_sql import FlinkSql
from harness.maven import FLINK_1_20
from iceberg.spark import Spark


@pytest.fixture(scope="package")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Spark]:
    engine = Spark(tmp_path_factory.mktemp("iceberg"))
    with engine.jvm:
        yield engine


@pytest.fixture(scope="package")
def flink(spark: Spark) -> Iterator[FlinkSql]:
    """Flink, with Spark's warehouse as the catalog `c`."""
    with FlinkSql(FLINK_1_20) as engine:
        options = f"'type'='iceberg', 'catalog-type'='hadoop', 'warehouse'='{spark.warehouse}', 'cache-enabled'='false'"
        engine.sql(f"CREATE CATALOG c WITH ({options})")
        yield engine
