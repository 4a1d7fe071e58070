"""`lakeside serve` as grpcurl and pyarrow see it, with no generated code."""

import pytest
from pyarrow import ArrowException, flight

from harness import lakeside
from harness.lakeside import Server
from paimon import disk
from paimon.shapes import DECOUPLED, FUTURE, OLD, OLDER, write_history
from paimon.state import State
from paimon.trial import KEEP_ONE, call

pytestmark = pytest.mark.own_store("these check the wire, with one sidecar for all cases")

TYPED_CALLS = {
    "ExpireSnapshots": ("expire_snapshots", KEEP_ONE),
    "ExpireChangelogs": ("expire_changelogs", {"delete_all": True}),
    "ExpirePartitions": ("expire_partitions", {"expiration_time": "1 d"}),
    "RollbackTo": ("rollback_to", {"tag": "early"}),
    "RollbackToTimestamp": ("rollback_to_timestamp", {"timestamp": 2**62}),
    "RollbackToWatermark": ("rollback_to_watermark", {"watermark": 600}),
    "RollbackToAsLatest": ("rollback_to_as_latest", {"tag": "early"}),
    "PurgeFiles": ("purge_files", {}),
    "RemoveOrphanFiles": ("remove_orphan_files", {}),
}


@pytest.fixture(scope="module")
def lake(java, tmp_path_factory):
    shape = DECOUPLED["input"]
    table = write_history(shape.create(java, tmp_path_factory.mktemp("site") / "warehouse"), shape)
    table.branch("dev", "early")
    table.expire_as_writer(keep=5)
    table.consumer("reader", table.snapshot_ids()[-2])
    with Server("--warehouse", table.warehouse) as server:
        yield table, disk.Backup(table), server


@pytest.fixture
def table(lake):
    lake[1].restore()
    return lake[0]


@pytest.fixture
def server(lake):
    return lake[2]


def test_reflection_and_health_share_the_port(server):
    services = set(server.grpcurl("list").stdout.split())
    assert {"lakeside.v1.Lakeside", "grpc.health.v1.Health"} <= services
    assert server.grpcurl("grpc.health.v1.Health/Check", request={}).json == {"status": "SERVING"}


@pytest.mark.parametrize("rpc", TYPED_CALLS)
def test_a_typed_rpc_does_what_the_command_line_does(lake, table, server, rpc):
    procedure, arguments = TYPED_CALLS[rpc]
    before = set(disk.sizes(table))
    expected = call(table, procedure, **arguments)
    survivors = set(disk.sizes(table)) & before
    lake[1].restore()

    for dry_run in (True, False):
        request = {"table": table.name, "dry_run": dry_run, **arguments}
        reply = server.grpcurl(f"lakeside.v1.Lakeside/{rpc}", request=request).json
        assert [
            [cell.get("text", cell.get("integer")) for cell in row["cells"]] for row in reply["rows"]
        ] == expected.rows
        assert int(reply["deletedBytes"]) == expected.json["deleted_bytes"]
        assert sum(int(kind["files"]) for kind in reply["deletedByKind"]) == expected.json["deleted_files"]
        assert set(disk.sizes(table)) & before == (before if dry_run else survivors)
    State.of(table).assert_whole()


@pytest.mark.parametrize(
    ("rpc", "arguments", "code"),
    [
        ("ExpireSnapshots", {"table": "default.nope"}, "NotFound"),
        ("ExpireSnapshots", {"table": "default.../T"}, "InvalidArgument"),
        ("ExpireSnapshots", {"retain_min": 0}, "InvalidArgument"),
        ("ExpireSnapshots", {"max_deletes": -1}, "InvalidArgument"),
        ("ExpireSnapshots", {"older_than": "noon"}, "InvalidArgument"),
        ("ExpirePartitions", {"expiration_time": "1 w"}, "InvalidArgument"),
        ("RollbackTo", {}, "InvalidArgument"),
        ("RollbackTo", {"tag": "nope"}, "NotFound"),
        ("RollbackToAsLatest", {"snapshot_id": 99}, "NotFound"),
    ],
    ids=str,
)
def test_errors_have_a_fitting_status_code(table, server, rpc, arguments, code):
    untouched = disk.fingerprint(table)
    error = server.grpcurl(f"lakeside.v1.Lakeside/{rpc}", request={"table": table.name, **arguments}).error
    assert f"Code: {code}" in error
    assert "ErrorInfo" in error
    assert disk.fingerprint(table) == untouched


