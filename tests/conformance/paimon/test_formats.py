"""Whatever Java can write, we can follow to the right files: partition values, codecs, older versions."""

import json

import pytest

from paimon import disk
from paimon.java_paimon import JavaPaimon
from paimon.matrix import matrix
from paimon.shapes import FUTURE, OLD, OLDER, VECTORS, Shape, keyed, overwrites
from paimon.state import State
from paimon.trial import KEEP_ONE, call, checked, java_carries_on, like_java, refused, said

AWKWARD_TEXT = [
    *["a/b", "a=b", "100%", "%2F", "12:30", "a,b", "two words", " padded ", "größe", "湖畔", "🦆", "", " ", None],
    *["seven77", "eight888", "#?*\\{}[]^\"'", "tab\tstop", "a+b&c;d@e~|<>`$", ".", "..", "\u00a0", "\u2003"],
    "__DEFAULT_PARTITION__",
]
VALUES_BY_TYPE = {
    "STRING": AWKWARD_TEXT,
    "CHAR(4)": ["abcd", "ab"],
    "BOOLEAN": ["true", "false", None],
    "TINYINT": ["-128", "7"],
    "SMALLINT": ["-32768", "7"],
    "INT": ["-2147483648", "0", None],
    "BIGINT": ["-9223372036854775808", "9223372036854775807"],
    "FLOAT": ["1.0", "0.1", "1.0E10", "-1.5E-5", "9999999.0", "0.001"],
    "DOUBLE": ["1.0", "0.1", "1.0E7", "1234567.125", "-1.5E-5", "-0.0", "NaN", "Infinity"],
    "DECIMAL(10, 2)": ["1.50", "-0.05", "0.00"],
    "DECIMAL(30, 10)": ["12345678901234567890.0123456789", "-0.0000000001", None],
    "DATE": ["2024-01-01", "1969-12-31", "0001-01-01", None],
    "TIME(0)": ["00:00:00", "10:20:30"],
    "TIME(3)": ["10:20:30.120", "10:20:30"],
    "TIMESTAMP(0)": ["2024-01-01 10:00:00", "2024-01-01 10:00:05"],
    "TIMESTAMP(3)": ["2024-01-01 10:00:00", "2024-01-01 10:00:00.120", "1969-12-31 23:59:59.999"],
    "TIMESTAMP(6)": ["2024-01-01 10:00:00", "2024-01-01 10:00:00.120", "2024-01-01 10:00:00.000120", None],
    "TIMESTAMP(9)": ["2024-01-01 10:00:00.123456789"],
    "TIMESTAMP(3) WITH LOCAL TIME ZONE": ["2024-01-01 10:00:00", "2024-07-01 10:00:00.120"],
}
KEY_TYPES = matrix(VALUES_BY_TYPE, "STRING", "DATE", "DECIMAL(30, 10)", "TIMESTAMP(6)")
OLD_VERSIONS = matrix(["0.8.2", "1.0.1", "1.4.2"], "1.0.1")


def overwritten_partitions(java, warehouse, key_type, values, options):
    columns = {"id": "INT", "part": key_type}
    table = java.create(warehouse, options, columns=columns, partition_keys=["part"])
    for generation in (1, 2):
        table.overwrite(*[(generation, value) for value in values])
    return table


@pytest.mark.parametrize("legacy_names", ["true", pytest.param("false", marks=pytest.mark.full)])
@pytest.mark.parametrize("key_type", KEY_TYPES)
def test_files_are_found_under_partition_values_of_every_type(java, warehouse, key_type, legacy_names):
    values = VALUES_BY_TYPE[key_type]
    table = overwritten_partitions(java, warehouse, key_type, values, {"partition.legacy-name": legacy_names})
    trial = like_java(table, "expire_snapshots", **KEEP_ONE)
    assert sum(name.startswith("part=") for name in trial.gone) == len(values)
    assert trial.after.garbage == set()


@pytest.mark.full
@pytest.mark.parametrize("key_type", VALUES_BY_TYPE)
def test_partition_bounds_never_hide_a_tagged_file(java, warehouse, key_type):
    values = VALUES_BY_TYPE[key_type]
    table = overwritten_partitions(java, warehouse, key_type, values, {})
    table.tag("all")
    tagged = table.reach()["tag/tag-all"]
    for value in values:
        table.overwrite((3, value))
        assert call(table, "expire_snapshots", **KEEP_ONE).status == 0
        assert tagged <= set(disk.sizes(table)), value


@pytest.mark.parametrize("key_type", KEY_TYPES)
def test_java_prunes_our_manifests_rightly_for_partition_values_of_every_type(java, warehouse, key_type):
    values = VALUES_BY_TYPE[key_type]
    table = overwritten_partitions(java, warehouse, key_type, values, {})
    expected = [table.read({"part": value}, {"scan.snapshot-id": "1"}) for value in values]
    assert any(expected)
    said(call(table, "rollback_to_as_latest", snapshot_id=1))
    assert [table.read({"part": value}) for value in values] == expected
    # One partition a commit, so that the bounds of each DELETE manifest are a single value.
    singly = {"expire_strategy": "update-time", "options": "partition.expiration-batch-size=1"}
    said(call(table, "expire_partitions", expiration_time="1 ms", **singly))
    assert [table.read({"part": value}) for value in values] == [[]] * len(values)


