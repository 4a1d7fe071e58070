"""The rollbacks that withdraw history, and undoing them."""

import json

import pytest

from harness.jvm import JavaError
from paimon import disk
from paimon.matrix import matrix
from paimon.shapes import DECOUPLED, OLD, SHAPES, inserts, overwrites, write_history
from paimon.state import State
from paimon.trial import KEEP_ONE, call, checked, java_carries_on, like_java, refused, said

NO_WATERMARK = -(2**63)


def edit_snapshots(table, field, values):
    for snapshot, value in enumerate(values, start=1):
        (table.path / f"snapshot/snapshot-{snapshot}").write_text(
            json.dumps({**table.snapshot(snapshot), field: value})
        )


@pytest.mark.parametrize("name", matrix(["append", "dynamic_buckets", "lookup_changelog"], "dynamic_buckets"))
def test_rollback_only_unpublishes_and_orphan_removal_takes_the_rest(create, name):
    table = write_history(create(SHAPES[name]), SHAPES[name])
    table.tag("late")
    trial = like_java(table, "rollback_to", snapshot_id=4)
    assert all(file.startswith(("snapshot/", "tag/")) for file in trial.gone)
    assert "late" in said(trial.preview)
    disk.age(table.path)
    assert like_java(table, "remove_orphan_files", mode="local").after.garbage == set()
    java_carries_on(table)


@pytest.mark.parametrize(
    "target", [{"tag": "20250122"}, {"snapshot_id": 2}, {"snapshot_id": 5}, {"snapshot_id": 6}], ids=str
)
def test_the_target_may_be_a_tag_whose_snapshot_has_expired(table, target):
    overwrites(table, 6).tag("20250122", 2)
    table.tag("older", 1)
    table.tag("newer", 3)
    checked(table, "expire_snapshots", retain_max=3)
    like_java(table, "rollback_to", **target).after.assert_whole()
    assert table.ids() == [target.get("snapshot_id", 2)]
    java_carries_on(table)


def test_a_tag_with_a_lifetime_becomes_a_plain_snapshot(table):
    overwrites(table, 3).call("create_tag", tag="t", snapshot_id=1, time_retained="1 d")
    checked(table, "expire_snapshots", **KEEP_ONE)
    like_java(table, "rollback_to", tag="t")
    assert not {"tagCreateTime", "tagTimeRetained"} & set(table.snapshot(1))


@pytest.mark.parametrize("producer", ["input", "none"])
@pytest.mark.parametrize("target", [1, 3])
def test_long_lived_changelogs_after_the_target_go_too(create, producer, target):
    table = inserts(create(DECOUPLED[producer].with_options({"num-sorted-run.compaction-trigger": "99"})), 6)
    table.tag("t", target)
    table.expire_as_writer(keep=1)
    like_java(table, "rollback_to", tag="t")
    inserts(table, 2)
    checked(table, "expire_snapshots", **KEEP_ONE)
    checked(table, "expire_changelogs", delete_all=True).after.assert_whole()


def test_a_hole_above_the_target_is_passed(table):
    overwrites(table, 10).tag("20250122", 3)
    (table.path / "snapshot/snapshot-7").unlink()
    assert like_java(table, "rollback_to", tag="20250122").rows == [["10", "3"]]


def test_a_branch_rolls_back_by_itself(table):
    inserts(table, 3).tag("fork", 1)
    dev = overwrites(table.branch("dev", "fork"), 3)
    like_java(dev, "rollback_to", snapshot_id=2)
    assert (table.snapshot_ids(), dev.snapshot_ids()) == ([1, 2, 3], [1, 2])


def test_a_consumer_left_ahead_of_the_table_is_named(table):
    inserts(table, 5).consumer("ahead", 5)
    table.consumer("behind", 2)
    warnings = " ".join(like_java(table, "rollback_to", snapshot_id=2).outcome.json["warnings"])
    assert "ahead" in warnings
    assert "behind" not in warnings


@pytest.mark.parametrize(("offset", "target"), [(-1, 2), (0, 3), (10**9, 5)])
def test_by_time_the_target_is_the_newest_snapshot_at_or_before_it(table, offset, target):
    time = inserts(table, 5).snapshot(3)["timeMillis"] + offset
    assert like_java(table, "rollback_to_timestamp", timestamp=time).rows == [["5", str(target)]]


