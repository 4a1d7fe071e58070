"""What must hold for an Iceberg view after any call."""

from harness import store
from harness.lakeside import Outcome
from iceberg_view.java_iceberg import Seen, View
from iceberg_view.kinds import APPEND, Kind
from paimon import disk
from paimon.java_paimon import Table
from paimon.trial import call

OLD, FUTURE = "2024-01-01", "2099-01-01"
A_YEAR = {"expiration_time": "365 d"}


def run(table: Table, procedure: str, /, **arguments: object) -> Outcome:
    """Runs a call after its dry run, which must change nothing and foretell the deletions."""
    untouched = disk.fingerprint(table)
    preview = call(table, procedure, "--dry-run", **arguments).json
    assert disk.fingerprint(table) == untouched
    outcome = call(table, procedure, **arguments)
    assert outcome.json["deleted_files"] == preview["deleted_files"]
    return outcome


def tag_listing(table: Table) -> dict[str, dict[str, object]]:
    listing = store.current.run("list", table.warehouse, "tags", table.name).json
    rows = [dict(zip(listing["columns"], row, strict=True)) for row in listing["rows"]]
    return {str(row["tag_name"]): row for row in rows}


def assert_true(view: View, kind: Kind = APPEND) -> Seen:
    """Java Iceberg reads every snapshot and ref, and finds in them what Paimon has."""
    table, seen = view.table, view.seen()
    assert seen.head == table.snapshot_ids()[-1] == view.versions()[-1]
    assert seen.rows == kind.published(table)
    tags = {name: table.ask("tagged", name=name) for name in table.tags()}
    assert seen.refs == {name: tagged for name, tagged in tags.items() if tagged in seen.snapshots}
    if kind.publishes_every_row:
        roots = table.read_roots()
        files = {tagged: f"tag/tag-{name}" for name, tagged in tags.items()}
        files.update({snapshot: f"snapshot/snapshot-{snapshot}" for snapshot in table.snapshot_ids()})
        # Java publishes all of a table's first commit, even the level that Paimon's own readers skip.
        listed = {snapshot: rows for snapshot, rows in seen.snapshots.items() if snapshot > 1 or not kind.keyed}
        assert listed == {snapshot: roots[files[snapshot]]["rows"] for snapshot in listed}
    return seen


def unlisted_files(view: View) -> set[str]:
    """The manifests and lists that the newest metadata does not lead to."""
    listed = {path.rsplit("/", 1)[1] for path in view.java.ask("manifests", location=view.location)}
    return {file.name for file in view.folder.glob("*.avro")} - listed


def assert_java_builds_on(view: View, kind: Kind = APPEND) -> None:
    """Java's next commits extend our metadata. Compacting makes it read and rewrite our manifests."""
    table, before = view.table, assert_true(view, kind)
    table.insert(*[(9000, day, "java") for day in {str(row[1]) for row in before.rows} | {FUTURE}])
    table.compact()
    after = assert_true(view, kind)
    assert after.uuid == before.uuid
    assert after.snapshots[before.head] == before.rows
