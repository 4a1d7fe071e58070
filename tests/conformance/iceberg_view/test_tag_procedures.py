"""The tag procedures, against Paimon's own."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.lakeside import Server
from paimon import disk
from paimon.shapes import DECOUPLED, PLAIN, SHAPES, inserts, overwrites, write_history
from paimon.trial import KEEP_ONE, call, checked, like_java, local_time, refused, said


@pytest.fixture
def table(java, warehouse):
    return PLAIN.create(java, warehouse)


def tag_json(table, name):
    return json.loads((table.branch_path / "tag" / f"tag-{name}").read_text())


def test_a_tag_is_made_from_the_latest_snapshot_an_id_or_another_tag(table):
    overwrites(table, 3)
    like_java(table, "create_tag", tag="latest")
    like_java(table, "create_tag", tag="first é 100%#1", snapshot_id=1, time_retained="1 d")
    assert tag_json(table, "latest") == table.snapshot(3)
    table.call("expire_snapshots", **KEEP_ONE)

    like_java(table, "create_tag", tag="copy", snapshot_id=1)
    assert table.ids(options={"scan.tag-name": "copy"}) == [1]
    assert "tagTimeRetained" not in tag_json(table, "copy")


def test_java_honours_our_lifetimes(table):
    inserts(table, 1)
    call(table, "create_tag", tag="brief", time_retained="1 ms")
    call(table, "create_tag", tag="long", time_retained="1 d")
    call(table, "create_tag", "--time-zone", "-08:00", tag="elsewhere", time_retained="1 h")
    assert sorted(table.call("expire_tags")) == [["brief"], ["elsewhere"]]
    assert tag_json(table, "long")["tagTimeRetained"] == 86_400


def test_expire_tags_goes_by_lifetime_then_by_age(table):
    overwrites(table, 4)
    like_java(table, "expire_tags")
    table.call("create_tag", tag="brief", snapshot_id=1, time_retained="1 ms")
    table.call("create_tag", tag="long", snapshot_id=2, time_retained="9 d")
    table.tag("old", 3)
    disk.age(table.path / "tag" / "tag-old", table.path / "tag" / "tag-long")
    table.call("expire_snapshots", **KEEP_ONE)

    assert like_java(table, "expire_tags").rows == [["brief"]]
    an_hour_ago = int(time.time() * 1000) - 3_600_000
    assert like_java(table, "expire_tags", older_than=local_time(an_hour_ago)).rows == [["old"]]
    assert like_java(table, "expire_tags", older_than="2099-01-01 00:00:00").rows == [["long"]]


def test_tags_by_time_and_watermark_choose_as_java_does(table):
    for n, watermark in enumerate([None, 100, 200, 300], start=1):
        table.overwrite((n, "x", "x"), watermark=watermark)
    times = [table.snapshot(n)["timeMillis"] for n in range(1, 5)]
    like_java(table, "create_tag_from_timestamp", tag="a", timestamp=0)
    like_java(table, "create_tag_from_watermark", tag="b", watermark=50, time_retained="1 d")
    table.call("expire_snapshots", retain_max=2, retain_min=2)

    assert like_java(table, "create_tag_from_timestamp", tag="c", timestamp=times[1]).rows[0][1] == "2"
    assert like_java(table, "create_tag_from_timestamp", tag="d", timestamp=times[2] + 1).rows[0][1] == "4"
    assert like_java(table, "create_tag_from_watermark", tag="e", watermark=100).rows[0][1] == "2"
    assert like_java(table, "create_tag_from_watermark", tag="f", watermark=101).rows[0][1] == "3"
    assert "later than" in refused(table, "create_tag_from_timestamp", tag="g", timestamp=times[3] + 1)
    assert "later than" in refused(table, "create_tag_from_watermark", tag="g", watermark=301)


def test_rename_keeps_the_lifetime_and_replace_drops_it(table):
    overwrites(table, 3)
    table.call("create_tag", tag="a", snapshot_id=1, time_retained="1 d")
    content = tag_json(table, "a")
    like_java(table, "rename_tag", tagName="a", targetTagName="b")
    assert tag_json(table, "b") == content
    like_java(table, "replace_tag", tag="b", snapshot_id=2)
    assert tag_json(table, "b") == table.snapshot(2)


@pytest.mark.own_store("an object cannot be backdated")
def test_a_renamed_tag_keeps_its_age(table):
    inserts(table, 1).tag("a")
    disk.age(table.path / "tag" / "tag-a")
    call(table, "rename_tag", tagName="a", targetTagName="b")
    assert table.call("expire_tags", older_than=local_time(int(time.time() * 1000) - 3_600_000)) == [["b"]]


def test_replace_tag_leaves_the_old_files_to_orphan_removal(table):
    overwrites(table, 2).tag("t", 1)
    table.call("expire_snapshots", **KEEP_ONE)
    trial = checked(table, "replace_tag", may_leak=True, tag="t")
    assert trial.gone == set()
    assert "remove_orphan_files" in said(trial.outcome)


@pytest.mark.parametrize("name", ["append", "deletion_vectors", "file_indexes"])
def test_delete_tag_frees_what_java_frees(java, warehouse, name):
    table = write_history(SHAPES[name].create(java, warehouse), SHAPES[name])
    table.tag("twin", tag_json(table, "early")["id"])
    table.tag("later", 6)
    table.call("expire_snapshots", **KEEP_ONE)
    assert like_java(table, "delete_tag", tag="early").gone == {"tag/tag-early"}
    assert any("bucket-" in file for file in like_java(table, "delete_tag", tag="twin, absent,later").gone)


def test_delete_tag_keeps_what_a_branch_or_a_changelog_needs(java, warehouse):
    table = overwrites(DECOUPLED["none_append"].create(java, warehouse), 3)
    table.tag("t", 1)
    branch = table.branch("b", "t")
    table.expire_as_writer(keep=1)
    checked(table, "delete_tag", tag="t").after.assert_whole()
    checked(branch, "delete_tag", tag="t").after.assert_whole()
    assert branch.ids() == [1]


def test_deleting_the_tag_of_a_restore_warns_and_keeps_the_restored_files(table):
    overwrites(table, 2).call("rollback_to_as_latest", snapshot_id=1)
    table.call("expire_snapshots", retain_max=2, retain_min=2)
    trial = checked(table, "delete_tag", tag=table.tags()[0])
    assert "restored" in " ".join(trial.outcome.json["warnings"])
    assert table.ids() == [1]


def test_success_files_come_and_go_with_their_tags(table):
    table.alter({"tag.create-success-file": "true"})
    inserts(table, 1).tag("java")
    folder = table.path / "tag" / "tag-success-file"
    call(table, "create_tag", tag="ours")
    assert {tuple(json.loads(file.read_text())) for file in folder.iterdir()} == {("creationTime", "modificationTime")}
    assert sorted(file.name for file in folder.iterdir()) == ["java_SUCCESS", "ours_SUCCESS"]
    checked(table, "delete_tag", tag="java")
    assert [file.name for file in folder.iterdir()] == ["ours_SUCCESS"]


def test_a_snapshot_takes_one_automatic_tag(table):
    inserts(table, 2).tag("2024-01-01", 1)
    table.alter({"tag.automatic-creation": "process-time"})
    assert "already auto-tagged" in refused(table, "create_tag", tag="2024-01-02", snapshot_id=1)
    like_java(table, "create_tag", tag="2024-02-30", snapshot_id=1)
    like_java(table, "create_tag", tag="2024-01-02", snapshot_id=2)


@pytest.mark.own_store("the processes share one folder; test_races.py has them share a bucket")
def test_one_of_several_racing_processes_gets_the_name(table):
    inserts(table, 4)
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda n: call(table, "create_tag", tag="t", snapshot_id=n), range(1, 5)))
    assert [n for n, outcome in enumerate(outcomes, start=1) if outcome.status == 0] == [tag_json(table, "t")["id"]]
    assert all("already exists" in outcome.error for outcome in outcomes if outcome.status)


def test_bad_input_changes_nothing(table):
    assert "latest snapshot doesn't exist" in refused(table, "create_tag", tag="t")
    inserts(table, 1).tag("t")
    table.tag("u")
    for name in ["", "  ", "a/b", "a,b", "a\tb", "a\x7fb"]:
        refused(table, "create_tag", tag=name)
        refused(table, "rename_tag", tagName="t", targetTagName=name)
    assert "already exists" in refused(table, "create_tag", tag="t")
    assert "already exists" in refused(table, "rename_tag", tagName="t", targetTagName="u")
    assert "#9 doesn't exist" in refused(table, "create_tag", tag="v", snapshot_id=9)
    assert "#9 doesn't exist" in refused(table, "replace_tag", tag="t", snapshot_id=9)
    assert "doesn't exist" in refused(table, "replace_tag", tag="v")
    assert "doesn't exist" in refused(table, "rename_tag", tagName="v", targetTagName="w")
    assert "duration" in refused(table, "create_tag", tag="v", time_retained="soon")
    assert "blank" in refused(table, "delete_tag", tag="t, ,u")
    refused(table, "delete_tag", tag="../snapshot/snapshot-1")
    refused(table, "expire_tags", older_than="yesterday")


@pytest.mark.own_store("this checks the wire")
def test_each_procedure_has_a_typed_rpc(table):
    table.insert((1, "x", "x"), watermark=5)
    requests = {
        "CreateTag": {"tag": "a"},
        "CreateTagFromTimestamp": {"tag": "b", "timestamp": 0, "time_retained": "0 s"},
        "CreateTagFromWatermark": {"tag": "c", "watermark": 5},
        "ReplaceTag": {"tag": "a"},
        "RenameTag": {"tagName": "a", "targetTagName": "d"},
        "DeleteTag": {"tag": "c"},
        "ExpireTags": {},
    }
    with Server("--warehouse", table.warehouse) as server:
        for method, request in requests.items():
            assert server.grpcurl(f"lakeside.v1.Lakeside/{method}", request={"table": table.name, **request}).json
    assert table.tags() == ["d"]
