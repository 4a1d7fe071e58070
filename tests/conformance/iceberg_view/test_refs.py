"""Paimon tags as Iceberg refs."""

import json

import pytest

from harness import lakeside
from harness.flink_sql import FlinkSql
from harness.maven import FLINK_1_20
from iceberg_view.checks import A_YEAR, OLD, assert_true, run, tag_listing
from iceberg_view.java_iceberg import FORMAT_VERSION, STORAGE, View, ids
from iceberg_view.kinds import APPEND, KEYED
from paimon.shapes import inserts, overwrites
from paimon.trial import KEEP_ONE, refused, said

FIRST_BATCH = [("usa", "new york"), ("germany", "berlin"), ("usa", "chicago"), ("germany", "hamburg")]
GERMAN_CITIES = [["germany", "berlin"], ["germany", "hamburg"]]
CREATE_FIRST_BATCH = "CALL paimon_catalog.sys.create_tag('default.cities', 'first_batch', 1);"


@pytest.mark.own_store("it runs a documented command as printed")
def test_iceberg_reads_the_first_batch_of_cities_by_its_tag(java, iceberg, warehouse):
    columns = {"country": "STRING", "name": "STRING"}
    cities = java.create(warehouse, {STORAGE: "hadoop-catalog"}, name="default.cities", columns=columns)
    cities.insert(*FIRST_BATCH)
    cities.insert(("usa", "houston"), ("germany", "munich"))

    assert lakeside.call(f"paimon_catalog={warehouse}", CREATE_FIRST_BATCH).rows == [["Success"]]

    view = View(iceberg, cities)
    assert view.read("first_batch", {"country": "germany"}) == GERMAN_CITIES
    assert len(view.read(where={"country": "germany"})) == 3


@pytest.mark.full
@pytest.mark.own_store("Flink writes to the folder")
def test_flink_reads_by_tag_and_an_older_paimon_builds_on_our_commit(warehouse):
    with FlinkSql(FLINK_1_20) as flink:
        flink.sql(f"CREATE CATALOG paimon_catalog WITH ('type' = 'paimon', 'warehouse' = 'file://{warehouse}')")
        flink.sql(
            "CREATE CATALOG iceberg_catalog WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', "
            f"'warehouse' = 'file://{warehouse}/iceberg', 'cache-enabled' = 'false')"
        )
        paimon, iceberg = "paimon_catalog.`default`.cities", "iceberg_catalog.`default`.cities"
        flink.sql(f"CREATE TABLE {paimon} (country STRING, name STRING) WITH ('{STORAGE}' = 'hadoop-catalog')")
        flink.sql(f"INSERT INTO {paimon} VALUES {', '.join(map(str, FIRST_BATCH))}")
        flink.sql(f"INSERT OVERWRITE {paimon} VALUES ('germany', 'munich')")
        german = "WHERE country = 'germany' ORDER BY name"
        by_tag = f"SELECT country, name FROM {iceberg} /*+ OPTIONS('tag'='first_batch') */ {german}"

        assert lakeside.call(f"paimon_catalog={warehouse}", CREATE_FIRST_BATCH).rows == [["Success"]]
        assert flink.sql(by_tag) == GERMAN_CITIES

        assert lakeside.call(warehouse, "CALL sys.rollback_to_as_latest('default.cities', 'first_batch')").rows
        assert flink.sql(f"SELECT * FROM {iceberg} {german}") == GERMAN_CITIES
        flink.sql(f"INSERT OVERWRITE {paimon} VALUES ('germany', 'bonn')")
        assert flink.sql(f"SELECT * FROM {iceberg} {german}") == [["germany", "bonn"]]
        assert flink.sql(by_tag) == GERMAN_CITIES


@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.parametrize("storage", ["table-location", "hadoop-catalog", "hive-catalog"])
def test_refs_follow_every_change_of_a_tag(java, iceberg, warehouse, storage, version):
    # Both catalogs use the same folder, and only Hive's needs a metastore to write.
    written_as = storage.replace("hive", "hadoop")
    table = overwrites(APPEND.create(java, warehouse, {STORAGE: written_as, FORMAT_VERSION: version}), 3)
    table.alter({STORAGE: storage})
    view = View(iceberg, table)
    pointer = view.file()

    def refs_after(procedure, **arguments):
        assert run(table, procedure, **arguments).json["warnings"] == []
        assert view.seen(pointer) == assert_true(view)
        return view.seen().refs

    assert refs_after("create_tag", tag="a", snapshot_id=1) == {"a": 1}
    assert refs_after("create_tag_from_timestamp", tag="b", timestamp=10**12, time_retained="0 s") == {"a": 1, "b": 1}
    assert refs_after("replace_tag", tag="a", snapshot_id=2) == {"a": 2, "b": 1}
    assert refs_after("rename_tag", tagName="a", targetTagName="c") == {"c": 2, "b": 1}
    assert ids(view.read("c")) == [2]
    assert refs_after("expire_tags") == {"c": 2}
    assert refs_after("delete_tag", tag="c") == {}


