"""Manifests in ORC and Parquet: everything works but commits, and Paimon 1.3 is the judge."""

from datetime import datetime

import pytest

from harness import store
from paimon import disk
from paimon.java_paimon import COLUMNAR, JavaPaimon
from paimon.matrix import matrix
from paimon.shapes import DECOUPLED, OLD, OLDER, SHAPES, VECTORS, Shape, inserts, keyed, overwrites, write_history
from paimon.state import State
from paimon.trial import KEEP_ONE, call, checked, java_carries_on, like_java, refused

FORMATS = ["orc", "parquet"]
KINDS = ["append", "dynamic_buckets", "deletion_vectors", "lookup_changelog", "external_paths", "merged_manifests"]
COMMITS = {
    "expire_partitions": {"expiration_time": "1 d"},
    "purge_files": {},
    "rollback_to_as_latest": {"snapshot_id": 1},
}


@pytest.fixture(scope="module")
def judge():
    with JavaPaimon(COLUMNAR) as jvm:
        yield jvm


@pytest.fixture(params=FORMATS)
def option(request):
    return {"manifest.format": request.param}


def formats(table):
    return {file.read_bytes()[:3] for file in (table.path / "manifest").iterdir()}


@pytest.mark.parametrize(
    "case",
    matrix([f"{kind}-{name}" for kind in FORMATS for name in KINDS], "orc-deletion_vectors", "parquet-external_paths"),
)
def test_a_history_is_maintained_and_java_carries_on(judge, warehouse, case):
    kind, name = case.split("-")
    shape = SHAPES[name].with_options({"manifest.format": kind})
    table = write_history(shape.create(judge, warehouse), shape)
    assert formats(table) == {{"orc": b"ORC", "parquet": b"PAR"}[kind]}
    assert call(table, "verify").status == 0
    # With deletion vectors an insert is two snapshots, and the first hides its rows until the next compaction.
    like_java(table, "rollback_to", snapshot_id=table.snapshot_ids()[-3], java_leaks=None)
    checked(table, "expire_snapshots", **KEEP_ONE)
    assert checked(table, "delete_tag", tag="early").gone > {"tag/tag-early"}
    disk.age(disk.site(table))
    (table.path / "_lakeside/undo/main.json").unlink()
    orphans = checked(table, "remove_orphan_files")
    assert (bool(orphans.gone), orphans.after.garbage) == (True, set())
    orphans.after.assert_whole()
    java_carries_on(table, (9999, OLD, "late", 3))


@pytest.mark.full
def test_changelogs_and_tags_expire(judge, warehouse, option):
    shape = DECOUPLED["input"].with_options(option)
    table = write_history(shape.create(judge, warehouse), shape)
    checked(table, "create_tag", tag="late", time_retained="1 ms")
    like_java(table, "rename_tag", tagName="early", targetTagName="first")
    # A writer of Paimon 1.3 fails to expire while there are fewer snapshots than changelogs to retain.
    checked(table, "expire_snapshots", retain_max=2, retain_min=2)
    assert checked(table, "expire_changelogs", retain_max=3).gone
    assert checked(table, "expire_tags").rows == [["late"]]
    State.of(table).assert_whole()
    # A tag keeps no changelog, so the snapshot that it becomes names a list that has expired.
    like_java(table, "rollback_to", tag="first", java_leaks=None)


def test_listings_are_javas(judge, warehouse, option):
    table = inserts(keyed(option).create(judge, warehouse), 3)
    theirs = table.ask("read_system_table", name="files")
    ours = store.current.run("list", table.warehouse, "files", table.name).json
    columns = ["bucket", "level", "record_count", "file_size_in_bytes", "creation_time"]

    def cells(listing):
        places = [listing["columns"].index(column) for column in columns]
        rows = [[row[place] for place in places] for row in listing["rows"]]
        return sorted((*map(int, numbers), datetime.fromisoformat(created)) for *numbers, created in rows)

    assert cells(ours) == cells(theirs) != []
    for listing in ("partitions", "storage"):
        assert store.current.run("list", table.warehouse, listing, table.name).rows


