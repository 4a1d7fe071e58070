"""Work on made-up Iceberg tables: beside a writer, within a small memory budget, and on very many files."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from benches.iceberg_tables import Spark
from benches.measure import Bench, Figure, Peer, Result, check_same, files_in, time_command, time_served, warm_up
from benches.synthetic import Synthetic, numbers, rows
from harness.cache import run_checked

BUDGET_MB, PEAK_MB = 512, 640
NEW_IDS = 1 << 40
# Writes a table at a scale.
Fill = Callable[[Synthetic, float], None]


class Linked(Synthetic):
    """No call changes a file in place, so a copy of links is enough."""

    def __init__(self, bench: Bench, fill: Fill) -> None:
        self._saved = bench.scratch / "saved"
        for folder in (self._saved, bench.scratch / "synthetic"):
            shutil.rmtree(folder, ignore_errors=True)
        super().__init__(bench.scratch / "synthetic")
        fill(self, bench.scale)
        self._link(self.folder, self._saved)

    @staticmethod
    def _link(source: Path, target: Path) -> None:
        shutil.rmtree(target, ignore_errors=True)
        run_checked("cp", "--archive", "--link", source, target)

    def reset(self) -> None:
        self._link(self._saved, self.folder)

    def prepare(self, statement: str) -> None:
        """Later resets lead to the table as this statement, if there is one, leaves it."""
        if statement:
            self.reset()
            self.call(statement)
            self._link(self.folder, self._saved)

    def call(self, statement: str, *flags: str) -> Figure:
        return time_command("call", "--warehouse", self.warehouse, *flags, statement)


def _delete(condition: str, more: str = "") -> str:
    return f"CALL sys.delete_from_dataset('bench.t', '{condition}'{more})"


def _twelve_files(table: Synthetic, scale: float) -> None:
    count = round(500_000 * scale)
    table.append([table.write(rows(number * count, count)) for number in range(12)])


def _partitions(partitions: int, commits: int, files: int, table: Synthetic, scale: float) -> None:
    models = [table.write(rows(10 * number, 10, number), number) for number in range(partitions)]
    for _ in range(max(round(commits * scale), 2)):
        table.append([table.link(model) for model in models for _ in range(files)])
    for model in models:
        Path(model["file_path"]).unlink()


@dataclass(frozen=True)
class Race:
    description: str
    fill: Fill
    condition: str
    step: Callable[[Synthetic, int], None]
    more: str = ""


def _append(partition: int, table: Synthetic, number: int) -> None:
    table.append([table.write(rows(NEW_IDS + 1000 * number, 1000, partition), partition)])


def _upsert(table: Synthetic, _: int) -> None:
    table.append([table.write(rows(0, 100)), table.write(pa.table({"id": numbers(0, 100)}))])


@contextmanager
def _writing(step: Callable[[int], None]) -> Iterator[None]:
    """The first commit comes early, so that even a short call loses a race."""
    stop = threading.Event()

    def write() -> None:
        number = 0
        while not stop.wait(1 if number else 0.05):
            step(number)
            number += 1

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def beside_a_writer(race: Race, bench: Bench) -> Result:
    table, statement = Linked(bench, race.fill), _delete(race.condition, race.more)
    quiet = bench.repeat(table.reset, partial(table.call, statement))

    def run() -> Figure:
        with _writing(partial(race.step, table)):
            return table.call(statement)

    busy = bench.repeat(table.reset, run)
    [ours] = (snapshot for snapshot in table.load()[1]["snapshots"] if snapshot["summary"]["operation"] != "append")
    with Spark(table.warehouse) as spark:
        query = "SELECT count(*), sum(id) FROM bench.t VERSION AS OF"
        expected = spark.sql(f"{query} {ours['parent-snapshot-id']} WHERE NOT ({race.condition})")
        check_same("rows that should and do remain", spark.sql(f"{query} {ours['snapshot-id']}"), expected)
    target = quiet.seconds / (1.5 * quiet.seconds + 1)
    return Result(race.description, busy, [Peer("Lakeside on a quiet table", quiet, target)])


RACES = {
    "race-erase": Race(
        "Erase beside appends", _twelve_files, f"id % 50 = 7 AND id < {NEW_IDS}", partial(_append, 0), ", erase => true"
    ),
    "race-matching": Race("Delete beside appends that match", _twelve_files, "id % 50 = 7", partial(_append, 0)),
    "race-partitions": Race(
        "Drop 50,000 files beside appends", partial(_partitions, 10, 50, 100), "p < 10", partial(_append, 99)
    ),
    "race-upserts": Race("Delete one id beside upserts", _twelve_files, "id = 7", _upsert),
}


def _wide_rows(table: Synthetic, scale: float) -> None:
    count = max(round(2500 * scale), 10)
    texts = pa.array((os.urandom(8).hex() * (1 << 16) for _ in range(count)), pa.large_string())
    # The writer looks at the size of its page only after each batch.
    table.append([table.write(rows(0, count, text=texts), row_group_size=count, write_batch_size=8)])


def _keyed(partitions: int, keys: int, table: Synthetic, scale: float) -> None:
    """The keys hide the second half of each partition's rows."""
    keys, share = round(keys * scale), round(1_000_000 * scale)
    table.append([table.write(rows(0, 2 * share, number), number) for number in range(partitions)])
    starts = range(share, share + keys, share)
    table.append([table.write(pa.table({"id": numbers(at, share)}), p) for p in range(partitions) for at in starts])