@pytest.mark.parametrize(("watermark", "target"), [(100, 1), (250, 2), (999, 4)])
def test_by_watermark_the_target_is_the_newest_snapshot_at_or_below_it(table, watermark, target):
    for n in range(1, 5):
        table.insert((n, OLD, "x"), watermark=100 * n)
    like_java(table, "rollback_to_watermark", watermark=watermark)
    assert table.snapshot_ids()[-1] == target


@pytest.mark.parametrize(("watermark", "target"), [(200, 2), (300, 5)])
def test_snapshots_without_a_watermark_are_never_the_target(table, watermark, target):
    edit_snapshots(inserts(table, 6), "watermark", [None, 100, None, None, 300, NO_WATERMARK])
    assert "50" in refused(table, "rollback_to_watermark", watermark=50)
    checked(table, "rollback_to_watermark", watermark=watermark)
    assert table.snapshot_ids()[-1] == target


@pytest.mark.parametrize(("field", "argument"), [("watermark", "watermark"), ("timeMillis", "timestamp")])
def test_among_equal_values_the_newest_wins_unlike_in_java(table, field, argument):
    edit_snapshots(inserts(table, 7), field, [100, 200, 200, 200, 200, 200, 300])
    backup = disk.Backup(table)
    table.call(f"rollback_to_{argument}", **{argument: 200})
    assert table.snapshot_ids()[-1] < 6
    backup.restore()
    checked(table, f"rollback_to_{argument}", **{argument: 200})
    assert table.snapshot_ids()[-1] == 6


def test_a_target_before_all_snapshots_is_an_error_as_in_java(table):
    with pytest.raises(JavaError, match="earlier than 10"):
        inserts(table, 2).call("rollback_to_timestamp", timestamp=10)
    refused(table, "rollback_to_timestamp", timestamp=10)


def test_a_target_that_has_lost_files_is_refused(table):
    inserts(table, 3)
    (table.path / "manifest" / table.snapshot(2)["baseManifestList"]).unlink()
    assert table.snapshot(2)["baseManifestList"] in refused(table, "rollback_to", snapshot_id=2)


@pytest.mark.parametrize("target", [{"snapshot_id": 5}, {"tag": "expired"}], ids=str)
def test_undo_brings_back_every_snapshot_tag_and_changelog(create, target):
    table = inserts(create(DECOUPLED["input"].with_options({"num-sorted-run.compaction-trigger": "99"})), 7)
    table.tag("expired", 2)
    table.tag("late", 6)
    table.expire_as_writer(keep=3)
    before, ends = State.of(table), table.ends()
    checked(table, "rollback_to", **target)
    after = checked(table, "undo_rollback").after
    assert (after.reach, after.reads, table.ends()) == (before.reach, before.reads, ends)
    refused(table, "undo_rollback")
    java_carries_on(table)


def test_undo_is_refused_once_something_was_committed(table):
    checked(inserts(table, 3), "rollback_to", snapshot_id=1)
    table.insert((7, OLD, "x"))
    refused(table, "undo_rollback")


@pytest.mark.parametrize("lost", ["bucket-0/", "manifest/"])
def test_undo_is_refused_once_a_file_is_gone(table, lost):
    abandoned = checked(inserts(table, 3), "rollback_to", snapshot_id=1).after.garbage
    file = min(name for name in abandoned if name.startswith(lost))
    (table.path / file).unlink()
    assert file.removeprefix(lost) in refused(table, "undo_rollback")


@pytest.mark.own_store("it cuts a file on disk")
@pytest.mark.parametrize("procedure", ["rollback_to", "rollback_to_as_latest"])
def test_a_target_with_a_file_cut_short_is_refused(table, procedure):
    (file,) = overwrites(table, 1).path.rglob("data-*")
    table.insert((7, OLD, "x"))
    file.write_bytes(file.read_bytes()[:10])
    assert "cut short" in refused(table, procedure, snapshot_id=1)


def test_a_reused_snapshot_id_is_not_mistaken_for_the_one_rolled_back(table):
    overwrites(table, 4)
    assert call(table, "rollback_to", snapshot_id=2).status == 0
    table.insert((7, OLD, "x"))
    table.insert((8, OLD, "x"))
    checked(table, "expire_snapshots", **KEEP_ONE)
    assert table.ids() == [2, 7, 8]
