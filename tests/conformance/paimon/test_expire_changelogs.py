import pytest

from paimon import disk
from paimon.matrix import matrix
from paimon.shapes import DECOUPLED, inserts, write_history
from paimon.state import State
from paimon.trial import KEEP_ONE, checked, java_carries_on, like_java, local_time


@pytest.fixture
def eight_changelogs(create):
    """Changelogs 1 to 8, snapshots 9 and 10."""
    table = inserts(create(DECOUPLED["input"].with_options({"num-sorted-run.compaction-trigger": "99"})), 10)
    table.expire_as_writer(keep=2)
    return table


@pytest.mark.parametrize("name", matrix(DECOUPLED, "none_append", "input"))
def test_every_producer_is_left_with_exactly_what_its_roots_need(create, name):
    table = write_history(create(DECOUPLED[name]), DECOUPLED[name])
    table.expire_as_writer(keep=2)
    for arguments in ({"retain_max": 7}, {"retain_max": 3}, {"delete_all": True}):
        backup = disk.Backup(table)
        java_rows = table.call("expire_changelogs", **arguments)
        java, java_ends = State.of(table), table.ends()
        backup.restore()

        trial = checked(table, "expire_changelogs", **arguments)
        trial.after.assert_whole()
        assert (trial.rows, set(trial.after.reach), table.ends()) == (java_rows, set(java.reach), java_ends)
        assert trial.after.garbage == set()
        assert trial.after.files - java.files <= set().union(*java.missing.values())
    assert table.snapshot_ids("changelog") == []
    java_carries_on(table)


@pytest.mark.parametrize(
    ("arguments", "expired"),
    [
        ({}, 0),
        ({"retain_max": 5}, 5),
        ({"retain_max": 1}, 7),
        ({"retain_max": 20}, 0),
        ({"retain_max": 4, "max_deletes": 2}, 2),
        ({"older_than": "2099-01-01 00:00:00"}, 7),
        ({"older_than": "2099-01-01 00:00:00", "retain_min": 6}, 4),
        ({"older_than": "2024-01-01 12:00:00"}, 0),
        ({"retain_max": 5, "delete_all": False}, 5),
    ],
    ids=str,
)
def test_limits_count_live_snapshots_too(eight_changelogs, arguments, expired):
    assert like_java(eight_changelogs, "expire_changelogs", **arguments).rows == [[str(expired)]]


@pytest.mark.parametrize(("past_commit_4", "earliest"), [(0, 4), (1, 5)])
def test_a_changelog_is_as_old_as_its_own_commit(eight_changelogs, past_commit_4, earliest):
    cutoff = local_time(eight_changelogs.snapshot(4, "changelog")["timeMillis"] + past_commit_4)
    checked(eight_changelogs, "expire_changelogs", older_than=cutoff)
    assert eight_changelogs.snapshot_ids("changelog")[0] == earliest


def test_a_consumer_holds_changelogs_back_except_from_delete_all(eight_changelogs):
    eight_changelogs.consumer("reader", 3)
    assert like_java(eight_changelogs, "expire_changelogs", retain_max=1).rows == [["2"]]
    like_java(eight_changelogs, "expire_changelogs", delete_all=True)
    assert eight_changelogs.snapshot_ids("changelog") == []


@pytest.mark.parametrize("arguments", [{"retain_max": 1}, {"delete_all": True}], ids=str)
def test_a_table_without_changelogs_is_left_alone(table, arguments):
    assert like_java(inserts(table, 2), "expire_changelogs", **arguments).gone == set()


@pytest.mark.parametrize("arguments", [{"retain_max": 1}, {"delete_all": True}], ids=str)
@pytest.mark.parametrize("producer", ["input", "none"])
def test_a_list_left_behind_by_one_changelog_does_not_cost_the_head_its_manifests(create, producer, arguments):
    table = inserts(create(DECOUPLED[producer]), 4)
    left_behind = table.path / "manifest" / table.snapshot(2)["baseManifestList"]
    content = left_behind.read_bytes()
    checked(table, "expire_snapshots", **KEEP_ONE)
    left_behind.write_bytes(content)
    checked(table, "expire_changelogs", **arguments).after.assert_whole()
    assert table.ids() == [1, 2, 3, 4]
