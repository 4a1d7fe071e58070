"""The procedures on a real S3 server, with throttling, errors, resets, crashes and races injected."""

import time
from collections import defaultdict
from itertools import cycle

import pytest

from harness import lakeside
from harness.faulty_proxy import TRANSIENT, Fault, Turbulence
from harness.maven import PAIMON_S3
from paimon import disk
from paimon.java_paimon import COLUMNS, JavaPaimon
from paimon.matrix import matrix
from paimon.shapes import DECOUPLED, FUTURE, OLD, OLDER, VECTORS, Shape, overwrites, write_history
from paimon.state import State
from paimon.trial import KEEP_ONE, call, local_time, said

CALLS = {
    "expire_snapshots": KEEP_ONE,
    "expire_changelogs": {"delete_all": True},
    "expire_partitions": {"expiration_time": "1 d"},
    "rollback_to": {"tag": "early"},
    "rollback_to_as_latest": {"tag": "early"},
    "purge_files": {},
}

pytestmark = pytest.mark.own_store("each case sets its own faults on S3")


@pytest.fixture
def history(create):
    """A tag, a branch, long-lived changelogs, deletion vectors and statistics."""
    shape = DECOUPLED["lookup"].with_options({**VECTORS, "bucket": "1"})
    table = write_history(create(shape), shape)
    table.branch("dev", "early")
    table.expire_as_writer(keep=3)
    return table


def clean_run(table, procedure):
    """The result, state and rows that the call gives on disk. The table is put back."""
    backup = disk.Backup(table)
    outcome = call(table, procedure, **CALLS[procedure])
    clean = outcome.rows, State.of(table), table.ids()
    backup.restore()
    return clean


def test_java_writes_to_s3_and_reads_what_we_leave(minio):
    table = {"warehouse": minio.uri("direct"), "catalog_options": minio.paimon_options(), "table": "default.T"}

    def ours(text):
        return lakeside.call(minio.uri("direct"), f"CALL sys.{text}", env=minio.aws_environment())

    with JavaPaimon(jars=PAIMON_S3.class_path()) as java:
        java.ask("create", **table, columns=COLUMNS, partition_keys=["dt", "note"], options={"file.format": "avro"})
        for n, day in enumerate([OLD, OLD, FUTURE]):
            java.ask("write", **table, rows=[(n, day, "a/b=ü 100%")], kind="INSERT", overwrite={})
        dropped = ours("expire_partitions('default.T', '1 d')")
        assert dropped.rows == [[f"dt={OLD}, note=a/b=ü 100%"]]
        assert dropped.json["warnings"], "a commit on S3 can race with a Java writer"
        assert ours("expire_snapshots('default.T', 1)").rows == [["3"]]
        assert len([key for key in minio.keys("direct") if "/data-" in key]) == 1
        java.ask("write", **table, rows=[(3, OLD, "late")], kind="INSERT")
        assert [row[0] for row in java.ask("read", **table)] == ["2", "3"]


@pytest.mark.parametrize("procedure", matrix(CALLS, "expire_snapshots", "expire_partitions"))
def test_throttling_errors_and_resets_do_not_change_the_result(history, on_s3, procedure):
    before, (rows, clean, ids) = State.of(history), clean_run(history, procedure)
    mirror = on_s3(history)
    mirror.proxy.interfere = turbulence = Turbulence(procedure, of_writes=0.4, of_reads=0.05)
    assert mirror.call(procedure, **CALLS[procedure]).rows == rows
    assert turbulence.injected
    after = State.of(history)
    after.assert_whole()
    assert (history.ids(), after.files & before.files) == (ids, clean.files & before.files)


@pytest.mark.parametrize("procedure", matrix(CALLS, "expire_snapshots", "expire_partitions"))
def test_a_dry_run_sends_no_write(history, on_s3, procedure):
    mirror, requests = on_s3(history), []
    mirror.proxy.interfere = requests.append
    assert mirror.call(procedure, "--dry-run", **CALLS[procedure]).rows == clean_run(history, procedure)[0]
    assert requests
    assert [request for request in requests if request.writes] == []


