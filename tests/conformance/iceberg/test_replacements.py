"""An expiry keeps the old files for as long as one that replaced them is lost."""

from pathlib import Path

import pytest

from harness.lakeside import call, run

EXPIRE = "retain_max => 1"


def ours(spark, procedure, arguments, *flags):
    return call(spark.warehouse, f"CALL sys.{procedure}(table => 'test.replaced', {arguments})", *flags)


def live_file(spark, row):
    (path,) = spark.column(f"SELECT _file FROM replaced WHERE id = {row}")
    return Path(path.removeprefix("file:"))


@pytest.fixture(scope="module")
def _written(spark):
    spark.create("replaced", "id INT, p STRING", "p", {"history.expire.max-snapshot-age-ms": "1"})
    spark.sql("INSERT INTO replaced VALUES (1, 'a'), (2, 'a'), (3, 'b')")
    spark.sql("DELETE FROM replaced WHERE id = 1")
    spark.sql("INSERT INTO replaced VALUES (4, 'c')")
    return {row: live_file(spark, row) for row in (2, 3, 4)}


@pytest.fixture
def files(spark, _written):
    with spark.restored("replaced"):
        yield _written


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"PAR1")], ids=["lost", "cut"])
def test_the_last_whole_snapshot_stays(spark, files, damage):
    first = spark.column("SELECT snapshot_id FROM test.replaced.snapshots ORDER BY committed_at")[0]
    damage(files[2])
    before = spark.files("replaced")
    for flags in ([], ["--dry-run"]):
        assert files[2].name in ours(spark, "expire_snapshots", EXPIRE, *flags).error
    assert run("maintain", "--warehouse", spark.warehouse, "test.replaced").status != 0
    assert spark.files("replaced") == before
    assert ours(spark, "rollback_to", f"snapshot_id => {first}").status == 0
    assert spark.ids("replaced") == [1, 2, 3]


def test_a_user_can_go_on_regardless(spark, files):
    files[2].unlink()
    outcome = ours(spark, "expire_snapshots", f"{EXPIRE}, options => 'lakeside.check-replacements=false'")
    assert (outcome.rows, outcome.json["deleted_by_kind"]["data"]["files"]) == ([["2"]], 1)


def test_files_that_replaced_nothing_are_not_asked_for(spark, files):
    files[3].unlink()
    files[4].unlink()
    assert ours(spark, "expire_snapshots", EXPIRE).rows == [["2"]]
    assert spark.column("SELECT id FROM replaced WHERE p = 'a'") == ["2"]


def test_a_replacement_is_checked_after_its_own_snapshot_has_expired(spark, files):
    first = spark.column("SELECT snapshot_id FROM test.replaced.snapshots ORDER BY committed_at")[0]
    assert ours(spark, "create_tag", f"tag => 'old', snapshot_id => {first}").status == 0
    assert ours(spark, "expire_snapshots", EXPIRE).rows == [["1"]]
    assert ours(spark, "delete_tag", "tag => 'old'").status == 0
    files[2].unlink()
    assert files[2].name in ours(spark, "expire_snapshots", EXPIRE).error
    assert spark.ids(f"replaced VERSION AS OF {first}") == [1, 2, 3]
