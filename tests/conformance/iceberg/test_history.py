"""Rollbacks, tags, expiry and orphan removal on tables that Spark wrote, beside Spark's own procedures."""

import json
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from harness.lakeside import Server, call, run
from iceberg.history import DAY, FUTURE, age, metadata, ours, plant, snapshots
from iceberg.spark import MERGE_ON_READ, MODES, details


def moment(spark, table, position, offset=0):
    """A snapshot's commit time, as both engines read it."""
    millis = metadata(spark, table)["snapshots"][position]["timestamp-ms"] + offset
    return f"{datetime.fromtimestamp(millis // 1000, UTC):%Y-%m-%d %H:%M:%S}.{millis % 1000:03}"


def visible(files):
    return {file for file in files if not file.name.endswith(".crc")}


def state(spark, table):
    """All that two engines must agree on. Only Hadoop's client writes checksums for new versions."""
    now = metadata(spark, table)
    files = {file for file in spark.files(table) if not file.name.endswith((".json.crc", ".text.crc"))}
    log = [entry["snapshot-id"] for entry in now["snapshot-log"]]
    return snapshots(spark, table), now["refs"], log, now.get("statistics", []), files


def rows_by_ref(spark, table):
    """What Spark reads from each ref. PyIceberg must read the same."""
    second, rows = spark.pyiceberg(table), {}
    for name, ref in metadata(spark, table)["refs"].items():
        rows[name] = spark.ids(f"{table} VERSION AS OF '{name}'")
        assert sorted(second.scan(snapshot_id=ref["snapshot-id"]).to_arrow()["id"].to_pylist()) == rows[name]
    return rows


def like_spark(spark, table, theirs, procedure, arguments):
    """Our call must leave what Spark's statement leaves, and delete what its own dry run announced."""
    with spark.restored(table):
        spark.sql(theirs)
        expected = state(spark, table)
    before = {file: file.stat().st_size for file in visible(spark.files(table))}
    preview = ours(spark, procedure, table, arguments, "--dry-run").json
    assert visible(spark.files(table)) == set(before)
    outcome = ours(spark, procedure, table, arguments)
    assert state(spark, table) == expected
    gone = [size for file, size in before.items() if not file.exists()]
    for reply in (preview, outcome.json):
        assert (reply["deleted_files"], reply["deleted_bytes"]) == (len(gone), sum(gone))
        assert reply["rows"] == outcome.json["rows"]
    return outcome


def refused(spark, table, procedure, arguments, message):
    before = spark.files(table)
    assert message in ours(spark, procedure, table, arguments).error
    assert spark.files(table) == before


def write_history(spark, table, properties):
    """Eight snapshots: a tag on the second, a branch from the third, and one that a rollback abandoned."""
    spark.create(table, "id INT, _part STRING", "_part", properties)
    spark.sql(f"INSERT INTO {table} VALUES (1, 'a'), (2, 'a'), (3, 'b c:d')")
    spark.sql(f"INSERT OVERWRITE {table} VALUES (4, 'a'), (5, 'a'), (6, 'b c:d')")
    spark.sql(f"ALTER TABLE {table} CREATE TAG kept")
    spark.sql(f"DELETE FROM {table} WHERE id = 4")
    spark.sql(f"ALTER TABLE {table} CREATE BRANCH side")
    spark.sql(f"INSERT INTO test.{table}.branch_side VALUES (7, 'a')")
    spark.sql(f"INSERT OVERWRITE {table} VALUES (8, 'a'), (9, 'a'), (10, 'a')")
    spark.sql(f"DELETE FROM {table} WHERE id = 8")
    spark.sql(f"CALL system.compute_table_stats('test.{table}')")
    spark.sql(f"INSERT INTO {table} VALUES (11, 'e')")
    spark.sql(f"CALL system.rollback_to_snapshot('test.{table}', {snapshots(spark, table)[-2]})")
    spark.sql(f"INSERT OVERWRITE {table} VALUES (12, 'a')")


ROWS = {"main": [12], "kept": [4, 5, 6], "side": [5, 6, 7]}


