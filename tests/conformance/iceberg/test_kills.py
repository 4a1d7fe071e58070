"""`kill -9` at seeded points of a row delete and of an expiry, on tables that Spark wrote and then reads."""

import os
import random
import signal
import subprocess
import time

import pytest

from harness.lakeside import binary, call
from harness.process import environment
from iceberg.spark import MODES, delete_call
from iceberg.test_history import age, ours, visible

TABLE = "killed"
PARTITIONS = 12
KILLS = [3, pytest.param(8, marks=pytest.mark.full)]


def write_table(spark, mode):
    """Four snapshots of many files. A tag keeps the second, and a branch the third."""
    spark.create(TABLE, "id INT, p INT", "p", MODES[mode])
    for first, ref in ((0, None), (100, "TAG kept"), (200, "BRANCH side"), (300, None)):
        rows = f"SELECT id, id % {PARTITIONS} FROM range({first}, {first + 3 * PARTITIONS})"
        spark.sql(f"INSERT OVERWRITE {TABLE} {rows}")
        if ref:
            spark.sql(f"ALTER TABLE {TABLE} CREATE {ref}")


def read(spark):
    """The ids of each listed snapshot, oldest first, and the position among those of each ref."""
    snapshots = spark.column(f"SELECT snapshot_id FROM test.{TABLE}.snapshots ORDER BY committed_at")
    refs = {name: snapshots.index(to) for name, to in spark.sql(f"SELECT name, snapshot_id FROM test.{TABLE}.refs")}
    return [spark.ids(f"{TABLE} VERSION AS OF {snapshot}") for snapshot in snapshots], refs


def unreferenced(spark):
    """Spark's view of what no snapshot needs. It passes over hidden files, so our staged writes are added."""
    arguments = f"table => 'test.{TABLE}', dry_run => true"
    found = {path.removeprefix("file:") for path in spark.column(f"CALL system.remove_orphan_files({arguments})")}
    return {
        file
        for file in spark.files(TABLE)
        if file.suffix == ".tmp" or (str(file) in found and "_lakeside" not in file.parts)
    }


def kill_after(spark, statement, changes, chance):
    """Lets the binary run in short slices, and kills it once so many files have come or gone. False if it ended."""
    before = spark.files(TABLE)
    command = [binary(), "call", "--warehouse", spark.warehouse, statement]
    with subprocess.Popen(command, env=environment(None), stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                time.sleep(chance.uniform(0, 0.001))
                process.send_signal(signal.SIGSTOP)
                if len(spark.files(TABLE) ^ before) >= changes:
                    break
                process.send_signal(signal.SIGCONT)
        finally:
            process.kill()
    assert process.returncode in (0, -signal.SIGKILL)
    return process.returncode != 0


def survives_kills(spark, statement, kills):
    start, before = spark.files(TABLE), read(spark)
    with spark.restored(TABLE):
        assert call(spark.warehouse, statement).json
        clean, after = spark.files(TABLE), read(spark)
    assert after != before
    seed = int(os.environ.get("LAKESIDE_SEEDS", "0").split("-")[0])
    chance, span, killed = random.Random(seed), len(start ^ clean), 0
    for attempt in range(10 * kills):
        # One kill in each share of the call's changes, so that its start, its commit and its end all get some.
        changes = 1 + int(span * (attempt % kills + chance.random()) / kills)
        context = f"seed {seed}, after {changes} of {span} changes"
        with spark.restored(TABLE):
            if not kill_after(spark, statement, changes, chance):
                continue
            assert read(spark) in (before, after), context
            written = spark.files(TABLE) - start

            assert call(spark.warehouse, statement).json
            age(spark, TABLE)
            left, orphans = spark.files(TABLE), unreferenced(spark)
            assert orphans <= written, context
            assert ours(spark, "remove_orphan_files", TABLE).json
            end = spark.files(TABLE)
            assert left - end == orphans, context
            assert read(spark) == after, context
            assert (visible(end & start), len(visible(end))) == (visible(clean & start), len(visible(clean))), context
            assert spark.metadata_file(TABLE) in clean - start, context
        killed += 1
        if killed == kills:
            return
    pytest.fail(f"only {killed} of {kills} kills came before the end of the call")


@pytest.mark.parametrize("kills", KILLS)
@pytest.mark.parametrize("mode", MODES)
def test_a_killed_row_delete_leaves_the_old_rows_or_the_new(spark, mode, kills):
    write_table(spark, mode)
    survives_kills(spark, delete_call(TABLE, f"id < {300 + PARTITIONS} OR p = 0"), kills)


@pytest.mark.parametrize("kills", KILLS)
def test_a_killed_expiry_loses_nothing_and_is_finished_by_the_next(spark, kills):
    write_table(spark, "position_deletes")
    spark.sql(f"DELETE FROM {TABLE} WHERE id % 5 = 0")
    spark.sql(f"INSERT OVERWRITE {TABLE} VALUES (400, 0)")
    survives_kills(spark, f"CALL sys.expire_snapshots('test.{TABLE}', retain_max => 1)", kills)
