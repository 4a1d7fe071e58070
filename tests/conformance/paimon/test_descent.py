"""Histories that look like one line of commits and are not. Routine expiry must lose nothing on them."""

import json
import random

import pytest

from paimon.matrix import matrix
from paimon.shapes import DECOUPLED, OLD, Shape, overwrites
from paimon.trial import KEEP_ONE, call, checked, said

FULL_STATISTICS = {"metadata.stats-mode": "full"}
# With full statistics, this makes a manifest of over 2 MiB: no size may excuse a table from the proof.
LARGE = (1, OLD, random.Random(1).randbytes(2_200_000).hex())


def splice(table, note):
    """Snapshot 2 drops a file that snapshot 3 holds, although ids, times and all counts follow on."""
    table.insert(*[(n, f"p{n}", note()) for n in range(30)])
    table.tag("fork")
    b = table.branch("b", "fork")
    table.overwrite((100, "p0", "main"))
    b.overwrite((101, "p1", "branch"))
    b.insert((102, "p2", "branch"))
    b.tag("tip")
    b.branch("c", "tip")
    table.call("fast_forward", branch="c")
    for branch in "bc":
        table.call("delete_branch", branch=branch)
    table.call("delete_tag", tag=",".join(table.tags()))
    assert (table.snapshot_ids(), table.ends()["earliest"]) == ([1, 2, 3], 1)
    return [0, *range(2, 30), 101, 102]


@pytest.mark.parametrize("keep", [1, 2], ids=["expiring", "remaining"])
def test_a_splice_in_a_table_with_large_manifests_costs_no_live_file(create, keep):
    table, text = create(Shape(FULL_STATISTICS)), random.Random(1)
    ids = splice(table, lambda: text.randbytes(100_000).hex())
    assert sum(file.stat().st_size for file in table.path.glob("manifest/*")) > 2 << 20
    said(call(table, "expire_snapshots", retain_max=keep))
    assert table.ids() == ids


@pytest.mark.parametrize("keep", matrix([1, 2, 3], 3))
def test_a_splice_behind_merged_manifests_costs_no_live_file_and_leaks_none(create, keep):
    table = create(Shape({"manifest.merge-min-count": "2"}))
    ids = splice(table, lambda: "x")
    table.insert((103, "p3", "after"))
    checked(table, "expire_snapshots", retain_max=keep).after.assert_whole()
    checked(table, "expire_snapshots", **KEEP_ONE)
    assert table.ids() == [*ids, 103]


def test_a_file_that_a_commit_of_kind_append_brings_back_survives(create):
    table = create(Shape(FULL_STATISTICS))
    for row in (LARGE, (2, OLD, "x"), (3, OLD, "x")):
        table.overwrite(row)
    table.call("rollback_to_as_latest", snapshot_id=1)
    table.call("delete_tag", tag=",".join(table.tags()))
    (table.path / "snapshot/snapshot-4").write_text(json.dumps({**table.snapshot(4), "commitKind": "APPEND"}))
    said(call(table, "expire_snapshots", retain_max=3))
    assert table.ids() == [1]


def test_an_old_tag_keeps_its_files_although_its_writers_clock_was_days_behind(table):
    overwrites(table, 2).tag("first", 1)
    table.tag("second", 2)
    table.call("rollback_to_as_latest", snapshot_id=1)
    table.call("delete_tag", tag=",".join(set(table.tags()) - {"first", "second"}))
    table.overwrite((4, OLD, "x"))
    said(call(table, "expire_snapshots", retain_max=2))
    tag = table.path / "tag/tag-first"
    written = json.loads(tag.read_text())
    tag.write_text(json.dumps({**written, "timeMillis": written["timeMillis"] - 3 * 86_400_000}))
    said(call(table, "expire_snapshots", **KEEP_ONE))
    assert table.ids(options={"scan.tag-name": "first"}) == [1]


def test_live_files_survive_after_a_decoupled_table_stops_producing_changelogs(create):
    table = create(DECOUPLED["input"].with_options({**FULL_STATISTICS, "write-only": "true"}))
    for row in (LARGE, (2, OLD, "x"), (3, OLD, "x")):
        table.insert(row)
    (table.path / "snapshot/EARLIEST").write_text("1")
    table.set_option_in_file("changelog-producer", "none")
    said(call(table, "expire_snapshots", **KEEP_ONE))
    assert table.ids() == [1, 2, 3]
