import pytest

from paimon import disk
from paimon.matrix import matrix
from paimon.shapes import DECOUPLED, OLD, SHAPES, Shape, inserts, overwrites, write_history
from paimon.state import State
from paimon.trial import call_text, checked, java_carries_on, like_java, local_time, refused, said

PURGED = ["append", "dynamic_buckets", "postponed_buckets", "external_indexes", "manifest_sidecars", "input_changelog"]
SEARCHED = [*PURGED, "file_indexes", "data_directory", "none", "lookup"]


def plant(table, *names, days=2):
    for name in names:
        (table.path / name).parent.mkdir(parents=True, exist_ok=True)
        (table.path / name).write_text("nothing names this file")
        disk.age(table.path / name, days=days)


@pytest.mark.parametrize("name", matrix(PURGED, "external_indexes"))
def test_purge_leaves_one_empty_snapshot_of_a_writable_table(create, name):
    table = write_history(create(SHAPES[name]), SHAPES[name])
    latest = table.snapshot_ids()[-1]
    assert like_java(table, "purge_files").after.garbage == set()
    assert (table.snapshot_ids(), table.ids()) == ([latest + 1], [])
    assert not list(disk.site(table).rglob("data-*"))
    if name != "postponed_buckets":
        java_carries_on(table)


def test_purge_previews_and_takes_tags_branches_consumers_and_changelogs(create):
    table = inserts(create(DECOUPLED["input"]), 4)
    table.tag("month-end", 2)
    table.branch("experiment", "month-end").insert((9, OLD, "x"))
    table.expire_as_writer(keep=2)
    table.consumer("dashboard", 3)
    plant(table, f"dt={OLD}/bucket-0/data-orphan-0.avro")
    trial = like_java(table, "purge_files")
    for name in ("month-end", "experiment", "dashboard", "changelog"):
        assert name in said(trial.preview)
    assert (list(trial.after.reach), trial.after.garbage) == (["snapshot/snapshot-5"], set())
    assert table.call("create_branch", branch="experiment") == [["Success"]]
    java_carries_on(table)


def test_purge_of_a_table_without_snapshots_commits_its_first(table):
    like_java(table, "purge_files")
    assert table.snapshot_ids() == [1]
    java_carries_on(table)


def test_purge_of_a_branch_is_refused(table):
    inserts(table, 1).tag("fork")
    assert "branch" in refused(table.branch("dev", "fork"), "purge_files")


@pytest.mark.parametrize("name", matrix(SEARCHED, "external_indexes", "none"))
def test_a_sound_table_has_no_orphans(create, name):
    shape = {**SHAPES, **DECOUPLED}[name]
    table = write_history(create(shape), shape)
    table.branch("dev", "early").insert((70, OLD, "x"))
    table.expire_as_writer(keep=3)
    disk.age(disk.site(table))
    assert checked(table, "remove_orphan_files").gone == set()


def test_orphans_are_old_files_in_the_folders_that_java_scans(create):
    table = inserts(create(Shape()), 2)
    table.branch("dev")
    orphans = {
        *[f"dt={OLD}/bucket-0/data-x-0.avro", f"dt={OLD}/bucket-7/changelog-x-0.avro", "dt=gone/bucket-0/any"],
        *["manifest/manifest-x-0", "index/index-x-0", "statistics/stat-x-0", "dt=done/_SUCCESS"],
        *["snapshot/.snapshot-3.x.tmp", "changelog/.x.tmp", "branch/branch-dev/snapshot/.x.tmp"],
    }
    spared = {
        *["README", "other/file", "metadata/v1.metadata.json", "service/service-x", f"dt={OLD}/_SUCCESS"],
        *[f"dt={OLD}/bucket-0/pack.managed.blob", "tag/.x.tmp", "schema/.x.tmp", "other/bucket-0/x"],
    }
    disk.age(table.path)
    plant(table, *orphans, *spared)
    plant(table, "manifest/young", days=0.9)
    trial = like_java(table, "remove_orphan_files", mode="local")
    assert trial.gone == orphans
    assert trial.rows == [[str(len(orphans))], [str(sum(trial.before.sizes[name] for name in orphans))]]


@pytest.mark.parametrize(("past_mtime", "removed"), [(0, "0"), (1, "1")])
def test_a_file_must_be_strictly_older_than_the_cutoff(table, past_mtime, removed):
    plant(inserts(table, 1), "manifest/orphan", days=3)
    cutoff = local_time((table.path / "manifest/orphan").stat().st_mtime_ns // 10**6 + past_mtime)
    assert like_java(table, "remove_orphan_files", older_than=cutoff, mode="local").rows[0] == [removed]


def test_javas_dry_run_argument_changes_nothing(table):
    plant(inserts(table, 1), "manifest/orphan")
    untouched = disk.fingerprint(table)
    ours = call_text(table, "CALL sys.remove_orphan_files('default.T', cast(null as string), true)")
    assert disk.fingerprint(table) == untouched
    assert ours.rows == table.call("remove_orphan_files", dry_run=True, mode="local") == [["1"], ["23"]]


def test_a_star_cleans_every_table_of_one_database(java, warehouse):
    tables = [inserts(Shape().create(java, warehouse, name), 1) for name in ("default.T", "default.U", "other.T")]
    for table in tables:
        plant(table, "manifest/orphan")
    assert call_text(tables[0], "CALL sys.remove_orphan_files('default.*')").rows == [["2"], ["46"]]
    assert [(table.path / "manifest/orphan").exists() for table in tables] == [False, False, True]


def test_what_only_another_branch_needs_is_no_orphan_of_any_branch(table):
    inserts(table, 1).tag("fork")
    dev = overwrites(table.branch("dev", "fork"), 2)
    overwrites(table, 2)
    disk.age(table.path)
    for branch in (table, dev):
        assert checked(branch, "remove_orphan_files").gone == set()
    State.of(table).assert_whole()


@pytest.mark.parametrize("root", ["snapshot/snapshot-3", "tag/tag-t", "branch/branch-dev/snapshot/snapshot-1"])
def test_a_living_root_with_a_missing_manifest_stops_orphan_removal(table, root):
    overwrites(table, 3).tag("t", 1)
    inserts(table.branch("dev"), 1)
    table.call("expire_snapshots", retain_max=1, retain_min=1)
    manifest = min(name for name in table.reach()[root] if name.startswith("manifest/") and "-list-" not in name)
    (table.path / manifest).unlink()
    disk.age(table.path)
    assert manifest.removeprefix("manifest/") in refused(table, "remove_orphan_files")
