"""Our commits publish the Iceberg snapshot that Java's would."""

import shutil
from dataclasses import replace

import pytest

from iceberg_view.checks import A_YEAR, FUTURE, OLD, assert_java_builds_on, assert_true, run, unlisted_files
from iceberg_view.java_iceberg import FORMAT_VERSION, STORAGE, View
from iceberg_view.kinds import APPEND, KINDS, V3, Kind
from paimon import disk
from paimon.shapes import inserts, overwrites
from paimon.trial import KEEP_ONE, refused, said

COMMITS = {"expire_partitions": A_YEAR, "rollback_to_as_latest": {"tag": "t"}, "purge_files": {}}
VALUES = {
    "BOOLEAN": ["true", "false"],
    "TINYINT": ["-3", "4"],
    "BIGINT": ["-5000000000", "7"],
    "DOUBLE": ["-1.5", "2.0E10"],
    "STRING": ["a=b/c %é", "a string that is too long for its bounds"],
    "DATE": ["1969-12-31", "2024-01-01"],
    "DECIMAL(10, 2)": ["-1.28", "1.28"],
    "DECIMAL(30, 2)": ["-12345678901234567890.12", "0.00"],
    "TIMESTAMP(3)": ["1969-12-31 23:59:59.123", "2024-01-01 10:00:00"],
    "TIMESTAMP(6)": ["1969-12-31 23:59:59.123456", "2024-01-01 10:00:00"],
}


def history(table, kind):
    table.insert(*[(n, day, "first") for n in range(40) for day in (OLD, FUTURE)])
    table.compact()
    table.insert((1, OLD, "second"), (2, FUTURE, "second"))
    if kind.keyed:
        table.delete((3, OLD, "first"))
    table.tag("t")
    table.overwrite((50, OLD, "overwritten"))
    table.insert((4, FUTURE, "third"))
    return table


def like_java(view, procedure, **arguments):
    """Iceberg finds the same files, with the same statistics, after our commit as after Java's."""

    def found():
        files = view.files()
        # Which range of row ids a newly added file gets is up to the writer.
        return view.read(), {path: file if path in old else {**file, "first_row_id": 0} for path, file in files.items()}

    old, backup = view.files(), disk.Backup(view.table)
    view.table.call(procedure, **arguments)
    by_java, schemas = found(), view.metadata()["schemas"]
    backup.restore()
    outcome = run(view.table, procedure, **arguments)
    assert found() == by_java
    assert view.metadata()["schemas"] == schemas
    return outcome


@pytest.mark.parametrize("procedure", COMMITS)
@pytest.mark.parametrize("name", KINDS)
def test_readers_see_a_commit_at_once_and_java_builds_on_it(java, iceberg, warehouse, name, procedure):
    kind = KINDS[name]
    view = View(iceberg, history(kind.create(java, warehouse), kind))
    before = view.seen()

    like_java(view, procedure, **COMMITS[procedure])

    after = view.seen()
    assert (after.uuid, view.versions()) == (before.uuid, [before.head + 1])
    assert after.rows != before.rows
    assert unlisted_files(view) == set()
    if procedure != "purge_files":
        assert after.snapshots == {**before.snapshots, after.head: after.rows}
    assert_java_builds_on(view, kind)


@pytest.mark.usefixtures("faulty_s3")
def test_on_s3_with_faults_the_view_follows_tags_commits_and_expiry(view):
    table = history(view.table, APPEND)
    uuid = view.seen().uuid
    run(table, "create_tag", tag="ours")
    like_java(view, "expire_partitions", **A_YEAR)
    run(table, "delete_tag", tag="t")
    run(table, "expire_snapshots", **KEEP_ONE)
    seen = assert_true(view)
    assert (seen.uuid, list(seen.refs), list(seen.snapshots)) == (uuid, ["ours"], [seen.head - 1, seen.head])
    assert view.metadata()["location"].startswith("s3://")
    assert_java_builds_on(view)


@pytest.mark.parametrize("column_type", VALUES)
def test_partition_values_and_bounds_of_every_type_equal_javas(java, iceberg, warehouse, column_type):
    columns = {"id": "INT", "k": column_type, "v": column_type}
    table = java.create(warehouse, {STORAGE: "table-location"}, columns=columns, partition_keys=["k"])
    low, high = VALUES[column_type]
    table.insert((1, low, low), (2, low, high), (3, high, None), (4, None, high))
    table.overwrite((5, low, low), (6, high, low), (7, None, low))
    view = View(iceberg, table)

    like_java(view, "rollback_to_as_latest", snapshot_id=1)

    assert [row[0] for row in view.read(where={"k": None})] == ["4"]
    # Java finds the files to remove through the partition ranges that we wrote.
    for row, left in [((8, low), [3, 4, 8]), ((9, high), [4, 8, 9]), ((10, None), [8, 9, 10])]:
        table.overwrite((*row, None))
        assert view.seen().ids == left


