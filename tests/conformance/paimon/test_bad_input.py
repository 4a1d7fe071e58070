"""A bad call names its cause, exits with 1, prints no result and changes nothing."""

import pytest

from paimon.shapes import OLD, Shape, overwrites
from paimon.trial import KEEP_ONE, refused, refused_text

BAD_CALLS = [
    ("expire_snapshots('default.nope')", "nope"),
    ("expire_snapshots('nope.T')", "nope"),
    ("expire_snapshots('default.T$branch_nope')", "nope"),
    ("expire_snapshots('default.T$snapshots')", "snapshots"),
    ("expire_snapshots('')", "table"),
    ("expire_snapshots('default...')", ".."),
    ("expire_snapshots('default.../default.db/T', 1, 1)", ".."),
    ("expire_snapshots('default.T/', 1, 1)", "/"),
    ("expire_snapshots('default.T$branch_../..', 1, 1)", ".."),
    ("expire_snapshots('default.T', 1, 1, options => 'branch=../..')", ".."),
    ("expire_snapshot('default.T')", "expire_snapshots"),
    ("expire_snapshots(`table` => 'default.T', retain_mx => 1)", "retain_max"),
    ("expire_snapshots('default.T', 'many')", "retain_max"),
    ("expire_snapshots('default.T', 99999999999)", "retain_max"),
    ("expire_snapshots('default.T', 1, 0)", "retain_min"),
    ("expire_snapshots('default.T', 0)", "retain_max"),
    ("expire_snapshots('default.T', -1)", "retain_max"),
    ("expire_snapshots('default.T', 1, 2)", "retain_m"),
    ("expire_snapshots(`table` => 'default.T', max_deletes => -1)", "max_deletes"),
    ("expire_snapshots(`table` => 'default.T', older_than => 'yesterday')", "yesterday"),
    ("expire_snapshots(`table` => 'default.T', older_than => '2024-13-01 00:00:00')", "2024-13-01"),
    ("expire_snapshots(`table` => 'default.T', options => 'no-equals-sign')", "no-equals-sign"),
    ("expire_snapshots(`table` => 'default.T', options => 'snapshot.time-retained=1 w')", "1 w"),
    ("expire_snapshots(`table` => 'default.T', options => 'snapshot.num-retained.min=0')", "min"),
    ("expire_snapshots(`table` => 'default.T', options => 'snapshot.expire.limit=x')", "snapshot.expire.limit"),
    ("expire_snapshots(`table` => 'default.T', retain_max => 1, expected_snapshot_id => 2)", "3"),
    ("expire_changelogs('default.T', 1, 2)", "retain_m"),
    ("expire_changelogs('default.T', 1, 0)", "retain_min"),
    ("expire_changelogs(`table` => 'default.T', max_deletes => -1)", "max_deletes"),
    ("expire_changelogs(`table` => 'default.T', older_than => 'soon')", "soon"),
    ("expire_partitions('default.T')", "expiration"),
    ("expire_partitions('default.T', '1 fortnight')", "fortnight"),
    ("expire_partitions('default.T', '-1 d')", "-1 d"),
    ("expire_partitions('default.T', '1 d', 'yyyy-MM-dd{')", "{"),
    ("expire_partitions('default.T', '1 d', 'yyyy-MM-dd', '$dt', 'by-size')", "by-size"),
    ("expire_partitions(`table` => 'default.T', expiration_time => '1 d', max_expires => -1)", "max_expires"),
    ("rollback_to('default.T', 99)", "99"),
    ("rollback_to('default.T', 'nope')", "nope"),
    ("rollback_to('default.T', '../snapshot/snapshot-1')", "snapshot-1"),
    ("rollback_to('default.T', 'first', 1)", "snapshot_id"),
    ("rollback_to('default.T')", "snapshot_id"),
    ("rollback_to(`table` => 'default.T', snapshot_id => 1, expected_snapshot_id => 2)", "3"),
    ("rollback_to_as_latest(`table` => 'default.T', snapshot_id => 99)", "99"),
    ("rollback_to_as_latest('default.T', 'nope', cast(null as bigint))", "nope"),
    ("rollback_to_as_latest('default.T', 'first', 1)", "snapshot_id"),
    ("rollback_to_as_latest('default.T')", "snapshot_id"),
    ("rollback_to_timestamp('default.T', 10)", "10"),
    ("rollback_to_timestamp('default.T')", "timestamp"),
    ("rollback_to_watermark('default.T', 10)", "10"),
    ("undo_rollback('default.T')", "rollback"),
    ("purge_files('default.nope')", "nope"),
    ("purge_files(`table` => 'default.T', expected_snapshot_id => 2)", "3"),
    ("remove_orphan_files('default.T', '2099-01-01 00:00:00')", "older_than"),
    ("remove_orphan_files('nope.*')", "nope"),
    ("remove_orphan_files(`table` => 'default.T', mode => 'eager')", "eager"),
    ("remove_orphan_files(`table` => 'default.T', parallelism => 0)", "parallelism"),
]


@pytest.fixture(scope="module")
def three_snapshots(java, tmp_path_factory):
    table = overwrites(Shape().create(java, tmp_path_factory.mktemp("site") / "warehouse"), 3)
    table.tag("first", 1)
    return table


@pytest.mark.parametrize(("text", "cause"), BAD_CALLS)
def test_a_bad_call_names_its_cause(three_snapshots, text, cause):
    assert cause in refused_text(three_snapshots, f"CALL sys.{text}")


def test_an_unpartitioned_table_has_no_partitions_to_expire(table):
    assert "partition" in refused(overwrites(table, 1), "expire_partitions", expiration_time="1 d")


@pytest.mark.parametrize("procedure", ["rollback_to", "rollback_to_as_latest"])
def test_a_table_without_snapshots_cannot_roll_back(table, procedure):
    assert "snapshot" in refused(table, procedure, snapshot_id=1)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("metastore.partitioned-table", "true"),
        ("commit.callbacks", "com.example.Audit"),
        ("chain-table.enabled", "true"),
    ],
)
def test_a_commit_that_needs_a_jvm_or_a_metastore_is_refused(create, option, value):
    table = create(Shape())
    table.insert((1, OLD, "x"))
    table.insert((2, OLD, "x"))
    table.set_option_in_file(option, value)
    assert option in refused(table, "expire_partitions", expiration_time="1 d")
    assert option in refused(table, "rollback_to_as_latest", snapshot_id=1)
    assert option in refused(table, "purge_files")


@pytest.mark.parametrize("option", ["partition.legacy-name=false", "data-file.path-directory=data", "bucket=4"])
def test_options_cannot_move_where_files_are_looked_for(java, warehouse, option):
    table = java.create(warehouse, columns={"id": "INT", "day": "DATE"}, partition_keys=["day"])
    for n in (1, 2):
        table.overwrite((n, OLD))
    assert option.split("=")[0] in refused(table, "expire_snapshots", **KEEP_ONE, options=option)
