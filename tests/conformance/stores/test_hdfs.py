"""Java Paimon on a real HDFS cluster: races, a failover, directories and permissions."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.hdfs import SERVICE
from harness.lakeside import Server, call
from paimon.java_paimon import COLUMNS, NO_EXPIRY

OLD, FUTURE = "2001-01-01", "2999-01-01"
KEEP_ONE = "retain_max => 1, retain_min => 1"


class OnHdfs:
    def __init__(self, java, hdfs, name):
        self.java, self.hdfs, self.directory = java, hdfs, f"/{name}"
        self.warehouse = SERVICE + self.directory
        options = {"file.format": "avro", "commit.max-retries": "100", "commit.max-retry-wait": "50 ms"}
        self.ask("create", columns=COLUMNS, partition_keys=["dt", "note"], options=options)

    def ask(self, op, **arguments):
        options = {f"hadoop.{key}": value for key, value in self.hdfs.settings.items()}
        return self.java.ask(op, warehouse=self.warehouse, catalog_options=options, table="default.T", **arguments)

    def insert(self, *rows):
        self.ask("write", rows=rows, kind="INSERT", options=NO_EXPIRY)

    def ids(self):
        return sorted(int(row[0]) for row in self.ask("read"))

    def ours(self, procedure, arguments, **env):
        text = f"CALL sys.{procedure}(table => 'default.T', {arguments})"
        return call(self.warehouse, text, env={**self.hdfs.environment, **env})

    def entries(self):
        return self.hdfs.entries(f"{self.directory}/default.db/T")


@pytest.fixture
def table(java, hdfs, tmp_path):
    return OnHdfs(java, hdfs, tmp_path.name)


def test_empty_directories_go_and_no_scratch_file_stays(table):
    table.insert((1, OLD, "a"), (2, FUTURE, "a"))
    assert table.ours("expire_partitions", "expiration_time => '1 d'").rows
    options = "options => 'snapshot.clean-empty-directories=true'"
    assert table.ours("expire_snapshots", f"{KEEP_ONE}, {options}").rows == [["1"]]
    assert [entry for entry in table.entries() if OLD in entry or "/." in entry] == []
    assert table.ids() == [2]


def test_no_commit_is_lost_to_a_writer_or_to_a_failover(table, hdfs):
    table.insert((0, FUTURE, "a"))
    ours, theirs, done = [], [0], threading.Event()

    def write():
        try:
            for n in range(1, 13):
                table.insert((n, FUTURE, "a"), (-n, OLD, "a"))
                theirs.append(n)
                if n % 6 == 3:
                    hdfs.ask("fail_over")
        finally:
            done.set()

    with Server("--warehouse", table.warehouse, env=hdfs.environment) as server, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not done.is_set():
            details = server.call("CALL sys.expire_partitions('default.T', '1 d')").json["details"]
            ours += [detail["value"] for detail in details if detail["name"] == "committed_snapshot"]
        writing.result()
    assert ours
    assert table.ask("ends")["latest"] == len(ours) + len(theirs)
    assert [n for n in table.ids() if n >= 0] == theirs


def test_a_user_without_rights_is_named(table):
    table.insert((1, OLD, "a"))
    table.insert((2, OLD, "a"))
    before = table.entries()
    assert "[STORAGE_DENIED]" in table.ours("expire_snapshots", KEEP_ONE, HADOOP_USER_NAME="stranger").error
    assert table.entries() == before
