"""The empty objects that mark directories on an object store are no branches, tags or consumers."""

import io

import pytest

from harness import lakeside
from harness.maven import PAIMON_S3
from harness.minio import Minio
from paimon.java_paimon import COLUMNS, JavaPaimon
from paimon.shapes import OLD, overwrites
from paimon.trial import KEEP_ONE, said

pytestmark = pytest.mark.own_store("only an object store has markers")


def mark(minio, folder, *names):
    for name in names:
        minio.client.put_object(Minio.BUCKET, f"{folder}/{name}", io.BytesIO(), 0)


def test_after_a_purge_java_finds_no_branch_and_can_use_the_name_again(minio):
    folder, uri = "marked/default.db/T", minio.uri("marked")
    table = {"warehouse": uri, "catalog_options": minio.paimon_options(), "table": "default.T"}
    branch = {"procedure": "create_branch", "arguments": {"table": "default.T", "branch": "dev", "tag": "t"}}

    def ours(text, *flags):
        return lakeside.call(uri, f"CALL sys.{text}", *flags, env=minio.aws_environment())

    with JavaPaimon(jars=PAIMON_S3.class_path()) as java:
        java.ask("create", **table, columns=COLUMNS, options={"file.format": "avro"})
        java.ask("write", **table, rows=[(1, OLD, "x")], kind="INSERT")
        java.ask("tag", **table, name="t", snapshot=1)
        java.ask("call", **table, **branch)
        mark(minio, folder, "branch/branch-dev/", "branch/branch-dev/schema/", "branch/branch-ghost/schema/")
        mark(minio, folder, "consumer/consumer-team/", "tag/tag-team/")

        preview, outcome = ours("purge_files('default.T')", "--dry-run"), ours("purge_files('default.T')")
        lost = {detail["name"]: detail["value"] for detail in outcome.json["details"] if "_lost" in detail["name"]}
        assert lost == {"tags_lost": "t", "branches_lost": "dev"}
        assert preview.json["deleted_files"] == outcome.json["deleted_files"]
        keys = [item.object_name for item in minio.client.list_objects(Minio.BUCKET, f"{folder}/", recursive=True)]
        assert [key for key in keys if any(part in key for part in ("/branch-", "/consumer-", "/tag-"))] == []

        assert java.ask("read_system_table", **table, name="branches")["rows"] == []
        java.ask("tag", **table, name="t", snapshot=2)
        assert java.ask("call", **table, **branch) == [["Success"]]


def test_a_marker_that_is_listed_as_a_file_is_no_tag_or_consumer(table, on_s3):
    overwrites(table, 3)
    for name in ("tag/tag-success-file", "tag/tag-team_$folder$", "consumer/consumer-team_$folder$"):
        (table.path / name).parent.mkdir(exist_ok=True)
        (table.path / name).touch()
    mirror = on_s3(table)
    assert "team" not in said(mirror.call("clear_consumers"))
    assert mirror.call("expire_snapshots", **KEEP_ONE).rows == [["2"]]
    assert table.ids() == [3]
