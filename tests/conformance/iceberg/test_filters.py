"""Spark runs each DELETE on the same table at the same path, and the surviving rows must be equal."""

import random

import pytest

from iceberg import filters
from iceberg.spark import MODES, figures

MORE = {"inputs": filters.INPUTS, "steps": ", ".join(f"{name} AS ({query})" for name, query in filters.STEPS.items())}
# Always true, but keeps Spark from deleting by metadata alone, where it takes NULL for unequal to anything.
ROW_BY_ROW = " AND length(string(id)) > 0"
MAY_MATCH_ALL_OR_NONE = {"true", "1 = 0"}


@pytest.fixture(scope="module", autouse=True)
def _tables(spark):
    filters.create_inputs(spark)
    for mode, properties in MODES.items():
        filters.create_table(spark, mode, properties)


def judge(spark, where, modes, only_for_spark="", **more):
    """Spark deletes in the first of the modes, and Lakeside in each."""
    with spark.restored(modes[0]):
        spark.sql(f"DELETE FROM {modes[0]} AS target WHERE ({where}\n){only_for_spark}")
        expected = spark.rows(modes[0])
    for mode in modes:
        with spark.restored(mode):
            result = figures(spark.delete(mode, where, **MORE, **more))
            assert spark.rows(mode) == expected, f"{mode}: {where}"
            assert result["deleted_rows"] == filters.ROWS - len(expected)
    return len(expected)


def both_modes(number):
    modes = ["copy_on_write", ["position_deletes", "deletion_vectors"][number // 2 % 2]]
    return modes if number % 2 else modes[::-1]


@pytest.mark.parametrize(
    "where", [pytest.param(w, marks=[pytest.mark.full] if n % 3 == 2 else []) for n, w in enumerate(filters.WRITTEN)]
)
def test_a_written_filter_leaves_what_spark_leaves(spark, where):
    left = judge(spark, where, both_modes(filters.WRITTEN.index(where)))
    assert where in MAY_MATCH_ALL_OR_NONE or 0 < left < filters.ROWS


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(8, 48))])
def test_a_random_filter_leaves_what_spark_leaves(spark, seed):
    judge(spark, filters.random_filter(random.Random(seed)), both_modes(seed), only_for_spark=ROW_BY_ROW)


@pytest.mark.parametrize("where", filters.IN_A_ZONE)
def test_times_are_read_in_the_zone_of_the_call(spark, where):
    spark.sql("SET TIME ZONE 'America/New_York'")
    try:
        assert 0 < judge(spark, where, ["copy_on_write"], time_zone="America/New_York") < filters.ROWS
    finally:
        spark.sql("SET TIME ZONE 'UTC'")


@pytest.mark.parametrize(
    "where", ["24 / i = 2", "s = 1", "i * 2147483647 > 0", "tags[1] = 'x'", "ts > 'yesterday noon'"]
)
def test_what_fails_in_spark_fails_here_and_changes_nothing(spark, where):
    with (
        spark.restored("copy_on_write"),
        pytest.raises(Exception, match=r"DIVIDE_BY|CAST_INVALID|OVERFLOW|ARRAY_INDEX"),
    ):
        spark.sql(f"DELETE FROM copy_on_write WHERE {where}")
    before = spark.files("copy_on_write")
    assert "cannot be evaluated" in spark.delete("copy_on_write", where).error
    assert spark.files("copy_on_write") == before
