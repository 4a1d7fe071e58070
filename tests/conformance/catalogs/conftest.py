from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from urllib.parse import quote

import pytest
from hive_metastore import ttypes
from hive_metastore.ThriftHiveMetastore import Client
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from catalogs import aws
from catalogs.lake import KINDS, Lake
from catalogs.paimon_lake import PaimonLake
from catalogs.servers import DRIVERS, PASSWORD, TOKEN, WAREHOUSE, RestServer, mariadb, paimon_rest, postgres, rest_jvm
from harness.front import Front
from harness.hive import CLIENT, Hive
from harness.jvm import Jvm
from harness.maven import PAIMON_S3
from paimon.java_paimon import JavaPaimon


@pytest.fixture(scope="package")
def jvm() -> Iterator[Jvm]:
    with rest_jvm() as started:
        yield started


@pytest.fixture(scope="package")
def postgres_port() -> Iterator[int]:
    with postgres() as port:
        yield port


def _client_of(server: RestServer) -> RestCatalog:
    return RestCatalog("rest", uri=server.uri, token=TOKEN, warehouse=WAREHOUSE)


@pytest.fixture(scope="package")
def server(jvm: Jvm, postgres_port: int, tmp_path_factory: pytest.TempPathFactory) -> RestServer:
    properties = {
        "uri": f"jdbc:postgresql://127.0.0.1:{postgres_port}/postgres",
        "jdbc.user": "lake",
        "jdbc.password": PASSWORD,
        "jdbc.schema-version": "V1",
        "warehouse": f"file://{tmp_path_factory.mktemp('rest')}",
    }
    return RestServer(jvm, "java", properties)


