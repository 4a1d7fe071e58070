"""An expiry keeps the files that a commit replaced while a file that replaced them is lost."""

from pathlib import Path

import pytest

from harness import store
from paimon import disk
from paimon.matrix import matrix
from paimon.shapes import FUTURE, OLD, SHAPES, Shape, inserts, keyed
from paimon.trial import KEEP_ONE, call, checked, refused, said

CHECK = "lakeside.check-replacements"
KEEPS_ONE = {"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}


def lose_newest(table, directory, damage=Path.unlink):
    """Damages a file that came with the latest snapshot, and returns its name."""
    reach, latest = table.reach(), table.snapshot_ids()[-1]
    new = reach[f"snapshot/snapshot-{latest}"] - reach[f"snapshot/snapshot-{latest - 1}"]
    lost = table.path / min(name for name in new if name.startswith(directory))
    damage(lost)
    return lost.name


def assert_maintain_fails(table, lost):
    """No file goes, although a step may commit."""
    before = set(disk.sizes(table))
    outcome = store.current.run("maintain", table.warehouse, table.name)
    assert outcome.status != 0
    assert lost in outcome.stdout
    assert before <= set(disk.sizes(table))


@pytest.fixture
def compacted(create):
    """Snapshot 4 replaced the files of 1 to 3. The stored option must not turn the check off."""
    table = inserts(create(keyed({"bucket": "1", CHECK: "false", **KEEPS_ONE})), 3)
    table.compact()
    return table


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"Obj")], ids=["lost", "cut"])
def test_maintain_fails_the_table_and_the_last_whole_snapshot_stays(compacted, damage):
    assert_maintain_fails(compacted, lose_newest(compacted, "dt=", damage))
    said(call(compacted, "rollback_to", snapshot_id=3))
    assert compacted.ids() == [1, 2, 3]


@pytest.mark.parametrize("then", matrix(["nothing", "insert", "level_upgrade"], "nothing", "level_upgrade"))
def test_under_a_primary_key_the_lost_file_of_a_plain_write_keeps_history(create, then):
    table = inserts(create(keyed({"bucket": "1", **KEEPS_ONE})), 3)
    table.insert((4, FUTURE, "x"))
    lost = lose_newest(table, "dt=", damage=lambda _: None)
    if then == "insert":
        table.insert((5, OLD, "x"))
    elif then == "level_upgrade":
        table.compact()
    next(table.path.glob(f"dt=*/*/{lost}")).unlink()
    assert_maintain_fails(table, lost)
    said(call(table, "rollback_to", snapshot_id=3))
    assert table.ids() == [1, 2, 3]


def test_small_steps_stop_at_the_last_whole_snapshot(compacted):
    lost = lose_newest(compacted, "dt=")
    for _ in range(2):
        said(call(compacted, "expire_snapshots", max_deletes=1))
    assert lost in refused(compacted, "expire_snapshots", max_deletes=1)
    assert compacted.snapshot_ids() == [3, 4]


def test_a_partition_expiry_in_the_same_run_hides_no_loss(create):
    table = create(keyed({"bucket": "1", **KEEPS_ONE}))
    for row in ((1, OLD, "x"), (2, FUTURE, "x"), (3, FUTURE, "x")):
        table.insert(row)
    table.compact()
    lost = lose_newest(table, f"dt={FUTURE}")
    table.set_option_in_file("partition.expiration-time", "1 d")
    assert_maintain_fails(table, lost)
    assert table.snapshot_ids() == [1, 2, 3, 4, 5]


def test_a_due_tag_stays_while_it_has_the_only_copy(compacted):
    old, new = "2024-01-01", "2024-01-02"
    compacted.tag(old, 3)
    compacted.tag(new, 4)
    lost = lose_newest(compacted, "dt=")
    said(call(compacted, "expire_snapshots", options=f"{CHECK}=false"))
    message = refused(compacted, "expire_tags", older_than=FUTURE)
    assert lost in message
    assert "delete_tag" in message

    compacted.set_option_in_file("tag.automatic-creation", "process-time")
    compacted.set_option_in_file("tag.num-retained-max", "1")
    assert_maintain_fails(compacted, lost)
    assert compacted.ids(options={"scan.tag-name": old}) == [1, 2, 3]
    said(call(compacted, "delete_tag", tag=old))
    assert compacted.tags() == [new]


def test_a_lost_file_that_the_tag_lacks_too_does_not_keep_it(table):
    inserts(table, 2).tag("old")
    lose_newest(table, "bucket-")
    table.insert((3, OLD, "x"))
    said(call(table, "expire_snapshots", **KEEP_ONE))
    assert call(table, "expire_tags", older_than=FUTURE).rows == [["old"]]


def test_only_the_calls_own_option_lets_an_expiry_go_on(compacted):
    lost = lose_newest(compacted, "dt=")
    for full_check in (False, True):
        message = refused(compacted, "expire_snapshots", full_check=full_check)
        assert lost in message
        assert f"{CHECK}=false" in message
    assert "neither true nor false" in refused(compacted, "expire_snapshots", options=f"{CHECK}=no")
    assert checked(compacted, "expire_snapshots", options=f"{CHECK}=false").rows == [["3"]]


def test_a_lost_replacement_that_a_later_commit_dropped_stops_nothing(compacted):
    lose_newest(compacted, "dt=")
    compacted.overwrite((7, OLD, "x"))
    assert checked(compacted, "expire_snapshots", retain_max=2).rows == [["3"]]
    assert compacted.ids() == [7]


def test_a_lost_index_file_keeps_the_one_that_it_replaced(create):
    table = inserts(create(SHAPES["dynamic_buckets"]), 3)
    assert lose_newest(table, "index/") in refused(table, "expire_snapshots", **KEEP_ONE)


def test_files_that_replaced_nothing_are_not_asked_for(create):
    table = create(Shape())
    table.insert((1, "untouched", "x"))
    table.insert((2, "untouched", "x"))
    lose_newest(table, "dt=")
    table.overwrite((3, OLD, "x"))
    table.overwrite((4, OLD, "x"))
    said(call(table, "expire_snapshots", **KEEP_ONE))
    assert table.ids({"dt": OLD}) == [4]
