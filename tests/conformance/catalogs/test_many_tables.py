"""Calls on many tables, in catalogs with nested namespaces and with tables that cannot be loaded."""

import json
import os
import time
import uuid
from pathlib import Path

import pytest

from catalogs.lake import ids, needed, stored
from harness.lakeside import Server

KEEP_ONE = {"history.expire.max-snapshot-age-ms": "1"}


@pytest.fixture
def sales(rest):
    """A namespace's name, and a table with three snapshots in it, in its `eu` and in its `eu.de`."""
    top = f"sales{uuid.uuid4().hex[:8]}"
    return top, [rest.table(top + below, KEEP_ONE) for below in ("", ".eu", ".eu.de")]


def snapshots(tables):
    assert all(ids(table) == [2, 3, 4] and needed(table) == stored(table) for table in tables)
    return [len(table.snapshots()) for table in tables]


@pytest.mark.parametrize("exclusion", ["{}.eu.*", "`{}.eu`.*", "{}.eu"])
def test_an_exclusion_protects_nested_namespaces(rest, sales, exclusion):
    top, tables = sales
    assert rest.run("maintain", f"{top}*.*", "--exclude", exclusion.format(top)).json["warnings"] == []
    assert snapshots(tables) == [1, 3, 3]


def test_a_schedule_and_a_call_protect_them_too(rest, sales):
    top, tables = sales
    config = Path(rest.config())
    with config.open("a") as file:
        file.write(f"[schedules.s]\ntables = '{top}*.*'\nexclude = ['{top}.eu.*']\nevery = '1 d'\n")
    with Server("--config", config) as sidecar:
        deadline = time.monotonic() + 60
        while not sidecar.listing("schedule").num_rows:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert snapshots(tables) == [1, 3, 3]
        assert len(sidecar.call(f"CALL sys.maintain('{top}*.*', '{top}.eu.*')").rows) == 1
    assert snapshots(tables) == [1, 3, 3]


def test_a_pattern_that_misses_what_it_seems_to_mean_is_refused(rest, sales):
    top, tables = sales
    assert f"write `{top}.eu`.*" in rest.run("maintain", f"{top}.eu.*").error
    for exclusion in (f"lake.{top}.eu.*", f"{top}.EU.*"):
        assert f"To protect {top}.eu." in rest.run("maintain", f"{top}*.*", "--exclude", exclusion).error
    assert snapshots(tables) == [3, 3, 3]


@pytest.mark.parametrize("catalog", ["rest", "java_postgres"])
def test_orphan_removal_and_maintain_name_the_table_that_they_could_not_load(request, catalog):
    lake, database = request.getfixturevalue(catalog), f"db{uuid.uuid4().hex[:8]}"
    whole, broken = lake.table(database), lake.table(database)
    orphan = Path(whole.location().removeprefix("file://")) / "data" / "lost.parquet"
    orphan.write_text("junk")
    os.utime(orphan, (0, 0))
    metadata = Path(broken.metadata_location.removeprefix("file:"))
    aside = metadata.rename(metadata.with_suffix(".aside"))
    try:
        outcome = lake.run("call", f"CALL sys.remove_orphan_files('{database}.*')")
        maintained = lake.run("maintain", f"{database}.*", "--dry-run")
    finally:
        aside.rename(metadata)
    reply, name = json.loads(outcome.stdout), ".".join(broken.name())
    assert (outcome.status, reply["rows"], orphan.exists()) == (1, [["1"], ["4"]], False)
    assert {"name": "failed", "value": f"1 of 2 tables could not be loaded: {name}"} in reply["details"]
    assert [warning.startswith(f"{name} was left out: ") for warning in reply["warnings"]] == [True]
    assert maintained.status == 1
    assert f"1 of 2 tables failed: {name} [FAILED]" in maintained.stderr
    assert snapshots([whole, broken]) == [3, 3]