def _ten_budgets(table: Synthetic, scale: float) -> None:
    """Each file has 128 MB of rows."""
    count = round(480_000 * scale)
    model = table.write(rows(0, count, text=pa.array(os.urandom(8).hex() * 16 for _ in range(count))))
    table.append([model, *(table.link(model) for _ in range(39))])


def within_budget(what: str, fill: Fill, statement: str, gone: str, bench: Bench) -> Result:
    table, config = Linked(bench, fill), bench.scratch / "budget.toml"
    config.write_text(f'[limits]\nmemory_mb = {BUDGET_MB}\n[catalogs.lake]\nwarehouse = "{table.warehouse}"\n')
    ours = time_command("call", "--config", config, statement)
    # The first snapshot has no deletes, which would not fit in Spark.
    first = table.load()[1]["snapshots"][0]["snapshot-id"]
    with Spark(table.warehouse) as spark:
        query = "SELECT count(*), sum(id) FROM bench.t"
        expected = spark.sql(f"{query} VERSION AS OF {first} WHERE NOT ({gone.format(round(1_000_000 * bench.scale))})")
        table.call("CALL sys.convert_equality_deletes('bench.t')")
        check_same("rows that should and do remain", spark.sql(query), expected)
    return Result(f"{what}, with a budget of {BUDGET_MB} MB", ours, max_mb=PEAK_MB)


REWRITE = "CALL sys.rewrite_data_files('bench.t', options => 'rewrite-all=true'{})"
BUDGETS: dict[str, tuple[str, Fill, str, str]] = {
    "budget-wide": ("Delete from 2,500 rows of 1 MB", _wide_rows, _delete("id % 2 = 1"), "id % 2 = 1"),
    "budget-partitions": ("One id under 12M keys", partial(_keyed, 12, 10**6), _delete("id = 7"), "id = 7 OR id >= {}"),
    "budget-keys": ("Apply 50M equality keys", partial(_keyed, 1, 5 * 10**7), REWRITE.format(""), "id >= {}"),
    "budget-sort": ("Sort 5 GB of rows", _ten_budgets, REWRITE.format(", sort_order => 'v'"), "false"),
}


@dataclass(frozen=True)
class Lookup:
    description: str
    by_spark: str
    by_us: tuple[str, ...]
    # Runs before it, untimed.
    after: str = ""


def _many_files(files_per_commit: int, bench: Bench) -> Linked:
    return Linked(bench, partial(_partitions, 1000, 100, files_per_commit))


def _by_lakeside(lookup: Lookup, table: Linked, bench: Bench) -> Figure:
    return bench.repeat(table.reset, partial(table.call, *lookup.by_us))


def on_many_files(lookup: Lookup, bench: Bench) -> Result:
    table = _many_files(1, bench)
    files = len(files_in(table.folder / "data"))
    table.prepare(lookup.after)

    def remaining() -> set[str]:
        return {name for name in files_in(table.folder) if name.endswith((".avro", ".parquet"))}

    with Spark(table.warehouse) as spark:
        run = partial(time_served, spark.process.pid, partial(spark.sql, lookup.by_spark))
        warm_up(table.reset, run)
        theirs, expected = bench.repeat(table.reset, run), remaining()
    ours = _by_lakeside(lookup, table, bench)
    check_same("remaining files", remaining(), expected)
    return Result(
        f"{lookup.description} among {files:,} files", ours, [Peer("Spark", theirs)], 150, max_cpu_seconds=1.5
    )


EXPIRE = "CALL system.expire_snapshots('bench.t', TIMESTAMP '2999-01-01 00:00:00', {})"
ORPHANS = "CALL system.remove_orphan_files('bench.t')"
MANY_FILES = {
    "many-expire": Lookup("Expire all but 10 appends", EXPIRE.format(10), (EXPIRE.format(10),)),
    "many-orphans": Lookup("Look for orphans", ORPHANS, (ORPHANS,)),
    "many-preview": Lookup(
        "Preview a delete in one partition",
        "SELECT count(*) FROM bench.t WHERE p = 7 AND id = 71",
        (_delete("p = 7 AND id = 71"), "--dry-run"),
    ),
    # The drop replaces every manifest, so each file is a candidate. It changes the table, so it comes last.
    "many-expire-drop": Lookup("Expire a dropped partition", EXPIRE.format(1), (EXPIRE.format(1),), _delete("p = 7")),
}


def growth(bench: Bench) -> list[Result]:
    def measure(table: Linked) -> Iterator[Figure]:
        for lookup in MANY_FILES.values():
            table.prepare(lookup.after)
            yield _by_lakeside(lookup, table, bench)

    tenths, wholes = (list(measure(_many_files(files, bench))) for files in (1, 10))
    return [
        Result(f"{lookup.description} among ten times the files", whole, [Peer("Lakeside on a tenth", tenth, 1 / 11)])
        for lookup, tenth, whole in zip(MANY_FILES.values(), tenths, wholes, strict=True)
    ]


WORKLOADS: dict[str, Callable[[Bench], Result | list[Result]]] = {
    **{name: partial(beside_a_writer, race) for name, race in RACES.items()},
    **{name: partial(within_budget, *case) for name, case in BUDGETS.items()},
    **{name: partial(on_many_files, lookup) for name, lookup in MANY_FILES.items()},
    "many-growth": growth,
}
