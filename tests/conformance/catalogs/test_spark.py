"""Spark writes Iceberg tables through Hive and Glue, and reads what we leave."""

import pytest

from catalogs import aws
from catalogs.lake import Configured
from harness.hive import CLIENT
from harness.maven import ICEBERG_AWS
from harness.minio import Minio
from iceberg.spark import Spark


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    keys = {"accessKeyId": Minio.ACCESS_KEY, "secretAccessKey": Minio.SECRET_KEY, "region": Minio.REGION}
    flags = [f"-Daws.{key}={value}" for key, value in keys.items()]
    started = Spark(tmp_path_factory.mktemp("spark"), [*ICEBERG_AWS.class_path(), *CLIENT.class_path()], flags)
    with started.jvm:
        yield started


@pytest.mark.parametrize("catalog", ["hive2", "hive3", "glue"])
def test_spark_builds_on_our_commits(request, spark, hive_of, tmp_path, catalog):
    if catalog == "glue":
        uri = request.getfixturevalue("glue_server").endpoint
        options = {"type": "glue", "glue.endpoint": uri, "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO"}
    else:
        uri = hive_of(int(catalog[-1])).uri
        options = {"type": "hive", "uri": uri}
    lake = Configured({"metastore": options["type"], "uri": uri}, tmp_path, aws.KEYS)
    spark.sql(f"SET spark.sql.catalog.{catalog}=org.apache.iceberg.spark.SparkCatalog")
    for key, value in {**options, "warehouse": tmp_path.as_uri(), "cache-enabled": "false"}.items():
        spark.sql(f"SET `spark.sql.catalog.{catalog}.{key}`={value}")
    table = f"{catalog}.by_spark.t"
    spark.sql(f"CREATE NAMESPACE {catalog}.by_spark")
    spark.sql(f"CREATE TABLE {table} (id INT) USING iceberg COMMENT 'kept'")
    spark.sql(f"INSERT INTO {table} VALUES (1), (2), (3)")

    for call in [
        "sys.create_tag('by_spark.t', 'before')",
        "sys.delete_from_dataset('by_spark.t', 'id = 2')",
        "system.expire_snapshots('by_spark.t', TIMESTAMP '2999-01-01 00:00:00')",
        "system.remove_orphan_files('by_spark.t')",
    ]:
        assert lake.run("call", f"CALL {call}").json
    spark.sql(f"INSERT INTO {table} VALUES (4)")
    assert (spark.ids(table), spark.ids(f"{table} VERSION AS OF 'before'")) == ([1, 3, 4], [1, 2, 3])