@pytest.mark.full
@pytest.mark.parametrize("procedure", ["expire_snapshots", "rollback_to", "purge_files"])
def test_after_kill_9_at_any_write_every_root_is_whole_and_a_rerun_finishes(history, on_s3, procedure):
    before, (_, clean, ids) = State.of(history), clean_run(history, procedure)
    mirror, backup = on_s3(history), disk.Backup(history)
    for survived_writes in range(200):
        writes, running = [], []

        def kill(request, writes=writes, running=running, survived_writes=survived_writes):
            writes.extend([request] if request.writes else [])
            if len(writes) > survived_writes:
                running[0].kill()
                return Fault()
            return None

        mirror.proxy.interfere = kill
        running.append(mirror.start(procedure, **CALLS[procedure]))
        if running[0].wait() == 0:
            break
        print(f"killed at {writes[survived_writes].method} {writes[survived_writes].target}")
        mirror.proxy.interfere = lambda _: None
        # A write that was under way when the process died may still land.
        time.sleep(0.05)
        mirror.pull()
        State.of(history).assert_whole()
        assert history.ends()["latest"] in history.snapshot_ids()

        said(mirror.call(procedure, **CALLS[procedure]))
        after = State.of(history)
        after.assert_whole()
        assert (history.ids(), after.files & before.files) == (ids, clean.files & before.files)
        backup.restore()
        mirror.push()
    assert 1 < survived_writes < 199


@pytest.mark.parametrize("fault", matrix(TRANSIENT, Fault(after_effect=True)), ids=str)
def test_every_write_may_fail_once(history, on_s3, fault):
    rows, _, ids = clean_run(history, "rollback_to_as_latest")
    mirror, turns = on_s3(history), defaultdict(lambda: cycle([fault, None]))
    mirror.proxy.interfere = lambda request: next(turns[request]) if request.writes else None
    assert mirror.call("rollback_to_as_latest", tag="early").rows == rows
    said(mirror.call("expire_snapshots", **KEEP_ONE))
    after = State.of(history)
    after.assert_whole()
    assert (history.ids(), len(history.snapshot_ids()), after.garbage) == (ids, 1, set())


def test_a_delete_that_the_store_refuses_is_reported_and_finished_later(table, on_s3):
    mirror = on_s3(overwrites(table, 4))
    mirror.proxy.interfere = lambda request: Fault(403) if b"bucket-0" in request.body and request.writes else None
    refusal = mirror.call("expire_snapshots", **KEEP_ONE)
    assert "bucket-0" in refusal.error
    State.of(table).assert_whole()
    mirror.proxy.interfere = lambda _: None
    said(mirror.call("expire_snapshots", **KEEP_ONE))
    assert (State.of(table).garbage, disk.records(table)) == (set(), [])


def test_a_read_that_the_store_refuses_is_not_taken_for_an_empty_tag(table, on_s3):
    overwrites(table, 4).tag("kept", 2)
    before, mirror, name = State.of(table), on_s3(table), table.snapshot(2)["baseManifestList"]
    mirror.proxy.interfere = lambda request: Fault(403) if name in request.target else None
    assert name in mirror.call("expire_snapshots", **KEEP_ONE).error
    assert State.of(table).files == before.files


def test_orphan_removal_goes_by_the_stores_modification_times(table, on_s3):
    (overwrites(table, 2).path / "manifest/orphan").write_text("12345")
    mirror = on_s3(table)
    assert mirror.call("remove_orphan_files").rows == [["0"], ["0"]]
    now = local_time(int(time.time() * 1000) - 1)
    assert mirror.call("remove_orphan_files", older_than=now).rows == [["1"], ["5"]]


def at_first(mirror, matches, act, fault=None):
    """Runs `act` just before the first matching request reaches the store. Returns a list that is filled then."""
    happened = []

    def interfere(request):
        if happened or not matches(request):
            return None
        happened.append(request)
        act()
        return fault

    mirror.proxy.interfere = interfere
    return happened


