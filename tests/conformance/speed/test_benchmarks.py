"""The benchmark command keeps working, and notices when the two sides disagree. No time is asserted."""

import os
import subprocess
import sys

import pytest

from harness.cache import REPOSITORY
from harness.lakeside import binary
from harness.process import environment


def benchmark(workload, scratch, lakeside=None):
    command = [sys.executable, "-m", "benches", "--scale=0.002", "--runs=1", f"--scratch={scratch}", workload]
    env = environment({"PYTHONPATH": "tests/conformance", "LAKESIDE": os.fspath(lakeside or binary())})
    return subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("workload", "peers"),
    [
        ("expire-backlog", ["Java Paimon", "rm"]),
        pytest.param("expire-s3", ["Java Paimon, 64 threads"], marks=pytest.mark.full),
        pytest.param("expire-hdfs", ["Java Paimon"], marks=pytest.mark.full),
        pytest.param("maintain-hive", ["Java Paimon"], marks=pytest.mark.full),
        pytest.param("delete-rewrite", ["Spark", "PyIceberg"], marks=pytest.mark.full),
        pytest.param("spread-workers", ["One worker"], marks=pytest.mark.full),
        pytest.param("spread-tasks", [], marks=pytest.mark.full),
        pytest.param("delete-orc", ["Spark"], marks=pytest.mark.full),
        pytest.param("pack", ["Spark", "iceberg-compaction"], marks=pytest.mark.full),
        pytest.param("race-upserts", ["Lakeside on a quiet table"], marks=pytest.mark.full),
    ],
)
def test_a_workload_reports_lakeside_and_each_peer(tmp_path, workload, peers):
    done = benchmark(workload, tmp_path)
    assert done.returncode == 0, done.stderr
    assert [row.split("|")[2].strip() for row in done.stdout.splitlines()[2:]] == ["Lakeside", *peers]


def test_a_binary_that_does_no_work_gets_no_figure(tmp_path):
    done = benchmark("expire-backlog", tmp_path, lakeside="/bin/true")
    assert done.returncode == 1
    assert "the remaining files differ" in done.stderr
    assert "Lakeside" not in done.stdout
