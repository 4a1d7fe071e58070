"""With the table option `branch`, Java publishes that branch, and so must we."""

from iceberg_view.checks import A_YEAR, FUTURE, OLD, run


def test_the_view_describes_the_branch_that_the_table_names(table, view):
    # Java looks for the table's newest schema in the branch.
    table.branch("live").alter({"branch": "live"})
    table.alter({"branch": "live"})
    table.insert((1, OLD, "x"))
    table.insert((2, FUTURE, "x"))
    before = view.seen()

    run(table, "create_tag", tag="t")
    run(table, "expire_partitions", **A_YEAR)
    run(table, "remove_orphan_files", table=f"{table.name}$branch_main")
    table.insert((3, FUTURE, "x"))

    after = view.seen()
    assert (after.uuid, after.refs, after.snapshots[2]) == (before.uuid, {"t": 2}, before.rows)
    assert after.rows == table.read()
    assert table.ids() == [2, 3]
