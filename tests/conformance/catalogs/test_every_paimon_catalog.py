"""What must hold through each of Paimon's catalogs that has a metastore."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from catalogs.paimon_lake import FUTURE, OLD, files
from catalogs.servers import DRIVERS, PASSWORD, TOKEN
from flink.cluster import Flink, reaching
from harness.hive import CLIENT
from harness.lakeside import Server
from harness.process import free_port
from paimon import disk

KINDS = ["hive-2", "hive-3", "postgres", "mariadb", "rest"]
DROP_OLD = "expiration_time => '1 d'"


@pytest.fixture(params=KINDS)
def lake(request, paimon_on):
    return paimon_on(request.param)


def test_java_reads_and_builds_on_what_each_procedure_leaves(lake):
    table = lake.table()
    assert lake.call("create_tag", table, "tag => 'two', snapshot_id => 2").rows
    before = files(table.path)
    assert lake.call("expire_partitions", table, f"{DROP_OLD}, dry_run => true").rows == [[f"dt={OLD}"]]
    assert files(table.path) == before
    assert lake.call("expire_partitions", table, DROP_OLD).rows == [[f"dt={OLD}"]]
    assert table.ids() == [3]
    assert lake.call("rollback_to_as_latest", table, "snapshot_id => 3").rows
    table.insert((4, FUTURE, "d"))
    assert table.ids() == [1, 2, 3, 4]

    assert lake.call("rollback_to", table, "snapshot_id => 4").rows == [["6", "4"]]
    assert table.ids() == [3]
    undone = lake.call("undo_rollback", table)
    if lake.settings["metastore"] == "rest":
        assert "not available in a Paimon REST catalog" in undone.error
    else:
        assert (undone.rows, table.ids()) == ([["4", "6"]], [1, 2, 3, 4])

    assert lake.call("expire_snapshots", table, "retain_max => 1, retain_min => 1").rows
    assert len(table.snapshot_ids()) == 1
    assert lake.call("rollback_to", table, "tag => 'two'").rows
    table.insert((5, FUTURE, "e"))
    stray = table.path / f"dt={OLD}" / "bucket-0" / "data-stray.avro"
    stray.write_text("junk")
    disk.age(table.path)
    assert lake.call("remove_orphan_files", table).rows
    assert (stray.exists(), table.ids()) == (False, [1, 2, 5])
    assert lake.run("verify", table.name).rows

    branch = table.branch("dev", "two")
    # Java's JDBC catalog cannot name a branch.
    if lake.settings["metastore"] != "jdbc":
        branch.insert((6, FUTURE, "f"))
        assert lake.call("expire_partitions", branch, DROP_OLD).rows == [[f"dt={OLD}"]]
        assert ({1, 2, 6} & set(branch.ids()), table.ids()) == ({6}, [1, 2, 5])
    assert lake.call("purge_files", table).rows
    table.insert((7, FUTURE, "g"))
    assert (table.ids(), table.tags(), table.ask("read_system_table", name="branches")["rows"]) == ([7], [], [])


def test_tables_are_listed_maintained_and_examined(lake):
    keep = {"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}
    table = lake.table(keep)
    database, name = table.name.split(".")
    assert [database, name, "paimon"] in [row[:3] for row in lake.run("list", "tables", database).rows]
    assert "no database" in lake.run("list", "tables", "absent").error
    assert f"did you mean `{name}`" in lake.run("list", "snapshots", f"{table.name}x").error
    assert lake.run("maintain", f"{table.name}*").rows
    assert (table.snapshot_ids(), table.ids()) == ([3], [1, 2, 3])


@pytest.mark.parametrize("kind", ["hive-3", "postgres", "mariadb", "rest"])
def test_a_server_that_is_down_is_named_and_nothing_changes(paimon_on, kind):
    lake = paimon_on(kind)
    table, uri = lake.table(), lake.settings["uri"]
    before, port = files(table.path), uri.split(":")[-1].split("/")[0]
    down = lake.but(uri=uri.replace(port, str(free_port())))
    error = down.call("expire_snapshots", table, "retain_max => 1, retain_min => 1").error
    assert "[CATALOG_UNAVAILABLE]" in error
    assert PASSWORD not in error
    assert TOKEN not in error
    assert files(table.path) == before


@pytest.mark.parametrize("commits", [30, pytest.param(1000, marks=pytest.mark.full)])
@pytest.mark.parametrize("kind", ["hive-3", "postgres", pytest.param("mariadb", marks=pytest.mark.full)])
def test_contended_commits_on_s3_are_all_kept(paimon_on, minio, kind, commits):
    lake = paimon_on(kind)
    prefix = lake.folder.name
    options = {
        **lake.options,
        **minio.paimon_options(),
        "warehouse": minio.uri(prefix),
        "lock-check-max-sleep": "50 ms",
    }
    if kind == "hive-3":
        # The metastore cannot reach the bucket.
        options["location-in-properties"] = "true"
    lake = replace(lake.but(warehouse=minio.uri(prefix)), options=options, env=minio.aws_environment())
    table = lake.create(
        {"commit.max-retries": "1000", "commit.max-retry-wait": "50 ms", "manifest.merge-min-count": "10"}
    )
    table.insert((0, FUTURE, ""))
    ours, theirs, enough = [], [0], threading.Event()

    def write():
        for n in itertools.takewhile(lambda _: not enough.is_set(), itertools.count(1)):
            table.insert((n, FUTURE, ""), (-n, OLD, ""))
            theirs.append(n)

    with Server("--config", lake.config(), env=lake.env) as server, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            while len(ours) + len(theirs) < commits and not writing.done():
                details = server.call(f"CALL sys.expire_partitions('{table.name}', '1 d')").json["details"]
                ours += [int(detail["value"]) for detail in details if detail["name"] == "committed_snapshot"]
        finally:
            enough.set()
        writing.result()

    def written_by_us(snapshot):
        key = f"{prefix}/{table.name.replace('.', '.db/')}/snapshot/snapshot-{snapshot}"
        return json.loads(minio.read(key)).get("writerVersion", "").startswith("lakeside")

    assert len(ours) > commits / 10
    assert [n for n in range(1, len(ours) + len(theirs) + 1) if written_by_us(n)] == ours
    assert table.ids({"dt": FUTURE}) == theirs


@pytest.mark.parametrize("kind", ["hive-3", "rest", pytest.param("postgres", marks=pytest.mark.full)])
def test_flink_calls_through_the_plug_in(paimon_on, flink, kind):
    lake = paimon_on(kind)
    table = lake.table()
    with Server("--config", lake.config()) as server:
        flink.use({"type": "lakeside", **reaching(server.url), "lakeside.wraps": "paimon", **table.catalog})
        assert flink.sql(f"CALL sys.expire_partitions(`table` => '{table.name}', {DROP_OLD})") == [[f"dt={OLD}"]]
        assert flink.column(f"SELECT id FROM {table.name}") == ["3"]
    assert table.snapshot()["writerVersion"].startswith("lakeside")


@pytest.fixture(scope="module")
def flink():
    with Flink("2.2", [*CLIENT.class_path(), *DRIVERS.class_path()]) as started:
        yield started


@pytest.mark.parametrize("kind", ["hive-3", "postgres", "rest"])
def test_a_shared_external_path_is_not_searched_for_orphans(paimon_on, kind, tmp_path):
    lake = paimon_on(kind)
    shared = {"data-file.external-paths": tmp_path.as_uri(), "data-file.external-paths.strategy": "round-robin"}
    ours, neighbour = lake.table(shared), lake.table(shared)
    disk.age(tmp_path)
    outcome = lake.but(external_locations=[str(tmp_path)]).call("remove_orphan_files", ours)
    assert (outcome.rows[0], "not searched for orphans" in outcome.stderr) == (["0"], True)
    assert neighbour.ids() == [1, 2, 3]
