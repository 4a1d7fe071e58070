"""What is particular to a Hive metastore: partitions, the view's pointer, its lock, and tables that lie anywhere."""

import json
import struct
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hive_metastore import ttypes

from catalogs.lake import SCHEMA, ids, rows
from catalogs.paimon_lake import FUTURE, OLD, files
from harness.hive import LOCK_SECONDS
from harness.lakeside import binary
from harness.process import environment, free_port
from harness.relay import Mishap, Relay
from paimon import disk

DROP_OLD = "expiration_time => '1 d'"
ALTER = b"alter_table_with_environment_context"


@pytest.fixture
def lake(paimon_on):
    return paimon_on("hive-3")


@pytest.fixture
def relay(hive):
    with Relay(hive.port) as started:
        yield started
    assert hive.locks() == []


def through(lake, relay, **more):
    return lake.but(uri=f"thrift://127.0.0.1:{relay.port}", **more)


def named(method):
    """As a call's name is on the wire."""
    return struct.pack(">i", len(method)) + method


@pytest.mark.parametrize("version", [2, 3])
def test_partitions_follow_every_call(paimon_on, hive_of, version):
    lake, hive = paimon_on(f"hive-{version}"), hive_of(version)
    table = lake.create({"metastore.partitioned-table": "true"}, keys=["dt", "note"])
    for row in [(1, OLD, "a/b=ü 100%"), (2, OLD, None), (3, FUTURE, "c")]:
        table.insert(row)
    whole = hive.partitions(table.name)
    with hive.client() as client:
        by_java = client.get_partitions(*table.name.split("."), -1)
        marker = client.get_partition(*table.name.split("."), [OLD, "a/b=ü 100%"])
        marker.values[-1] += ".done"
        client.add_partition(marker)

    assert lake.call("expire_partitions", table, f"{DROP_OLD}, dry_run => true").rows
    assert len(hive.partitions(table.name)) == 4
    assert lake.call("expire_partitions", table, DROP_OLD).rows
    assert hive.partitions(table.name) == [f"dt={FUTURE}/note=c"]
    assert lake.call("rollback_to_as_latest", table, "snapshot_id => 3").rows
    assert (hive.partitions(table.name), table.ids()) == (whole, [1, 2, 3])
    with hive.client() as client:
        by_us = client.get_partitions(*table.name.split("."), -1)
    assert [(part.values, part.sd) for part in by_us] == [(part.values, part.sd) for part in by_java]

    assert lake.call("rollback_to", table, "snapshot_id => 1").rows
    assert len(hive.partitions(table.name)) == 1
    assert lake.call("undo_rollback", table).rows
    table.tag("all")
    table.branch("keeps", "all")
    assert lake.call("expire_partitions", table, DROP_OLD).rows
    assert hive.partitions(table.name) == whole
    assert lake.call("purge_files", table).rows
    assert hive.partitions(table.name) == []


def test_a_partition_that_a_running_writer_emptied_stays(lake, hive):
    table = lake.table({"metastore.partitioned-table": "true", "dynamic-partition-overwrite": "false"})
    table.ask("write", rows=[], kind="INSERT", overwrite={"dt": FUTURE})
    assert lake.call("expire_partitions", table, DROP_OLD).rows
    assert (table.ids(), hive.partitions(table.name)) == ([], [f"dt={FUTURE}"])


def test_tags_are_partitions(lake, hive):
    table = lake.create({"metastore.tag-to-partition": "day"}, keys=[])
    for n in (1, 2):
        table.insert((n, OLD, ""))
        assert lake.call("create_tag", table, f"tag => 't{n}'").rows
    assert lake.call("rename_tag", table, "tagName => 't1', targetTagName => 'first'").rows
    assert hive.partitions(table.name) == ["day=first", "day=t2"]
    assert lake.call("rollback_to", table, "tag => 'first'").rows
    assert hive.partitions(table.name) == ["day=first"]
    assert lake.call("delete_tag", table, "tag => 'first'").rows
    assert hive.partitions(table.name) == []


def test_the_previewed_partition_of_a_coming_tag_stays(lake, hive):
    table = lake.create(
        {"metastore.tag-to-partition": "day", "metastore.tag-to-partition.preview": "process-time"}, keys=[]
    )
    table.insert((1, OLD, ""))
    coming = hive.partitions(table.name)
    assert lake.call("create_tag", table, "tag => 'a'").rows
    assert (len(coming), hive.partitions(table.name)) == (1, [*coming, "day=a"])
    assert lake.call("delete_tag", table, "tag => 'a'").rows
    assert hive.partitions(table.name) == coming


