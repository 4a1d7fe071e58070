import json
import random

import pytest

from harness import lakeside
from paimon.shapes import DECOUPLED, SHAPES, overwrites, write_history
from paimon.state import State
from warehouse.site import records

QUICK = ("deletion_vectors", "external_paths", "decoupled_lookup")
# Without a changelog producer, roots also keep files that no reader of theirs opens. A test below covers those tables.
EVERY = {**SHAPES, "decoupled_lookup": DECOUPLED["lookup"]}
# The long matrix takes every other shape.
CASES = [*QUICK, *(pytest.param(name, marks=pytest.mark.full) for name in list(EVERY)[::2] if name not in QUICK)]


def findings(table, outcome):
    """By the file of each broken root, its bad files."""

    def root(row):
        branch = "" if row["branch"] == "main" else f"branch/branch-{row['branch']}/"
        return f"{branch}{row['kind']}/{row['kind']}-{row['name']}"

    def files(row):
        return {table.relative(table.path / file) for file in row["missing_files"].split(", ")}

    return {root(row): files(row) for row in records(outcome) if row["status"] == "broken"}


def newest_whole(outcome):
    details = json.loads(outcome.stdout)["details"]
    return [detail["value"] for detail in details if detail["name"] == "newest_whole_snapshot"]


@pytest.mark.parametrize("shape", CASES)
def test_a_lost_file_is_found_under_the_roots_that_java_says_need_it(site, shape):
    table = write_history(site.paimon("db.t", shape=EVERY[shape]), EVERY[shape])
    table.branch("dev", "early")
    assert site.run("call", "CALL sys.expire_snapshots('db.t', 5, 5)").rows
    state, untouched = State.of(table), site.fingerprint()
    whole = site.run("verify", "db.t")
    assert (whole.status, len(whole.rows)) == (0, len(state.reach))
    assert site.fingerprint() == untouched

    # Of a changelog, the collector keeps more than a reader opens.
    reach = {root: files for root, files in state.reach.items() if not root.startswith("changelog/")}
    needed = sorted(file for file in set().union(*reach.values()) if not file.endswith(".sidecar"))
    # A branch's first snapshot may be a copy of a tag, whose changelog list has rightly expired.
    firsts = [branch.snapshot(branch.snapshot_ids()[0]) for branch in (table, table.on_branch("dev"))]
    needed = [file for file in needed if file not in {f"manifest/{one.get('changelogManifestList')}" for one in firsts}]
    for name in random.Random(shape).sample(needed, 10):
        file = table.path / name
        content = file.read_bytes()
        file.unlink()
        outcome = site.run("verify", "db.t")
        file.write_bytes(content)
        found = {root: files for root, files in findings(table, outcome).items() if root in reach}
        assert (outcome.status, found) == (1, {root: {name} for root, files in reach.items() if name in files})


@pytest.mark.parametrize("producer", ["none_append", "input"])
def test_a_changelog_is_broken_when_java_cannot_stream_it(site, producer):
    table = site.paimon("db.t", shape=DECOUPLED[producer])
    table.insert((1, "a", "x"))
    [lost] = table.path.rglob("bucket-*/changelog-*" if producer == "input" else "bucket-*/data-*")
    table.overwrite((2, "a", "x"))
    table.expire_as_writer(keep=1)
    assert site.run("verify", "db.t").status == 0
    lost.unlink()
    assert [root for root, read in table.read_roots().items() if "error" in read] == ["changelog/changelog-1"]
    assert findings(table, site.run("verify", "db.t")) == {"changelog/changelog-1": {table.relative(lost)}}


def test_damage_of_every_kind_is_a_finding_and_the_newest_whole_snapshot_is_named(site):
    table = site.paimon("db.t")
    data = []
    for row in range(7):
        table.overwrite((row, "a", "x"))
        data.extend(set(table.path.glob("bucket-0/*")) - set(data))
    data[0].write_bytes(b"short")
    (table.path / "snapshot/snapshot-3").unlink()
    (table.path / "snapshot/snapshot-5").write_text("{")
    (table.path / "manifest" / table.snapshot(6)["baseManifestList"]).write_text("garbage")
    max(table.path.glob("manifest/manifest-[!l]*"), key=lambda file: file.stat().st_mtime_ns).write_text("garbage")

    config = site.config("read_only = true")
    outcome = lakeside.run("verify", "--config", config, "--output", "json", "db.t")
    assert sorted(findings(table, outcome)) == [f"snapshot/snapshot-{n}" for n in (1, 3, 5, 6, 7)]
    assert newest_whole(outcome) == ["4 on main"]
    assert table.ids(options={"scan.snapshot-id": "4"}) == [3]
    assert "5 of 7" in outcome.error
    files = site.run("verify", "db.t", "--files")
    assert (files.status, len(records(files))) == (1, 5)
    assert "it has 5 bytes" in files.stdout


def test_the_call_writes_nothing_even_with_a_request_id(site):
    overwrites(site.paimon("db.t"), 1)
    untouched = site.fingerprint()
    assert site.run("call", "--request-id", "r", "CALL sys.verify('db.t')").rows[0][4] == "whole"
    assert site.fingerprint() == untouched


def test_an_iceberg_snapshot_is_broken_when_java_cannot_read_it(site):
    table = site.iceberg("db.t")
    [first] = table.overwrite(1)
    table.ask("tag", name="audit")
    table.overwrite(2)
    table.ask("branch", name="dev")
    table.overwrite(3, branch="dev")
    [last] = table.overwrite(4)
    assert site.run("verify", "db.t").status == 0
    snapshot_of = {rows[0]: snapshot for snapshot, rows in table.read().items()}
    first.unlink()
    last.unlink()
    [listed] = table.path.glob(f"metadata/snap-{snapshot_of[3]}-*")
    listed.unlink()

    outcome = site.run("verify", "db.t")
    broken = [row for row in records(outcome) if row["status"] == "broken"]
    assert outcome.status == 1
    assert {row["snapshot_id"] for row in broken} == {id_ for id_, rows in table.read().items() if rows is None}
    assert {table.path / row["missing_files"] for row in broken} == {first, last, listed}
    assert [row["name"] for row in broken if row["kind"] == "tag"] == ["audit"]
    assert newest_whole(outcome) == [f"{snapshot_of[2]} on dev", f"{snapshot_of[2]} on main"]
