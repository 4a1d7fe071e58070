"""A seeded mix of Java's writes and Lakeside's procedures, with Java judging after each of the latter."""

import random
import time
from collections.abc import Callable
from pathlib import Path

from paimon import disk
from paimon.java_paimon import JavaPaimon, Table
from paimon.shapes import DECOUPLED, FUTURE, OLD, OLDER, SHAPES
from paimon.state import State
from paimon.trial import Trial, checked, local_time

KINDS = {**SHAPES, **{f"decoupled_{name}": shape for name, shape in DECOUPLED.items()}}
del KINDS["postponed_buckets"]
DAYS = [OLDER, OLD, FUTURE]

Step = Callable[[Table], None]


class RandomHistory:
    def __init__(self, java: JavaPaimon, warehouse: Path, seed: int) -> None:
        self._random = random.Random(seed)
        # Neighbouring seeds land far apart, and any run of as many seeds as kinds covers them all.
        kind = list(KINDS)[seed * 7 % len(KINDS)]
        self._shape = KINDS[kind].with_options({"file.format": "avro"})
        self._main = self._shape.create(java, warehouse)
        self._branches = ["main"]
        self._clock = 0
        print(f"seed {seed}: {kind}")

    def run(self, steps: int) -> None:
        weights: dict[Step, int] = {
            self._insert: 8,
            self._overwrite: 5,
            self._delete: 2,
            self._compact: 3,
            self._analyze: 1,
            self._tag: 4,
            self._drop_tag: 3,
            self._branch: 2,
            self._drop_branch: 1,
            self._fast_forward: 1,
            self._java_restore: 2,
            self._lose_hint: 1,
            self._expire_snapshots: 5,
            self._expire_changelogs: 1,
            self._expire_partitions: 1,
            self._restore: 2,
            self._rollback: 1,
            self._remove_orphans: 1,
        }
        self._insert(self._main)
        for step in self._random.choices(list(weights), list(weights.values()), k=steps):
            self._clock += 1
            table = self._main.on_branch(self._random.choice(["main", *self._branches]))
            print(f"{self._clock}: {step.__name__} on {table.name}, which has {table.snapshot_ids()} {table.tags()}")
            step(table)
        self._finish()

    def _finish(self) -> None:
        for name in self._branches:
            self._ours(self._main.on_branch(name), "expire_snapshots", retain_max=1, max_deletes=1000)
        disk.age(disk.site(self._main))
        purged = self._ours(self._main, "purge_files").after
        assert (len(purged.reach), purged.garbage) == (1, set())
        self._insert(self._main)
        State.of(self._main).assert_whole()

    def _ours(self, table: Table, procedure: str, **arguments: object) -> Trial:
        print(f"   {procedure} {arguments}")
        return checked(table, procedure, may_leak=False, **arguments)

    def _rows(self) -> list[tuple[object, ...]]:
        days = self._random.sample(DAYS, self._random.randint(1, 2))
        return [(self._random.randrange(30), day, f"step {self._clock}") for day in days for _ in range(6)]

    def _visible_snapshot(self, table: Table) -> int:
        earliest = table.ends()["earliest"] or 0
        return self._random.choice([snapshot for snapshot in table.snapshot_ids() if snapshot >= earliest])

    def _target(self, table: Table) -> tuple[dict[str, object], list[int]]:
        """The arguments that name a tag or a snapshot, and its rows."""
        if table.tags() and self._random.random() < 0.5:
            tag = self._pick_tag(table)
            return {"tag": tag}, table.ids(options={"scan.tag-name": tag})
        snapshot = self._visible_snapshot(table)
        return {"snapshot_id": snapshot}, table.ids(options={"scan.snapshot-id": str(snapshot)})

    def _pick_tag(self, table: Table) -> str:
        return self._random.choice(table.tags())

    def _insert(self, table: Table) -> None:
        table.insert(*self._rows(), watermark=self._clock)

    def _overwrite(self, table: Table) -> None:
        table.overwrite(*self._rows(), watermark=self._clock)

    def _delete(self, table: Table) -> None:
        if self._shape.keyed:
            table.delete(*self._rows())

    def _compact(self, table: Table) -> None:
        table.compact()

    def _analyze(self, table: Table) -> None:
        table.analyze()

    def _tag(self, table: Table) -> None:
        table.tag(f"t{self._clock}", self._visible_snapshot(table))

    def _drop_tag(self, table: Table) -> None:
        # Java's delete_tag would delete files that restores and branches need.
        if table.tags():
            (table.branch_path / "tag" / f"tag-{self._pick_tag(table)}").unlink()

    def _branch(self, table: Table) -> None:
        if table.tags():
            self._branches.append(f"b{self._clock}")
            table.branch(self._branches[-1], self._pick_tag(table))

    def _drop_branch(self, _: Table) -> None:
        if self._branches[1:]:
            self._main.call("delete_branch", branch=self._branches.pop(1))

    def _fast_forward(self, _: Table) -> None:
        if self._branches[1:]:
            self._main.call("fast_forward", branch=self._random.choice(self._branches[1:]))

    def _lose_hint(self, table: Table) -> None:
        (table.branch_path / "snapshot" / self._random.choice(["EARLIEST", "LATEST"])).unlink(missing_ok=True)

    def _java_restore(self, table: Table) -> None:
        # On a table with levels, Java's restore makes a later compaction hide rows.
        if not self._shape.keyed:
            table.call("rollback_to_as_latest", **self._target(table)[0])

    def _expire_snapshots(self, table: Table) -> None:
        keep = self._random.randint(1, 4)
        self._ours(table, "expire_snapshots", retain_max=keep, max_deletes=self._random.choice([1, 3, 1000]))

    def _expire_changelogs(self, table: Table) -> None:
        if self._random.random() < 0.3:
            self._ours(table, "expire_changelogs", delete_all=True)
        else:
            self._ours(table, "expire_changelogs", retain_max=self._random.randint(1, 8))

    def _expire_partitions(self, table: Table) -> None:
        if self._shape.partitioned:
            future = table.ids({"dt": FUTURE})
            self._ours(table, "expire_partitions", expiration_time="1 d")
            assert [table.ids(), *(table.ids({"dt": day}) for day in DAYS)] == [future, [], [], future]

    def _restore(self, table: Table) -> None:
        target, rows = self._target(table)
        self._ours(table, "rollback_to_as_latest", **target)
        assert table.ids() == rows

    def _rollback(self, table: Table) -> None:
        target, rows = self._target(table)
        rows_before = table.ids()
        trial = self._ours(table, "rollback_to", **target)
        assert table.ids() == rows
        if trial.gone and self._random.random() < 0.3:
            self._ours(table, "undo_rollback")
            assert table.ids() == rows_before

    def _remove_orphans(self, _: Table) -> None:
        self._ours(self._main, "remove_orphan_files", older_than=local_time(int(time.time() * 1000) - 1))
