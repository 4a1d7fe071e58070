"""Several real processes on one table at once."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from harness import lakeside
from paimon import disk
from paimon.shapes import DECOUPLED, FUTURE, OLD, PLAIN, Shape, overwrites
from paimon.state import State
from paimon.trial import KEEP_ONE, call, checked, said, statement

pytestmark = pytest.mark.own_store("Java and several processes share one folder while they run")


@pytest.mark.parametrize("shape", [PLAIN, DECOUPLED["input"]], ids=["plain", "long_lived_changelogs"])
@pytest.mark.parametrize("writer_expires", [False, True])
def test_two_sidecars_and_a_writer_all_succeed_and_leave_what_one_run_leaves(create, shape, writer_expires):
    table, written = overwrites(create(shape), 8), Event()

    def keep_expiring():
        while not written.is_set():
            said(call(table, "expire_snapshots", retain_max=4))

    with ThreadPoolExecutor() as pool:
        sidecars = [pool.submit(keep_expiring) for _ in range(2)]
        try:
            for n in range(25):
                (table.insert if n % 3 else table.overwrite)((n, OLD, "x"))
                if writer_expires:
                    table.expire_as_writer(keep=5)
        finally:
            written.set()
        for sidecar in sidecars:
            sidecar.result()
    said(call(table, "expire_snapshots", **KEEP_ONE))
    state = State.of(table)
    state.assert_whole()
    assert (table.ids(), state.garbage) == ([24], set())


def test_dropping_many_partitions_beside_a_writer_loses_no_fresh_row(create):
    table = create(Shape())
    table.insert(*[(-year, f"{year}-01-01", "x") for year in range(1900, 1960)])

    def drop_all():
        return [said(call(table, "expire_partitions", expiration_time="1 d", max_expires=10)) for _ in range(6)]

    with ThreadPoolExecutor() as pool:
        dropping, fresh = pool.submit(drop_all), []
        while not dropping.done():
            fresh.append(len(fresh))
            table.insert((fresh[-1], FUTURE, "x"))
            time.sleep(0.1)
        dropping.result()
    assert table.ids() == fresh


def test_kill_9_on_local_disk_leaves_every_listed_snapshot_whole(table):
    overwrites(table, 20).tag("kept", 7)
    backup, delays = disk.Backup(table), random.Random(9)
    clean = checked(table, "expire_snapshots", **KEEP_ONE).after
    for _ in range(10):
        backup.restore()
        text = statement(table, "expire_snapshots", **KEEP_ONE)
        command = [lakeside.binary(), "call", "--warehouse", table.warehouse, text]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (table.path / "_lakeside").exists():
                time.sleep(0.0005)
            time.sleep(delays.uniform(0, 0.03))
            process.kill()
        State.of(table).assert_whole()
        said(call(table, "expire_snapshots", **KEEP_ONE))
        assert {name for name in State.of(table).files if not name.endswith(".tmp")} == clean.files
