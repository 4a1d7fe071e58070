"""Java's lock in Paimon's JDBC catalog."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import psycopg2
import pytest

from catalogs.paimon_lake import FUTURE, files
from catalogs.servers import PASSWORD
from harness.faulty_proxy import FaultyProxy
from harness.relay import Mishap, Relay

DROP_OLD = "expiration_time => '1 d'"


@pytest.fixture
def sql(postgres_port):
    place = {"host": "127.0.0.1", "port": postgres_port, "dbname": "postgres", "options": "-c TimeZone=UTC"}
    with closing(psycopg2.connect(user="lake", password=PASSWORD, **place)) as connection:
        connection.autocommit = True
        yield connection.cursor()


def locks(sql, table):
    sql.execute("SELECT expire_time_seconds FROM paimon_distributed_locks WHERE lock_id LIKE %s", [f"%{table.name}"])
    return [seconds for (seconds,) in sql.fetchall()]


def test_a_held_lock_is_waited_for_and_a_lapsed_one_taken(paimon_on, sql):
    lake = paimon_on("postgres")
    table = lake.table()
    before, lock = files(table.path), f"{lake.settings['catalog_name']}.{table.name}"
    sql.execute("INSERT INTO paimon_distributed_locks (lock_id, expire_time_seconds) VALUES (%s, 480)", [lock])
    waiting = replace(lake.but(lock_timeout="12 s", lock_time_zone="UTC"), env={"TZ": "Asia/Shanghai"})
    assert "still locked" in waiting.call("expire_partitions", table, DROP_OLD).error
    assert (files(table.path), locks(sql, table)) == (before, [480])
    sql.execute("UPDATE paimon_distributed_locks SET acquired_at = NOW() - INTERVAL '481 s' WHERE lock_id = %s", [lock])
    assert lake.call("expire_partitions", table, DROP_OLD).rows
    assert (table.ids(), locks(sql, table)) == ([3], [])


def test_a_lock_that_we_cannot_release_is_reported_and_java_lets_it_lapse(paimon_on, postgres_port, sql):
    lake = paimon_on("postgres")
    table = lake.table()
    with Relay(postgres_port) as relay:
        relay.interfere = lambda piece: Mishap.LOSE_REQUEST if b"DELETE FROM paimon_distributed" in piece else None
        faulty = lake.but(uri=lake.settings["uri"].replace(str(postgres_port), str(relay.port)))
        outcome = faulty.call("expire_partitions", table, DROP_OLD)
    assert (outcome.status, "until the table's lock lapses" in outcome.stderr) == (0, True)
    [seconds] = locks(sql, table)
    assert seconds < 480
    sql.execute("UPDATE paimon_distributed_locks SET acquired_at = acquired_at - %s * INTERVAL '1 s'", [seconds + 1])
    table.insert((4, FUTURE, "d"))
    assert table.ids() == [3, 4]


def test_a_directory_without_a_row_is_no_table(paimon_on, sql):
    lake = paimon_on("postgres")
    table, _ = lake.table(), lake.table()
    sql.execute("DELETE FROM paimon_tables WHERE table_name = %s", [table.name.split(".")[1]])
    assert "[TABLE_NOT_FOUND]" in lake.call("purge_files", table).error


def test_a_commit_whose_lock_was_taken_away_is_not_called_a_success(paimon_on, minio, sql):
    lake = paimon_on("postgres")
    table, prefix = lake.table(), lake.folder.name
    minio.upload(lake.folder, prefix)
    with FaultyProxy(minio.port) as proxy:
        take_away = partial(sql.execute, "DELETE FROM paimon_distributed_locks")
        proxy.interfere = lambda request: take_away() if request.target.endswith("/LATEST") and request.writes else None
        on_s3 = replace(lake.but(warehouse=minio.uri(prefix)), env=minio.aws_environment(proxy.endpoint))
        assert "[COMMIT_UNKNOWN]" in on_s3.call("expire_partitions", table, DROP_OLD).error
