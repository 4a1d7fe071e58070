"""A symbolic link in a table's directory leads no delete out of it."""

import pytest

from paimon import disk
from paimon.shapes import inserts, overwrites
from paimon.trial import KEEP_ONE, call, refused, said

pytestmark = pytest.mark.own_store("only a disk has links")


def move_out(table, name):
    """Moves a directory beside the warehouse, and leaves a link to it."""
    outside = (table.path / name).rename(disk.site(table) / "outside")
    (table.path / name).symlink_to(outside)
    return outside


def test_an_expiry_deletes_behind_a_link_only_where_the_catalog_allows(table):
    outside = move_out(overwrites(table, 3), "bucket-0")
    assert str(outside) in refused(table, "expire_snapshots", **KEEP_ONE)
    said(call(table, "expire_snapshots", "--external-location", str(outside), **KEEP_ONE))
    assert (len(list(outside.iterdir())), table.ids()) == (1, [3])


def test_a_purge_does_not_follow_a_link_out_of_the_table(table):
    inserts(table, 1).branch("dev")
    assert str(move_out(table, "branch/branch-dev")) in refused(table, "purge_files")


@pytest.mark.parametrize("target", ["../U/bucket-0", "snapshot"])
def test_orphan_removal_spares_what_a_link_leads_to(table, java, warehouse, target):
    neighbour = inserts(java.create(warehouse, name="default.U"), 1)
    (inserts(table, 1).path / "bucket-9").symlink_to(target)
    (table.path / "bucket-0/orphan").write_text("x")
    disk.age(warehouse)
    outcome = call(table, "remove_orphan_files")
    assert outcome.rows == [["1"], ["1"]]
    assert "bucket-9" in said(outcome)
    assert table.ids() == neighbour.ids() == [1]


def test_a_table_that_is_reached_through_a_link_is_served(table):
    overwrites(table, 3)
    outside = table.path.rename(disk.site(table) / "outside")
    table.path.symlink_to(outside)
    assert call(table, "expire_snapshots", **KEEP_ONE).rows == [["2"]]
    assert (len(list(outside.glob("bucket-0/*"))), table.ids()) == (1, [3])
