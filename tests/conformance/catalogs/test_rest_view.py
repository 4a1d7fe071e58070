"""The Iceberg view of a Paimon table in a REST catalog. Java writes its files, and the test registers them."""

from pathlib import Path

import pytest

from catalogs.lake import ids
from catalogs.paimon_lake import PaimonLake
from catalogs.servers import WAREHOUSE
from harness.lakeside import run


@pytest.fixture
def published(java, rest, tmp_path):
    lake = PaimonLake({"warehouse": str(tmp_path)}, tmp_path, java=java, options={})
    view = {"storage": "hadoop-catalog", "manifest-compression": "deflate"}
    table = lake.table({"file.format": "parquet", **{f"metadata.iceberg.{key}": to for key, to in view.items()}})
    for key, value in {
        "storage": "rest-catalog",
        "rest.uri": rest.settings["uri"],
        "rest.warehouse": WAREHOUSE,
    }.items():
        table.set_option_in_file(f"metadata.iceberg.{key}", value)
    database, name = table.name.split(".")
    rest.writer.create_namespace_if_not_exists(database)
    copy = rest.writer.register_table(
        table.name, f"{tmp_path.as_uri()}/iceberg/{database}/{name}/metadata/v3.metadata.json"
    )
    with Path(config := rest.config()).open("a") as file:
        file.write(f"[catalogs.paimon]\nwarehouse = '{tmp_path}'\n")

    def call(procedure, arguments):
        return run(
            "call",
            "--config",
            config,
            "-o",
            "json",
            f"CALL paimon.sys.{procedure}(table => '{table.name}', {arguments})",
        )

    return lake, table, copy, call


def test_the_catalog_follows_commits_and_expiry_once_it_is_configured(published):
    lake, table, copy, call = published
    assert "[STALE_ICEBERG_CATALOG]" in lake.call("expire_partitions", table, "expiration_time => '1 d'").error
    assert call("expire_partitions", "expiration_time => '1 d', dry_run => true").rows
    assert ids(copy) == [1, 2, 3]
    assert call("expire_partitions", "expiration_time => '1 d'").rows
    assert ids(copy) == [3]
    assert call("rollback_to_as_latest", "snapshot_id => 2").rows
    assert call("expire_snapshots", "retain_max => 1, retain_min => 1").rows
    # The restore has put a tag on snapshot 2.
    assert (ids(copy), [snapshot.snapshot_id for snapshot in copy.snapshots()]) == ([1, 2], [2, 5])
    assert len(table.tags()) == 1


def test_a_rollback_that_the_catalog_cannot_follow_is_refused(published):
    _, table, copy, call = published
    assert "[STALE_ICEBERG_CATALOG]" in call("rollback_to", "snapshot_id => 2").error
    assert (table.snapshot_ids(), ids(copy)) == ([1, 2, 3], [1, 2, 3])


def test_no_file_goes_while_the_catalog_hides_the_table_or_denies_a_commit(published, rest, server):
    _, table, copy, call = published
    server.refuse_next("POST", 403)
    assert "[CATALOG_DENIED]" in call("expire_partitions", "expiration_time => '1 d'").error
    rest.writer.rename_table(copy.name(), (copy.name()[0], "renamed"))
    assert "lacks the table" in call("expire_snapshots", "retain_max => 1, retain_min => 1").error
    assert table.snapshot_ids() == [1, 2, 3]
