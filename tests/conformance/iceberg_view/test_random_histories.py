"""Seeded histories of all our procedures and Java's commits. Java Iceberg reads everything after every step."""

import random
from itertools import count

import pytest

from iceberg_view.checks import A_YEAR, FUTURE, OLD, assert_true
from iceberg_view.java_iceberg import View
from iceberg_view.kinds import KINDS
from paimon import disk
from paimon.trial import call

STEPS = 40
DAYS = [OLD, "2024-01-02", FUTURE]
# Java trims the Iceberg history by these, and merges its manifests early.
BUSY = {
    "snapshot.num-retained.min": "6",
    "snapshot.num-retained.max": "6",
    "metadata.iceberg.compaction.min.file-num": "4",
    "metadata.iceberg.compaction.max.file-num": "4",
}


class History:
    def __init__(self, table, kind, seed):
        self.table, self.kind, self.random, self.clock = table, kind, random.Random(seed), count(1)
        self.can_undo = False

    def rows(self):
        note, day = f"write {next(self.clock)}", self.random.choice(DAYS)
        return [(key, day, note) for key in self.random.sample(range(30), self.random.choice([1, 2, 25]))]

    def java_commits(self):
        write = self.random.choice(["insert"] * 3 + ["overwrite", "compact"] + ["delete"] * self.kind.keyed)
        if write == "compact":
            self.table.compact()
        elif write == "delete":
            self.table.delete(*self.rows())
        else:
            getattr(self.table, write)(*self.rows(), watermark=next(self.clock))
        self.can_undo = False
        return write

    def possible_calls(self):
        pick, new = self.random.choice, f"t{next(self.clock)}"
        snapshot = self.table.snapshot(pick(self.table.snapshot_ids()[-4:]))
        keep = self.random.randint(1, 4)
        calls = [
            ("create_tag", {"tag": new, "snapshot_id": snapshot["id"]}),
            ("create_tag", {"tag": new}),
            ("create_tag_from_timestamp", {"tag": new, "timestamp": snapshot["timeMillis"], "time_retained": "0 s"}),
            ("expire_tags", {}),
            ("expire_snapshots", {"retain_max": keep, "retain_min": keep}),
            ("expire_changelogs", {}),
            ("expire_partitions", {**A_YEAR, "max_expires": 1}),
            ("rollback_to", {"snapshot_id": snapshot["id"]}),
            ("rollback_to_timestamp", {"timestamp": snapshot["timeMillis"]}),
            ("rollback_to_as_latest", {"snapshot_id": snapshot["id"]}),
            ("remove_orphan_files", {}),
        ]
        if (watermark := snapshot.get("watermark")) is not None:
            calls += [("rollback_to_watermark", {"watermark": watermark})]
            calls += [("create_tag_from_watermark", {"tag": new, "watermark": watermark})]
        if tags := self.table.tags():
            calls += [(name, {"tag": pick(tags)}) for name in ("delete_tag", "rollback_to", "rollback_to_as_latest")]
            calls += [("replace_tag", {"tag": pick(tags), "snapshot_id": snapshot["id"]})]
            calls += [("rename_tag", {"tagName": pick(tags), "targetTagName": new})]
        return calls + [("undo_rollback", {})] * 8 * self.can_undo + [("purge_files", {})] * (keep == 1)

    def we_call(self):
        procedure, arguments = self.random.choice(self.possible_calls())
        if procedure == "remove_orphan_files":
            disk.age(self.table.warehouse)
        latest = self.table.snapshot_ids()[-1]
        reply = call(self.table, procedure, **arguments).json
        self.can_undo = self.table.snapshot_ids()[-1] < latest
        return f"{procedure} {arguments} {reply['details']}"


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", KINDS)
def test_the_view_is_true_after_every_step(java, iceberg, warehouse, name, seed):
    kind = KINDS[name]
    table = kind.create(java, warehouse, BUSY if seed % 2 else {})
    # Java publishes all of a table's first commit, whatever its level. An empty one leaves a single rule.
    table.call("purge_files")
    view, history = View(iceberg, table), History(table, kind, f"{name} {seed}")
    uuid = view.seen().uuid
    for _ in range(STEPS):
        step = history.java_commits() if history.random.random() < 0.45 else history.we_call()
        print(step)
        if "iceberg_published_whole" in step and not kind.publishes_every_row:
            assert_each_partition_is_whole_or_its_top_level(view, kind)
            table.compact()
        assert assert_true(view, kind).uuid == uuid


def assert_each_partition_is_whole_or_its_top_level(view, kind):
    """When a snapshot is published from nothing, a bucket that needs no merging is published whatever its level."""
    sources = view.seen().rows, view.table.read(), kind.published(view.table)
    for day in DAYS:
        seen, *allowed = ([row for row in rows if row[1] == day] for rows in sources)
        assert seen in allowed