def deletes_snapshots(request):
    return request.method in ("POST", "DELETE") and "snapshot/snapshot-" in request.target + request.body.decode()


def publishes_snapshot(request):
    return request.method == "PUT" and "/snapshot/snapshot-" in request.target


@pytest.mark.parametrize("moment", [lambda request: request.writes, deletes_snapshots], ids=["planned", "unpublishing"])
@pytest.mark.parametrize("outsider", ["tag", "branch"])
def test_what_an_outsider_pins_during_expiry_keeps_its_files(table, on_s3, moment, outsider):
    mirror = on_s3(overwrites(table, 4))

    def pin():
        known = set(disk.sizes(table))
        table.tag("late", 2)
        if outsider == "branch":
            table.branch("late", "late")
            table.call("delete_tag", tag="late")
        mirror.publish(*(set(disk.sizes(table)) - known))

    happened = at_first(mirror, moment, pin)
    assert mirror.call("expire_snapshots", **KEEP_ONE).rows == [["3"]]
    assert happened
    after = State.of(table)
    after.assert_whole()
    assert (len(after.reach) > 1, after.garbage) == (True, set())


def test_a_consumer_that_appears_after_planning_holds_its_snapshots(table, on_s3):
    mirror = on_s3(overwrites(table, 5))

    def subscribe():
        table.consumer("late", 3)
        mirror.publish("consumer/consumer-late")

    at_first(mirror, lambda request: request.writes, subscribe)
    mirror.call("expire_snapshots", **KEEP_ONE)
    assert {3, 4, 5} <= set(table.snapshot_ids())
    State.of(table).assert_whole()


@pytest.fixture
def two_days(create):
    table = create(Shape())
    table.insert((1, OLDER, "x"), (2, FUTURE, "x"))
    return table


def java_commits(mirror, *rows):
    known = set(disk.sizes(mirror.table))
    mirror.table.insert(*rows)
    mirror.publish(*(set(disk.sizes(mirror.table)) - known), "snapshot/LATEST")


def test_a_lost_commit_race_is_retried_on_top_of_the_winner(two_days, on_s3):
    mirror = on_s3(two_days)
    at_first(mirror, publishes_snapshot, lambda: java_commits(mirror, (3, FUTURE, "fresh")))
    assert mirror.call("expire_partitions", expiration_time="1 d").rows == [[f"dt={OLDER}"]]
    assert (two_days.snapshot_ids(), two_days.ids(), State.of(two_days).garbage) == ([1, 2, 3], [2, 3], set())


def test_a_lost_commit_race_honours_the_expected_snapshot(two_days, on_s3):
    mirror = on_s3(two_days)
    at_first(mirror, publishes_snapshot, lambda: java_commits(mirror, (3, OLDER, "unapproved")))
    assert mirror.call("expire_partitions", expiration_time="1 d", expected_snapshot_id=1).error
    assert (two_days.ids(), State.of(two_days).garbage) == ([1, 2, 3], set())


@pytest.mark.parametrize("fault", [Fault(504, after_effect=True), Fault(after_effect=True)], ids=["504", "reset"])
def test_a_commit_whose_answer_is_lost_is_found_and_not_repeated(two_days, on_s3, fault):
    mirror = on_s3(two_days)
    happened = at_first(mirror, publishes_snapshot, lambda: None, fault)
    assert mirror.call("expire_partitions", expiration_time="1 d").rows == [[f"dt={OLDER}"]]
    assert happened
    assert (two_days.snapshot_ids(), two_days.ids()) == ([1, 2], [2])
    State.of(two_days).assert_whole()


def test_a_rollback_that_a_writer_overtakes_fails_and_leaves_the_writers_snapshot_whole(table, on_s3):
    mirror = on_s3(overwrites(table, 3))
    at_first(mirror, deletes_snapshots, lambda: java_commits(mirror, (9, OLD, "racing")))
    assert "4" in mirror.call("rollback_to", snapshot_id=1).error
    State.of(table).assert_whole()
    assert table.ids() == [3, 9]
