"""rollback_to_as_latest commits an earlier state and keeps all history."""

import pytest

from paimon.matrix import matrix
from paimon.shapes import COMMIT_SHAPES, FUTURE, OLD, OLDER, SHAPES, Shape, inserts, overwrites, write_history
from paimon.trial import KEEP_ONE, checked, java_carries_on, like_java, said

DAYS = (OLDER, OLD, FUTURE)


@pytest.mark.parametrize("name", matrix(COMMIT_SHAPES, "fixed_buckets", "deletion_vectors"))
def test_the_commit_is_javas_on_every_kind_of_table(create, name):
    shape = SHAPES[name]
    table = write_history(create(shape), shape)
    as_tagged = {"scan.tag-name": "early"}
    like_java(table, "rollback_to_as_latest", tag="early").after.assert_whole()
    assert (table.ids(), table.tags()) == (table.ids(options=as_tagged), ["early"])
    for day in DAYS:
        assert table.ids({"dt": day}) == table.ids({"dt": day}, as_tagged)
    assert checked(table, "expire_snapshots", **KEEP_ONE).after.garbage == set()
    if name != "postponed_buckets":
        java_carries_on(table)


@pytest.mark.parametrize("expire", ["ours", "javas"])
def test_the_protective_tag_is_made_and_reported_so_that_either_expiry_is_safe(create, expire):
    table = overwrites(create(Shape({"row-tracking.enabled": "true"})), 2)
    next_row_id = table.snapshot()["nextRowId"]
    trial = like_java(table, "rollback_to_as_latest", snapshot_id=1)
    assert trial.rows == [["2", "1", "3"]]
    assert table.snapshot()["nextRowId"] == next_row_id
    (tag,) = table.tags()
    assert tag in said(trial.outcome)
    table.insert((7, OLD, "x"))
    checked(table, "expire_snapshots", **KEEP_ONE) if expire == "ours" else table.call("expire_snapshots", **KEEP_ONE)
    assert table.ids() == [1, 7]


def test_an_id_whose_snapshot_has_expired_is_found_in_a_tag(table):
    overwrites(table, 3).tag("t", 1)
    checked(table, "expire_snapshots", **KEEP_ONE)
    like_java(table, "rollback_to_as_latest", snapshot_id=1)
    assert table.ids() == [1]


def test_restoring_the_latest_snapshot_commits_an_empty_change(table):
    assert like_java(inserts(table, 2), "rollback_to_as_latest", snapshot_id=2).rows == [["2", "2", "3"]]
    java_carries_on(table)


def test_restoring_a_file_that_only_changed_level_does_not_make_java_delete_it(create):
    table = inserts(create(SHAPES["fixed_buckets"]), 1)
    table.compact()
    like_java(table, "rollback_to_as_latest", snapshot_id=1)
    table.call("delete_tag", tag=table.tags()[0])
    table.call("expire_snapshots", **KEEP_ONE)
    assert table.ids() == [1]


def test_a_restore_of_deletion_vectors_alone_warns_of_streaming_readers(create):
    table = create(SHAPES["deletion_vectors"])
    table.insert(*[(n, OLD, "x") for n in range(60)])
    table.delete((1, OLD, "x"))
    table.tag("without-1")
    table.delete((2, OLD, "x"))
    trial = like_java(table, "rollback_to_as_latest", tag="without-1")
    assert table.ids() == [0, *range(2, 60)]
    assert "deletion vector" in " ".join(trial.outcome.json["warnings"])


def test_restores_back_and_forth_survive_manifest_merges(create):
    table = overwrites(create(Shape({"manifest.merge-min-count": "2"})), 2)
    for snapshot in (1, 2, 1):
        checked(table, "rollback_to_as_latest", snapshot_id=snapshot)
        table.insert((7, FUTURE, "x"))
        table.call("compact_manifest")
        assert table.ids() == [snapshot, 7]
