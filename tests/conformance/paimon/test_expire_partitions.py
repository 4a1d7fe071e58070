from datetime import UTC, datetime, timedelta

import pytest

from paimon import disk
from paimon.java_paimon import JavaPaimon
from paimon.matrix import matrix
from paimon.shapes import COMMIT_SHAPES, FUTURE, OLD, OLDER, SHAPES, Shape, write_history
from paimon.trial import KEEP_ONE, call, checked, java_carries_on, like_java, said

NOTHING = [["No expired partitions."]]


def partitioned(java, warehouse, keys, values, options=None):
    """Row n is in the partition `values[n]`."""
    options = {"file.format": "avro", **(options or {})}
    table = java.create(warehouse, options, columns={"id": "INT", **keys}, partition_keys=list(keys))
    table.insert(*[(n, *(value if isinstance(value, tuple) else (value,))) for n, value in enumerate(values)])
    return table


@pytest.mark.parametrize("name", matrix(COMMIT_SHAPES, "append", "external_indexes"))
def test_the_commit_is_javas_on_every_kind_of_table(create, name):
    table = write_history(create(SHAPES[name]), SHAPES[name])
    future = table.ids({"dt": FUTURE})
    trial = like_java(table, "expire_partitions", expiration_time="1 d", timestamp_formatter="yyyy-MM-dd")
    assert (trial.rows, trial.gone) == ([[f"dt={OLDER}"], [f"dt={OLD}"]], set())
    assert [table.ids({"dt": day}) for day in (OLDER, OLD, FUTURE)] == [[], [], future]
    assert like_java(table, "expire_snapshots", **KEEP_ONE).after.garbage == set()
    if name != "postponed_buckets":
        java_carries_on(table, (9999, OLD, "late"))


