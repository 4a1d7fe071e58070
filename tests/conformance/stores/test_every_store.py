"""What must hold on each store. The tables are written and read in a folder, and lie in the store for our calls."""

import re
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import StaticTable

from harness.cache import REPOSITORY
from harness.hdfs import SERVICE
from harness.iceberg_files import append_deletes, write
from harness.lakeside import call, run
from stores import clouds
from stores.lakes import as_first_version, iceberg_table

OLD, FUTURE = "2001-01-01", "2999-01-01"
AZURE = {
    "abfss": "abfss://lake@lakeside.dfs.core.windows.net",
    "abfs in China": "abfs://lake@lakeside.dfs.core.chinacloudapi.cn",
    "wasbs": "wasbs://lake@lakeside.blob.core.windows.net",
}


@pytest.fixture(scope="module")
def azure():
    with clouds.azurite() as started:
        yield started


@pytest.fixture
def opened(minio):
    clouds.open_bucket(minio)
    yield minio
    clouds.open_bucket(minio, is_open=False)


@pytest.fixture(params=["hdfs", "viewfs", "oss", "gs", "s3a", *AZURE])
def store(request, tmp_path):
    kind, fixture = request.param, request.getfixturevalue
    if kind in AZURE:
        yield replace(fixture("azure"), root=AZURE[kind])
    elif kind == "hdfs":
        yield clouds.in_hdfs(fixture("hdfs"), f"{SERVICE}/direct", "/direct")
    elif kind == "viewfs":
        yield clouds.in_hdfs(fixture("hdfs"), "viewfs://mounts/mounted", "/real")
    elif kind == "s3a":
        yield clouds.in_minio(fixture("minio"), kind, fixture("minio").aws_environment())
    elif kind == "oss":
        with clouds.as_oss(minio := fixture("opened")) as front:
            yield clouds.in_minio(minio, kind, minio.aws_environment(front.endpoint))
    else:
        with clouds.as_gcs(minio := fixture("opened"), "a-token") as front:
            yield clouds.in_minio(minio, kind, clouds.gcs_environment(front, tmp_path))


def until_now():
    return f"older_than => '{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}', accept_live_writer => true"


def test_java_paimon_reads_what_the_procedures_leave(store, java, tmp_path):
    table, name = (
        java.create(tmp_path / "lake", {"file.format": "avro"}, partition_keys=["dt", "note"]),
        uuid.uuid4().hex,
    )
    for n, day in enumerate([OLD, OLD, FUTURE]):
        table.insert((n, day, "a/b=ü 100%"))
    (next(table.path.glob(f"dt={FUTURE}/*/bucket-0")) / "data-stray.avro").write_text("junk")
    store.upload(table.warehouse, name)

    def ours(procedure, arguments):
        return call(f"{store.root}/{name}", f"CALL sys.{procedure}(table => 'default.T', {arguments})", env=store.env)

    with ThreadPoolExecutor(3) as pool:
        racing = list(pool.map(lambda n: ours("create_tag", f"tag => 'won', snapshot_id => {n}"), (1, 2, 3)))
    [winner] = [n for n, outcome in enumerate(racing, 1) if outcome.status == 0]
    assert ours("rollback_to", "snapshot_id => 1").rows == [["3", "1"]]
    assert ours("undo_rollback", "dry_run => false").rows == [["1", "3"]]
    assert ours("expire_partitions", "expiration_time => '1 d'").rows
    assert ours("expire_snapshots", "retain_max => 1, retain_min => 1").rows == [["3"]]
    assert ours("remove_orphan_files", until_now()).rows == [["1"], ["4"]]
    assert {
        row[2] for row in run("doctor", "-o", "json", "--warehouse", f"{store.root}/{name}", env=store.env).rows
    } == {"ok"}

    shutil.rmtree(table.warehouse)
    store.download(table.warehouse, name)
    assert (table.ids(), table.ids(options={"scan.tag-name": "won"})) == ([2], list(range(winner)))
    reached = table.reach()
    kept = {
        table.relative(file) for file in table.path.rglob("*") if file.suffix == ".avro" or "manifest-" in file.name
    }
    assert kept <= set().union(*reached.values())


