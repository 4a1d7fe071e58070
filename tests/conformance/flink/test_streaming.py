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


@pytest.fixture(
    scope="module", params=["2.2", *(pytest.param(old, marks=pytest.mark.full) for old in ("1.20", "1.18"))]
)
def line(request):
    return request.param


@pytest.fixture(scope="module")
def streaming(line):
    with StreamingFlink(line) as flink:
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
    crash = streaming.ask("crash")
    assert crash["crashed_at"] > crash_after
    read_twice = crash["rows"] - ORPHANS
    assert 0 < read_twice <= crash["crashed_at"] - crash_after, "the job went on from its checkpoint"


def test_a_writer_runs_undisturbed_while_we_expire(line, streaming, flink_of, warehouse, sidecar):
    flink, rows, keys = flink_of(line), 6000, 1500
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
            for file in snapshots.glob("snapshot-*"):
                snapshot = json.loads(file.read_text())
                kinds[snapshot["id"]] = snapshot["commitKind"]
            expired_snapshots += int(flink.sql("CALL sys.expire_snapshots('default.T', 5)")[0][0])
            if len(kinds) > 2 + 2 * len(expired_partitions):
                expired_partitions += flink.column(
                    "CALL sys.expire_partitions('default.T', '1 d', 'yyyy-MM-dd', '$dt', 'values-time', 1, '')"
                )
        job.result()

    assert [name for name in expired_partitions if name.startswith("dt=")] == [f"dt={day}" for day in old]
    assert {"APPEND", "COMPACT", "OVERWRITE"} <= set(kinds.values())
    earliest = min(int(file.name.removeprefix("snapshot-")) for file in snapshots.glob("snapshot-*"))
    assert expired_snapshots == earliest - 1 > 0, "every snapshot that went was expired by us"
    assert sorted(map(int, flink.column("SELECT n FROM T"))) == list(range(rows - keys, rows))
