"""expire_snapshots gives Java's result and leaves Java's files, on every kind of table."""

import time

import pytest

from paimon import disk
from paimon.matrix import matrix
from paimon.shapes import DECOUPLED, FUTURE, OLD, PLAIN, SHAPES, Shape, inserts, overwrites, write_history
from paimon.state import State
from paimon.trial import KEEP_ONE, call, checked, java_carries_on, like_java, local_time, said


@pytest.mark.parametrize(
    "name", matrix(SHAPES, "append", "postponed_buckets", "input_changelog", "external_paths", "external_indexes")
)
def test_every_kind_of_table_is_left_with_exactly_what_its_roots_need(create, name):
    table = write_history(create(SHAPES[name]), SHAPES[name])
    for keep in (5, 1):
        trial = like_java(table, "expire_snapshots", retain_max=keep, retain_min=1)
        assert len(table.snapshot_ids()) == keep
        trial.after.assert_whole()
        assert trial.after.garbage == set()
    assert disk.records(table) == []
    if name != "postponed_buckets":
        java_carries_on(table)


@pytest.mark.parametrize("name", matrix(DECOUPLED, "none", "lookup"))
def test_long_lived_changelogs_are_kept_as_a_java_writer_keeps_them(create, name):
    table = write_history(create(DECOUPLED[name]), DECOUPLED[name])
    for keep in (5, 1):
        backup = disk.Backup(table)
        table.expire_as_writer(keep)
        java, java_ends = State.of(table), table.ends()
        backup.restore()

        ours = checked(table, "expire_snapshots", retain_max=keep, retain_min=1).after
        ours.assert_whole()
        assert ours.garbage == set()
        assert (ours.reach, ours.reads, table.ends()) == (java.reach, java.reads, java_ends)
        assert ours.files == java.files - java.garbage
    java_carries_on(table)


@pytest.mark.parametrize(
    ("options", "arguments", "expired"),
    [
        ({}, {}, 0),
        ({}, {"retain_max": 10}, 2),
        ({}, {"retain_max": 5, "retain_min": 2}, 7),
        ({}, {"retain_max": 50, "retain_min": 1}, 0),
        ({}, {"older_than": "2099-01-01 00:00:00"}, 2),
        ({}, {"older_than": "2099-1-1", "retain_min": 3}, 9),
        ({}, {"older_than": "2099-01-01T00:00", "retain_min": 1, "max_deletes": 4}, 4),
        ({}, {"older_than": "2024-01-01 12:00:00", "retain_min": 1}, 0),
        ({}, {**KEEP_ONE, "max_deletes": 0}, 0),
        ({}, {"options": "snapshot.num-retained.min=2, snapshot.num-retained.max = 4"}, 8),
        ({}, {"options": "snapshot.time-retained=1ms,snapshot.num-retained.min=6"}, 6),
        ({}, {**KEEP_ONE, "options": "snapshot.expire.limit=1"}, 1),
        ({}, {**KEEP_ONE, "max_deletes": 3, "options": "snapshot.expire.limit=1"}, 3),
        ({"snapshot.num-retained.min": "2", "snapshot.num-retained.max": "3"}, {}, 9),
        ({"snapshot.num-retained.min": "2", "snapshot.num-retained.max": "3"}, {"retain_max": 7}, 5),
        ({"snapshot.expire.limit": "2"}, {**KEEP_ONE, "options": "snapshot.expire.limit=5"}, 5),
        ({"write-only": "true"}, KEEP_ONE, 11),
    ],
    ids=str,
)
def test_arguments_win_over_options_and_options_over_the_table(create, options, arguments, expired):
    table = overwrites(create(Shape({**PLAIN.options, **options}, partitioned=False)), 12)
    assert like_java(table, "expire_snapshots", **arguments).rows == [[str(expired)]]


@pytest.mark.parametrize(("past_commit_4", "earliest"), [(0, 3), (1, 4)])
def test_a_snapshot_is_as_old_as_the_commit_that_replaced_it(table, past_commit_4, earliest):
    cutoff = local_time(overwrites(table, 6).snapshot(4)["timeMillis"] + past_commit_4)
    checked(table, "expire_snapshots", older_than=cutoff, retain_min=1)
    assert table.snapshot_ids()[0] == earliest


