import os
import pty
import subprocess

import pytest

from harness import lakeside
from paimon import disk
from paimon.shapes import DECOUPLED, SHAPES, overwrites, write_history
from paimon.state import State
from warehouse.site import records

CASES = {name: SHAPES[name] for name in ("external_indexes", "manifest_sidecars")} | {"decoupled": DECOUPLED["none"]}


def storage(site, name="db.t"):
    rows = records(site.run("list", "storage", name))
    return {" ".join(filter(None, (row["kept_by"], row["name"]))): (row["files"], row["bytes"]) for row in rows}


def total(sizes):
    return len(sizes), sum(sizes)


def freed(site, call):
    reply = site.run("call", f"CALL sys.{call}").json
    return reply["deleted_files"], reply["deleted_bytes"]


@pytest.mark.parametrize("shape", CASES.values(), ids=CASES)
def test_each_figure_is_what_java_reaches_and_a_tags_is_what_deleting_it_frees(site, shape):
    table = write_history(site.paimon("db.t", shape=shape), shape)
    for name, snapshot in [("twin-a", 1), ("twin-b", 1), ("fork", 5), ("recent", table.snapshot_ids()[-2])]:
        table.tag(name, snapshot)
    table.branch("dev", "fork").insert((99, "2024-01-02", "dev"))
    freed(site, "expire_snapshots('db.t', 3, 3)")
    orphan = table.path / "manifest" / "manifest-stray"
    orphan.write_text("stray")

    figures, state = storage(site), State.of(table)
    assert tuple(map(sum, zip(*figures.values(), strict=True))) == total(state.sizes.values())
    head = f"snapshot/snapshot-{table.snapshot_ids()[-1]}"
    for holder, prefixes in [("head", head), ("history", ("snapshot/", "changelog/")), ("branch dev", "branch/")]:
        own = {root for root in state.reach if root.startswith(prefixes) and (root == head) == (holder == "head")}
        others = set() if holder == "head" else set(state.reach) - own
        files = own.union(*(state.reach[root] for root in own)).difference(*(state.reach[root] for root in others))
        assert figures[holder] == total([state.sizes[file] for file in files & state.files]), holder

    # Where changelogs stand in for the expired snapshots, they share the tags' files.
    assert figures["shared" if table.snapshot_ids("changelog") else "tag early"][0] > 1
    for tag in table.tags():
        expected, before = storage(site)[f"tag {tag}"], disk.sizes(table)
        assert freed(site, f"delete_tag('db.t', '{tag}')") == expected
        assert total([before[file] for file in before.keys() - disk.sizes(table).keys()]) == expected
    disk.age(site.warehouse.parent)
    assert storage(site)["orphans"] == freed(site, "remove_orphan_files('db.t')")
    assert not orphan.exists()


def test_an_iceberg_tags_figure_is_what_deleting_it_and_expiring_frees(site):
    table = site.iceberg("db.t", {"history.expire.max-snapshot-age-ms": "1"})
    table.overwrite(1)
    table.ask("tag", name="audit")
    table.overwrite(2, 3)
    table.ask("branch", name="dev")
    table.overwrite(4, branch="dev")
    table.overwrite(5)
    (table.path / "data" / "stray").write_text("stray")
    figures = storage(site)
    assert tuple(map(sum, zip(*figures.values(), strict=True))) == total(site.sizes().values())
    assert figures["orphans"] == (1, 5)
    assert figures["branch dev"][0] >= 3
    assert freed(site, "expire_snapshots('db.t')") == figures["history"]
    expected = storage(site)["tag audit"]
    deleted, expired = freed(site, "delete_tag('db.t', 'audit')"), freed(site, "expire_snapshots('db.t')")
    assert (deleted[0] + expired[0], deleted[1] + expired[1]) == expected
    assert table.kept() == [4, 5]


def test_a_terminal_gets_bars_and_a_pipe_a_table(site):
    overwrites(site.paimon("db.t"), 3).tag("v1", 1)
    words = ["list", "--warehouse", site.warehouse, "storage", "db.t"]
    assert "| kept_by" in lakeside.run(*words).stdout
    reader, terminal = pty.openpty()
    subprocess.run([lakeside.binary(), *words], stdout=terminal, check=True)
    shown = b""
    while b"total" not in shown:
        shown += os.read(reader, 65536)
    os.close(reader)
    os.close(terminal)
    lines = {line.split("  ")[0]: line for line in shown.decode().splitlines()}
    assert lines["history"].count("█") > lines["tag v1"].count("█") > lines["orphans"].count("█") == 0
