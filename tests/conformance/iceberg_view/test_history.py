"""Rollbacks, expiry and tag deletion take snapshots out of the Iceberg history."""

import pytest

from iceberg_view.checks import A_YEAR, OLD, assert_java_builds_on, assert_true, run, unlisted_files
from iceberg_view.java_iceberg import STORAGE, View, ids
from iceberg_view.kinds import APPEND, KINDS
from paimon import disk
from paimon.shapes import inserts, overwrites
from paimon.trial import KEEP_ONE, checked, refused, said

SHORT_HISTORY = {"snapshot.num-retained.min": "2", "snapshot.num-retained.max": "2"}
ACCEPT = {"accept_stale_iceberg_catalog": True}


@pytest.mark.parametrize("procedure", ["rollback_to", "rollback_to_timestamp", "rollback_to_watermark"])
def test_a_rollback_moves_the_head_and_withdraws_versions_and_refs(java, iceberg, warehouse, procedure):
    table = APPEND.create(java, warehouse, {"metadata.iceberg.delete-after-commit.enabled": "false"})
    for n in range(1, 5):
        table.insert((n, OLD, "x"), watermark=n)
        table.tag(f"t{n}")
    view = View(iceberg, table)
    uuid = view.seen().uuid
    target = {
        "rollback_to": {"snapshot_id": 2},
        "rollback_to_timestamp": {"timestamp": table.snapshot(2)["timeMillis"]},
        "rollback_to_watermark": {"watermark": 2},
    }

    run(table, procedure, **target[procedure])

    seen = assert_true(view)
    assert (seen.ids, seen.refs, seen.uuid, view.versions()) == ([1, 2], {"t1": 1, "t2": 2}, uuid, [1, 2])
    assert_java_builds_on(view)
    assert view.seen().refs == seen.refs


def test_undoing_a_rollback_brings_back_the_history_and_its_refs(view):
    overwrites(view.table, 4).tag("t", 3)
    before = view.seen()
    run(view.table, "rollback_to", snapshot_id=1)
    assert assert_true(view).ids == [1]
    run(view.table, "undo_rollback")
    assert view.seen() == before
    assert_java_builds_on(view)


@pytest.mark.parametrize("name", KINDS)
def test_a_rollback_past_the_iceberg_history_publishes_its_target(java, iceberg, warehouse, name):
    kind = KINDS[name]
    table = kind.create(java, warehouse, SHORT_HISTORY)
    table.insert(*[(n, OLD, "first") for n in range(40)])
    table.compact()
    table.insert((1, OLD, "second"))
    table.tag("t")
    view = View(iceberg, table)
    then = view.seen()
    overwrites(table, 3).call("expire_snapshots", **KEEP_ONE)

    run(table, "rollback_to", tag="t")

    seen = assert_true(view, kind)
    assert (seen.rows, seen.uuid, seen.refs) == (then.rows, then.uuid, {"t": then.head})
    table.alter({"snapshot.num-retained.max": "10", "snapshot.num-retained.min": "10"})
    assert_java_builds_on(view, kind)


def test_the_next_call_repairs_a_rollback_by_java_before_deleting_orphans(view):
    table = overwrites(view.table, 3)
    table.call("rollback_to", snapshot_id=1)
    assert view.seen().ids == [3]
    disk.age(table.warehouse)
    run(table, "remove_orphan_files")
    assert assert_true(view).ids == [1]
    assert not (view.folder / "retire-pending").exists()


def test_expiry_and_tag_deletion_drop_the_snapshots_that_lose_their_files(view):
    table = overwrites(view.table, 5)
    table.tag("t", 2)
    checked(table, "expire_snapshots", retain_max=2, retain_min=2)
    assert list(assert_true(view).snapshots) == [2, 4, 5]
    assert ids(view.read("t")) == [2]

    checked(table, "delete_tag", tag="t")
    assert list(assert_true(view).snapshots) == [4, 5]
    assert unlisted_files(view) == set()


def test_java_trims_a_history_with_gaps_and_restores(view):
    table = overwrites(view.table, 4)
    table.tag("t", 1)
    run(table, "rollback_to_as_latest", tag="t")
    run(table, "expire_snapshots", retain_max=2, retain_min=2)
    table.alter(SHORT_HISTORY)
    for n in (5, 6):
        table.insert((n, OLD, "x"))
        assert_true(view)
    assert unlisted_files(view) == set()


@pytest.mark.parametrize("storage", ["hive-catalog", "rest-catalog"])
@pytest.mark.parametrize(
    ("procedure", "arguments"),
    [
        ("expire_partitions", A_YEAR),
        ("rollback_to_as_latest", {"snapshot_id": 1}),
        ("rollback_to", {"snapshot_id": 1}),
        ("purge_files", {}),
    ],
)
def test_a_call_that_leaves_an_outside_pointer_stale_must_be_accepted(view, storage, procedure, arguments):
    table = overwrites(view.table, 2)
    table.alter({STORAGE: storage})
    assert "accept_stale_iceberg_catalog" in refused(table, procedure, **arguments)
    outcome = run(table, procedure, **arguments, **ACCEPT)
    assert view.file().name in " ".join(outcome.json["warnings"])
    assert_true(view)


def test_hive_sees_an_expiry_unless_its_pointer_is_behind(view):
    table = overwrites(view.table, 3)
    table.alter({STORAGE: "hive-catalog"})
    pointer = view.file()
    run(table, "expire_snapshots", retain_max=2, retain_min=2)
    assert list(view.seen(pointer).snapshots) == [2, 3]

    run(table, "expire_partitions", **A_YEAR, **ACCEPT)
    assert view.seen(pointer).ids == [3]
    assert "accept_stale_iceberg_catalog" in refused(table, "expire_snapshots", **KEEP_ONE)


def test_a_rest_catalog_is_said_to_miss_tags_and_guards_its_snapshots(view):
    table = overwrites(view.table, 2)
    table.alter({STORAGE: "rest-catalog"})
    assert "REST catalog was not updated" in said(run(table, "create_tag", tag="t", snapshot_id=1))
    assert "REST catalog was not updated" in said(run(table, "delete_tag", tag="t"))
    assert "accept_stale_iceberg_catalog" in refused(table, "expire_snapshots", **KEEP_ONE)
    run(table, "expire_snapshots", **KEEP_ONE, **ACCEPT)
    assert list(assert_true(view).snapshots) == [2]


def test_a_call_that_commits_nothing_needs_no_acceptance(view):
    table = inserts(view.table, 1)
    table.alter({STORAGE: "hive-catalog"})
    assert run(table, "expire_partitions", expiration_time="36500 d").rows == [["No expired partitions."]]
