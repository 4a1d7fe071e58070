"""Whatever Spark and Flink did to a table, Lakeside maintains it as Spark does. LAKESIDE_SEEDS names other seeds."""

import pytest

from iceberg.random_history import RandomHistory
from iceberg.twin import maintain_beside_twin
from paimon.matrix import seeds


@pytest.mark.parametrize("seed", seeds(range(24), 0, 1, 2))
def test_java_reads_what_it_reads_from_a_twin_that_it_maintained(spark, flink, seed):
    history = RandomHistory(spark, flink, seed)
    history.run(steps=12)
    where = history.filter()
    print(f"DELETE WHERE {where}")
    maintain_beside_twin(spark, where, history.rows_by_ref, erase=seed % 2 == 1)