@pytest.mark.parametrize(
    "options",
    [
        {"metadata.stats-mode": "none"},
        {"metadata.stats-mode": "counts", "fields.id.stats-mode": "none"},
        {"metadata.iceberg.manifest-legacy-version": "true", "metadata.iceberg.manifest-compression": "zstd"},
        {"metadata.iceberg.storage-location": "table-location", "data-file.path-directory": "data"},
        pytest.param(
            {"data-file.external-paths": "file://{site}/a", "data-file.external-paths.strategy": "round-robin"},
            marks=pytest.mark.own_store("Java's S3 client cannot write to an external path on disk"),
        ),
        {"file.format": "orc"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_table_options_shape_our_manifests_as_they_do_javas(java, iceberg, warehouse, options):
    options = {key: value.format(site=warehouse.parent) for key, value in options.items()}
    view = View(iceberg, overwrites(APPEND.create(java, warehouse, options), 2))
    like_java(view, "rollback_to_as_latest", snapshot_id=1)
    assert_java_builds_on(view)


def test_a_partition_key_may_have_a_name_outside_ascii(java, iceberg, warehouse):
    table = java.create(
        warehouse, {STORAGE: "table-location"}, columns={"id": "INT", "日期": "STRING"}, partition_keys=["日期"]
    )
    table.insert((1, OLD))
    table.overwrite((2, OLD))
    like_java(View(iceberg, table), "rollback_to_as_latest", snapshot_id=1)


@pytest.mark.own_store("it is about the spellings of a local path")
def test_paths_are_spelled_as_the_writer_spells_them(java, iceberg, warehouse):
    table = APPEND.create(java, warehouse)
    by_uri = replace(table, warehouse=f"file://{warehouse}")
    by_uri.overwrite((1, OLD, "x"))
    by_uri.overwrite((2, OLD, "x"))
    run(table, "rollback_to_as_latest", snapshot_id=1)
    # Java removes a file from the view only if the path is the same text.
    by_uri.overwrite((3, OLD, "x"))
    assert View(iceberg, table).seen().ids == [3]


def test_a_new_schema_is_published_as_java_converts_it(view):
    table = inserts(view.table, 2)
    table.alter(drop=["note"], add={"at": "TIMESTAMP(6) WITH LOCAL TIME ZONE", "raw": "BYTES", "time": "TIME(0)"})
    table.ask("add_nested_column")
    like_java(view, "expire_partitions", **A_YEAR)
    table.insert((3, FUTURE))
    assert list(view.seen().snapshots) == [1, 2, 3, 4]


def test_dropped_partitions_stay_gone_through_a_tight_expiry(view):
    table = inserts(view.table, 2)
    table.insert((3, FUTURE, "x"))
    run(table, "expire_partitions", **A_YEAR)
    run(table, "expire_snapshots", **KEEP_ONE)
    assert assert_true(view).snapshots == {4: [["3", FUTURE, "x"]]}
    assert unlisted_files(view) == set()


def test_a_new_format_version_rebuilds_and_names_what_is_lost(view):
    table = inserts(view.table, 2)
    table.insert((3, FUTURE, "x"))
    table.tag("audit", 1)
    uuid = view.seen().uuid
    table.alter(V3)

    warnings = " ".join(run(table, "expire_partitions", **A_YEAR).json["warnings"])

    assert all(part in warnings for part in ["format version", "1, 2, 3", "audit"]), warnings
    assert (view.metadata()["format-version"], view.seen().uuid, list(view.seen().snapshots)) == (3, uuid, [4])
    assert_java_builds_on(view)


def test_a_lower_format_version_is_refused(java, warehouse):
    table = inserts(Kind(V3).create(java, warehouse), 1)
    table.alter({FORMAT_VERSION: "2"})
    assert FORMAT_VERSION in refused(table, "purge_files")


@pytest.mark.parametrize("name", KINDS)
def test_missing_metadata_is_rebuilt_and_the_loss_is_named(java, iceberg, warehouse, name):
    kind = KINDS[name]
    view = View(iceberg, history(kind.create(java, warehouse), kind))
    view.file().unlink()
    warnings = " ".join(run(view.table, "expire_partitions", **A_YEAR).json["warnings"])
    assert "rebuilt" in warnings
    assert "refs of the tags t" in warnings
    assert_java_builds_on(view, kind)


def test_java_rebuilds_under_our_uuid_where_we_cannot_know_its_paths(java, iceberg, warehouse):
    table = overwrites(APPEND.create(java, warehouse, {STORAGE: "disabled"}), 2)
    table.alter({STORAGE: "hadoop-catalog"})
    run(table, "rollback_to_as_latest", snapshot_id=1)
    view = View(iceberg, table)
    uuid = assert_true(view).uuid
    table.overwrite((3, OLD, "x"))
    assert assert_true(view).uuid == uuid


def test_a_commit_on_a_copy_publishes_the_copy_and_spares_the_original(view, tmp_path):
    overwrites(view.table, 2)
    original = view.seen()
    shutil.copytree(view.table.warehouse, tmp_path / "copy" / "warehouse")
    copy = View(view.java, replace(view.table, warehouse=tmp_path / "copy" / "warehouse"))

    assert "copy" in " ".join(run(copy.table, "rollback_to_as_latest", snapshot_id=1).json["warnings"])

    assert view.seen() == original
    shutil.rmtree(view.table.warehouse)
    assert assert_true(copy).ids == [1]


def test_commits_that_skipped_the_view_are_published_by_the_next_call(view):
    table = inserts(view.table, 1)
    table.alter({STORAGE: "disabled"})
    table.overwrite((2, OLD, "x"))
    table.insert((3, OLD, "x"))
    table.alter({STORAGE: "hadoop-catalog"})
    assert "iceberg" in said(run(table, "create_tag", tag="t", snapshot_id=2)).lower()
    assert list(assert_true(view).snapshots) == [1, 2, 3]
    assert_java_builds_on(view)


def test_previous_versions_are_kept_as_the_table_asks(java, iceberg, warehouse):
    table = inserts(APPEND.create(java, warehouse, {"metadata.iceberg.previous-versions-max": "1"}), 3)
    run(table, "expire_partitions", **A_YEAR)
    assert View(iceberg, table).versions() == [3, 4]


def test_a_missing_manifest_is_refused_before_the_commit(view):
    inserts(view.table, 1)
    (manifest,) = view.folder.glob("*-m1.avro")
    manifest.unlink()
    assert manifest.name in refused(view.table, "expire_partitions", **A_YEAR)