def test_damaged_metadata_is_data_loss(table, server):
    (table.path / "manifest" / table.snapshot(table.snapshot_ids()[-2])["baseManifestList"]).write_text("not Avro")
    error = server.grpcurl("lakeside.v1.Lakeside/ExpireSnapshots", request={"table": table.name, **KEEP_ONE}).error
    assert "Code: DataLoss" in error


def system_table(table, name):
    return table.ask("read_system_table", name=name)


def as_text(arrow_table, columns):
    def text(value):
        return value.isoformat(timespec="milliseconds") if hasattr(value, "isoformat") else str(value)

    return sorted(
        [None if row[name] is None else text(row[name]) for name in columns] for row in arrow_table.to_pylist()
    )


def test_the_snapshots_listing_is_paimons_snapshots_table(table, server):
    java, ours = system_table(table, "snapshots"), server.listing("default", "T", "snapshots")
    assert ours.column_names == java["columns"]
    comparable = [name for name in java["columns"] if name != "commit_time"]
    by_name = [dict(zip(java["columns"], row, strict=True)) for row in java["rows"]]
    assert as_text(ours, comparable) == sorted([row[name] for name in comparable] for row in by_name)


@pytest.mark.parametrize(
    ("listing", "columns"),
    [
        ("tags", ["tag_name", "snapshot_id", "schema_id", "record_count"]),
        ("branches", ["branch_name"]),
        ("consumers", ["consumer_id", "next_snapshot_id"]),
        ("partitions", ["partition", "record_count", "file_size_in_bytes", "file_count"]),
        ("files", ["bucket", "level", "record_count", "file_size_in_bytes"]),
    ],
)
def test_other_listings_agree_with_paimons_system_tables(table, server, listing, columns):
    java = system_table(table, listing)
    expected = sorted([row[java["columns"].index(name)] for name in columns] for row in java["rows"])
    assert expected
    assert as_text(server.listing("default", "T", listing), columns) == expected
    printed = lakeside.run("list", "--warehouse", table.warehouse, "--output", "json", listing, table.name)
    assert len(printed.rows) == len(expected)


def test_the_changelogs_listing_has_a_row_for_each(table, server):
    assert server.listing("default", "T", "changelogs").num_rows == len(table.snapshot_ids("changelog")) > 0


def test_flight_reports_errors_too(table, server):
    with pytest.raises((ArrowException, flight.FlightError), match="nope"):
        server.listing("default", "nope", "snapshots")
    with pytest.raises((ArrowException, flight.FlightError), match="expire_snapshots"):
        server.candidates("CALL sys.expire_snapshot('default.T')")


def test_a_long_lived_server_is_not_fooled_by_reused_snapshot_ids(table, server):
    latest = table.snapshot_ids()[-1]
    table.call("clear_consumers")
    server.candidates("CALL sys.expire_snapshots('default.T', 1)")
    assert server.call(f"CALL sys.rollback_to('default.T', {latest - 2})").status == 0
    table.overwrite((70, OLDER, "x"))
    table.overwrite((71, OLD, "x"), (72, FUTURE, "x"))
    before = State.of(table)
    assert server.call("CALL sys.expire_snapshots('default.T', 1)").status == 0
    after = State.of(table)
    after.assert_nothing_lost_since(before)
    after.assert_nothing_leaked_since(before)
    assert table.ids() == [70, 71, 72]
