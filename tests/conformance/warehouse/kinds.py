"""The kinds of table in a warehouse. Each is written by Java, and says what its retention must do to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from paimon import disk
from paimon.java_paimon import Table
from paimon.shapes import FUTURE, OLD, OLDER, Shape, keyed, overwrites
from warehouse.site import IcebergTable, Site

KEEP_TWO = {"snapshot.num-retained.min": "2", "snapshot.num-retained.max": "2"}
AGED = {"history.expire.max-snapshot-age-ms": "1"}
EXPIRE = "expire_snapshots('{name}')"


@dataclass(frozen=True)
class Written:
    table: Table | IcebergTable
    # The counts of its result row that are not zero.
    removed: Mapping[str, int] = field(default_factory=dict)
    # The single calls that an operator would have scripted.
    calls: Sequence[str] = ()
    # A part of its `held_by`, or of its `error`.
    held_by: str = ""
    error: str = ""


def by_count(site: Site, name: str) -> Written:
    """More is due than one call takes."""
    table = overwrites(site.paimon(name, {**KEEP_TWO, "snapshot.expire.limit": "2"}), 5)
    return Written(table, {"snapshots": 3}, [EXPIRE] * 2, "retain_min keeps the newest 2")


def by_age(site: Site, name: str) -> Written:
    table = overwrites(site.paimon(name, {"snapshot.num-retained.min": "1", "snapshot.time-retained": "1 ms"}), 3)
    return Written(table, {"snapshots": 2}, [EXPIRE])


def young(site: Site, name: str) -> Written:
    table = overwrites(site.paimon(name, {"snapshot.num-retained.min": "1"}), 3)
    return Written(table, calls=[EXPIRE], held_by="not old enough")


def empty(site: Site, name: str) -> Written:
    return Written(site.paimon(name), calls=[EXPIRE])


def switched_off(site: Site, name: str) -> Written:
    table = overwrites(site.paimon(name, {**KEEP_TWO, "snapshot.expire.limit": "0"}), 3)
    return Written(table, calls=[EXPIRE], held_by="`snapshot.expire.limit` is 0")


def pinned(site: Site, name: str) -> Written:
    """Without consumer.expiration-time, a reader that died long ago still counts."""
    table = overwrites(site.paimon(name, KEEP_TWO), 4)
    table.consumer("dead", 2)
    disk.age(table.path / "consumer", days=400)
    return Written(table, {"snapshots": 1}, [EXPIRE], "consumer dead has yet to read it")


def released(site: Site, name: str) -> Written:
    table = overwrites(site.paimon(name, {**KEEP_TWO, "consumer.expiration-time": "1 d"}), 5)
    table.consumer("dead", 1)
    disk.age(table.path / "consumer")
    table.consumer("alive", 3)
    calls = ["reset_consumer('{name}', 'dead')", EXPIRE]
    return Written(table, {"consumers": 1, "snapshots": 2}, calls, "consumer alive")


def tagged(site: Site, name: str) -> Written:
    table = overwrites(site.paimon(name, KEEP_TWO), 5)
    table.tag("forever", 1)
    disk.age(table.path / "tag", days=400)
    table.call("create_tag", tag="lapsed", snapshot_id=2, time_retained="1 ms")
    table.call("create_tag", tag="fresh", snapshot_id=3, time_retained="1 d")
    return Written(table, {"tags": 1, "snapshots": 3}, ["expire_tags('{name}')", EXPIRE], "tag forever")


def automatic_tags(site: Site, name: str) -> Written:
    table = overwrites(site.paimon(name), 4)
    for snapshot, tag in enumerate(["2023-12-31 keep", "2024-01-01", "2024-01-02", "2024-01-03"], start=1):
        table.tag(tag, snapshot)
    table.tag("manual", 1)
    table.alter({"tag.automatic-creation": "watermark", "tag.num-retained-max": "2"})
    return Written(table, {"tags": 1}, ["delete_tag('{name}', '2024-01-01')"], "4 tags stay")


def partitioned(site: Site, name: str) -> Written:
    table = site.paimon(name, {"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}, Shape())
    table.insert((1, OLDER, "x"), (2, OLD, "x"), (3, FUTURE, "x"))
    table.alter({"partition.expiration-time": "7 d"})
    return Written(table, {"partitions": 2, "snapshots": 1}, ["expire_partitions('{name}')", EXPIRE])


def decoupled(site: Site, name: str) -> Written:
    longer = {"changelog-producer": "input", "changelog.num-retained.min": "4", "changelog.num-retained.max": "4"}
    table = site.paimon(name, {**KEEP_TWO, **longer, "write-only": "true"}, keyed())
    for row in range(6):
        table.insert((row, OLD, "x"))
    calls = [EXPIRE, "expire_changelogs('{name}', 4, 4)"]
    return Written(table, {"snapshots": 4, "changelogs": 2}, calls, "changelog 3 stays")


def branched(site: Site, name: str) -> Written:
    """The branch keeps more than the main line does."""
    table = overwrites(site.paimon(name, KEEP_TWO), 3)
    table.tag("fork", 1)
    branch = overwrites(table.branch("dev", "fork"), 3)
    branch.alter({"snapshot.num-retained.min": "3", "snapshot.num-retained.max": "3"})
    return Written(table, {"snapshots": 2}, [EXPIRE, "expire_snapshots('{name}$branch_dev')"], "branch dev: snapshot 2")


def lost_list(site: Site, name: str) -> Written:
    table = overwrites(site.paimon(name, KEEP_TWO), 3)
    (table.path / "manifest" / table.snapshot()["deltaManifestList"]).write_bytes(b"")
    return Written(table, error="manifest-list-")


def garbled_schema(site: Site, name: str) -> Written:
    table = site.paimon(name)
    (table.path / "schema" / "schema-0").write_text("{")
    return Written(table, error="schema-0")


def iceberg_aged(site: Site, name: str) -> Written:
    table = site.iceberg(name, AGED)
    table.overwrite(1)
    table.ask("tag", name="audit")
    table.overwrite(2)
    table.ask("branch", name="dev")
    table.overwrite(3, branch="dev")
    table.overwrite(4, 5)
    return Written(table, {"snapshots": 2}, [EXPIRE], "tag audit")


def iceberg_undeclared(site: Site, name: str) -> Written:
    table = site.iceberg(name)
    table.overwrite(1, 2)
    return Written(table, held_by="sets no `history.expire.max-snapshot-age-ms`")


def iceberg_lapsed_tag(site: Site, name: str) -> Written:
    table = site.iceberg(name)
    table.overwrite(1)
    table.ask("tag", name="brief")
    table.ask("limit_ref", name="brief")
    table.overwrite(2)
    return Written(table, {"tags": 1}, [EXPIRE])


def iceberg_without_gc(site: Site, name: str) -> Written:
    table = site.iceberg(name, {**AGED, "gc.enabled": "false"})
    table.overwrite(1, 2)
    return Written(table, held_by="`gc.enabled` is false")


def iceberg_garbled(site: Site, name: str) -> Written:
    table = site.iceberg(name, AGED)
    (table.path / "metadata" / "v1.metadata.json").write_text("{")
    return Written(table, error="v1.metadata.json")


PAIMON: list[Callable[[Site, str], Written]] = [
    *(by_count, by_age, young, empty, switched_off, pinned, released, tagged, automatic_tags, partitioned),
    *(decoupled, branched, lost_list, garbled_schema),
]
KINDS = [*PAIMON, iceberg_aged, iceberg_undeclared, iceberg_lapsed_tag, iceberg_without_gc, iceberg_garbled]