@pytest.fixture(scope="module")
def _history(spark):
    write_history(spark, "history", {**MERGE_ON_READ, "write.metadata.previous-versions-max": "3"})


@pytest.fixture
def table(spark, _history):
    with spark.restored("history"):
        yield "history"


def expire_like_spark(spark, table, theirs, arguments):
    return like_spark(
        spark, table, f"CALL system.expire_snapshots(table => 'test.{table}', {theirs})", "expire_snapshots", arguments
    )


def test_expiry_leaves_the_snapshots_and_files_that_spark_leaves(spark, table):
    outcome = expire_like_spark(spark, table, f"older_than => TIMESTAMP '{FUTURE}'", "retain_max => 1")
    assert outcome.rows == [["5"]]
    assert set(outcome.json["deleted_by_kind"]) == {"data", "delete", "statistics", "manifest", "manifest_list"}
    assert "1 snapshot(s): named by tag kept" in details(outcome, "kept")
    assert rows_by_ref(spark, table) == ROWS


@pytest.mark.full
@pytest.mark.parametrize(
    "properties", [{"format-version": "1"}, MODES["copy_on_write"], MODES["deletion_vectors"]], ids=["v1", "v2", "v3"]
)
def test_expiry_in_every_format_version(spark, properties, request):
    table = f"history_{request.node.callspec.id}"
    write_history(spark, table, properties)
    expire_like_spark(spark, table, f"older_than => TIMESTAMP '{FUTURE}'", f"older_than => '{FUTURE}'")
    assert rows_by_ref(spark, table) == ROWS


def test_a_cutoff_a_minimum_and_named_snapshots(spark, table):
    cutoff, named = moment(spark, table, 5), snapshots(spark, table)[6]
    theirs = f"older_than => TIMESTAMP '{cutoff}', retain_last => 2, snapshot_ids => ARRAY({named})"
    ours = f"older_than => '{cutoff}', retain_min => 2, snapshot_ids => '{named}'"
    assert expire_like_spark(spark, table, theirs, ours).rows == [["3"]]


@pytest.mark.full
def test_the_retention_of_the_table_and_of_its_refs_is_honoured(spark, table):
    assert ours(spark, "expire_snapshots", table).rows == [["0"]]
    spark.sql(f"ALTER TABLE {table} REPLACE BRANCH side AS OF VERSION {snapshots(spark, table)[3]} RETAIN 9 DAYS")
    spark.sql(f"ALTER TABLE {table} CREATE BRANCH long RETAIN 9 DAYS WITH SNAPSHOT RETENTION 3 SNAPSHOTS")
    properties = {"max-snapshot-age-ms": 1, "min-snapshots-to-keep": 1, "max-ref-age-ms": 1}
    listed = ", ".join(f"'history.expire.{key}' = '{value}'" for key, value in properties.items())
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ({listed})")
    outcome = like_spark(spark, table, f"CALL system.expire_snapshots('test.{table}')", "expire_snapshots", "")
    assert (outcome.rows, details(outcome, "expired_ref")) == ([["4"]], ["kept"])


def test_a_limit_takes_the_oldest_and_says_what_remains(spark, table):
    before = snapshots(spark, table)
    outcome = ours(spark, "expire_snapshots", table, "retain_max => 1, max_deletes => 1")
    assert (snapshots(spark, table), details(outcome, "remaining")) == (before[1:], ["4"])


def test_orphan_removal_takes_what_spark_takes(spark, table):
    root = spark.path(table)
    old = ["data/_part=a/lost.parquet", "data/_part=z/lost.parquet", "metadata/lost-m0.avro", "notes.txt"]
    hidden = ["_SUCCESS", "data/.staging/part.parquet", "_lakeside/note"]
    age(spark, table)
    planted = [plant(root / name) for name in old + hidden] + [plant(root / "data" / "young.parquet", days=2)]
    outcome = like_spark(spark, table, f"CALL system.remove_orphan_files('test.{table}')", "remove_orphan_files", "")
    assert [file.exists() for file in planted] == [False] * len(old) + [True] * (len(hidden) + 1)
    assert outcome.rows == [[str(outcome.json["deleted_files"])], [str(outcome.json["deleted_bytes"])]]
    assert rows_by_ref(spark, table) == ROWS


