"""Histories on which Java's procedure destroys something that is still needed, and ours does not.

Each test first shows the loss, so it fails on the day that Paimon stops losing and the docs need to change.
"""

import pytest

from paimon import disk
from paimon.shapes import DECOUPLED, OLD, PLAIN, SHAPES, Shape, inserts, overwrites
from paimon.state import State
from paimon.trial import KEEP_ONE, checked, refused

A, B, C = (1, OLD, "a"), (2, OLD, "b"), (3, OLD, "c")


def only_java_breaks(table, root):
    backup = disk.Backup(table)
    table.call("expire_snapshots", **KEEP_ONE)
    assert root in State.of(table).missing
    backup.restore()
    trial = checked(table, "expire_snapshots", **KEEP_ONE)
    trial.after.assert_whole()
    return trial


def drop_tags(table):
    table.call("delete_tag", tag=",".join(table.tags()))


def test_a_restored_file_survives_without_its_protective_tag(table):
    table.insert(A)
    table.overwrite(B)
    table.call("rollback_to_as_latest", snapshot_id=1)
    drop_tags(table)
    only_java_breaks(table, "snapshot/snapshot-3")
    assert table.ids() == [1]


def test_a_file_restored_long_after_the_expired_range_survives(table):
    overwrites(table, 4)
    table.call("rollback_to_as_latest", snapshot_id=1)
    drop_tags(table)
    table.insert(C)
    backup = disk.Backup(table)
    table.call("expire_snapshots", retain_max=4, retain_min=1)
    assert "snapshot/snapshot-6" in State.of(table).missing
    backup.restore()
    for keep in (4, 1):
        assert checked(table, "expire_snapshots", retain_max=keep, retain_min=1).after.garbage == set()
    assert table.ids() == [1, 3]


def test_restored_deletion_vectors_and_statistics_survive(create):
    table = inserts(create(SHAPES["deletion_vectors"]), 1)
    table.insert(*[(n, OLD, "x") for n in range(2, 60)])
    table.compact()
    table.delete(A)
    table.analyze()
    restored = table.snapshot_ids()[-1]
    table.delete(B)
    table.analyze()
    table.delete(C)
    table.call("rollback_to_as_latest", snapshot_id=restored)
    drop_tags(table)
    backup = disk.Backup(table)
    table.call("expire_snapshots", retain_max=2, retain_min=1)
    lost = set().union(*State.of(table).missing.values())
    assert any(name.startswith("statistics/") for name in lost)
    assert any("index-" in name for name in lost)
    backup.restore()
    checked(table, "expire_snapshots", retain_max=2, retain_min=1).after.assert_whole()
    assert table.ids() == list(range(2, 60))


def test_a_restored_file_stays_visible_when_it_moves_up_a_level_again(create):
    table = inserts(create(SHAPES["fixed_buckets"]), 1)
    table.compact()
    backup = disk.Backup(table)
    table.call("rollback_to_as_latest", snapshot_id=1)
    table.compact()
    assert table.ids() == []
    backup.restore()
    checked(table, "rollback_to_as_latest", snapshot_id=1)
    table.compact()
    assert table.ids() == [1]


def test_an_older_tag_keeps_a_file_that_the_nearest_tag_lacks(table):
    table.insert(A)
    table.tag("t1")
    table.overwrite(B)
    table.tag("t2")
    table.call("rollback_to_as_latest", tag="t1")
    table.overwrite(C)
    only_java_breaks(table, "tag/tag-t1")
    assert table.ids(options={"scan.tag-name": "t1"}) == [1]


def test_changelogs_that_should_outlive_their_snapshots_do(create):
    table = inserts(create(DECOUPLED["input"]), 2)
    changelog_files = set(table.path.glob("*/*/changelog-*"))
    backup = disk.Backup(table)
    table.call("expire_snapshots", **KEEP_ONE)
    assert set(table.path.glob("*/*/changelog-*")) < changelog_files
    backup.restore()
    after = checked(table, "expire_snapshots", **KEEP_ONE).after
    assert after.reads["changelog/changelog-1"]["changes"] == [["1", OLD, "x"]]


def test_expiry_on_main_spares_what_a_branch_shares(table):
    table.insert(A)
    table.tag("t")
    branch = table.branch("b", "t")
    drop_tags(table)
    table.overwrite(B)
    only_java_breaks(table, "branch/branch-b/snapshot/snapshot-1")
    assert branch.ids() == [1]

    drop_tags(branch)
    branch.overwrite(C)
    assert checked(branch, "expire_snapshots", **KEEP_ONE).after.garbage == set()


def test_expiry_on_a_branch_spares_what_main_shares(table):
    table.insert(A)
    table.tag("t")
    branch = table.branch("b", "t")
    drop_tags(branch)
    branch.overwrite(B)
    only_java_breaks(branch, "snapshot/snapshot-1")
    assert table.ids() == [1]