@pytest.mark.parametrize(
    ("formatter", "values"),
    [
        (None, ["2024-01-01", "2024-1-2", "2024-01-03 10:00:00", "2024-13-01", "2024-01-04 1:2:3.5", "20240105", "x"]),
        ("yyyy-MM-dd", ["2024-01-01", "2024-1-2", "2024-02-30", "2024-02-32", "2024-13-01", "2024-01-01 ", FUTURE]),
        ("yyyy-M-d", ["2024-1-2", "2024-01-03", "24-1-2"]),
        ("yyyyMMdd", ["20240101", "2024010", "202401011", "20990101"]),
        ("yyyyMMddHH", ["2024010100", "2024010124", "2024010125", "20240101"]),
        ("yyMMdd", ["240101", "990101"]),
        ("yyyy-MM", ["2024-01"]),
        ("dd/MM/yyyy", ["31/01/2024", "01/31/2024"]),
        ("yyyy-MM-dd'T'HH:mm:ss.SSS", ["2024-01-01T10:00:00.123", "2024-01-01t10:00:00.123", "2024-01-01T10:00:00"]),
        ("yyyy-MM-dd hh:mm a", ["2024-01-01 10:00 PM", "2024-01-01 13:00 PM", "2024-01-01 10:00 pm"]),
        ("dd MMM yyyy", ["01 Jan 2024", "01 JAN 2024", "01 Jan 2099"]),
        ("yyyy-DDD", ["2024-366", "2023-366"]),
        ("uuuu-MM-dd H", ["2024-01-01", "2024-01-02 10", "2024-01-03 1"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formatters_accept_the_texts_that_javas_do(java, warehouse, formatter, values):
    table = partitioned(java, warehouse, {"dt": "STRING"}, values)
    formatted = {"timestamp_formatter": formatter} if formatter else {}
    like_java(table, "expire_partitions", expiration_time="1 d", **formatted)


@pytest.mark.parametrize(
    ("keys", "values", "arguments", "kept"),
    [
        (
            {"dt": "STRING", "hm": "STRING"},
            [(OLD, "01:00"), (OLD, "late"), (OLD, None), (FUTURE, "01:00")],
            {"timestamp_formatter": "yyyy-MM-dd HH:mm", "timestamp_pattern": "$dt $hm"},
            [1, 2, 3],
        ),
        ({"dt": "STRING", "dt1": "STRING"}, [(FUTURE, OLD), (OLD, FUTURE)], {"timestamp_pattern": "$dt1"}, [1]),
        ({"y": "INT", "m": "INT"}, [(2024, 1), (2024, 10), (2099, 1)], {"timestamp_pattern": "$y-$m-1"}, [2]),
        ({"day": "INT"}, [20240101, 20990101, None], {"timestamp_formatter": "yyyyMMdd"}, [1, 2]),
        ({"dt": "STRING", "r": "STRING"}, [(OLD, "a,b"), (OLD, "湖/畔=1"), (FUTURE, "a,b")], {}, [2]),
        ({"dt": "STRING"}, ["2024-1-9", "2024-1-10", "2024-1-2"], {"max_expires": 2}, [0]),
        ({"dt": "STRING"}, [OLD, OLDER, "2024-01-03"], {"options": "partition.expiration-max-num=2"}, [2]),
        ({"dt": "STRING"}, [OLD, OLDER], {"max_expires": 2, "options": "partition.expiration-max-num=1"}, []),
        ({"dt": "STRING"}, [OLD, OLDER], {"expire_strategy": "update-time"}, [0, 1]),
        ({"dt": "STRING"}, [FUTURE, "x"], {"expire_strategy": "update-time", "expiration_time": "1 ms"}, []),
    ],
)
def test_patterns_limits_and_strategies(java, warehouse, keys, values, arguments, kept):
    table = partitioned(java, warehouse, keys, values)
    like_java(table, "expire_partitions", **{"expiration_time": "1 d", **arguments})
    assert table.ids() == kept


def test_the_tables_own_policy_applies_to_a_bare_call(java, warehouse):
    policy = {"partition.expiration-time": "7 d", "partition.timestamp-formatter": "yyyyMMdd"}
    table = partitioned(java, warehouse, {"dt": "STRING"}, ["20240101", "20990101"], policy)
    assert like_java(table, "expire_partitions").rows == [["dt=20240101"]]
    assert like_java(table, "expire_partitions").rows == NOTHING


def test_a_limit_that_leaves_work_undone_is_reported(java, warehouse):
    table = partitioned(java, warehouse, {"dt": "STRING"}, [f"{year}-01-01" for year in range(1900, 2007)])
    outcome = call(table, "expire_partitions", expiration_time="1 d")
    assert (len(outcome.rows), len(table.ids())) == (100, 7)
    assert any(" 7 " in f" {warning} " for warning in outcome.json["warnings"]), outcome.json


def test_partitions_that_do_not_parse_are_kept_and_named(java, warehouse):
    table = partitioned(java, warehouse, {"dt": "STRING"}, ["01.02.2024", "unknown"])
    trial = like_java(table, "expire_partitions", expiration_time="1 d", timestamp_formatter="yyyy-MM-dd")
    assert trial.rows == NOTHING
    assert "01.02.2024" in said(trial.outcome)
    assert "unknown" in said(trial.outcome)


def test_null_and_empty_values_expire_with_their_day(java, warehouse):
    values = [(OLD, None), (OLD, ""), (None, "x"), (FUTURE, "x")]
    table = partitioned(java, warehouse, {"dt": "STRING", "r": "STRING"}, values)
    checked(table, "expire_partitions", expiration_time="1 d")
    assert (table.ids(), table.ids({"dt": None}), table.ids({"dt": OLD})) == ([2, 3], [2], [])
    assert checked(table, "expire_snapshots", **KEEP_ONE).after.garbage == set()


def test_a_stale_empty_value_does_not_take_a_fresh_null_with_it(java, warehouse):
    # A writer whose clock is twelve hours behind makes files that look that old.
    with JavaPaimon(time_zone="Etc/GMT+12") as behind:
        table = partitioned(behind, warehouse, {"r": "STRING"}, ["", "__DEFAULT_PARTITION__", "touched"]).seen_by(java)
    table.insert((8, None), (9, "touched"))
    checked(table, "expire_partitions", expiration_time="1 h", expire_strategy="update-time")
    assert table.ids() == [2, 8, 9]


@pytest.mark.parametrize(("key_type", "time"), [("DATE", ""), ("TIMESTAMP(3)", " 10:00:00")])
def test_date_and_timestamp_keys_expire_by_value_unlike_in_java(java, warehouse, key_type, time):
    table = partitioned(java, warehouse, {"dt": key_type}, [OLD + time, FUTURE + time, None])
    arguments = {"expiration_time": "1 d", "timestamp_formatter": "yyyy-MM-dd"}
    assert table.call("expire_partitions", **arguments) == NOTHING
    checked(table, "expire_partitions", **arguments)
    assert (table.ids(), table.ids({"dt": OLD + time})) == ([1, 2], [])


def test_the_cutoff_is_a_wall_clock_in_the_zone_of_the_request(java, warehouse):
    hours_ago = [f"{datetime.now(UTC) - timedelta(hours=hours):%Y-%m-%d %H:%M:%S}" for hours in (30, 20, 10)]
    table = partitioned(java, warehouse, {"dt": "STRING"}, hours_ago)
    backup = disk.Backup(table)
    for zone, kept in (("UTC", [1, 2]), ("Asia/Shanghai", [2]), ("-08:00", [0, 1, 2])):
        outcome = call(table, "expire_partitions", f"--time-zone={zone}", expiration_time="1 d")
        assert outcome.status == 0, outcome.stderr
        assert table.ids() == kept
        backup.restore()


def test_batches_become_one_commit_each(java, warehouse):
    days = [f"2024-01-0{day}" for day in range(1, 6)]
    table = partitioned(java, warehouse, {"dt": "STRING"}, days, {"partition.expiration-batch-size": "2"})
    like_java(table, "expire_partitions", expiration_time="1 d")
    assert table.snapshot_ids() == [1, 2, 3, 4]


def test_a_branch_drops_its_partitions_and_main_keeps_them(create):
    table = create(Shape())
    table.insert((1, OLD, "x"), (2, FUTURE, "x"))
    table.tag("fork")
    like_java(table.branch("dev", "fork"), "expire_partitions", expiration_time="1 d")
    assert (table.ids(), table.on_branch("dev").ids()) == ([1, 2], [2])
