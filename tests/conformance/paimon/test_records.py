"""What collection makes of the records of other calls: a rollback's, and holds that it cannot understand."""

import pytest

from harness import store
from paimon import disk
from paimon.shapes import DECOUPLED, OLD, inserts, overwrites
from paimon.state import State
from paimon.trial import KEEP_ONE, call, checked, refused, said

NEWER = '{"version": 2}'
MINUTE = 1 / 1440


def write_record(table, name, content):
    file = table.path / "_lakeside" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content)
    return file


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_orphan_removal_spares_what_the_undo_of_a_recent_rollback_needs(create, branch):
    main = create(DECOUPLED["input"])
    table = inserts(main if branch == "main" else main.branch(branch), 3)
    table.tag("late")
    orphan = table.path / "manifest/orphan"
    orphan.write_text("x")
    disk.age(table.path, days=3)
    before = State.of(table)
    abandoned = checked(table, "rollback_to", snapshot_id=1).after.garbage - {"manifest/orphan"}

    preview = call(main, "remove_orphan_files", "--dry-run")
    outcome = store.current.run("maintain", table.warehouse, main.name, "--orphans")
    size = sum(before.sizes[name] for name in abandoned)
    for reply in (preview, outcome):
        assert f"undo_rollback still needs {len(abandoned)} files ({size} bytes)" in said(reply)
    assert not orphan.exists()
    assert checked(table, "undo_rollback").after.reads == before.reads


@pytest.mark.parametrize("since", ["the cut-off passed", "a commit"])
def test_nothing_is_spared_for_a_rollback_that_is_old_or_cannot_be_undone(table, since):
    disk.age(inserts(table, 3).path)
    said(call(table, "rollback_to", snapshot_id=1))
    if since == "a commit":
        table.insert((7, OLD, "x"))
    else:
        disk.age(table.path / "_lakeside")
    trial = checked(table, "remove_orphan_files")
    assert trial.after.garbage == set()
    assert ("may no longer be undone" in said(trial.outcome)) == (since != "a commit")


def test_a_recent_rollback_by_a_newer_lakeside_stops_orphan_removal(table):
    record = write_record(inserts(table, 1), "undo/main.json", NEWER)
    assert "version 2" in refused(table, "remove_orphan_files")
    disk.age(record)
    said(call(table, "remove_orphan_files"))


@pytest.mark.parametrize("content", ["{", NEWER], ids=["damaged", "newer"])
def test_a_hold_that_cannot_be_understood_stops_collection_for_ten_minutes(table, content):
    overwrites(table, 3).tag("first", 1)
    hold = write_record(table, "pending/hold-other.json", content)
    disk.age(hold, days=5 * MINUTE)
    calls = {"expire_snapshots": KEEP_ONE, "delete_tag": {"tag": "first"}, "remove_orphan_files": {}, "purge_files": {}}
    for procedure, arguments in calls.items():
        assert hold.name in refused(table, procedure, **arguments)
    disk.age(hold, days=10.1 * MINUTE)
    assert checked(table, "expire_snapshots", **KEEP_ONE).rows == [["2"]]


def test_nothing_is_built_on_a_snapshot_that_a_newer_lakeside_may_be_removing(table):
    record = write_record(inserts(table, 2), "pending/collect-other.json", NEWER)
    assert record.name in call(table, "create_tag", tag="t", snapshot_id=1).error
    assert table.tags() == []
    disk.age(record, days=10.1 * MINUTE)
    checked(table, "create_tag", tag="t", snapshot_id=1)