def test_a_cutoff_between_two_commits_keeps_the_earlier_as_in_java(table):
    # Java turns the cut-off into a duration and back, which moves it by the time in between.
    cutoff = local_time(overwrites(table, 3).snapshot()["timeMillis"] + 1)
    time.sleep(1)
    like_java(overwrites(table, 3), "expire_snapshots", older_than=cutoff, retain_min=1)
    assert table.snapshot_ids()[0] == 3


def test_a_time_without_a_zone_is_in_the_zone_of_the_request(table):
    cutoff = local_time(overwrites(table, 6).snapshot(4)["timeMillis"], offset_hours=8)
    zone = ("--time-zone", "Asia/Shanghai")
    assert call(table, "expire_snapshots", *zone, older_than=cutoff, retain_min=1).rows == [["2"]]


def test_a_table_without_snapshots_has_nothing_to_expire(table):
    assert like_java(table, "expire_snapshots", **KEEP_ONE).rows == [["0"]]


def test_the_default_limit_is_fifty_and_the_reply_says_what_remains(table):
    outcome = call(overwrites(table, 58), "expire_snapshots", **KEEP_ONE)
    assert outcome.rows == [["50"]]
    assert any(" 7 " in f" {warning} " for warning in outcome.json["warnings"]), outcome.json


def test_a_consumer_pins_what_it_has_not_read_until_it_is_dropped(table):
    overwrites(table, 8).consumer("slow-reader", 4)
    table.consumer("quick-reader", 7)
    trial = like_java(table, "expire_snapshots", **KEEP_ONE)
    assert table.snapshot_ids()[0] == 4
    assert "slow-reader" in said(trial.preview)
    table.call("clear_consumers")
    assert like_java(table, "expire_snapshots", **KEEP_ONE).rows == [["4"]]


def test_tags_before_inside_and_after_the_expired_range_keep_their_files(table):
    overwrites(table, 9)
    for name, snapshot in {"a": 1, "b": 4, "twin": 4, "c": 5, "d": 8}.items():
        table.tag(name, snapshot)
    for keep in (7, 3, 1):
        assert like_java(table, "expire_snapshots", retain_max=keep, retain_min=1).after.garbage == set()
    assert table.ids(options={"scan.tag-name": "twin"}) == [4]


@pytest.mark.parametrize("by_option", [False, True])
def test_a_branch_expires_by_itself(table, by_option):
    inserts(table, 2)
    overwrites(table.branch("dev"), 4)
    if by_option:
        checked(table, "expire_snapshots", **KEEP_ONE, options="branch=dev")
    else:
        like_java(table.on_branch("dev"), "expire_snapshots", **KEEP_ONE)
    assert (table.snapshot_ids(), table.on_branch("dev").snapshot_ids()) == ([1, 2], [4])


@pytest.mark.parametrize("clean", [False, True])
@pytest.mark.own_store("a bucket has no directories")
def test_emptied_directories_go_only_if_the_table_says_so(create, clean):
    table = create(Shape({"snapshot.clean-empty-directories": str(clean).lower()}))
    table.insert((1, OLD, "x"), (2, FUTURE, "x"))
    table.call("expire_partitions", expiration_time="1 d")
    like_java(table, "expire_snapshots", **KEEP_ONE)
    assert (table.path / f"dt={OLD}").exists() != clean


def test_files_that_are_not_the_tables_are_left_alone(table):
    overwrites(table, 3)
    strays = ["snapshot/.snapshot-4.tmp", "snapshot/notes", "bucket-0/_SUCCESS", "manifest/x", "tag/tag-success-file/a"]
    for stray in strays:
        (table.path / stray).parent.mkdir(parents=True, exist_ok=True)
        (table.path / stray).write_text("not ours")
    assert checked(table, "expire_snapshots", **KEEP_ONE).after.garbage == set(strays)


def test_a_branch_from_a_tag_whose_changelog_has_expired_blocks_nothing(create):
    table = inserts(create(SHAPES["input_changelog"]), 3)
    table.tag("fork", 1)
    checked(table, "expire_snapshots", **KEEP_ONE)
    dev = inserts(table.branch("dev", "fork"), 2)
    inserts(table, 2)
    for branch in (table, dev):
        for full_check in (True, False):
            checked(branch, "expire_snapshots", retain_max=2 if full_check else 1, full_check=full_check)
    State.of(table).assert_whole()
