"""Jobs with checkpoints."""

import json
import re
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from flink.cluster import StreamingFlink, literal, with_clause, wrapping
from flink.tables import add_orphans

CHECKPOINTS = {"execution.checkpointing.interval": "300 ms"}
# Enough for five Flight endpoints.
ORPHANS = 70_000


@pytest.fixture(scope="module")
def streaming():
    with StreamingFlink("2.2") as flink:
        yield flink


def test_four_readers_return_each_candidate_once_across_a_failover(streaming, history, warehouse, sidecar, tmp_path):
    orphans = add_orphans(history, ORPHANS)
    checkpoints, crash_after = tmp_path / "checkpoints", 20_000
    settings = {
        **CHECKPOINTS,
        "parallelism.default": 4,
        "state.checkpoints.dir": checkpoints.as_uri(),
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": 1,
    }
    rows = streaming.run(
        settings,
        f"CREATE CATALOG lake {with_clause(wrapping(sidecar.url, warehouse))}",
        "CREATE TEMPORARY FUNCTION crash_once AS 'CrashOnce'",
        f"SELECT path, crash_once({literal(checkpoints)}, {crash_after}) "
        "FROM lake.`default`.`T$lakeside_candidates` /*+ OPTIONS('procedure' = 'remove_orphan_files') */",
    )
    assert sorted(path for path, _ in rows) == sorted(orphans)
    assert {re.search(r"\((\d)/4\)", task)[1] for task in {task for _, task in rows}} == set("1234")
    # A task's name ends in its attempt, and only rows that a checkpoint covered survive the first.
    from_before_the_crash = sum(task.endswith("#0") for _, task in rows)
    assert crash_after <= from_before_the_crash < ORPHANS, "the job went on from its checkpoint"


def commit_kinds(folder):
    snapshots = [json.loads(file.read_text()) for file in folder.glob("snapshot-*")]
    return {snapshot["id"]: snapshot["commitKind"] for snapshot in snapshots}


def test_a_writer_runs_undisturbed_while_we_expire(streaming, flink_of, warehouse, sidecar):
    flink, rows, keys = flink_of("2.2"), 6000, 1500
    catalog = wrapping(sidecar.url, warehouse)
    flink.use(catalog)
    policy = {
        "bucket": 2,
        "num-sorted-run.compaction-trigger": 2,
        "snapshot.num-retained.min": 5,
        "snapshot.num-retained.max": 5,
        "partition.expiration-time": "1 d",
        "partition.expiration-check-interval": "1 s",
    }
    columns = "dt STRING, id INT, n INT, PRIMARY KEY (dt, id) NOT ENFORCED"
    flink.sql(f"CREATE TABLE T ({columns}) PARTITIONED BY (dt) {with_clause(policy)}")
    insert = "INSERT INTO T /*+ OPTIONS('snapshot.expire.limit' = '0', 'partition.expiration-time' = '365000 d') */"
    old = [f"2020-01-0{day}" for day in range(1, 5)]
    flink.sql(f"{insert} VALUES " + ", ".join(f"('{day}', 0, 0)" for day in old))

    numbers = {"connector": "datagen", "fields.n.kind": "sequence", "fields.n.start": 0, "fields.n.end": rows - 1}
    snapshots = warehouse / "default.db/T/snapshot"
    kinds, expired_snapshots, expired_partitions = {}, 0, []
    # The first call of a JVM is slow, and the job would not wait for it.
    assert flink.sql("CALL sys.expire_snapshots('default.T', 5)") == [["0"]]
    with ThreadPoolExecutor() as pool:
        job = pool.submit(
            streaming.run,
            # With no restart strategy, any failure ends the job.
            {**CHECKPOINTS, "parallelism.default": 1, "restart-strategy.type": "none"},
            f"CREATE CATALOG lake {with_clause(catalog)}",
            "USE CATALOG lake",
            f"CREATE TEMPORARY TABLE numbers (n INT) {with_clause({**numbers, 'rows-per-second': 400})}",
            f"{insert} SELECT '2999-01-01', MOD(n, {keys}), n FROM numbers",
        )
        while not wait([job], timeout=0.2).done:
            kinds |= commit_kinds(snapshots)
            expired_snapshots += int(flink.sql("CALL sys.expire_snapshots('default.T', 5)")[0][0])
            if len(kinds) > 2 + 2 * len(expired_partitions):
                expired_partitions += flink.column(
                    "CALL sys.expire_partitions('default.T', '1 d', 'yyyy-MM-dd', '$dt', 'values-time', 1, '')"
                )
        job.result()

    gone = [name.removeprefix("dt=") for name in expired_partitions if name.startswith("dt=")]
    expected = [(day, 0) for day in old[len(gone) :]] + [("2999-01-01", n) for n in range(rows - keys, rows)]
    assert sorted((day, int(n)) for day, n in flink.sql("SELECT dt, n FROM T")) == expected
    assert gone
    assert gone == old[: len(gone)]
    left = commit_kinds(snapshots)
    assert {"APPEND", "COMPACT", "OVERWRITE"} <= set((kinds | left).values())
    assert expired_snapshots == min(left) - 1 > 0, "every snapshot that went was expired by us"
