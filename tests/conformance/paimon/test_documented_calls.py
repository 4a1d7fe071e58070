"""The calls of Paimon's documentation, spelled as it spells them, from the command line and over gRPC."""

import json

import pytest

from harness.lakeside import Server
from paimon import disk
from paimon.shapes import FUTURE, LONG_LIVED
from paimon.trial import call_text

T = "'default.T'"
NAMED = f"`table` => {T}"
NOON = "older_than => '2024-01-01 12:00:00'"
MARK = 1730292023000
DROPPED = [[f"dt=2024-01-01, hm=0{hour}:00"] for hour in range(3)]
ROLLED_BACK = [["17", "10"]]

CALLS = [
    (f"expire_snapshots({T}, 2)", [["11"]]),
    (f"expire_snapshots({NAMED}, retain_max => 2)", [["11"]]),
    (f"expire_snapshots({NAMED}, {NOON})", [["0"]]),
    (f"expire_snapshots({NAMED}, {NOON}, retain_min => 10)", [["0"]]),
    (
        f"expire_snapshots(\n  {NAMED},\n  {NOON},\n  max_deletes => 10,\n  options => 'snapshot.expire.limit=1'\n)",
        [["0"]],
    ),
    (f"expire_snapshots(table => {T}, order_than => '2099-01-01 12:00:00')", [["3"]]),
    (f"expire_changelogs({T}, 4, 2, '2024-01-01 12:00:00', 2)", [["2"]]),
    (f"expire_changelogs({T}, true)", [["Delete all separated changelogs success."]]),
    (f"expire_changelogs({NAMED}, retain_max => 2)", [["3"]]),
    (f"expire_changelogs({NAMED}, {NOON})", [["0"]]),
    (f"expire_changelogs({NAMED}, {NOON}, retain_min => 10)", [["0"]]),
    (f"expire_changelogs({NAMED}, {NOON}, max_deletes => 10)", [["0"]]),
    (f"expire_changelogs({NAMED}, delete_all => true)", [["Delete all separated changelogs success."]]),
    (f"expire_partitions({T}, '1 d', 'yyyy-MM-dd', '$dt', 'values-time')", DROPPED),
    (
        f"expire_partitions({NAMED}, expiration_time => '1 d', timestamp_formatter => 'yyyy-MM-dd', "
        "expire_strategy => 'values-time')",
        DROPPED,
    ),
    (
        f"expire_partitions({NAMED}, expiration_time => '1 d', timestamp_formatter => 'yyyy-MM-dd HH:mm', "
        "timestamp_pattern => '$dt $hm', expire_strategy => 'values-time', "
        "options => 'partition.expiration-max-num=2')",
        DROPPED[:2],
    ),
    (f"rollback_to({T}, 10)", ROLLED_BACK),
    (f"rollback_to({T}, 'ten')", ROLLED_BACK),
    (f"rollback_to({NAMED}, snapshot_id => 10)", ROLLED_BACK),
    (f"rollback_to({NAMED}, snapshotId => 10)", ROLLED_BACK),
    (f"rollback_to({NAMED}, tagName => 'ten')", ROLLED_BACK),
    (f"rollback_to_as_latest({T}, cast(null as string), 10)", [["17", "10", "18"]]),
    (f"rollback_to_as_latest({T}, 'ten', cast(null as bigint))", [["17", "10", "18"]]),
    (f"rollback_to_as_latest({NAMED}, snapshot_id => 10)", [["17", "10", "18"]]),
    (f"rollback_to_timestamp({T}, 10)", [["17", "5"]]),
    (f"rollback_to_timestamp({NAMED}, timestamp => {MARK})", ROLLED_BACK),
    (f"rollback_to_watermark({T}, {MARK})", [["Success roll back to snapshot: 10 ."]]),
    (f"rollback_to_watermark({NAMED}, watermark => {MARK})", [["Success roll back to snapshot: 10 ."]]),
    (f"purge_files({T})", [["Success"]]),
]


@pytest.fixture(scope="module")
def served(java, tmp_path_factory):
    """Changelogs 1 to 4 and snapshots 5 to 17, with commit times and watermarks around those that the calls name."""
    warehouse = tmp_path_factory.mktemp("site") / "warehouse"
    columns = {"id": "INT", "dt": "STRING", "hm": "STRING"}
    table = java.create(warehouse, {"file.format": "avro", **LONG_LIVED}, columns=columns, partition_keys=["dt", "hm"])
    for n in range(1, 18):
        table.insert((n, "2024-01-01" if n < 4 else FUTURE, f"0{n % 3}:00"), watermark=MARK + n - 10)
    table.tag("ten", 10)
    table.expire_as_writer(keep=13)
    for n, time in {5: 10, 6: MARK, 7: MARK, 8: MARK, 9: MARK, 10: MARK}.items():
        (table.path / f"snapshot/snapshot-{n}").write_text(json.dumps({**table.snapshot(n), "timeMillis": time}))
    with Server("--warehouse", warehouse) as server:
        yield table, disk.Backup(table), server


@pytest.mark.parametrize(("text", "rows"), CALLS)
def test_a_documented_call_runs_as_printed(served, text, rows):
    table, backup, server = served
    backup.restore()
    assert call_text(table, f"CALL sys.{text};").rows == rows
    left = table.ends(), table.ids()

    backup.restore()
    reply = server.grpcurl("lakeside.v1.Lakeside/Call", request={"statement": f"CALL sys.{text};"}).json
    assert [[cell.get("text", cell.get("integer")) for cell in row["cells"]] for row in reply["rows"]] == rows
    assert (table.ends(), table.ids()) == left
