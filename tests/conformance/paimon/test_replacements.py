"""An expiry keeps the files that a commit replaced while a file that replaced them is lost."""

import pytest

from harness import store
from paimon import disk
from paimon.shapes import OLD, SHAPES, Shape, inserts, keyed
from paimon.trial import KEEP_ONE, call, checked, refused, said

CHECK = "lakeside.check-replacements"
KEEPS_ONE = {"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}


def lose_newest(table, directory):
    """Removes a file that came with the latest snapshot, and returns its name."""
    reach, latest = table.reach(), table.snapshot_ids()[-1]
    new = reach[f"snapshot/snapshot-{latest}"] - reach[f"snapshot/snapshot-{latest - 1}"]
    lost = table.path / min(name for name in new if name.startswith(directory))
    lost.unlink()
    return lost.name


@pytest.fixture
def compacted(create):
    """Snapshot 4 replaced the files of 1 to 3. The stored option must not turn the check off."""
    table = inserts(create(keyed({"bucket": "1", CHECK: "false", **KEEPS_ONE})), 3)
    table.compact()
    return table


def test_maintain_fails_the_table_and_the_last_whole_snapshot_stays(compacted):
    lost = lose_newest(compacted, "dt=")
    before = disk.sizes(compacted)
    outcome = store.current.run("maintain", compacted.warehouse, compacted.name)
    assert outcome.status != 0
    assert lost in outcome.stdout
    assert disk.sizes(compacted) == before
    checked(compacted, "rollback_to", snapshot_id=3)
    assert compacted.ids() == [1, 2, 3]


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
