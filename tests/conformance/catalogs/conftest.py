from collections.abc import Iterator
from urllib.parse import quote

import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from catalogs.lake import Lake
from catalogs.servers import PASSWORD, TOKEN, WAREHOUSE, RestServer, postgres, rest_jvm
from harness.jvm import Jvm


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
    return Lake(_client_of(server), settings, tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="package")
def java_postgres(rest: Lake, postgres_port: int) -> Lake:
    """The rows that Java's JdbcCatalog keeps for the REST server, in the layout with `iceberg_type`."""
    uri = f"jdbc:postgresql://127.0.0.1:{postgres_port}/postgres"
    settings = {"metastore": "jdbc", "uri": uri, "user": "lake", "password": PASSWORD, "catalog_name": "java"}
    return Lake(rest.writer, settings, rest.folder)


@pytest.fixture(scope="package")
def java_sqlite(jvm: Jvm, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    """The layout without `iceberg_type`."""
    folder = tmp_path_factory.mktemp("java-sqlite")
    uri = f"jdbc:sqlite:{folder}/catalog.db"
    server = RestServer(jvm, "lake", {"uri": uri, "jdbc.schema-version": "V0", "warehouse": f"file://{folder}"})
    return Lake(_client_of(server), {"metastore": "jdbc", "uri": uri}, folder)


@pytest.fixture(scope="package")
def python_postgres(postgres_port: int, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    folder = tmp_path_factory.mktemp("python-postgres")
    uri = f"postgresql+psycopg2://lake:{quote(PASSWORD, safe='')}@127.0.0.1:{postgres_port}/template1"
    return Lake(SqlCatalog("lake", uri=uri, warehouse=f"file://{folder}"), {"metastore": "sql", "uri": uri}, folder)


@pytest.fixture(scope="package")
def python_sqlite(tmp_path_factory: pytest.TempPathFactory) -> Lake:
    folder = tmp_path_factory.mktemp("python-sqlite")
    uri = f"sqlite:///{folder}/the catalog.db"
    return Lake(SqlCatalog("lake", uri=uri, warehouse=f"file://{folder}"), {"metastore": "sql", "uri": uri}, folder)


@pytest.fixture(params=["rest", "java_postgres", "java_sqlite", "python_postgres", "python_sqlite"])
def lake(request: pytest.FixtureRequest) -> Lake:
    chosen: Lake = request.getfixturevalue(request.param)
    return chosen