def test_a_recent_orphan_cutoff_needs_an_override(spark, table):
    orphan = plant(spark.path(table) / "data" / "lost.parquet", days=0.5)
    recent = f"older_than => '{moment(spark, table, 0, -3_600_000)}'"
    refused(spark, table, "remove_orphan_files", recent, "accept_live_writer")
    assert ours(spark, "remove_orphan_files", table, f"{recent}, accept_live_writer => true").rows == [["1"], ["4"]]
    assert not orphan.exists()


def test_a_table_reached_through_a_link_loses_nothing(spark, table, tmp_path):
    age(spark, table)
    (tmp_path / "link").symlink_to(spark.warehouse)
    outside = plant(tmp_path / "elsewhere" / "precious.parquet")
    (spark.path(table) / "data" / "linked").symlink_to(outside.parent)
    orphan = plant(spark.path(table) / "data" / "lost.parquet")
    assert call(tmp_path / "link", f"CALL sys.remove_orphan_files('test.{table}')").json["warnings"]
    assert (outside.exists(), orphan.exists()) == (True, False)
    assert rows_by_ref(spark, table) == ROWS


def test_another_table_in_the_directory_stops_orphan_removal(spark, table):
    spark.create("neighbour", "id INT")
    shutil.copytree(spark.path("neighbour"), spark.path(table) / "inner")
    age(spark, table)
    refused(spark, table, "remove_orphan_files", "", "metadata of another table")


@pytest.mark.parametrize("procedure", ["expire_snapshots", "remove_orphan_files"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-20])])
@pytest.mark.parametrize("part", ["list", "manifest"])
def test_a_tag_that_cannot_be_read_stops_every_delete(spark, table, procedure, damage, part):
    second = spark.pyiceberg(table)
    tagged = second.snapshot_by_name("kept")
    file = Path(tagged.manifest_list if part == "list" else tagged.manifests(second.io)[0].manifest_path)
    damage(file)
    age(spark, table)
    refused(spark, table, procedure, "retain_max => 1" if procedure == "expire_snapshots" else "", file.name)


def test_a_snapshot_that_cannot_be_read_still_expires(spark, table):
    Path(metadata(spark, table)["snapshots"][0]["manifest-list"]).unlink()
    outcome = ours(spark, "expire_snapshots", table, "retain_max => 1")
    assert outcome.rows == [["5"]]
    assert "leaked" in outcome.json["warnings"][0]


def test_files_outside_the_table_go_only_from_an_allowed_location(spark, tmp_path):
    spark.create("external", "id INT", properties={"write.data.path": str(tmp_path)})
    spark.sql("INSERT INTO external VALUES (1)")
    spark.sql("INSERT OVERWRITE external VALUES (2)")
    refused(spark, "external", "expire_snapshots", "retain_max => 1", "external_locations")
    assert len(list(tmp_path.glob("*.parquet"))) == 2
    assert ours(spark, "expire_snapshots", "external", "retain_max => 1", "--external-location", tmp_path).rows
    assert (len(list(tmp_path.glob("*.parquet"))), spark.ids("external")) == (1, [2])


def test_rollbacks_move_the_branch_as_spark_does(spark, table):
    ids, rollback = snapshots(spark, table), f"CALL system.rollback_to_%s('test.{table}', %s)"
    outcome = like_spark(spark, table, rollback % ("snapshot", ids[5]), "rollback_to", f"snapshot_id => {ids[5]}")
    assert outcome.rows == [[str(ids[7]), str(ids[5])]]
    millis = metadata(spark, table)["snapshots"][4]["timestamp-ms"]
    theirs = rollback % ("timestamp", f"TIMESTAMP '{moment(spark, table, 4, 1)}'")
    like_spark(spark, table, theirs, "rollback_to_timestamp", f"timestamp => {millis}")
    like_spark(spark, table, rollback % ("snapshot", ids[1]), "rollback_to", "tag => 'kept'")
    assert ours(spark, "rollback_to", f"{table}$branch_side", f"snapshot_id => {ids[2]}").rows
    spark.sql(f"INSERT INTO {table} VALUES (13, 'a')")
    assert rows_by_ref(spark, table) == {**ROWS, "main": [4, 5, 6, 13], "side": [5, 6]}


