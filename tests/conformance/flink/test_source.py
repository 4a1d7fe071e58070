"""Listings and delete candidates as Flink tables."""

import json
import subprocess

import pytest

from flink.cluster import LINES, LOOPBACK, STREAMING_SOURCES, literal, plug_in, reaching, with_clause, wrapping
from flink.tables import files
from harness.jvm import JAVA, QUICK_START, JavaError, compile_java
from harness.maven import GSON
from paimon.java_paimon import Table

CANDIDATES = "`T$lakeside_candidates` /*+ OPTIONS('procedure' = 'expire_snapshots', 'retain_max' = '2') */"


def test_the_candidates_are_the_files_that_the_call_deletes(flink, history, warehouse, sidecar):
    flink.use(wrapping(sidecar.url, warehouse))
    before = files(history)
    candidates = flink.column(f"SELECT path FROM {CANDIDATES}")
    assert files(history) == before
    flink.sql("CALL sys.expire_snapshots('default.T', 2)")
    assert candidates == sorted(str(history / name) for name in before - files(history))
    assert len(candidates) > 23


def test_the_snapshots_listing_equals_paimons_system_table(flink_of, history, warehouse, sidecar):
    flink = flink_of("2.2")
    flink.use(wrapping(sidecar.url, warehouse))
    assert flink.result("SELECT * FROM `T$lakeside_snapshots` ORDER BY snapshot_id") == flink.result(
        "SELECT * FROM `T$snapshots` ORDER BY snapshot_id"
    )


def test_every_listing_can_be_read(flink_of, writer, history, warehouse, sidecar):
    table = Table(writer, warehouse, "default.T")
    table.tag("early", 2)
    table.branch("side", "early")
    table.consumer("reader", 3)
    flink = flink_of("2.2")
    flink.use(wrapping(sidecar.url, warehouse))
    for name, listing, count in [
        ("T", "tags", 1),
        ("T", "changelogs", 0),
        ("T", "partitions", 4),
        ("T", "files", 25),
        ("T", "branches", 1),
        ("T", "consumers", 1),
        ("T$branch_side", "snapshots", 1),
        ("", "tables", 1),
    ]:
        columns, rows = flink.result(f"SELECT * FROM `{name}$lakeside_{listing}`")
        expected = sidecar.listing(*filter(None, ("default", name, listing)))
        assert (columns, len(rows)) == (expected.column_names, count), listing
        assert sorted(row[0] for row in rows) == sorted(map(str, expected.column(0).to_pylist())), listing


def test_a_declared_table_reads_the_text_of_a_call_or_a_listing(flink_of, history, sidecar):
    flink = flink_of("1.20")
    flink.use({"type": "generic_in_memory"})
    connector = {"connector": "lakeside", **reaching(sidecar.url)}
    call = {
        **connector,
        "call": "CALL sys.expire_snapshots(`table` => 'default.T', older_than => '2024-01-01 12:00:00')",
    }
    flink.sql(f"CREATE TABLE to_delete (size_bytes BIGINT, kind STRING) {with_clause(call)}")
    assert flink.sql("SELECT COUNT(*) FROM to_delete WHERE kind = 'snapshot' AND size_bytes > 0") == [["12"]]

    listing = {**connector, "listing": "snapshots", "database": "default", "table": "T"}
    flink.sql(f"CREATE TABLE ids (snapshot_id BIGINT) {with_clause(listing)}")
    assert flink.sql("SELECT MAX(snapshot_id) FROM ids") == [["25"]]


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("SELECT * FROM `T$lakeside_candidates`", "Name the call in a hint"),
        (f"SELECT * FROM {CANDIDATES.replace('retain_max', 'keep')}", "no argument 'keep', only: table, retain_max"),
        (f"SELECT * FROM {CANDIDATES.replace(literal(2), literal('two'))}", "must be of type INT"),
        (f"SELECT * FROM {CANDIDATES.replace(literal(2), literal(0))}", "INVALID_ARGUMENT"),
        ("SELECT * FROM `T$lakeside_snapshot`", "snapshots"),
        ("SELECT * FROM `U$lakeside_snapshots`", "TABLE_NOT_FOUND"),
        ("INSERT INTO `T$lakeside_candidates` VALUES ('', '', 0, '')", "read-only"),
        ("DROP TABLE `T$lakeside_snapshots`", "can only be read"),
    ],
)
def test_a_bad_query_says_what_is_wrong(flink_of, history, warehouse, sidecar, statement, advice):
    flink = flink_of("2.2")
    flink.use(wrapping(sidecar.url, warehouse))
    with pytest.raises(JavaError, match=advice):
        flink.sql(statement)


def test_without_arrows_flag_calls_work_and_reads_name_it(history, sidecar, tmp_path):
    class_path = [*LINES["2.2"].class_path(), *GSON.class_path()]
    classes = compile_java([JAVA / "JsonLines.java", *STREAMING_SOURCES], class_path)
    catalog = f"CREATE CATALOG lake {with_clause({'type': 'lakeside', **reaching(sidecar.url)})}"
    statements = ["CALL lake.sys.expire_snapshots('default.T', 2)", "SELECT * FROM lake.`default`.`T$lakeside_files`"]
    requests = [{"op": "run", "settings": LOOPBACK, "statements": [catalog, statement]} for statement in statements]
    java = ["java", *QUICK_START, "-cp", ":".join([str(classes), *class_path, str(plug_in("2.2"))]), "StreamingDriver"]
    script = "\n".join(map(json.dumps, requests))
    done = subprocess.run(java, input=script, capture_output=True, text=True, cwd=tmp_path, check=True)
    call, read = map(json.loads, done.stdout.splitlines())
    assert call == {"result": [["23"]]}
    assert "--add-opens=java.base/java.nio=ALL-UNNAMED" in read["error"].rsplit("caused by", 1)[-1]
