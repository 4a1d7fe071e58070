"""Has Java Paimon write tests/fixtures again: `PYTHONPATH=tests/conformance python -m paimon.make_fixtures`."""

import json
import shutil
import tempfile
from pathlib import Path

from harness.cache import REPOSITORY
from paimon.java_paimon import COLUMNAR, JavaPaimon, Table

FIXTURES = REPOSITORY / "tests" / "fixtures"
WAREHOUSE = FIXTURES / "warehouse"
DAY_MS = 86_400_000
NEW_YEAR_2024_MS = 1_704_067_200_000


def orders(java: JavaPaimon) -> Table:
    columns = {"order_id": "INT", "dt": "STRING", "item": "STRING"}
    table = java.create(WAREHOUSE, name="default.orders", columns=columns, partition_keys=["dt"])
    days = [1, 1, 2, 2, None, 3, 3, 4, 4, 2, 5, 5]
    for snapshot, day in enumerate(days, start=1):
        if day is None:
            table.compact()
            continue
        write = table.overwrite if snapshot in (7, 10) else table.insert
        rows = [(10 * snapshot + n, f"2024-01-0{day}", item) for n, item in enumerate(["oar", "rope"])]
        write(*rows, watermark=NEW_YEAR_2024_MS + snapshot * DAY_MS // 2)
    table.tag("audit", 3)
    return table


def accounts(java: JavaPaimon) -> Table:
    options = {
        "bucket": "1",
        "deletion-vectors.enabled": "true",
        "changelog-producer": "lookup",
        "changelog.num-retained.min": "100",
        "changelog.num-retained.max": "1000",
    }
    columns = {"id": "INT", "balance": "BIGINT"}
    table = java.create(WAREHOUSE, options, name="default.accounts", columns=columns, primary_key=["id"])
    table.insert(*[(account, 100) for account in range(1, 201)])
    table.insert((1, 150))
    table.delete((2, 100))
    table.analyze()
    table.insert((3, 70))
    table.compact()
    table.analyze()
    table.insert((4, 20))
    table.expire_as_writer(keep=9)
    return table


def branched(java: JavaPaimon) -> Table:
    table = java.create(WAREHOUSE, name="default.branched", columns={"id": "INT", "note": "STRING"})
    table.insert((1, "restored later"))
    table.insert((2, "shared with the branch"))
    table.tag("fork")
    dev = table.branch("dev", "fork")
    dev.insert((20, "on the branch"))
    dev.insert((21, "on the branch"))
    table.call("delete_tag", tag="fork")
    table.overwrite((3, "tagged"))
    table.tag("v1")
    table.overwrite((4, "in no tag"))
    table.call("rollback_to_as_latest", snapshot_id=1)
    table.call("delete_tag", tag=next(tag for tag in table.tags() if tag.startswith("rollback")))
    table.insert((6, "tagged"))
    table.tag("v2")
    table.insert((7, "unread"))
    table.insert((8, "unread"))
    table.consumer("reader", 7)
    return table


def legacy(java: JavaPaimon) -> Table:
    with JavaPaimon("0.8.2") as old:
        options = {"bucket": "1", "changelog-producer": "input"}
        table = old.create(WAREHOUSE, options, name="default.legacy", partition_keys=["dt"], primary_key=["id", "dt"])
        table.insert((1, "2024-01-01", "first"), (2, "2024-01-02", "first"))
        table.insert((1, "2024-01-01", "second"))
        table.tag("before-compaction")
        table.compact()
        table.overwrite((3, "2024-01-02", "third"))
        table.insert((4, "2024-01-03", "fourth"))
    return table.seen_by(java)


def columnar_manifests() -> None:
    """One file of each kind in each format, without its table."""
    folder = FIXTURES / "manifests"
    folder.mkdir(exist_ok=True)
    with JavaPaimon(COLUMNAR) as java, tempfile.TemporaryDirectory() as warehouse:
        for kind in ("orc", "parquet"):
            options = {"manifest.format": kind, "bucket": "-1"}
            table = java.create(Path(warehouse), options, name=f"default.{kind}", primary_key=["id"])
            table.insert((1, "a", "x"), (2, "a", "x"))
            first, manifest = table.snapshot(), next(table.path.glob("manifest/manifest-[0-9a-f]*"))
            table.insert((1, "a", "y"))
            table.insert((2, "a", "y"))
            for sample, name in {
                "manifest": manifest.name,
                "list": table.snapshot()["baseManifestList"],
                "empty-list": first["baseManifestList"],
                "index": first["indexManifest"],
            }.items():
                shutil.copyfile(table.path / "manifest" / name, folder / f"{sample}.{kind}")


def describe(table: Table) -> str:
    return json.dumps({root: sorted(files) for root, files in table.reach().items()}, indent=1) + "\n"


def main() -> None:
    for folder in (WAREHOUSE, FIXTURES / "reach"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    with JavaPaimon() as java:
        for write in (orders, accounts, branched, legacy):
            (FIXTURES / "reach" / f"{write.__name__}.json").write_text(describe(write(java)))
    columnar_manifests()


if __name__ == "__main__":
    main()