def test_tags_are_made_and_deleted_as_spark_does(spark, table):
    first, alter = snapshots(spark, table)[0], f"ALTER TABLE {table}"
    like_spark(spark, table, f"{alter} CREATE TAG newest", "create_tag", "tag => 'newest'")
    arguments = f"tag => 'first', snapshot_id => {first}, time_retained => '7 d'"
    like_spark(spark, table, f"{alter} CREATE TAG `first` AS OF VERSION {first} RETAIN 7 DAYS", "create_tag", arguments)
    like_spark(spark, table, f"{alter} DROP TAG kept", "delete_tag", "tag => 'kept'")
    assert rows_by_ref(spark, table) == {"main": [12], "side": [5, 6, 7], "newest": [12], "first": [1, 2, 3]}


@pytest.mark.parametrize(
    ("procedure", "arguments", "message"),
    [
        ("rollback_to", "snapshot_id => 42", "no snapshot 42"),
        ("rollback_to", "snapshot_id => {6}", "not an ancestor"),
        ("rollback_to", "tag => 'kep'", "did you mean `kept`"),
        ("rollback_to", "tag => 'kept', snapshot_id => {0}", "either"),
        ("rollback_to", "tag => 'kept', expected_snapshot_id => {0}", "preview the call again"),
        ("rollback_to_timestamp", "timestamp => 1700000000", "milliseconds"),
        ("rollback_to_watermark", "watermark => 1", "for Paimon tables"),
        ("create_tag", "tag => 'side'", "already exists"),
        ("create_tag", "tag => 'main'", "not a valid tag name"),
        ("create_tag", "tag => 'new', snapshot_id => 42", "no snapshot 42"),
        ("create_tag", "tag => 'new', time_retained => '1 ms'", "longer time_retained"),
        ("delete_tag", "tag => 'kept,other'", 'no tag "other"'),
        ("delete_tag", "tag => 'side'", "is a branch"),
        ("expire_snapshots", "retain_max => 0", "at least 1"),
        ("expire_snapshots", "retain_max => 1, retain_min => 2", "less than retain_min"),
        ("expire_snapshots", "retain_max => 1, options => 'a=b'", "no meaning"),
        ("expire_snapshots", "retain_max => 1, expected_snapshot_id => {0}", "preview the call again"),
        ("expire_snapshots", "snapshot_ids => '{0},42'", "no snapshot 42"),
        ("expire_snapshots", "snapshot_ids => '{1}'", '"kept" refers to it'),
        ("remove_orphan_files", "mode => 'local'", "no meaning"),
        ("remove_orphan_files", "location => '/'", "outside"),
        ("remove_orphan_files", f"older_than => '{FUTURE}', accept_live_writer => true", "in the past"),
    ],
)
def test_bad_input_changes_nothing(spark, table, procedure, arguments, message):
    refused(spark, table, procedure, arguments.format(*snapshots(spark, table)), message)


def test_no_file_goes_while_gc_is_disabled(spark, table):
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('gc.enabled' = 'false')")
    age(spark, table)
    refused(spark, table, "expire_snapshots", "retain_max => 1", "gc.enabled")
    refused(spark, table, "remove_orphan_files", "", "gc.enabled")