@pytest.fixture(scope="package")
def rest(server: RestServer, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    settings = {"metastore": "rest", "uri": server.uri, "token": TOKEN, "warehouse": WAREHOUSE}
    return Lake(settings, tmp_path_factory.mktemp("config"), writer=_client_of(server))


@pytest.fixture(scope="package")
def java_postgres(rest: Lake, postgres_port: int) -> Lake:
    """The rows that Java's JdbcCatalog keeps for the REST server, in the layout with `iceberg_type`."""
    uri = f"jdbc:postgresql://127.0.0.1:{postgres_port}/postgres"
    settings = {"metastore": "jdbc", "uri": uri, "user": "lake", "password": PASSWORD, "catalog_name": "java"}
    return Lake(settings, rest.folder, writer=rest.writer)


@pytest.fixture(scope="package")
def java_sqlite(jvm: Jvm, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    """The layout without `iceberg_type`."""
    folder = tmp_path_factory.mktemp("java-sqlite")
    uri = f"jdbc:sqlite:{folder}/catalog.db"
    server = RestServer(jvm, "lake", {"uri": uri, "jdbc.schema-version": "V0", "warehouse": f"file://{folder}"})
    return Lake({"metastore": "jdbc", "uri": uri}, folder, writer=_client_of(server))


@pytest.fixture(scope="package")
def python_postgres(postgres_port: int, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    folder = tmp_path_factory.mktemp("python-postgres")
    uri = f"postgresql+psycopg2://lake:{quote(PASSWORD, safe='')}@127.0.0.1:{postgres_port}/template1"
    return Lake({"metastore": "sql", "uri": uri}, folder, writer=SqlCatalog("lake", uri=uri, warehouse=folder.as_uri()))


@pytest.fixture(scope="package")
def python_sqlite(tmp_path_factory: pytest.TempPathFactory) -> Lake:
    folder = tmp_path_factory.mktemp("python-sqlite")
    uri = f"sqlite:///{folder}/the catalog.db"
    return Lake({"metastore": "sql", "uri": uri}, folder, writer=SqlCatalog("lake", uri=uri, warehouse=folder.as_uri()))


@pytest.fixture(scope="package")
def mariadb_port() -> Iterator[int]:
    with mariadb() as port:
        yield port


@pytest.fixture(scope="package")
def java_mariadb(jvm: Jvm, mariadb_port: int, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    folder, uri = tmp_path_factory.mktemp("java-mariadb"), f"jdbc:mysql://127.0.0.1:{mariadb_port}/lake"
    properties = {"uri": uri, "jdbc.user": "lake", "jdbc.password": PASSWORD, "warehouse": folder.as_uri()}
    server = RestServer(jvm, "lake", {**properties, "jdbc.schema-version": "V1"})
    return Lake(
        {"metastore": "jdbc", "uri": uri, "user": "lake", "password": PASSWORD}, folder, writer=_client_of(server)
    )


@pytest.fixture(scope="package")
def hive_of(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[int], Hive]]:
    """The metastore of a version, started when it is first needed."""
    with ExitStack() as started:
        yield cache(lambda version: started.enter_context(Hive(version, tmp_path_factory.mktemp("hive"))))


@pytest.fixture(scope="package")
def hive(hive_of: Callable[[int], Hive]) -> Hive:
    return hive_of(3)


def _on_hive(hive: Hive, folder: Path) -> Lake:
    writer = HiveCatalog("hive", uri=hive.uri, **{"lock-check-max-wait-time": "0.1", "lock-check-retries": "600"})
    return Lake({"metastore": "hive", "uri": hive.uri}, folder, writer=writer, is_flat=True)


@pytest.fixture(scope="package")
def hive_3(hive: Hive, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    return _on_hive(hive, tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="package")
def hive_4(hive_of: Callable[[int], Hive], tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lake]:
    """PyIceberg makes two calls that Hive 4.0.1 no longer has."""

    def get_table(client: Client, dbname: str, tbl_name: str) -> object:
        return client.get_table_req(ttypes.GetTableRequest(dbname, tbl_name)).table

    def get_tables(client: Client, dbname: str, tbl_names: list[str]) -> object:
        return [get_table(client, dbname, name) for name in tbl_names]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "get_table", get_table)
        patch.setattr(Client, "get_table_objects_by_name", get_tables)
        yield _on_hive(hive_of(4), tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="package")
def glue_server() -> Iterator[Front]:
    with aws.glue() as front:
        yield front


@pytest.fixture(scope="package")
def glue(glue_server: Front, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    folder = tmp_path_factory.mktemp("glue")
    writer = GlueCatalog("glue", aws.client("glue", glue_server.endpoint), warehouse=folder.as_uri())
    return Lake({"metastore": "glue", "uri": glue_server.endpoint}, folder, aws.KEYS, writer=writer, is_flat=True)


@pytest.fixture(params=KINDS)
def lake(request: pytest.FixtureRequest) -> Lake:
    chosen: Lake = request.getfixturevalue(request.param)
    return chosen


@pytest.fixture(scope="package")
def java() -> Iterator[JavaPaimon]:
    with JavaPaimon(jars=[jar for stack in (DRIVERS, CLIENT, PAIMON_S3) for jar in stack.class_path()]) as started:
        yield started


@pytest.fixture(scope="package")
def paimon_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[str, Path]]:
    folder = tmp_path_factory.mktemp("paimon-rest")
    with paimon_rest(folder) as uri:
        yield uri, folder


@pytest.fixture(scope="package")
def paimon_on(
    request: pytest.FixtureRequest, java: JavaPaimon, tmp_path_factory: pytest.TempPathFactory
) -> Callable[[str], PaimonLake]:
    """Gives `hive-2`, `hive-3`, `postgres`, `mariadb` or `rest`, each time with another database."""

    def lake(kind: str) -> PaimonLake:
        folder = tmp_path_factory.mktemp(kind)
        settings: dict[str, str] = {"format": "paimon"}
        if kind == "rest":
            uri, folder = request.getfixturevalue("paimon_server")
            shared, options = (
                {"metastore": "rest", "uri": uri, "warehouse": WAREHOUSE, "token": TOKEN},
                {"token.provider": "bear"},
            )
        elif kind.startswith("hive"):
            shared = {"metastore": "hive", "uri": request.getfixturevalue("hive_of")(int(kind[-1])).uri}
            options, settings = {"lock.enabled": "true"}, {}
        else:
            scheme, database = ("postgresql", "postgres") if kind == "postgres" else ("mysql", "lake")
            uri = f"jdbc:{scheme}://127.0.0.1:{request.getfixturevalue(f'{kind}_port')}/{database}"
            shared = {"metastore": "jdbc", "uri": uri, "warehouse": folder.as_uri()}
            options = {
                "jdbc.user": "lake",
                "jdbc.password": PASSWORD,
                "lock.enabled": "true",
                "catalog-key": folder.name,
            }
            settings |= {"user": "lake", "password": PASSWORD, "catalog_name": folder.name}
        return PaimonLake({**shared, **settings}, folder, java=java, options={**shared, **options})

    return lake
