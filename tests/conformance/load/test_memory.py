"""With a budget of 512 MB, every call finishes and the sidecar stays under 640 MB. The fixture checks the peak."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow as pa
import pytest
from pyarrow import flight

from harness.lakeside import call, run
from load.lake import Sidecar, delete, ids, matching_rows, with_noise

full = pytest.mark.full
KEYS = "keys=t.keys"


def streams(sidecar):
    listed = run("operations", "list", "--server", sidecar.url, "--output", "json").json
    operations = (dict(zip(listed["columns"], row, strict=True)) for row in listed["rows"])
    return [operation for operation in operations if operation["procedure"] == "stream_rows"]


def create_keys(lake, count):
    """The target has the first five keys, the last five, and five other ids."""
    lake.create("keys", (ids(start, count // 4) for start in range(0, count, count // 4)))
    lake.create("target", [ids(0, 5), ids(count - 5, 10)])


@pytest.mark.parametrize("listings", [20, pytest.param(200, marks=full)])
def test_listings_of_a_long_history(sidecar, lake, listings):
    lake.create("old", [ids(n, 1) for n in range(5)], snapshots=1000)
    with sidecar.flight() as client:
        infos = [client.get_flight_info(flight.FlightDescriptor.for_path("t", "old", "files")) for _ in range(listings)]
        assert {len(client.do_get(info.endpoints[0].ticket).read_all()) for info in infos} == {5}


@pytest.mark.parametrize(("readers", "rows"), [(8, 10_000), pytest.param(40, 60_000, marks=full)])
def test_stalled_readers_show_give_way_and_go_on(sidecar, lake, readers, rows):
    written = with_noise(ids(0, rows), 1000)
    lake.create("wide", [written], snapshots=1000)
    with ExitStack() as clients:
        stalled = []
        for n in range(readers):
            client = clients.enter_context(sidecar.flight())
            info = client.get_flight_info(matching_rows(delete("wide", f"id >= {n}")))
            reader = client.do_get(info.endpoints[0].ticket)
            stalled.append((reader, reader.read_chunk().data))
        assert sidecar.call(delete("wide", "id = 7")).rows[0][0] == "1"
        shown = streams(sidecar)
        assert [operation["table"] for operation in shown] == ["t.wide"] * readers
        assert "stalled" in {operation["stage"] for operation in shown}

        assert run("operations", "cancel", "--server", sidecar.url, shown[-1]["id"]).status == 0
        with pytest.raises((flight.FlightCancelledError, pa.ArrowCancelled)):
            list(stalled.pop()[0])
        stalled.pop()[0].cancel()
        for n, (reader, first) in enumerate(stalled):
            read = pa.concat_tables([pa.Table.from_batches([first]), reader.read_all()])
            assert read.columns == written.slice(n).columns
    while streams(sidecar):
        time.sleep(0.1)


@pytest.mark.parametrize("keys", [100_000, pytest.param(3_000_000, marks=full)])
def test_six_dry_runs_with_many_keys(sidecar, lake, keys):
    create_keys(lake, keys)
    statement = delete("target", "id IN (SELECT id FROM keys)", inputs=KEYS)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: sidecar.call(statement, "--dry-run").rows[0][0], range(6))) == ["10"] * 6


SUBQUERIES = {
    "equal": "EXISTS (SELECT 1 FROM keys k WHERE k.id = target.id)",
    "compared": "EXISTS (SELECT 1 FROM keys k WHERE k.id = target.id AND k.id + 1 > target.id)",
    "joined": "id IN (SELECT a.id FROM keys a JOIN keys b ON a.id = b.id)",
    "distinct": "id IN (SELECT DISTINCT id FROM keys)",
}


@full
@pytest.mark.parametrize("name", SUBQUERIES)
def test_six_million_keys(sidecar, lake, name):
    create_keys(lake, 6_000_000)
    assert sidecar.call(delete("target", SUBQUERIES[name], inputs=KEYS)).rows[0][0] == "10"
    assert lake.ids("target") == list(range(6_000_000, 6_000_005))


@pytest.mark.parametrize(
    ("join", "deleted"),
    [
        ("JOIN", [0, 1, 2, 3, 4]),
        ("LEFT ANTI JOIN", list(range(799_995, 800_000))),
        pytest.param("LEFT SEMI JOIN", [0, 1, 2, 3, 4], marks=full),
        pytest.param("FULL JOIN", [0, 1, 2, 3, 4, *range(799_995, 800_000)], marks=full),
    ],
)
def test_a_join_that_outgrows_the_smallest_budget_spills_also_without_a_sidecar(lake, join, deleted):
    create_keys(lake, 800_000)
    before = lake.ids("target")
    where = f"id IN (SELECT a.id FROM keys a {join} keys b ON a.id + 5 = b.id AND a.id < b.id)"
    outcome = call(lake.warehouse, delete("target", where, inputs=KEYS), env={"LAKESIDE__LIMITS__MEMORY_MB": "64"})
    assert outcome.rows[0][0] == str(len(deleted))
    assert lake.ids("target") == [id for id in before if id not in deleted]


def test_a_compaction_applies_more_keys_than_the_smallest_budget_holds(lake):
    lake.create_upserted("upserts", partitions=1, keys=1_500_000)
    statement = "CALL sys.rewrite_data_files('t.upserts', options => 'rewrite-all=true')"
    env = {"LAKESIDE__LIMITS__MEMORY_MB": "64"}
    assert "TMPDIR" in call(lake.warehouse, statement, env=env | {"TMPDIR": str(lake.warehouse / "absent")}).error
    assert call(lake.warehouse, statement, env=env).rows[0][:2] == ["1", "1"]
    assert lake.ids("upserts") == [-1]


def test_a_budget_that_is_too_small_is_refused(lake):
    with pytest.raises(RuntimeError) as failure:
        Sidecar(lake, {"LAKESIDE__LIMITS__MEMORY_MB": "1"})
    assert "limits.memory_mb must be between 64" in failure.value.__notes__[0]


@full
def test_rows_of_a_megabyte_in_one_row_group(sidecar, lake):
    row = with_noise(ids(0, 1), 1 << 20)["v"]
    lake.create("wide", [ids(0, 2500).append_column("v", pa.chunked_array(row.chunks * 2500))])
    assert sidecar.call(delete("wide", "id = 7 AND v <> ''")).rows[0][0] == "1"
    assert lake.ids("wide") == [id for id in range(2500) if id != 7]


@full
def test_twelve_partitions_of_a_million_equality_keys(sidecar, lake):
    lake.create_upserted("upserts", partitions=12, keys=1_000_000)
    assert sidecar.call(delete("upserts", "id IN (-1, 3)")).rows[0][0] == "12"
