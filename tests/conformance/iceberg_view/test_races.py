"""The view beside a running Java writer, and on an object store."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest

from harness import lakeside
from iceberg_view.checks import OLD, assert_true
from iceberg_view.java_iceberg import View
from iceberg_view.kinds import APPEND
from paimon.shapes import overwrites
from paimon.trial import call

pytestmark = pytest.mark.own_store("several processes share one folder or bucket while they run")


def test_tags_and_expiry_neither_fail_a_writer_nor_lose_to_it(java, iceberg, warehouse):
    # The writer trims the Iceberg history too, and reads the manifest lists that it drops.
    options = {"snapshot.num-retained.min": "5", "snapshot.num-retained.max": "5"}
    table = overwrites(APPEND.create(java, warehouse, options), 3)
    view, stop = View(iceberg, table), Event()
    uuid = view.seen().uuid

    def write():
        for n in count(4):
            if stop.wait(0.05):
                return
            table.overwrite((n, OLD, "x"))

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            for n in range(8):
                assert call(table, "create_tag", tag=f"t{n}").rows
                assert call(table, "expire_snapshots", retain_max=3, retain_min=3).rows
                assert call(table, "delete_tag", tag=f"t{n - 1}").rows
        finally:
            stop.set()
        writer.result()

    assert assert_true(view).uuid == uuid
    assert table.snapshot_ids()[0] > 3


def test_on_s3_one_of_equal_tags_wins_and_the_view_is_edited_in_place(view, minio):
    table = overwrites(view.table, 3)
    minio.upload(table.warehouse, "view")

    def on_s3(statement):
        return lakeside.call(minio.uri("view"), f"CALL sys.{statement}", env=minio.aws_environment())

    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(on_s3, ["create_tag('default.T', 't', 1)"] * 4))
    assert sorted(outcome.status for outcome in outcomes) == [0, 1, 1, 1]
    assert on_s3("expire_snapshots('default.T', 1)").rows == [["2"]]

    shutil.rmtree(table.warehouse)
    minio.download("view", table.warehouse)
    seen = assert_true(view)
    assert (list(seen.snapshots), seen.refs) == ([1, 3], {"t": 1})
