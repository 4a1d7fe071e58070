"""Holes and stale hints are ordinary. Damage to something that must stay stops the call before any change."""

import pytest

from paimon import disk
from paimon.matrix import matrix
from paimon.shapes import SHAPES, inserts, overwrites
from paimon.trial import KEEP_ONE, call, checked, java_carries_on, refused, said

DAMAGE = {
    "missing": lambda file: file.unlink(),
    "empty": lambda file: file.write_bytes(b""),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "cut_after_the_header": lambda file: file.write_bytes(header(file.read_bytes())),
    "not_avro": lambda file: file.write_bytes(b"PAR1" + file.read_bytes()[4:]),
}


def header(avro):
    """A valid Avro file with no records: only the recorded size shows that it was cut."""
    sync_marker = avro[-16:]
    return avro[: avro.index(sync_marker) + 16]


def manifests(table, root):
    return {name for name in table.reach()[root] if name.startswith("manifest/manifest-") and "-list-" not in name}


@pytest.mark.parametrize("content", matrix([None, "", "1", "6", "99", "-1"], None, "1", "6"))
@pytest.mark.parametrize("hint", ["EARLIEST", "LATEST"])
def test_an_absent_or_stale_hint_does_not_stop_expiry(table, hint, content):
    overwrites(table, 9).call("expire_snapshots", retain_max=7, retain_min=1)
    file = table.path / "snapshot" / hint
    file.unlink() if content is None else file.write_text(content)
    assert call(table, "expire_snapshots", retain_max=2).rows == [["5"]]
    assert table.snapshot_ids() == [8, 9]
    assert table.ends()["earliest"] == 8
    assert [read["rows"][0][0] for read in table.read_roots().values() if "rows" in read] == ["8", "9"]
    assert len(list(table.path.glob("bucket-0/*"))) == 2


@pytest.mark.parametrize(("keep", "earliest"), [(2, 11), (7, 9), (10, 3)], ids=["above", "inside", "below"])
def test_a_hole_in_the_ids_is_reported_and_passed(table, keep, earliest):
    overwrites(table, 12)
    for snapshot in range(5, 9):
        (table.path / f"snapshot/snapshot-{snapshot}").unlink()
    trial = checked(table, "expire_snapshots", retain_max=keep, retain_min=1)
    assert table.snapshot_ids()[0] == table.ends()["earliest"] == earliest
    assert table.ends()["latest"] == 12
    assert trial.outcome.json["warnings"]


def test_java_carries_on_after_a_hole_is_expired(table):
    (inserts(table, 6).path / "snapshot/snapshot-3").unlink()
    checked(table, "expire_snapshots", retain_max=2)
    java_carries_on(table)


@pytest.mark.parametrize("damage", matrix(DAMAGE, "missing", "truncated", "not_avro"))
@pytest.mark.parametrize("part", ["list", "manifest"])
def test_a_damaged_tag_is_never_taken_to_protect_nothing(table, part, damage):
    overwrites(table, 5).tag("second", 2)
    table.tag("third", 3)
    own = manifests(table, "tag/tag-third") - manifests(table, "tag/tag-second")
    name = f"manifest/{table.snapshot(3)['deltaManifestList']}" if part == "list" else min(own)
    DAMAGE[damage](table.path / name)
    assert name.removeprefix("manifest/") in refused(table, "expire_snapshots", **KEEP_ONE)


@pytest.mark.parametrize("damage", matrix(DAMAGE, "truncated", "not_avro"))
def test_a_damaged_list_of_the_oldest_remaining_snapshot_stops_expiry(table, damage):
    name = inserts(table, 4).snapshot(4)["baseManifestList"]
    DAMAGE[damage](table.path / "manifest" / name)
    assert name in refused(table, "expire_snapshots", **KEEP_ONE)


# No size is recorded for an index manifest, and one without entries is valid.
@pytest.mark.parametrize("damage", [name for name in DAMAGE if name != "cut_after_the_header"])
def test_a_damaged_index_manifest_of_a_remaining_snapshot_never_costs_an_index_file(create, damage):
    table = create(SHAPES["dynamic_buckets"])
    name = inserts(table, 4).snapshot(4)["indexManifest"]
    needed = {file for file in table.reach()["snapshot/snapshot-4"] if file.startswith("index/")}
    DAMAGE[damage](table.path / "manifest" / name)
    outcome = call(table, "expire_snapshots", **KEEP_ONE)
    assert needed <= set(disk.sizes(table))
    assert name in outcome.error


@pytest.mark.parametrize("damage", matrix(DAMAGE, "truncated", "not_avro"))
def test_a_damaged_manifest_of_another_branch_stops_expiry(table, damage):
    inserts(table, 1).tag("fork")
    table.branch("dev", "fork")
    table.call("delete_tag", tag="fork")
    (name,) = manifests(table, "snapshot/snapshot-1")
    overwrites(table, 2)
    DAMAGE[damage](table.path / name)
    assert name.removeprefix("manifest/") in refused(table, "expire_snapshots", **KEEP_ONE)


@pytest.mark.parametrize("content", matrix(["", "{", '{"id": "x"}'], "{"))
@pytest.mark.parametrize("name", ["tag/tag-kept", "consumer/consumer-kept", "snapshot/snapshot-3", "schema/schema-0"])
def test_unreadable_json_that_could_protect_something_stops_expiry(table, name, content):
    overwrites(table, 3).tag("kept", 1)
    table.consumer("kept", 3)
    (table.path / name).write_text(content)
    assert name.split("/")[1] in refused(table, "expire_snapshots", **KEEP_ONE)


def test_an_expiring_snapshot_need_not_be_whole(table):
    name = overwrites(table, 4).snapshot(2)["deltaManifestList"]
    (table.path / "manifest" / name).unlink()
    trial = checked(table, "expire_snapshots", may_leak=True, **KEEP_ONE)
    trial.after.assert_whole()
    assert name in said(trial.outcome)


def test_an_expiry_that_java_left_half_done_is_finished(table):
    overwrites(table, 5)
    snapshots = {file: file.read_bytes() for file in (table.path / "snapshot").iterdir()}
    table.call("expire_snapshots", retain_max=2, retain_min=1)
    for file, content in snapshots.items():
        file.write_bytes(content)
    trial = checked(table, "expire_snapshots", **KEEP_ONE)
    trial.after.assert_whole()
    assert trial.after.garbage == set()
