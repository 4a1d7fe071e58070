"""A `location` with `//`. Hadoop's file systems store and name its files without, and other writers keep it."""

import json
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from harness import lakeside
from iceberg.spark import delete_call, figures


class Lake:
    """`test.t` of a SQL catalog, with its files in a bucket."""

    def __init__(self, minio, folder):
        self.minio, self.database, self.config = minio, folder / "catalog.db", folder / "lakeside.toml"
        self.prefix = f"slashes-{folder.name}"
        self.location = minio.uri(f"{self.prefix}/test/t")
        uri = f"sqlite:///{self.database}"
        self.config.write_text(f'[catalogs.c]\nmetastore = "sql"\nuri = "{uri}"\n')
        settings = {
            "s3.endpoint": minio.endpoint,
            "s3.access-key-id": minio.ACCESS_KEY,
            "s3.secret-access-key": minio.SECRET_KEY,
            "s3.region": minio.REGION,
        }
        self.catalog = SqlCatalog("c", uri=uri, **settings)
        self.catalog.create_namespace("test")
        rows = pa.table({"id": [1, 2, 3]})
        self.table = self.catalog.create_table("test.t", rows.schema, location=self.location)
        self.table.append(rows)

    def declare(self, location):
        metadata = json.loads(self.table.metadata.model_dump_json()) | {"location": location}
        with self.table.io.new_output(self.table.metadata_location).create(overwrite=True) as file:
            file.write(json.dumps(metadata).encode())

    def point_at(self, file):
        with closing(sqlite3.connect(self.database)) as connection, connection:
            connection.execute("UPDATE iceberg_tables SET metadata_location = ?", [file])

    def run(self, *words):
        return lakeside.run(*words, "--config", self.config, "--output", "json", env=self.minio.aws_environment())


@pytest.fixture
def lake(minio, tmp_path):
    return Lake(minio, tmp_path)


@pytest.mark.parametrize("ending", ["//test/t", "/test/t/"])
def test_a_location_whose_files_are_named_without_the_empty_segment_is_served(lake, ending):
    lake.declare(lake.minio.uri(lake.prefix) + ending)
    assert lake.location in lake.run("list", "tables").stdout
    assert figures(lake.run("call", delete_call("t", "id = 2")))["deleted_rows"] == 1
    assert lake.run("call", "CALL sys.expire_snapshots('test.t', retain_max => 1)").json["deleted_files"] > 0
    assert lake.run("call", "CALL sys.verify('test.t')").json["warnings"] == []
    assert lake.catalog.load_table("test.t").scan().to_arrow()["id"].to_pylist() == [1, 3]


def test_a_location_with_no_version_under_it_is_refused_by_name(lake):
    location = lake.minio.uri(f"{lake.prefix}//test/other")
    lake.declare(location)
    assert f'cannot use the location "{location}"' in lake.run("call", "CALL sys.remove_orphan_files('test.t')").error


def test_a_pointer_with_an_empty_segment_is_read_but_directs_no_delete(lake):
    file, before = lake.table.metadata_location.replace("/metadata/", "//metadata/"), lake.minio.keys(lake.prefix)
    lake.point_at(file)
    assert str(lake.table.metadata.current_snapshot_id) in lake.run("list", "snapshots", "test.t").stdout
    assert f'cannot use the location "{file}"' in lake.run("call", "CALL sys.remove_orphan_files('test.t')").error
    assert lake.minio.keys(lake.prefix) == before

    elsewhere = f"{lake.location}//metadata/00009-other.metadata.json"
    lake.point_at(elsewhere)
    assert f'cannot use the location "{elsewhere}"' in lake.run("list", "snapshots", "test.t").error
