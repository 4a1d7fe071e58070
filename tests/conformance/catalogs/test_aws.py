"""Glue, SigV4, vended credentials and remote signing."""

import json
from dataclasses import replace

import pytest
from pyiceberg.catalog.rest import RestCatalog

from catalogs import aws
from catalogs.lake import Lake, ids, rows
from catalogs.servers import TOKEN, WAREHOUSE, RestServer
from harness.front import Front, Reply

DELETE = "delete_where => 'id = 2'"


def on_update(glue_server, act):
    """A front that lets `act` answer the first UpdateTable."""
    met = []

    def answer(request):
        if request.headers["x-amz-target"] == "AWSGlue.UpdateTable" and not met:
            met.append(request)
            return act(request)
        return glue_server.answer(request)

    return Front(answer)


def test_glues_version_guards_the_commit(glue, glue_server):
    table = glue.table()
    with on_update(glue_server, lambda request: table.append(rows(5)) or glue_server.answer(request)) as front:
        assert glue.but(uri=front.endpoint).call("delete_from_dataset", table, DELETE).rows
    updates = [json.loads(request.body) for request in front.seen if b"TableInput" in request.body]
    assert len({update["VersionId"] for update in updates}) == 2
    assert ids(table) == [3, 4, 5]


@pytest.mark.parametrize(
    ("status", "name", "lands", "said"),
    [
        (500, "InternalServiceException", True, None),
        (400, "OperationTimeoutException", False, "[COMMIT_UNKNOWN]"),
        (400, "AccessDeniedException", False, "[CATALOG_DENIED]"),
    ],
)
def test_a_failed_update_of_glue_is_a_true_success_or_an_error(glue, glue_server, status, name, lands, said):
    def fail(request):
        if lands:
            glue_server.answer(request)
        return Reply.of({"__type": name, "message": "injected"}, status)

    table = glue.table()
    with on_update(glue_server, fail) as front:
        outcome = glue.but(uri=front.endpoint).call("delete_from_dataset", table, DELETE)
    assert said in outcome.error if said else outcome.rows
    assert ids(table) == ([3, 4] if lands else [2, 3, 4])


def test_glue_names_a_wrong_key(glue):
    error = replace(glue, env={**aws.KEYS, "AWS_SECRET_ACCESS_KEY": "not-this-one"}).run("list", "tables").error
    assert ("[CATALOG_UNAUTHENTICATED]" in error, "not-this-one" in error) == (True, False)


@pytest.mark.parametrize("service", ["glue", "s3tables"])
def test_rest_requests_are_signed_and_s3_tables_keeps_its_own_maintenance(rest, server, service):
    def answer(request):
        if not request.is_signed_for(service):
            return Reply.of({"error": {"message": "wrong signature"}}, 403)
        request.headers["authorization"] = request.headers["original-authorization"]
        return request.sent_to(server.uri)

    table = rest.table("outer.é")
    first = table.snapshots()[0].snapshot_id
    with Front(answer) as front:
        lake = replace(rest.but(uri=front.endpoint, sigv4_service=service), env=aws.KEYS)
        assert lake.call("delete_from_dataset", table, DELETE).rows
        assert lake.call("rollback_to", table, f"snapshot_id => {first}").rows
        assert ids(table) == [1]
        for procedure, arguments in [
            ("expire_snapshots", "retain_max => 1"),
            ("remove_orphan_files", ""),
            ("create_tag", "tag => 'a'"),
            ("delete_from_dataset", "delete_where => 'id = 9', erase => true"),
        ]:
            outcome = lake.call(procedure, table, arguments)
            assert "not available on S3 Tables" in outcome.error if service == "s3tables" else outcome.rows


@pytest.fixture(scope="module")
def s3_server(jvm, minio, tmp_path_factory):
    keys = {
        "s3.access-key-id": minio.ACCESS_KEY,
        "s3.secret-access-key": minio.SECRET_KEY,
        "s3.endpoint": minio.endpoint,
    }
    own = {
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "s3.path-style-access": "true",
        "client.region": minio.REGION,
    }
    place = {"uri": f"jdbc:sqlite:{tmp_path_factory.mktemp('vending')}/catalog.db", "warehouse": minio.uri("vending")}
    server = RestServer(jvm, "vending", {**place, **keys, **own})
    return server, RestCatalog(
        "rest", uri=server.uri, token=TOKEN, warehouse=WAREHOUSE, **keys, **{"s3.region": minio.REGION}
    )


@pytest.fixture
def vending(s3_server, minio, tmp_path):
    """Lakeside has no key of its own."""
    server, writer = s3_server
    service = aws.Vending(server.uri, minio)
    with Front(service.as_catalog) as catalog, Front(service.as_store) as store:
        service.store_endpoint = store.endpoint
        settings = {"metastore": "rest", "uri": catalog.endpoint, "token": TOKEN, "warehouse": WAREHOUSE}
        yield service, Lake(settings, tmp_path, writer=writer)


@pytest.mark.parametrize("access", ["vended-credentials", "remote-signing"])
def test_each_table_is_reached_with_what_the_catalog_gives_for_it(vending, access):
    service, lake = vending
    service.access = access
    table, picked = lake.table(), lake.table()
    assert lake.call("delete_from_dataset", picked, "delete_where => 'id > 2', request_id => 'once'").rows
    where = f"inputs => 'picked={'.'.join(picked.name())}', delete_where => 'id IN (SELECT id FROM picked)'"
    assert lake.call("delete_from_dataset", table, where).rows
    assert lake.call("expire_snapshots", table, "retain_max => 1").rows == [["3"]]
    assert lake.call("remove_orphan_files", table).rows
    assert ids(table) == [3, 4]
    assert "[NO_CREDENTIALS]" in lake.but(vended_credentials=False).call("remove_orphan_files", table).error


def test_keys_are_renewed_in_mid_call(vending):
    service, lake = vending
    table = lake.table()
    service.seconds, service.store_delay = 4, 0.7
    assert lake.call("delete_from_dataset", table, f"{DELETE}, erase => true").rows
    assert (len(service.ends) > 1, ids(table)) == (True, [3, 4])
