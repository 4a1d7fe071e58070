"""What must hold through each catalog."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pyiceberg.exceptions import CommitFailedException

from catalogs.lake import KINDS, folder, ids, needed, rows, stored
from catalogs.servers import PASSWORD
from harness.cache import REPOSITORY
from harness.iceberg_files import append_deletes, write
from harness.process import free_port


def until_now():
    return f"older_than => '{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}', accept_live_writer => true"


def test_a_delete_is_undone_then_made_final(lake):
    table = lake.table("outer.inner")
    assert lake.call("create_tag", table, "tag => 'before'").rows == [["Success"]]
    assert lake.call("delete_from_dataset", table, "delete_where => 'id > 2'").rows[0][0] == "2"
    assert (ids(table), ids(table, "before")) == ([2], [2, 3, 4])
    assert lake.call("rollback_to", table, "tag => 'before'").rows
    assert lake.call("delete_from_dataset", table, "delete_where => 'id = 3'").rows[0][0] == "1"
    assert lake.call("delete_tag", table, "tag => 'before'").rows
    assert lake.call("expire_snapshots", table, "retain_max => 1").rows == [["4"]]
    assert (needed(table), len(table.snapshots())) == (stored(table), 1)

    orphan = folder(table) / "data" / "lost.parquet"
    orphan.write_text("junk")
    os.utime(orphan, (0, 0))
    assert lake.call("remove_orphan_files", table, until_now()).rows == [["1"], ["4"]]
    table.append(rows(5))
    assert ids(table) == [2, 4, 5]


def test_a_table_is_compacted_and_its_old_files_then_expire(lake):
    table = lake.table()
    table.append(rows(5))
    assert lake.call("rewrite_manifests", table).rows == [["2", "1"]]
    assert lake.call("rewrite_data_files", table, "options => 'min-input-files=2'").rows[0][:2] == ["2", "1"]
    assert lake.call("expire_snapshots", table, "retain_max => 1").rows
    assert (ids(table), needed(table)) == ([2, 3, 4, 5], stored(table))
    assert len(list(folder(table).rglob("*.parquet"))) == 1


def test_equality_deletes_are_converted_and_their_positions_merged(lake):
    table = lake.table(properties={"write.delete.granularity": "partition"})
    table.append(rows(5, 6))
    append_deletes(table, [write(table, rows(2, 5), keys=[1])])
    assert lake.call("convert_equality_deletes", table).rows[0][:2] == ["1", "2"]
    assert ids(table) == [3, 4, 6]
    assert lake.call("rewrite_position_delete_files", table, "options => 'rewrite-all=true'").rows[0][:2] == ["2", "1"]
    assert ids(table) == [3, 4, 6]


# Hive 4.0.1 deadlocks its embedded Derby when several clients ask for locks at once.
@pytest.mark.parametrize("lake", [kind for kind in KINDS if kind != "hive_4"], indirect=True)
def test_racing_committers_lose_no_commit(lake):
    table = lake.table(properties={"commit.retry.num-retries": "50"})

    def append():
        own = lake.writer.load_table(table.name())
        while (count := len([n for n in ids(own) if n >= 10])) < 6:
            try:
                own.append(rows(10 + count))
            except CommitFailedException:
                continue

    with ThreadPoolExecutor(6) as pool:
        appending = pool.submit(append)
        calls = [pool.submit(lake.call, "delete_from_dataset", table, f"delete_where => 'id = {n}'") for n in (2, 3)]
        calls += [pool.submit(lake.call, "create_tag", table, f"tag => '{name}'") for name in "abc"]
        assert all(call.result().rows for call in calls)
        appending.result()
    assert ids(table) == [4, *range(10, 16)]
    assert set(table.refs()) == {"main", "a", "b", "c"}


def test_tables_are_listed_at_every_depth_and_across_pages(lake):
    names = [["deep", f"t{n}"] for n in range(5)] + [["deep.er", "t"], ["deep.est.still", "t"], ["é", "a+b"]]
    names = names[:5] if lake.is_flat else names
    for database, name in names:
        lake.writer.create_namespace_if_not_exists(database)
        lake.writer.create_table_if_not_exists((*database.split("."), name), rows().schema)
    listed = [row[:2] for row in lake.run("list", "tables").rows]
    assert [name for name in listed if name in names] == names
    assert len(lake.run("list", "tables", "deep").rows) == 5
    assert "no database shallow" in lake.run("list", "tables", "shallow").error
    assert "did you mean `t1`" in lake.run("list", "snapshots", "deep.t1x").error


def test_a_renamed_table_keeps_its_files_in_the_old_directory(python_sqlite):
    lake, first = python_sqlite, python_sqlite.table()
    name = first.name()
    renamed = lake.writer.rename_table(name, (name[0], f"{name[1]}_old"))
    second = lake.writer.create_table(name, rows().schema)
    assert second.location() == renamed.location()
    assert "another table" in lake.call("remove_orphan_files", second, until_now()).error
    assert ids(renamed) == [2, 3, 4]


def test_a_table_that_another_catalog_has_taken_over_keeps_its_files(python_sqlite, python_postgres):
    stale = python_sqlite.table()
    python_postgres.writer.create_namespace_if_not_exists("db")
    moved = python_postgres.writer.register_table(stale.name(), stale.metadata_location)
    moved.append(rows(5))
    moved.append(rows(6))
    assert "later version" in python_sqlite.call("remove_orphan_files", stale, until_now()).error
    assert ids(moved) == [2, 3, 4, 5, 6]


def test_a_table_in_a_paimon_directory_is_left_to_paimon(lake):
    table = lake.table()
    schema = REPOSITORY / "tests" / "fixtures" / "warehouse" / "default.db" / "orders" / "schema"
    shutil.copytree(schema, folder(table) / "schema")
    for procedure, arguments in [("expire_snapshots", "retain_max => 1"), ("create_tag", "tag => 'a'")]:
        assert "Iceberg view" in lake.call(procedure, table, arguments).error


def test_old_versions_go_if_the_table_asks_for_that(python_sqlite):
    properties = {"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1"}
    table = python_sqlite.table(properties=properties)
    assert python_sqlite.call("create_tag", table, "tag => 'a'").rows
    versions = Path(table.refresh().metadata_location.removeprefix("file://")).parent.glob("*.metadata.json")
    assert sorted(file.name[:5] for file in versions) == ["00002", "00003"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"password": "wrong-password"}, "password authentication failed"),
        ({"catalog_name": "jav"}, "did you mean `java`"),
        ({"uri": "postgresql://127.0.0.1:{port}/other"}, "does not exist"),
        ({"uri": "postgresql://127.0.0.1:{free}/postgres"}, "cannot reach the PostgreSQL catalog"),
        ({"uri": "sqlite:///{folder}/missing.db", "user": "", "password": ""}, "missing.db"),
    ],
)
def test_a_database_that_cannot_be_used_is_named_and_no_password_is(java_postgres, postgres_port, settings, message):
    table, places = java_postgres.table(), {"port": postgres_port, "free": free_port(), "folder": java_postgres.folder}
    wrong = java_postgres.but(**{key: value.format(**places) for key, value in settings.items()})
    error = wrong.call("expire_snapshots", table, "retain_max => 1").error
    assert message in error
    assert PASSWORD not in error
    assert "wrong-password" not in error
    assert len(table.refresh().snapshots()) == 3
    assert not (java_postgres.folder / "missing.db").exists()
