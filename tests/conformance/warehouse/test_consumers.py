import json

import pytest

from harness.jvm import JavaError
from paimon import disk
from paimon.shapes import overwrites
from paimon.trial import KEEP_ONE, call, like_java, refused

NAMES = ("job-1", "job-12", "my.job", "JOB")


@pytest.fixture
def table(site):
    table = overwrites(site.paimon("default.T"), 3)
    for name in NAMES:
        table.consumer(name, 1)
    return table


def positions(table):
    return {file.name: file.read_text() for file in table.path.rglob("consumer/consumer-*")}


def same_as_java(table, procedure, **arguments):
    backup = disk.Backup(table)
    table.call(procedure, **arguments)
    expected = positions(table)
    backup.restore()
    like_java(table, procedure, **arguments)
    assert positions(table) == expected
    return expected


@pytest.mark.parametrize(
    ("procedure", "arguments", "left"),
    [
        ("reset_consumer", {"consumer_id": "job-1"}, 3),
        ("reset_consumer", {"consumer_id": "nobody"}, 4),
        ("reset_consumer", {"consumer_id": "job-1", "next_snapshot_id": 3}, 4),
        ("reset_consumer", {"consumer_id": "new", "next_snapshot_id": 2}, 5),
        ("clear_consumers", {}, 0),
        ("clear_consumers", {"including_consumers": r"job-\d|job"}, 3),
        ("clear_consumers", {"including_consumers": " ", "excluding_consumers": "(?i)job.*"}, 3),
        ("clear_consumers", {"including_consumers": ".*job.*", "excluding_consumers": "job-1"}, 2),
    ],
)
def test_consumers_end_as_java_leaves_them(table, procedure, arguments, left):
    assert len(same_as_java(table, procedure, **arguments)) == left


def test_a_branch_has_consumers_of_its_own(table):
    table.tag("fork", 2)
    branch = table.branch("dev", "fork")
    branch.consumer("reader", 2)
    assert len(same_as_java(branch, "clear_consumers")) == len(NAMES)


def test_a_released_table_expires_even_if_a_position_was_garbled(table):
    (table.path / "consumer" / "consumer-JOB").write_text("{")
    assert "reset or delete that consumer" in call(table, "expire_snapshots", **KEEP_ONE).error
    assert call(table, "reset_consumer", consumer_id="JOB", next_snapshot_id=2).rows == [["Success"]]
    cleared = call(table, "clear_consumers", excluding_consumers="JOB")
    assert "consumer job-12 was at snapshot 1" in json.dumps(cleared.json["details"])
    assert table.call("expire_snapshots", **KEEP_ONE) == [["1"]]


def test_bad_arguments_change_nothing(table):
    with pytest.raises(JavaError):
        table.call("reset_consumer", consumer_id="job-1", next_snapshot_id=4)
    assert "from 1 to 3" in refused(table, "reset_consumer", consumer_id="job-1", next_snapshot_id=4)
    for name in (" ", "../snapshot/snapshot-1"):
        assert "not a consumer's id" in refused(table, "reset_consumer", consumer_id=name)
    for pattern in ("*", "(?!job).*"):
        assert "excluding_consumers" in refused(table, "clear_consumers", excluding_consumers=pattern)
    assert "idle_for" in refused(table, "clear_consumers", idle_for="soon")
