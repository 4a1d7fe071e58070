"""What a REST server's configuration asks of its clients, and servers other than the newest."""

import json
import uuid

import pytest
from pyiceberg.catalog.rest import RestCatalog

from catalogs.lake import Lake, ids, needed, stored
from catalogs.servers import TOKEN, WAREHOUSE, RestServer, rest_jvm
from harness.faulty_proxy import Fault, FaultyProxy

EXPIRE = "retain_max => 1"
TABLE = "/v1/{prefix}/namespaces/{namespace}/tables/{table}"


@pytest.fixture
def table(rest, server):
    server.revoke_tokens()
    yield rest.table()
    server.configure()


@pytest.fixture
def proxy(server):
    with FaultyProxy(server.port) as started:
        yield started


@pytest.mark.parametrize(
    ("uri", "allowed", "is_followed"),
    [
        ("{proxy}/moved", [], True),
        ("{server}/moved/", [], False),
        ("{server}/moved/", ["127.0.0.1:{port}"], True),
        ("http://localhost:{port}/moved", ["127.0.0.1"], False),
        ("http://a:a-secret@127.0.0.1:{port}/moved", ["127.0.0.1"], False),
    ],
)
def test_the_servers_own_uri_is_followed_to_trusted_hosts(rest, server, table, proxy, uri, allowed, is_followed):
    places = {"proxy": proxy.endpoint, "server": server.uri, "port": server.port}
    server.configure({"uri": uri.format(**places)})
    server.take_log()
    behind_proxy = rest.but(uri=proxy.endpoint, allowed_hosts=[host.format(**places) for host in allowed])
    outcome = behind_proxy.call("expire_snapshots", table, EXPIRE)
    config, *others = server.take_log()
    assert (outcome.rows, config) == ([["2"]], "GET /v1/config")
    assert {" /moved/v1/" in request for request in others} == {is_followed}
    assert ("requests stay with" in outcome.stderr) != is_followed
    assert "a-secret" not in outcome.stderr
    assert needed(table) == stored(table)


@pytest.mark.parametrize("settings", [{"allowed_hosts": "a.test"}, {"allowed_hosts": ["https://a.test"]}])
def test_allowed_hosts_are_a_list_of_hosts(rest, settings):
    assert "allowed_hosts" in rest.but(**settings).run("list", "tables").error


def test_allowed_hosts_are_for_rest_catalogs(python_sqlite):
    assert "needs metastore" in python_sqlite.but(allowed_hosts=["a.test"]).run("list", "tables").error


def test_an_endpoint_that_the_server_lacks_is_refused_before_any_write(rest, server, table):
    before = stored(table)
    server.configure(endpoints=[f"GET {TABLE}"])
    assert f"POST {TABLE}" in rest.call("delete_from_dataset", table, "delete_where => 'id = 2'").error
    assert f"POST {TABLE}" in rest.call("expire_snapshots", table, "dry_run => true").error
    assert "endpoints" in rest.run("list", "tables").error
    assert rest.call("verify", table).status == 0
    assert stored(table) == before
    server.configure(endpoints=[f"GET {TABLE}", f"POST {TABLE}"])
    assert rest.call("expire_snapshots", table, EXPIRE).rows == [["2"]]


@pytest.mark.parametrize(
    ("route", "kind", "fails"),
    [
        ("/namespaces?pageToken", "NoSuchNamespaceException", True),
        ("/namespaces?parent={}&", "NotFoundException", True),
        ("/namespaces/{}/tables?", "NotFoundException", True),
        ("/namespaces?parent={}&", "NoSuchNamespaceException", False),
        ("/namespaces/{}/tables?", "NoSuchNamespaceException", False),
    ],
)
def test_a_404_fails_a_listing_unless_a_namespace_was_just_dropped(rest, table, proxy, route, kind, fails):
    database = f"gone{uuid.uuid4().hex[:8]}"
    rest.writer.create_namespace(database)
    absent = Fault(404, body=json.dumps({"error": {"message": "absent", "type": kind, "code": 404}}))
    proxy.interfere = lambda request: absent if route.format(database) in request.target else None
    outcome = rest.but(uri=proxy.endpoint).run("list", "tables")
    assert "404" in outcome.error if fails else table.name()[-1] in str(outcome.json)
    rest.writer.drop_namespace(database)


def test_an_expiry_is_one_commit_with_one_snapshot_in_each_update(rest, table, proxy):
    commits, old = [], [snapshot.snapshot_id for snapshot in table.snapshots()[:2]]
    proxy.interfere = lambda request: commits.append(json.loads(request.body)) if request.writes else None
    assert rest.but(uri=proxy.endpoint).call("expire_snapshots", table, EXPIRE).rows == [["2"]]
    [commit] = commits
    assert sorted(update["snapshot-ids"] for update in commit["updates"]) == sorted([one] for one in old)


@pytest.mark.full
def test_a_server_of_iceberg_1_8_takes_every_commit(tmp_path):
    with rest_jvm("1.8.1") as jvm:
        properties = {"uri": f"jdbc:sqlite:{tmp_path}/catalog.db", "warehouse": f"file://{tmp_path}"}
        server = RestServer(jvm, "old", properties)
        settings = {"uri": server.uri, "token": TOKEN, "warehouse": WAREHOUSE}
        lake = Lake({"metastore": "rest", **settings}, tmp_path, writer=RestCatalog("old", **settings))
        table = lake.table()
        assert lake.call("delete_from_dataset", table, "delete_where => 'id = 2'").rows[0][0] == "1"
        for procedure in ("create_tag", "delete_tag"):
            assert lake.call(procedure, table, "tag => 't'").rows
        assert lake.call("expire_snapshots", table, EXPIRE).rows == [["3"]]
        assert (ids(table), needed(table), len(table.snapshots())) == ([3, 4], stored(table), 1)


@pytest.mark.parametrize("mark", ["nessie.commit.id", "nessie.catalog.content-id", "owner"])
def test_nobody_is_told_to_switch_gc_on_under_nessie(rest, mark):
    error = rest.call("expire_snapshots", rest.table(properties={"gc.enabled": "false", mark: "1"}), EXPIRE).error
    assert ("Set it to true" in error, "Nessie's own GC" in error) == (mark == "owner", mark != "owner")
