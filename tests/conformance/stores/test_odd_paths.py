"""Paths that a client would change. MinIO stores no key with `//`, so there the metadata names one that it lacks."""

import time
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import StaticTable
from pyiceberg.typedef import Record

from harness import lakeside
from harness.faulty_proxy import Fault, FaultyProxy
from iceberg.spark import delete_call, figures
from stores.lakes import as_first_version, iceberg_table

ROWS = pa.table({"id": [1, 2, 3]})
DELETE = delete_call("t", "id = 2")
EXPIRE = "CALL sys.expire_snapshots('test.t', retain_max => 1)"
ODD = ["/data", "./data", "x/../data"]


class Lake:
    def __init__(self, minio, prefix):
        self.minio, self.prefix, self.location = minio, prefix, minio.uri(f"{prefix}/test/t")
        self.settings = {
            "s3.endpoint": minio.endpoint,
            "s3.access-key-id": minio.ACCESS_KEY,
            "s3.secret-access-key": minio.SECRET_KEY,
            "s3.region": minio.REGION,
        }

    def create(self, **properties):
        return iceberg_table(self.minio.uri(self.prefix), ROWS, self.settings, **properties)

    def name_a_file(self, table, directory):
        """Adds a file under an odd path. Another object lies where a client that changes the path would look."""
        self.minio.write(f"{self.prefix}/test/t/data/odd.parquet", b"other")
        path = f"{self.location}/{directory}/odd.parquet"
        file = DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=path,
            file_format=FileFormat.PARQUET,
            partition=Record(),
            record_count=1,
            file_size_in_bytes=5,
        )
        file.spec_id = 0
        with table.transaction() as change, change.update_snapshot().fast_append() as append:
            append.append_data_file(file)
        return path

    def call(self, statement, *flags):
        return lakeside.call(self.minio.uri(self.prefix), statement, *flags, env=self.minio.aws_environment())

    def removed_orphans(self):
        """How many files go besides a stray one, which is the newest and so shows that none was too young."""
        stray = f"{self.prefix}/test/t/data/stray"
        self.minio.write(stray, b"stray")
        # The cut-off counts in milliseconds, and must lie after that write.
        time.sleep(0.002)
        now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
        statement = f"CALL sys.remove_orphan_files('test.t', older_than => '{now}', accept_live_writer => true)"
        removed = self.call(statement).json["deleted_files"]
        assert "data/stray" not in self.minio.keys(f"{self.prefix}/test/t")
        return removed - 1

    def refusal(self, statement, *flags, interfere=lambda _: None):
        """The error of a call that must not have tried to write."""
        seen = []
        with FaultyProxy(self.minio.port) as proxy:
            proxy.interfere = lambda request: seen.append(request) or interfere(request)
            env = self.minio.aws_environment(proxy.endpoint)
            error = lakeside.call(self.minio.uri(self.prefix), statement, *flags, env=env).error
        assert [request.target for request in seen if request.writes] == []
        return error


@pytest.fixture
def lake(minio, tmp_path):
    return Lake(minio, f"odd-{tmp_path.name}")


@pytest.mark.parametrize("directory", ODD)
@pytest.mark.parametrize("key", ["write.data.path", "write.metadata.path"])
def test_a_delete_refuses_to_write_under_an_odd_path(lake, key, directory):
    as_first_version(lake.create(), {key: f"{lake.location}/{directory}"})
    for flags in ([], ["--dry-run"]):
        assert f'{key}: cannot use the location "{lake.location}/{directory}"' in lake.refusal(DELETE, *flags)


@pytest.mark.parametrize("directory", ODD)
def test_a_live_file_under_an_odd_path_is_never_taken_for_another(lake, directory):
    table = lake.create()
    path = lake.name_a_file(table, directory)
    as_first_version(table)
    for statement in (DELETE, "CALL sys.verify('test.t')"):
        assert f'cannot use the location "{path}"' in lake.refusal(statement)
    # Hadoop's file systems would read that other object, so it is no orphan.
    assert lake.removed_orphans() == 0


@pytest.mark.parametrize("directory", ODD)
def test_an_expiry_that_would_delete_under_an_odd_path_is_refused(lake, directory):
    table = lake.create()
    path = lake.name_a_file(table, directory)
    table.delete()
    as_first_version(table)
    assert f'cannot use the location "{path}"' in lake.refusal(EXPIRE)


def test_orphan_removal_refuses_a_listed_key_with_an_empty_segment(lake):
    as_first_version(lake.create())
    key = f"{lake.prefix}/test/t//data/f.parquet"
    entry = f"<Key>{key}</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified>"
    listing = Fault(200, body=f"<ListBucketResult><Contents>{entry}</Contents></ListBucketResult>")
    error = lake.refusal(
        "CALL sys.remove_orphan_files('test.t')",
        interfere=lambda r: listing if "list-type" in r.target and "delimiter" not in r.target else None,
    )
    assert all(part in error for part in [key, "cannot address"]), error


@pytest.mark.parametrize("directory", ["a%2Fb", "%2E%2E", "a b+é", "a#1", "data//"])
def test_escapes_and_trailing_slashes_are_served_as_written(lake, directory):
    as_first_version(lake.create(), {"write.data.path": f"{lake.location}/{directory}"})
    assert figures(lake.call(DELETE))["deleted_rows"] == 1
    assert lake.call(EXPIRE).json["deleted_files"] > 0
    assert lake.removed_orphans() == 0
    assert lake.call("CALL sys.verify('test.t')").json["warnings"] == []

    (stored,) = (key for key in lake.minio.keys(f"{lake.prefix}/test/t") if key.endswith(".parquet"))
    table = StaticTable.from_metadata(f"{lake.location}/metadata/v3.metadata.json", lake.settings)
    assert [task.file.file_path for task in table.scan().plan_files()] == [f"{lake.location}/{stored}"]
    assert stored.rpartition("/")[0] == directory.rstrip("/")