def test_binary_partition_values_are_found_when_their_names_are_text(java, warehouse):
    table = overwritten_partitions(java, warehouse, "BYTES", ["ab", "a/long=one"], {"partition.legacy-name": "false"})
    assert like_java(table, "expire_snapshots", **KEEP_ONE).after.garbage == set()


def test_many_partition_keys_with_a_custom_default_name(java, warehouse):
    keys = {f"k {n}" if n == 1 else f"k{n}": "STRING" if n % 2 else "INT" for n in range(9)}
    options = {"partition.default-name": "none"}
    table = java.create(warehouse, options, columns={"id": "INT", **keys}, partition_keys=list(reversed(keys)))
    for generation in (1, 2):
        table.overwrite((generation, 1, "a long value", None, "", 3, None, 4, "b", None))
    assert like_java(table, "expire_snapshots", **KEEP_ONE).after.garbage == set()


def test_a_warehouse_path_with_characters_that_uris_escape(java, tmp_path):
    table = overwrites(Shape().create(java, tmp_path / "site" / "lake side ü 100%41"), 3)
    assert like_java(table, "expire_snapshots", **KEEP_ONE).after.garbage == set()


@pytest.mark.parametrize("codec", matrix(["null", "deflate", "snappy", "zstd", "bzip2", "xz"], "snappy"))
def test_manifests_in_every_avro_codec_are_read_and_built_upon(create, codec):
    table = overwrites(create(Shape({"manifest.compression": codec, "file.format": "parquet"})), 3)
    header = next(table.path.glob("manifest/manifest-list-*")).read_bytes()
    assert codec.replace("zstd", "zstandard").encode() in header[header.index(b"avro.codec") :][:24]
    like_java(table, "rollback_to_as_latest", snapshot_id=2)
    like_java(table, "expire_snapshots", **KEEP_ONE)
    assert table.ids() == [2]


def test_a_row_id_reassignment_plan_lives_and_dies_with_its_snapshot(create):
    table = create(Shape({"row-tracking.enabled": "true", "data-evolution.enabled": "true"}))
    for n, day in enumerate([OLD, FUTURE, OLD, FUTURE]):
        table.insert((n, day, "x"))
    table.call("reassign_row_id")
    table.insert((9, OLD, "x"))
    for keep, plans in ((2, 1), (1, 0)):
        assert like_java(table, "expire_snapshots", retain_max=keep, retain_min=1).after.garbage == set()
        assert len(list(table.path.glob("manifest/*.reassign-plan"))) == plans


def test_unknown_snapshot_fields_survive_in_changelogs_and_tags(create):
    table = overwrites(create(Shape({"changelog.num-retained.min": "100"})), 2)
    first = table.path / "snapshot/snapshot-1"
    first.write_text(json.dumps({**table.snapshot(1), "fromTheFuture": {"a": [1]}}))
    checked(table, "rollback_to_as_latest", snapshot_id=1)
    checked(table, "expire_snapshots", **KEEP_ONE)
    for copy in ("changelog/changelog-1", f"tag/tag-{table.tags()[0]}"):
        assert json.loads((table.path / copy).read_text())["fromTheFuture"] == {"a": [1]}


def test_an_unknown_snapshot_version_is_refused(table):
    (overwrites(table, 3).path / "snapshot/snapshot-3").write_text(json.dumps({**table.snapshot(3), "version": 99}))
    assert "99" in refused(table, "expire_snapshots", **KEEP_ONE)


@pytest.fixture(scope="module", params=OLD_VERSIONS)
def old_java(request):
    with JavaPaimon(request.param) as jvm:
        yield jvm


@pytest.fixture(
    params=[
        Shape({"bucket": "1", "bucket-key": "id"}),
        keyed({"changelog-producer": "input"}),
        keyed({**VECTORS, "bucket": "-1", "file.format": "parquet"}),
    ],
    ids=["append", "changelog", "vectors"],
)
def old_table(request, old_java, warehouse):
    table = request.param.create(old_java, warehouse)
    table.insert(*[(n, OLDER, "x") for n in range(1, 41)], (41, FUTURE, "x"))
    table.tag("first")
    table.insert((1, OLDER, "y"), (42, FUTURE, "y"))
    table.compact()
    table.overwrite((43, OLD, "z"))
    table.insert((41, FUTURE, "z"))
    return table


def test_tables_of_older_versions_expire_as_in_java(java, old_table):
    trial = like_java(old_table.seen_by(java), "expire_snapshots", **KEEP_ONE)
    trial.after.assert_whole()
    java_carries_on(old_table)


def test_older_versions_read_and_build_on_our_commits(java, old_table):
    judged, first, future = old_table.seen_by(java), list(range(1, 42)), old_table.ids({"dt": FUTURE})
    checked(judged, "expire_partitions", expiration_time="1 d")
    assert (old_table.ids(), old_table.ids({"dt": FUTURE}), old_table.ids({"dt": OLDER})) == (future, future, [])
    checked(judged, "rollback_to_as_latest", tag="first")
    assert (old_table.ids(), old_table.ids({"dt": FUTURE})) == (first, [41])
    java_carries_on(old_table)
    checked(judged, "purge_files", may_leak=True)
    assert old_table.ids() == []
    java_carries_on(old_table)
    State.of(judged).assert_whole()
