"""Options that send a call to another branch or place: we follow them as Java does, or refuse them by name."""

import pytest

from harness import store
from paimon import disk
from paimon.shapes import FUTURE, OLD, Shape, inserts, overwrites
from paimon.trial import KEEP_ONE, call, checked, like_java, refused, said

ON_MAIN = {"branch": "main"}
RETAIN_ONE = {"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}


def redirected(table):
    """Main has the rows 1 to 3. Then the table's name comes to mean `live`, which gets the rows 11 to 14."""
    inserts(table, 3).branch("live")
    table.alter({"branch": "live"})
    for n in range(11, 15):
        table.insert((n, OLD if n < 14 else FUTURE, "x"))
    assert (table.ids(), table.ids(options=ON_MAIN)) == ([11, 12, 13, 14], [1, 2, 3])
    return table


def maintain(table):
    return store.current.run("maintain", table.warehouse, table.name)


@pytest.mark.parametrize(
    ("procedure", "arguments"),
    [
        ("rollback_to", {"snapshot_id": 2}),
        ("expire_snapshots", KEEP_ONE),
        ("expire_partitions", {"expiration_time": "1 d"}),
        ("create_tag", {"tag": "t"}),
    ],
)
def test_a_bare_name_means_the_branch_that_the_table_names(create, procedure, arguments):
    table = redirected(create(Shape()))
    trial = like_java(table, procedure, **arguments)
    changed = trial.before.reach.keys() ^ trial.after.reach.keys()
    assert changed
    assert all(root.startswith("branch/branch-live/") for root in changed)


def test_a_redirected_call_goes_by_the_options_of_the_table(table):
    redirected(table).alter(RETAIN_ONE)
    assert like_java(table, "expire_snapshots").rows == [["3"]]
    overwrites(table.on_branch("live"), 2)
    table.alter({"branch": "main"})
    assert like_java(table, "expire_snapshots", options="branch=live").rows == [["2"]]


def test_main_is_still_reached_by_its_name_or_by_options(table):
    redirected(table)
    assert call(table, "rollback_to", table=f"{table.name}$branch_main", snapshot_id=2).rows == [["3", "2"]]
    checked(table, "expire_snapshots", **KEEP_ONE, options="branch=main")
    assert (table.snapshot_ids(), table.on_branch("live").snapshot_ids()) == ([2], [1, 2, 3, 4])
    assert table.ids(options=ON_MAIN) == [1, 2]


def test_listings_follow_the_option_and_verify_covers_every_branch(table):
    redirected(table)
    assert len(store.current.run("list", table.warehouse, "snapshots", table.name).rows) == 4
    assert len(call(table, "verify").rows) == 7


def test_maintain_reaches_every_branch(create):
    table = redirected(create(Shape(RETAIN_ONE)))
    said(maintain(table))
    assert (table.snapshot_ids(), table.on_branch("live").snapshot_ids()) == ([3], [4])
    assert (table.ids(), table.ids(options=ON_MAIN)) == ([11, 12, 13, 14], [1, 2, 3])


def test_maintain_keeps_what_the_table_keeps_and_its_branch_would_not(create):
    table = redirected(create(Shape({"partition.expiration-time": "365000 d"})))
    table.on_branch("live").alter({"partition.expiration-time": "1 d"})
    assert "`partition.expiration-time` differs" in said(maintain(table))
    assert table.ids() == [11, 12, 13, 14]


def test_a_purge_cannot_drop_the_branch_that_the_table_names(table):
    redirected(table)
    for name in (table.name, f"{table.name}$branch_main"):
        assert "option `branch`" in refused(table, "purge_files", table=name)


def test_an_option_that_names_no_branch_stops_only_the_bare_name(table):
    inserts(table, 2).alter({"branch": "gone"})
    assert "option `branch`" in refused(table, "expire_snapshots", **KEEP_ONE)
    assert call(table, "remove_orphan_files", table="default.*").rows == [["0"], ["0"]]
    said(maintain(table))


@pytest.mark.parametrize("option", ["scan.fallback-branch", "scan.primary-branch"])
def test_a_branch_that_only_reads_fall_back_on_is_left_alone(create, option):
    table = inserts(create(Shape()), 2)
    table.branch("other").insert((7, "2024-01-03", "x"))
    table.alter({option: "other"})
    like_java(table, "expire_partitions", expiration_time="1 d")
    assert table.ids() == [7]


def test_a_stored_path_is_ignored(java, table):
    other = inserts(Shape().create(java, table.warehouse, "default.Other"), 2)
    inserts(table, 3).set_option_in_file("path", str(other.path))
    assert like_java(table, "expire_snapshots", **KEEP_ONE).rows == [["2"]]
    assert other.snapshot_ids() == [1, 2]


@pytest.mark.own_store
def test_a_data_directory_outside_the_table_is_refused(create, warehouse):
    table = overwrites(create(Shape({"data-file.path-directory": f"file:{warehouse.parent}/data"})), 2)
    assert any(name.startswith("../../../data/") for name in disk.sizes(table))
    assert "data-file.path-directory" in refused(table, "expire_snapshots", **KEEP_ONE)


@pytest.mark.parametrize(
    ("option", "value", "lifted"),
    [
        ("metastore.tag-to-partition", "dt", ""),
        ("metastore.partitioned-table", "true", "false"),
        ("chain-table.enabled", "true", "false"),
        ("commit.callbacks", "com.example.Audit", ""),
        ("type", "object-table", "table"),
    ],
)
def test_options_lift_no_refusal(create, option, value, lifted):
    table = inserts(create(Shape()), 1)
    inserts(table.branch("dev"), 1)
    table.set_option_in_file(option, value)
    for options in (f"{option}={lifted}", "branch=dev", f"branch=dev,{option}={lifted}"):
        assert option in refused(table, "expire_partitions", expiration_time="1 d", options=options)


@pytest.mark.parametrize(
    ("option", "value", "off"), [("metastore.partitioned-table", "true", "false"), ("commit.callbacks", "a.B", "")]
)
def test_the_options_of_the_table_lift_no_refusal_of_a_branch(create, option, value, off):
    table = create(Shape())
    inserts(inserts(table, 1).branch("dev"), 1).set_option_in_file(option, value)
    table.set_option_in_file(option, off)
    assert option in refused(table, "expire_partitions", expiration_time="1 d", options="branch=dev")


def test_what_the_table_refuses_is_refused_on_the_branch_that_it_names(create):
    table = create(Shape())
    live = inserts(inserts(table, 1).branch("live"), 1)
    for branch in (table, live):
        branch.set_option_in_file("partition.expiration-time", "1 d")
    table.set_option_in_file("branch", "live")
    table.set_option_in_file("commit.callbacks", "com.example.Audit")
    assert (maintain(table).status, live.snapshot_ids()) == (1, [1])
    assert "commit.callbacks" in refused(table, "expire_partitions", table=live.name)


def test_a_dry_run_in_options_is_refused(create):
    table = inserts(create(Shape()), 2)
    for key in ("dry_run", "dryRun", "lakeside.dry-run"):
        for procedure, arguments in (("expire_snapshots", KEEP_ONE), ("expire_partitions", {"expiration_time": "1 d"})):
            assert "pass dry_run => true" in refused(table, procedure, **arguments, options=f"{key}=true")
    assert call(table, "expire_snapshots", **KEEP_ONE, options="dry_run=false").rows == [["1"]]