def test_a_ref_is_the_one_java_writes_and_all_else_stays(view):
    inserts(view.table, 2).tag("java", 1)
    before = view.metadata()
    before["properties"] = {"owner": "finance"}
    before["from-the-future"] = {"a": [1, None]}
    before["snapshots"][0]["from-the-future"] = 1
    view.file().write_text(json.dumps(before))

    run(view.table, "create_tag", tag="ours", snapshot_id=1, time_retained="1 d")

    after = view.metadata()
    assert after["refs"] == {"java": before["refs"]["java"], "ours": before["refs"]["java"]}
    assert {key for key in after | before if after.get(key) != before.get(key)} == {"refs", "last-updated-ms"}


def test_a_tag_outside_the_history_stands_without_a_ref(java, iceberg, warehouse):
    table = inserts(APPEND.create(java, warehouse, {STORAGE: "disabled"}), 1)
    table.tag("before")
    assert "not enabled" in tag_listing(table)["before"]["iceberg_reason"]
    table.alter({STORAGE: "table-location"})
    assert "no Iceberg metadata" in said(run(table, "create_tag", tag="early"))
    table.insert((2, OLD, "x"))
    run(table, "create_tag", tag="moved")

    assert "not in the Iceberg history" in said(run(table, "replace_tag", tag="moved", snapshot_id=1))
    assert "not in the Iceberg history" in said(run(table, "create_tag", tag="late", snapshot_id=1))
    run(table, "create_tag", tag="seen")

    assert assert_true(View(iceberg, table)).refs == {"seen": 2}
    listing = tag_listing(table)
    assert [name for name, row in listing.items() if row["iceberg_visible"]] == ["seen"]
    assert listing["seen"]["iceberg_reason"] is None
    assert "not in the Iceberg history" in listing["late"]["iceberg_reason"]


def test_a_tag_called_main_gets_no_ref(view):
    inserts(view.table, 2)
    assert "reserves" in said(run(view.table, "create_tag", tag="main", snapshot_id=1))
    assert (view.seen().refs, view.seen().ids) == ({}, [1, 2])


def test_the_ref_that_java_leaves_after_a_rename_is_listed_and_repaired(view):
    inserts(view.table, 1).tag("a")
    view.table.call("rename_tag", tagName="a", targetTagName="b")
    assert tag_listing(view.table)["b"]["iceberg_visible"] is False
    run(view.table, "create_tag", tag="c")
    assert assert_true(view).refs == {"b": 1, "c": 1}


def test_a_tag_on_a_branch_leaves_the_view_of_main_alone(view):
    inserts(view.table, 2).tag("fork", 1)
    branch = view.table.branch("b", "fork")
    assert "branch" in said(run(branch, "create_tag", tag="t"))
    run(branch, "delete_tag", tag="fork")
    assert assert_true(view).refs == {"fork": 1}


def test_a_keyed_tag_warns_of_the_files_that_iceberg_cannot_see(java, iceberg, warehouse):
    table = inserts(KEYED.create(java, warehouse), 2)
    table.compact()
    assert run(table, "create_tag", tag="compacted").json["warnings"] == []
    table.insert((3, OLD, "x"))
    assert "cannot see 1 of" in said(run(table, "create_tag", tag="fresh"))
    assert ids(View(iceberg, table).read("fresh")) == [1, 2]
    assert {name: row["iceberg_hidden_files"] for name, row in tag_listing(table).items()} == {
        "compacted": 0,
        "fresh": 1,
    }


@pytest.mark.parametrize("damage", ["", '{"format-version": 2, "table-uu', "[]"])
def test_unreadable_metadata_is_reported_and_left_alone(view, damage):
    table = overwrites(view.table, 2)
    table.tag("t", 1)
    view.file().write_text(damage)
    calls = {
        "create_tag": {"tag": "u"},
        "delete_tag": {"tag": "t"},
        "expire_snapshots": KEEP_ONE,
        "expire_partitions": A_YEAR,
        "rollback_to": {"snapshot_id": 1},
        "purge_files": {},
    }
    for procedure, arguments in calls.items():
        assert "v2.metadata.json" in refused(table, procedure, **arguments)
    assert "v2.metadata.json" in tag_listing(table)["t"]["iceberg_reason"]