def test_commits_are_refused_and_maintain_does_the_rest(judge, warehouse, option):
    table = Shape(option).create(judge, warehouse)
    assert "manifest.format" in refused(table, "purge_files")
    overwrites(table, 3)
    for procedure, arguments in COMMITS.items():
        assert "manifest.format" in refused(table, procedure, **arguments)
    retention = {"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}
    table.alter({**retention, "partition.expiration-time": "1 d"})
    outcome = store.current.run("maintain", table.warehouse, table.name)
    assert (outcome.status, "skip partitions" in outcome.stdout) == (1, True)
    assert (table.snapshot_ids(), table.ids(), State.of(table).garbage) == ([3], [3], set())
    assert store.current.run("maintain", table.warehouse, table.name, "--skip", "partitions").status == 0


def test_the_files_say_what_their_format_is(java, judge, tmp_path):
    # Paimon 2.1 ignores the option.
    avro = overwrites(Shape({"manifest.format": "orc"}).create(java, tmp_path / "new" / "warehouse"), 2)
    like_java(avro, "expire_partitions", expiration_time="1 d")

    table = overwrites(Shape({"manifest.format": "orc"}).create(judge, tmp_path / "old" / "warehouse"), 2)
    table.set_option_in_file("manifest.format", "avro")
    for procedure, arguments in COMMITS.items():
        assert "manifest.format" in refused(table, procedure, **arguments)


def test_branches_may_differ_in_their_format(judge, warehouse):
    table = overwrites(Shape({"manifest.format": "orc"}).create(judge, warehouse), 2)
    judge.ask("call", warehouse=warehouse, procedure="create_branch", arguments={"table": table.name, "branch": "dev"})
    dev = table.on_branch("dev")
    dev.set_option_in_file("manifest.format", "parquet")
    overwrites(dev, 2)
    assert formats(table) == {b"ORC", b"PAR"}
    assert checked(dev, "expire_snapshots", **KEEP_ONE).gone
    disk.age(table.path)
    assert checked(table, "remove_orphan_files").gone == set()


@pytest.mark.parametrize(
    "prefix", matrix(["manifest-list-", "manifest-[0-9a-f]", "index-manifest-"], "index-manifest-")
)
def test_a_cut_file_stops_the_call(judge, warehouse, option, prefix):
    table = inserts(keyed({**option, "bucket": "-1"}).create(judge, warehouse), 2)
    for file in table.path.glob(f"manifest/{prefix}*"):
        file.write_bytes(file.read_bytes()[:-9])
    disk.age(table.path)
    for procedure, arguments in {"expire_snapshots": KEEP_ONE, "remove_orphan_files": {}}.items():
        assert "cannot read the manifest file" in refused(table, procedure, **arguments)


@pytest.mark.full
@pytest.mark.parametrize("codec", ["none", "snappy", "lz4", "zlib|gzip"])
def test_every_codec_is_read(judge, warehouse, option, codec):
    codec = codec.split("|")[0 if option["manifest.format"] == "orc" else -1]
    if (codec, option["manifest.format"]) == ("none", "parquet"):
        codec = "uncompressed"
    table = Shape({**option, "manifest.compression": codec}).create(judge, warehouse)
    assert checked(overwrites(table, 3), "expire_snapshots", **KEEP_ONE).gone


@pytest.mark.full
def test_a_manifest_larger_than_a_window_is_read(judge, warehouse, option):
    codec = "none" if option["manifest.format"] == "orc" else "uncompressed"
    table = Shape({**option, "manifest.compression": codec}).create(judge, warehouse)
    table.insert(*[(n, f"{n:0200}", "x") for n in range(1100)])
    assert max(file.stat().st_size for file in (table.path / "manifest").iterdir()) > 256 << 10
    disk.age(table.path)
    assert checked(table, "remove_orphan_files").gone == set()


@pytest.mark.full
@pytest.mark.parametrize("version", ["0.8.2", "1.0.1", "1.4.2", "2.0.0"])
def test_tables_of_other_versions_expire(judge, tmp_path, version):
    with JavaPaimon(version) as writer:
        for kind in FORMATS:
            shape = keyed({**VECTORS, "bucket": "-1", "file.format": "parquet", "manifest.format": kind})
            table = shape.create(writer, tmp_path / kind / "warehouse")
            table.insert(*[(n, OLDER, "x") for n in range(1, 41)])
            table.tag("first")
            table.insert((1, OLDER, "y"))
            table.compact()
            table.overwrite((43, OLD, "z"))
            rows = table.read(), table.read(options={"scan.tag-name": "first"})
            assert call(table, "expire_snapshots", **KEEP_ONE).json["deleted_files"] > 5
            disk.age(table.path)
            assert call(table, "remove_orphan_files").json["deleted_files"] == 0
            assert (table.read(), table.read(options={"scan.tag-name": "first"})) == rows
            java_carries_on(table)