def test_listings_and_candidates_stream_over_flight(spark, table):
    def cells(name, columns):
        rows = server.listing("test", table, name).select(columns.split(", ")).to_pylist()
        return sorted(([None if cell is None else str(cell) for cell in row.values()] for row in rows), key=repr)

    with Server("--warehouse", spark.warehouse) as server:
        assert ours(spark, "rollback_to", table, f"snapshot_id => {snapshots(spark, table)[5]}").rows
        for name, columns in [
            ("snapshots", "snapshot_id, parent_id, operation, manifest_list"),
            ("files", "file_path, file_format, spec_id, record_count, file_size_in_bytes"),
        ]:
            assert cells(name, columns) == spark.rows(f"test.{table}.{name}", columns)
        refs = f"test.{table}.refs WHERE type = '%s'"
        assert cells("tags", "tag_name, snapshot_id") == spark.rows(refs % "TAG", "name, snapshot_id")
        assert cells("branches", "branch_name, latest_snapshot_id") == spark.rows(refs % "BRANCH", "name, snapshot_id")

        before, statement = visible(spark.files(table)), f"CALL sys.expire_snapshots('test.{table}', 1)"
        announced = server.candidates(statement)["path"].to_pylist()
        assert visible(spark.files(table)) == before
        assert server.call(statement).json["deleted_files"] == len(announced)
        assert set(map(Path, announced)) == before - spark.files(table)


@pytest.fixture
def run_action(spark, table, tmp_path):
    def run_with(name, options, *flags, acl="rw"):
        inputs = [{"name": "input", "dataset": f"dataos://lake:test/{table}?acl={acl}", "format": "Iceberg"}]
        job = {"inputs": inputs, "actions": [{"name": name, "input": "input", "options": options}]}
        flow = {"workflow": {"dag": [{"name": "tidy", "spec": {"stack": "flare:7.0", "stackSpec": {"job": job}}}]}}
        (tmp_path / "flow.yaml").write_text(json.dumps(flow))
        return run("run", "--warehouse", f"lake={spark.warehouse}", "--output", "json", *flags, tmp_path / "flow.yaml")

    return run_with


def test_the_expiry_action_reads_every_spelling_of_a_time(spark, table, run_action):
    ids, millis = snapshots(spark, table), metadata(spark, table)["snapshots"][5]["timestamp-ms"]
    for options, flags in [
        ({"olderThanMillis": millis, "streamDeleteResults": True}, ("--time-zone", "+08:00")),
        ({"expireOlderThan": str(millis), "max_concurrent_deletes": 4}, ()),
        ({"olderThanTimestamp": moment(spark, table, 5).replace(" ", "T") + "Z"}, ("--time-zone", "+08:00")),
        ({"olderThanTimestamp": moment(spark, table, 5, 8 * 3_600_000)}, ("--time-zone", "+08:00")),
    ]:
        with spark.restored(table):
            assert run_action(
                "expire_snapshots", {**options, "retainLast": 2, "snapshotIds": [str(ids[6])]}, *flags
            ).rows
            assert snapshots(spark, table) == [ids[n] for n in (1, 2, 3, 5, 7)], options


@pytest.mark.parametrize("action", ["expire_snapshots", "remove_orphans"])
def test_a_date_that_is_read_as_milliseconds_gets_a_warning(spark, table, run_action, action):
    before = snapshots(spark, table)
    outcome = run_action(action, {"olderThanTimestamp": 20270131})
    assert outcome.rows[0][3] == "0"
    assert "1970-01-01T05:37:50.131+00:00[UTC] is before the year 2000" in outcome.stderr
    assert snapshots(spark, table) == before


def test_the_orphan_action_previews_and_keeps_to_its_location(spark, table, run_action):
    inside, beside = (plant(spark.path(table) / folder / "lost.parquet") for folder in ("data", "other"))
    options = {"location": f"file://{inside.parent}", "olderThanMillis": int(time.time() - 4 * DAY) * 1000}
    assert run_action("remove_orphans", {**options, "dryRun": True}).json["replies"][0]["deleted_files"] == 1
    assert "acl=rw" in run_action("remove_orphans", options, acl="r").error
    assert "only one of" in run_action("remove_orphans", {**options, "olderThan": "2020-01-01"}).error
    assert "acceptLiveWriter" in run_action("remove_orphans", {"acceptLiveWrite": True}).error
    assert inside.exists()
    assert run_action("remove_orphans", {**options, "maxConcurrentDeletes": 2}).rows
    assert (inside.exists(), beside.exists()) == (False, True)