def test_expiry_on_a_branch_spares_what_was_merged_into_main(create):
    table = create(PLAIN)
    table.insert(A)
    branch = table.branch("b")
    branch.insert(B)
    table.call("merge_branch", source_branch="b")
    branch.overwrite(C)
    only_java_breaks(branch, "snapshot/snapshot-2")
    assert table.ids() == [1, 2]


@pytest.fixture
def fast_forwarded(table):
    """Main has the branch's snapshot 3, and below it its own snapshot 2, which deleted a file that 3 holds."""
    table.insert(A)
    table.tag("t")
    branch = table.branch("b", "t")
    table.overwrite(B)
    branch.insert(C)
    branch.insert((4, OLD, "d"))
    drop_tags(table)
    drop_tags(branch)
    checked(branch, "expire_snapshots", **KEEP_ONE)
    table.call("fast_forward", branch="b")
    table.call("delete_branch", branch="b")
    assert (table.snapshot_ids(), table.ends()["earliest"]) == ([1, 2, 3], 3)
    return table


def test_snapshots_of_another_lineage_do_not_take_live_files_with_them(fast_forwarded):
    (fast_forwarded.path / "snapshot/EARLIEST").unlink()
    assert only_java_breaks(fast_forwarded, "snapshot/snapshot-3").after.garbage == set()
    assert fast_forwarded.ids() == [1, 3, 4]


def test_snapshots_below_the_earliest_hint_expire_and_never_become_visible(fast_forwarded):
    checked(fast_forwarded, "expire_snapshots", retain_max=2, retain_min=1)
    assert (fast_forwarded.snapshot_ids(), fast_forwarded.ends()["earliest"]) == ([2, 3], 3)
    assert checked(fast_forwarded, "expire_snapshots", **KEEP_ONE).after.garbage == set()
    assert fast_forwarded.ids() == [1, 3, 4]


@pytest.mark.parametrize("keep", [2, 1])
def test_a_splice_of_two_lineages_is_not_taken_for_one_line_although_the_counts_add_up(table, keep):
    table.insert(A)
    table.tag("t")
    branch = table.branch("b", "t")
    table.overwrite(B)
    branch.call("rollback_to_as_latest", tag="t")
    branch.insert(C)
    drop_tags(table)
    drop_tags(branch)
    checked(branch, "expire_snapshots", **KEEP_ONE)
    # Without a hint of the branch to copy, main's stays at 1 and shows its own 1 and 2 before the branch's 3.
    (branch.branch_path / "snapshot/EARLIEST").unlink()
    table.call("fast_forward", branch="b")
    table.call("delete_branch", branch="b")
    assert (table.snapshot_ids(), table.ends()["earliest"], table.ids()) == ([1, 2, 3], 1, [1, 3])
    checked(table, "expire_snapshots", retain_max=keep)
    assert table.ids() == [1, 3]


def test_the_inputs_of_a_compaction_stay_while_its_output_is_lost(table):
    inputs = set(inserts(table, 2).path.glob("bucket-0/*"))
    table.compact()
    (output,) = set(table.path.glob("bucket-0/*")) - inputs
    output.unlink()
    assert output.name in refused(table, "expire_snapshots", **KEEP_ONE)
    table.call("expire_snapshots", **KEEP_ONE)
    assert list(table.path.glob("bucket-0/*")) == []


def test_orphan_removal_stops_at_a_missing_manifest_list(table):
    (inserts(table, 1).path / "manifest" / table.snapshot()["deltaManifestList"]).unlink()
    disk.age(table.path)
    backup = disk.Backup(table)
    table.call("remove_orphan_files", mode="local")
    assert list(table.path.glob("bucket-0/*")) == []
    backup.restore()
    assert table.snapshot()["deltaManifestList"] in refused(table, "remove_orphan_files")


def test_orphan_removal_spares_the_files_of_a_table_that_shares_its_external_path(java, warehouse):
    shape = Shape({"data-file.external-paths": "{site}/shared", "data-file.external-paths.strategy": "round-robin"})
    table, neighbour = (inserts(shape.create(java, warehouse, name), 1) for name in ("default.T", "default.U"))
    disk.age(disk.site(table))
    backup = disk.Backup(table)
    table.call("remove_orphan_files", mode="local")
    assert State.of(neighbour).missing
    backup.restore()
    checked(table, "remove_orphan_files")
    assert neighbour.ids() == [1]


def test_purge_spares_a_file_that_a_writer_has_yet_to_commit(table):
    in_flight = inserts(table, 2).path / "bucket-0/data-in-flight-0.avro"
    in_flight.write_text("being written")
    disk.age(in_flight, days=0.01)
    backup = disk.Backup(table)
    table.call("purge_files")
    assert not in_flight.exists()
    backup.restore()
    trial = checked(table, "purge_files")
    assert trial.after.garbage == {table.relative(in_flight)}
    assert trial.outcome.json["warnings"]