class InFolder(PyArrowFileIO):
    """Keeps every location that starts with the property `root` in the property `folder`."""

    def parse_location(self, location, properties=None):
        path = location.removeprefix(f"{self.properties['root']}/")
        (Path(self.properties["folder"]) / path).parent.mkdir(parents=True, exist_ok=True)
        return "folder", "", path

    def _initialize_fs(self, scheme, netloc=None):
        return SubTreeFileSystem(self.properties["folder"], LocalFileSystem())


def test_an_iceberg_table_is_erased_from_and_compacted(store, tmp_path):
    name, folder = uuid.uuid4().hex, tmp_path / "lake"
    warehouse = f"{store.root}/{name}"
    settings = {"py-io-impl": f"{__name__}.InFolder", "root": warehouse, "folder": str(folder)}
    rows = pa.table({"id": [1, 2, 3], "state_code": ["AL", "CA", "CA"]})
    table = iceberg_table(warehouse, rows, settings)
    table.append(pa.table({"id": [4, 5], "state_code": ["CA", "CA"]}))
    append_deletes(table, [write(table, pa.table({"id": [5]}), keys=[1])])
    as_first_version(table)
    store.upload(folder, name)

    for text in ("convert_equality_deletes('test.t')", "rewrite_position_delete_files('test.t', 'rewrite-all=true')"):
        assert call(warehouse, f"CALL sys.{text}", env=store.env).rows[0][:2] == ["1", "1"]
    assert call(warehouse, "CALL sys.rewrite_manifests('test.t')", env=store.env).rows == [["4", "2"]]
    page = (REPOSITORY / "docs/iceberg/workflows.md").read_text()
    workflow = re.findall(r"```yaml\n(version:.*?)```", page, re.DOTALL)[0].replace("test/customer", "test/t")
    assert "?acl=rw" in workflow
    (tmp_path / "flow.yaml").write_text(workflow)
    assert run("run", "-o", "json", "--warehouse", f"lakehouse={warehouse}", tmp_path / "flow.yaml", env=store.env).rows
    erase = "CALL sys.delete_from_dataset(table => 'test.t', delete_where => 'id = 2', erase => true, acl => 'rw')"
    assert call(warehouse, erase, env=store.env).rows
    pack = "CALL system.rewrite_data_files(table => 'test.t', options => map('min-input-files', '2'))"
    assert call(warehouse, pack, env=store.env).rows[0][:2] == ["2", "1"]
    assert call(warehouse, "CALL sys.expire_snapshots('test.t', 1)", env=store.env).rows == [["8"]]

    shutil.rmtree(folder)
    store.download(folder, name)
    version = (folder / "test/t/metadata/version-hint.text").read_text()
    table = StaticTable.from_metadata(f"{warehouse}/test/t/metadata/v{version}.metadata.json", settings)
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [3, 4]
    assert len(list(folder.rglob("*.parquet"))) == 1


def test_a_versioned_oss_bucket_takes_no_commit(opened, java, tmp_path):
    table = java.create(tmp_path / "lake", partition_keys=["dt"])
    table.insert((1, OLD, ""))
    opened.upload(table.warehouse, "versioned")
    before = opened.keys("versioned")
    with clouds.as_oss(opened, is_versioned=True) as front:
        for text in ("create_tag('default.T', 'a')", "expire_partitions('default.T', '1 d')"):
            assert (
                "versioning"
                in call("oss://lake/versioned", f"CALL sys.{text}", env=opened.aws_environment(front.endpoint)).error
            )
    assert opened.keys("versioned") == before


@pytest.mark.parametrize(
    "warehouse", ["oss://b.localhost#.aliyuncs.com", "abfss://c@localhost#.dfs.core.chinacloudapi.cn"]
)
def test_a_location_cannot_lead_a_request_to_another_host(warehouse):
    env = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    env |= {"AZURE_STORAGE_ACCOUNT_KEY": clouds.ACCOUNT_KEY, "AZURE_STORAGE_ENDPOINT": "http://127.0.0.1:1"}
    assert "not the name of a bucket" in run("list", "--warehouse", f"{warehouse}/lake", "tables", env=env).error