def test_the_next_call_repairs_partitions_that_a_failure_left(lake, hive, relay):
    table = lake.table({"metastore.partitioned-table": "true"})
    relay.interfere = lambda piece: Mishap.LOSE_REQUEST if b"drop_partition" in piece else None
    assert "The change to the table stands" in through(lake, relay).call("expire_partitions", table, DROP_OLD).error
    assert (table.ids(), len(hive.partitions(table.name))) == ([3], 2)
    assert lake.call("expire_partitions", table, DROP_OLD).rows
    assert hive.partitions(table.name) == [f"dt={FUTURE}"]


def test_the_pointer_of_a_view_follows_but_only_in_a_configured_metastore(lake, hive, hive_3):
    options = {"metadata.iceberg.storage": "hive-catalog", "metadata.iceberg.uri": hive.uri, "file.format": "parquet"}
    table = lake.table(
        {**options, "metadata.iceberg.database": "views;more_views", "metadata.iceberg.manifest-compression": "deflate"}
    )
    views = [(database, table.name.split(".")[1]) for database in ("views", "more_views")]

    def seen():
        return [ids(hive_3.writer.load_table(view)) for view in views]

    without = lake.but(uri="", metastore="", warehouse=str(lake.folder))
    assert "[STALE_ICEBERG_CATALOG]" in without.call("rollback_to", table, "snapshot_id => 2").error
    assert lake.call("rollback_to", table, "snapshot_id => 2").rows
    assert seen() == [[1, 2]] * 2
    table.insert((4, FUTURE, "d"))
    assert lake.call("expire_partitions", table, DROP_OLD).rows
    assert lake.call("expire_snapshots", table, "retain_max => 1, retain_min => 1").rows
    assert seen() == [[4]] * 2
    table.insert((5, FUTURE, "e"))
    assert seen() == [[4, 5]] * 2
    assert (
        "[PAIMON_VIEW]" in hive_3.call("expire_snapshots", hive_3.writer.load_table(views[0]), "retain_max => 1").error
    )


def test_a_commit_waits_for_a_writers_lock_and_leaves_no_request_behind(lake, hive, hive_3):
    paimon, iceberg = lake.table(), hive_3.table()
    before = files(paimon.path)
    with hive.locked(paimon.name), hive.locked(".".join(iceberg.name())):
        assert "still locked" in lake.but(lock_timeout="1 s").call("expire_partitions", paimon, DROP_OLD).error
        assert "still locked" in hive_3.but(lock_timeout="100 ms").call("create_tag", iceberg, "tag => 'a'").error
        assert len(hive.locks()) == 2
    assert (files(paimon.path), set(iceberg.refresh().refs())) == (before, {"main"})


def test_an_alter_keeps_what_we_do_not_know(hive, hive_3):
    table = hive_3.table()
    name = ".".join(table.name())
    entry = hive.entry(name)
    entry.owner, entry.ownerType, entry.retention = "stewards", ttypes.PrincipalType.ROLE, 7
    entry.parameters["comment"] = "ü"
    with hive.client() as client:
        client.alter_table(*table.name(), entry)
    before = hive.entry(name)
    assert hive_3.call("delete_from_dataset", table, "delete_where => 'id = 2'").rows
    after = hive.entry(name)
    assert after.parameters["previous_metadata_location"] == before.parameters["metadata_location"]
    assert (after.parameters["comment"], after.parameters["numRows"]) == ("ü", "2")
    assert after.parameters["current-snapshot-id"] == str(table.refresh().current_snapshot().snapshot_id)
    assert json.loads(after.parameters["current-snapshot-summary"])["total-records"] == "2"
    before.parameters = after.parameters
    assert after == before


def test_a_table_inside_another_stops_orphan_removal(lake, hive, hive_3):
    outer, paimon = hive_3.table(), lake.table()
    for place, table, owner in [
        (f"{outer.location()}/data/plain", outer, hive_3),
        (f"{paimon.path.as_uri()}/dt=x", paimon, lake),
    ]:
        plain = hive.entry(".".join(outer.name()))
        plain.tableName, plain.parameters, plain.sd.location = f"plain_{len(place)}", {"EXTERNAL": "TRUE"}, place
        with hive.client() as client:
            client.create_table(plain)
        file = Path(urlsplit(place).path) / "000000_0"
        file.write_text("a row of a plain Hive table")
        disk.age(file.parent)
        assert "[SHARED_LOCATION]" in owner.call("remove_orphan_files", table).error
        assert file.exists()
        assert "neither a Paimon nor an Iceberg" in owner.run("list", "snapshots", f"db.{plain.tableName}").error


