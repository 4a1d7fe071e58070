"""The calls that Paimon's manual prints, through our catalog and, on a twin table, through Paimon's own."""

import shutil

import pytest

from flink.cluster import wrapping
from flink.tables import roots
from harness.jvm import JavaError

T = "`table` => 'default.T'"
NOON = "older_than => '2024-01-01 12:00:00'"
PARTITIONS = [[f"dt=2024-01-0{day}, hm=01:00"] for day in (1, 2, 3)]
ALL_CHANGELOGS = [["Delete all separated changelogs success."]]
IDS = ["previous_snapshot_id", "current_snapshot_id"]
RESTORE_IDS = ["previous_snapshot_id", "rolled_back_snapshot_id", "current_snapshot_id"]
RESULT = ["result"]

# Paimon refuses this one, because its default minimum is 10. Here the minimum follows the maximum.
REFUSED_BY_PAIMON = f"expire_snapshots({T}, retain_max => 2)"

NAMED = [
    (REFUSED_BY_PAIMON, RESULT, [["23"]]),
    (f"expire_snapshots({T}, {NOON})", RESULT, [["12"]]),
    (f"expire_snapshots({T}, {NOON}, retain_min => 10)", RESULT, [["12"]]),
    (f"expire_snapshots({T}, {NOON}, max_deletes => 10, options => 'snapshot.expire.limit=1')", RESULT, [["10"]]),
    ("expire_snapshots('default.T', 20, 2, '2024-01-01 12:00:00', 7)", RESULT, [["7"]]),
    (f"expire_changelogs({T}, retain_max => 2)", RESULT, [["21"]]),
    (f"expire_changelogs({T}, {NOON})", RESULT, [["13"]]),
    (f"expire_changelogs({T}, {NOON}, retain_min => 10)", RESULT, [["13"]]),
    (f"expire_changelogs({T}, {NOON}, max_deletes => 10)", RESULT, [["10"]]),
    (f"expire_changelogs({T}, delete_all => true)", RESULT, ALL_CHANGELOGS),
    (
        f"expire_partitions({T}, expiration_time => '1 d', timestamp_formatter => 'yyyy-MM-dd', "
        "expire_strategy => 'values-time')",
        ["expired_partitions"],
        PARTITIONS,
    ),
    (
        f"expire_partitions({T}, expiration_time => '1 d', timestamp_formatter => 'yyyy-MM-dd HH:mm', "
        "timestamp_pattern => '$dt $hm', expire_strategy => 'values-time', "
        "options => 'partition.expiration-max-num=2')",
        ["expired_partitions"],
        PARTITIONS[:2],
    ),
    (f"rollback_to({T}, snapshot_id => 10)", IDS, [["25", "10"]]),
    (f"rollback_to_as_latest({T}, snapshot_id => 10)", RESTORE_IDS, [["25", "10", "26"]]),
    (f"rollback_to_timestamp({T}, `timestamp` => 1730292023000)", IDS, [["25", "22"]]),
    (f"rollback_to_watermark({T}, `watermark` => 1730292023000)", RESULT, [["Success roll back to snapshot: 15 ."]]),
    ("purge_files('default.T')", RESULT, [["Success"]]),
]

POSITIONAL = [
    ("expire_snapshots('default.T', 2)", RESULT, [["23"]]),
    ("expire_changelogs('default.T', 4, 2, '2024-01-01 12:00:00', 2)", RESULT, [["2"]]),
    ("expire_changelogs('default.T', true)", RESULT, ALL_CHANGELOGS),
    ("expire_partitions('default.T', '1 d', 'yyyy-MM-dd', '$dt', 'values-time')", RESULT, PARTITIONS),
    ("rollback_to('default.T', 10)", RESULT, [["Success"]]),
    ("rollback_to_as_latest('default.T', cast(null as string), 10)", RESTORE_IDS, [["25", "10", "26"]]),
    ("rollback_to_timestamp('default.T', 10)", RESULT, [["Success roll back to snapshot: 1 ."]]),
    ("rollback_to_watermark('default.T', 1730292023000)", RESULT, [["Success roll back to snapshot: 15 ."]]),
    ("purge_files('default.T')", RESULT, [["Success"]]),
]

# Paimon 2.1 is the judge, and runs only on Flink 2.x. Of these calls, the 0.8 of Flink 1.18 has just two.
JUDGED_ON_1_18 = ("expire_snapshots(", "rollback_to(")
CASES = [("1.18", *case) for case in POSITIONAL] + [(line, *case) for line in ("1.20", "2.2") for case in NAMED]


@pytest.mark.parametrize(("line", "call", "columns", "rows"), CASES, ids=[f"{case[0]}-{case[1]}" for case in CASES])
def test_example(flink_of, templates, warehouse, sidecar, tmp_path, line, call, columns, rows):
    flink = flink_of(line)
    template = templates / ("changelogs" if call.startswith("expire_changelogs") else "history")
    judged = line == "2.2" or (line == "1.18" and call.startswith(JUDGED_ON_1_18))
    twin = tmp_path / "twin"
    if judged:
        flink.use({"type": "paimon", "warehouse": shutil.copytree(template, twin)})
        if call == REFUSED_BY_PAIMON:
            with pytest.raises(JavaError, match="must not be less than retainMin"):
                flink.sql(f"CALL sys.{call}")
            flink.sql(f"CALL sys.expire_snapshots({T}, retain_max => 2, retain_min => 2)")
        else:
            assert flink.result(f"CALL sys.{call}") == (columns, rows)

    shutil.copytree(template, warehouse, dirs_exist_ok=True)
    flink.use(wrapping(sidecar.url, warehouse))
    assert flink.result(f"CALL sys.{call}") == (columns, rows)
    if judged:
        assert roots(warehouse / "default.db/T") == roots(twin / "default.db/T")


def test_a_tag_is_read_through_iceberg(flink_of, warehouse, sidecar):
    flink = flink_of("1.20")
    paimon = flink.use(wrapping(sidecar.url, warehouse))
    flink.sql("CREATE TABLE cities (country STRING, name STRING) WITH ('metadata.iceberg.storage' = 'hadoop-catalog')")
    flink.sql("INSERT INTO cities VALUES ('usa', 'chicago'), ('germany', 'hamburg'), ('germany', 'berlin')")
    flink.sql("INSERT INTO cities VALUES ('germany', 'munich')")
    hadoop = {"type": "iceberg", "catalog-type": "hadoop", "warehouse": (warehouse / "iceberg").as_uri()}
    iceberg = flink.use({**hadoop, "cache-enabled": "false"})

    snapshots = flink.sql(f"SELECT snapshot_id FROM {paimon}.`default`.`cities$snapshots` ORDER BY snapshot_id")
    assert snapshots == [["1"], ["2"]]
    assert flink.result(f"CALL {paimon}.sys.create_tag('default.cities', 'first_batch', 1)") == (RESULT, [["Success"]])
    assert "create_tag" in sidecar.log.read_text()
    assert flink.sql(
        f"SELECT country, name FROM {iceberg}.`default`.cities /*+ OPTIONS('tag'='first_batch') */ "
        "WHERE country = 'germany' ORDER BY name"
    ) == [["germany", "berlin"], ["germany", "hamburg"]]
