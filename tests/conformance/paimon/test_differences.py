"""Calls that Java and Lakeside answer differently on purpose. Each fails if either side changes.

The differences that save data are in test_data_loss.py; those of one procedure are beside its other tests.
"""

import pytest

from harness.jvm import JavaError
from paimon.shapes import DECOUPLED, FUTURE, OLD, Shape, inserts, overwrites
from paimon.trial import KEEP_ONE, call_text, checked, refused


def test_the_default_minimum_follows_a_lower_maximum(table):
    with pytest.raises(JavaError, match="must not be less than retainMin"):
        overwrites(table, 4).call("expire_snapshots", retain_max=2)
    assert checked(table, "expire_snapshots", retain_max=2).rows == [["2"]]


def test_a_minimum_that_the_table_sets_does_not_follow(create):
    table = overwrites(create(Shape({"snapshot.num-retained.min": "3"})), 4)
    assert "3" in refused(table, "expire_snapshots", retain_max=2)


@pytest.mark.parametrize(
    ("procedure", "arguments"),
    [
        ("expire_snapshots", {**KEEP_ONE, "max_deletes": -1}),
        ("expire_changelogs", {"retain_max": 9, "max_deletes": -1}),
        ("expire_changelogs", {"retain_max": 9, "retain_min": 0}),
    ],
    ids=str,
)
def test_limits_that_make_no_sense_are_refused(create, procedure, arguments):
    table = inserts(create(DECOUPLED["input"]), 4)
    table.expire_as_writer(keep=2)
    assert table.call(procedure, **arguments) == [["0"]]
    refused(table, procedure, **arguments)


@pytest.mark.parametrize("formatter", ["yyyy-MM-dd[ F]", "yyyy-MM-dd[ B]", "yyyy-MM-dd[ EEEEE]"])
def test_pattern_letters_that_we_do_not_implement_are_refused(create, formatter):
    table, arguments = inserts(create(Shape()), 1), {"expiration_time": "1 d", "timestamp_formatter": formatter}
    assert "not supported" in refused(table, "expire_partitions", **arguments)
    assert table.call("expire_partitions", **arguments) == [[f"dt={OLD}"]]


def test_a_strategy_as_fourth_argument_selects_the_documented_order(create):
    table = create(Shape())
    table.insert((1, OLD, "x"), (2, "2024-01-03", "x"), (3, FUTURE, "x"))
    java = {"expiration_time": "1 d", "timestamp_formatter": "yyyy-MM-dd", "timestamp_pattern": "values-time"}
    assert table.call("expire_partitions", **java) == [["No expired partitions."]]
    text = (
        "CALL sys.expire_partitions('default.T', '1 d', 'yyyy-MM-dd', 'values-time', 'partition.expiration-max-num=1')"
    )
    assert call_text(table, text).rows == [[f"dt={OLD}"]]