def test_both_formats_are_found_where_the_metastore_says(lake, hive_3, tmp_path):
    paimon = lake.table()
    database = paimon.name.split(".")[0]
    iceberg = hive_3.writer.create_table((database, "far"), SCHEMA, location=(tmp_path / "far").as_uri())
    iceberg.append(rows(1))
    listed = {row[1]: row[2:4] for row in lake.run("list", "tables", database.upper()).rows}
    assert listed["far"] == ["iceberg", str(tmp_path / "far")]
    assert [format for format, _ in listed.values()] == ["iceberg", "paimon"]
    assert len(lake.run("maintain", f"{database}.*").rows) == 2


def test_a_list_of_servers_fails_over(lake, hive, relay):
    table = lake.table()
    relay.interfere = lambda _: Mishap.LOSE_REQUEST
    uris = f"thrift://127.0.0.1:{free_port()}, thrift://127.0.0.1:{relay.port},{hive.uri}"
    assert lake.but(uri=uris, user="etl").call("expire_partitions", table, DROP_OLD).rows
    assert table.ids() == [3]


@pytest.mark.parametrize("method", [b"get_table_req", b"lock", b"heartbeat", ALTER, b"unlock"])
def test_a_lost_reply_still_gives_a_true_success(hive_3, relay, method):
    table, met = hive_3.table(), relay.once(named(method), lambda: Mishap.LOSE_REPLY)
    assert through(hive_3, relay).call("delete_from_dataset", table, "delete_where => 'id = 2'").rows[0][0] == "1"
    assert (len(met), ids(table), len(table.snapshots())) == (1, [3, 4], 4)


def denial():
    message = b"Permission denied: user=etl"
    reply = b"\x80\x01\x00\x02" + named(b"lock") + struct.pack(">i", 1)
    return reply + b"\x0c\x00\x01\x0b\x00\x01" + named(message) + b"\x00\x00"


@pytest.mark.parametrize(
    ("method", "mishap", "said"),
    [
        (b"lock", denial(), "[CATALOG_DENIED]"),
        (b"lock", Mishap.STALL, "`request_timeout`"),
        (b"lock", b"HTTP/1.1 400 Bad Request\r\n\r\n", "[CATALOG_PROTOCOL]"),
        (ALTER, Mishap.LOSE_REQUEST, "[COMMIT_UNKNOWN]"),
    ],
    ids=["denied", "slow", "not a metastore", "restart"],
)
def test_a_failure_is_named_and_the_table_is_as_it_was(hive_3, relay, method, mishap, said):
    table = hive_3.table()
    relay.once(named(method), lambda: mishap)
    faulty = through(hive_3, relay, request_timeout="5 s" if mishap is Mishap.STALL else "")
    assert said in faulty.call("delete_from_dataset", table, "delete_where => 'id = 2'").error
    assert ids(table) == [2, 3, 4]


def test_the_lock_of_a_killed_call_lapses(lake, hive, relay):
    table = lake.table()
    command = [
        binary(),
        "call",
        "--config",
        through(lake, relay).config(),
        f"CALL sys.expire_partitions('{table.name}', '1 d')",
    ]
    relay.once(named(b"unlock"), lambda: process.kill() or Mishap.LOSE_REQUEST)
    process = subprocess.Popen(command, env=environment())
    assert (process.wait(), len(hive.locks())) == (-9, 2)
    time.sleep(LOCK_SECONDS + 1)
    hive.ask("drop_lapsed_locks")
    table.insert((4, FUTURE, "d"))
    assert table.ids() == [3, 4]


def test_kerberos_is_refused_by_name(lake):
    assert "Kerberos is not supported" in lake.but(kerberos_principal="hive/_HOST@LAKE").run("list", "tables").error


def test_the_doctor_says_what_works_and_what_to_fix(paimon_on):
    lake = paimon_on("postgres")
    table = lake.table()
    before = files(table.path)
    checks = [(row[1].split()[0], row[2]) for row in lake.run("doctor").rows]
    assert checks == [("list", "ok"), ("read", "ok"), ("list", "ok"), ("write", "ok")]
    assert len(lake.but(read_only=True).run("doctor").rows) == 3
    assert files(table.path) == before
    for broken, said in [
        (lake.but(password="not-this-one"), "password authentication failed"),
        (lake.but(warehouse="s3://lake/none"), "[NO_CREDENTIALS]"),
    ]:
        outcome = broken.run("doctor")
        assert (outcome.status, said in outcome.stdout, "not-this-one" in outcome.stdout) == (1, True, False)
