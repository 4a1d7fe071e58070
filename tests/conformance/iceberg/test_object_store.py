"""A table that PyIceberg wrote to MinIO, with a proxy in between that fails our requests."""

import itertools

import pyarrow as pa
import pytest
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.table import StaticTable

from harness.faulty_proxy import Fault, FaultyProxy
from harness.lakeside import call
from iceberg.spark import delete_call, figures

ROWS = pa.table({"id": [1, 2, 3, 4], "p": ["a/b c", "a/b c", "é%", "é%"]})


class Lake:
    def __init__(self, minio, prefix):
        self.minio, self.prefix, self.table = minio, prefix, f"{prefix}/test/t"
        keys = minio.aws_environment()
        self.settings = {
            "s3.endpoint": f"http://127.0.0.1:{minio.port}",
            "s3.access-key-id": keys["AWS_ACCESS_KEY_ID"],
            "s3.secret-access-key": keys["AWS_SECRET_ACCESS_KEY"],
            "s3.region": "us-east-1",
        }
        catalog = InMemoryCatalog("c", warehouse=minio.uri(prefix), **self.settings)
        catalog.create_namespace("test")
        table = catalog.create_table("test.t", ROWS.schema, location=minio.uri(self.table))
        with table.update_spec() as spec:
            spec.add_identity("p")
        table.append(ROWS)
        # Hand the table over to the Hadoop catalog.
        for key in minio.keys(self.table):
            if key.endswith(".metadata.json"):
                minio.delete(f"{self.table}/{key}")
        minio.write(f"{self.table}/metadata/v1.metadata.json", table.metadata.model_dump_json().encode())

    def delete(self, interfere):
        with FaultyProxy(self.minio.port) as proxy:
            proxy.interfere = interfere
            statement = delete_call("t", "id IN (1, 3)")
            return call(self.minio.uri(self.prefix), statement, env=self.minio.aws_environment(proxy.endpoint))

    def state(self):
        versions = sorted(key for key in self.minio.keys(self.table) if key.endswith(".metadata.json"))
        table = StaticTable.from_metadata(self.minio.uri(f"{self.table}/{versions[-1]}"), self.settings)
        return len(table.snapshots()), sorted(table.scan().to_arrow()["id"].to_pylist())


@pytest.fixture
def lake(minio, tmp_path):
    return Lake(minio, f"iceberg-{tmp_path.name}")


def test_a_commit_that_landed_behind_a_gateway_timeout_counts_once(lake):
    faults = [Fault(504, after_effect=True)]
    outcome = lake.delete(lambda r: faults.pop() if faults and r.writes and "v2.metadata" in r.target else None)
    assert (faults, figures(outcome)["deleted_rows"]) == ([], 2)
    assert lake.state() == (2, [2, 4])


def test_a_refused_write_leaves_the_table_as_it_was(lake):
    before = lake.minio.keys(lake.table)
    for refused in itertools.count():
        puts = itertools.count()
        outcome = lake.delete(
            lambda r, n=refused, puts=puts: Fault(403) if r.method == "PUT" and next(puts) == n else None
        )
        if outcome.status == 0:
            break
        assert "403" in outcome.error
        assert lake.minio.keys(lake.table) == before
    # Two data files, two manifests, their list and the metadata. Only the hint may fail unnoticed.
    assert refused == 6
    assert lake.state() == (2, [2, 4])
