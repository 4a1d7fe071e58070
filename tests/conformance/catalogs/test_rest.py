"""Tokens, status codes and races on Java Iceberg's REST server."""

import pytest

from catalogs.lake import ids, needed, rows, stored
from catalogs.servers import CREDENTIAL, TOKEN
from harness.faulty_proxy import Fault, FaultyProxy
from harness.lakeside import Server
from harness.process import free_port

EXPIRE = "retain_max => 1"
NEW_TOKEN = "POST /v1/oauth/tokens"


@pytest.fixture
def table(rest, server):
    server.revoke_tokens()
    created = rest.table()
    server.take_log()
    return created


@pytest.fixture
def proxy(server):
    with FaultyProxy(server.port) as started:
        yield started


def at_first_commit(proxy, act):
    pending = [act]
    proxy.interfere = lambda request: pending.pop()() if request.writes and pending else None


def test_a_token_is_kept_until_it_is_refused_or_about_to_expire(rest, server, table):
    def tokens_for(tag):
        assert sidecar.call(f"CALL sys.create_tag('{'.'.join(table.name())}', '{tag}')").rows
        return server.take_log().count(NEW_TOKEN)

    with Server("--config", rest.but(token="", credential=CREDENTIAL).config()) as sidecar:
        assert (tokens_for("a"), tokens_for("b")) == (1, 0)
        server.revoke_tokens()
        assert tokens_for("c") == 1
        server.refuse_next("POST", 419)
        assert tokens_for("d") == 1
        server.revoke_tokens(seconds=0)
        tokens_for("e")
        assert tokens_for("f") > 0
    assert set(table.refresh().refs()) == {"main", *"abcdef"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"token": "a-wrong-secret"}, "401"),
        ({"token": ""}, "401"),
        ({"token": "", "credential": "lakeside:a-wrong-secret"}, "Check the catalog's `credential`"),
        ({"warehouse": "other"}, "`warehouse`"),
        ({"uri": "http://127.0.0.1:{free}"}, "cannot reach the REST catalog"),
    ],
)
def test_a_server_that_cannot_be_used_is_named_and_no_secret_is(rest, table, settings, message):
    before, wrong = stored(table), rest.but(**{key: text.format(free=free_port()) for key, text in settings.items()})
    error = wrong.call("expire_snapshots", table, EXPIRE).error
    assert message in error
    assert "a-wrong-secret" not in error
    assert needed(table) == stored(table) == before


@pytest.mark.parametrize(
    ("method", "status", "headers"),
    [
        *(("GET", status, {}) for status in (408, 429, 500, 502, 503, 504)),
        ("POST", 409, {}),
        ("POST", 429, {}),
        ("POST", 503, {"Retry-After": "0"}),
    ],
)
def test_a_request_is_sent_again_where_that_is_safe(rest, server, table, method, status, headers):
    server.refuse_next(method, status, headers)
    assert rest.call("expire_snapshots", table, EXPIRE).rows == [["2"]]
    assert needed(table) == stored(table)


@pytest.mark.parametrize(
    ("status", "in_doubt"),
    [*((status, False) for status in (400, 403, 404)), *((status, True) for status in (302, 500, 502, 503, 504))],
)
def test_a_failed_commit_is_sent_once_and_deletes_nothing(rest, server, table, status, in_doubt):
    before = stored(table)
    server.refuse_next("POST", status, {"Location": server.uri})
    error = rest.but(token="", credential=CREDENTIAL).call("expire_snapshots", table, EXPIRE).error
    assert (str(status) in error, "not known whether" in error) == (True, in_doubt)
    assert "issued-" not in error
    assert TOKEN not in error
    assert sum(line.startswith("POST") and line != NEW_TOKEN for line in server.take_log()) == 1
    assert needed(table) == before <= stored(table)
    assert rest.call("expire_snapshots", table, EXPIRE).rows == [["2"]]
    assert needed(table) == stored(table)


@pytest.mark.parametrize("status", [504, None])
def test_a_commit_whose_answer_is_lost_lands_once(rest, table, proxy, status):
    proxy.interfere = lambda request: Fault(status, after_effect=True) if request.writes else None
    lossy = rest.but(uri=proxy.endpoint)
    assert lossy.call("delete_from_dataset", table, "delete_where => 'id = 2'").rows[0][0] == "1"
    assert lossy.call("expire_snapshots", table, EXPIRE).rows == [["3"]]
    assert (ids(table), needed(table)) == ([3, 4], stored(table))


def test_a_rollback_onto_an_expiring_snapshot_keeps_it(rest, table, proxy):
    first = table.snapshots()[0].snapshot_id
    at_first_commit(proxy, lambda: table.manage_snapshots().rollback_to_snapshot(first).commit())
    assert rest.but(uri=proxy.endpoint).call("expire_snapshots", table, EXPIRE).rows == [["1"]]
    assert (ids(table), needed(table)) == ([1], stored(table))


def test_a_tag_that_the_server_drops_with_its_snapshot_keeps_its_files(rest, table, proxy):
    first, before = table.snapshots()[0].snapshot_id, stored(table)
    at_first_commit(proxy, lambda: table.manage_snapshots().create_tag(first, "late").commit())
    assert '"late"' in rest.but(uri=proxy.endpoint).call("expire_snapshots", table, EXPIRE).error
    assert rest.call("expire_snapshots", table, EXPIRE).rows == [["0"]]
    assert stored(table) == before


def test_a_rollback_does_not_discard_a_commit_that_it_has_not_seen(rest, table, proxy):
    at_first_commit(proxy, lambda: table.append(rows(5)))
    target = f"snapshot_id => {table.snapshots()[0].snapshot_id}"
    assert "a writer committed" in rest.but(uri=proxy.endpoint).call("rollback_to", table, target).error
    assert ids(table) == [2, 3, 4, 5]


def test_two_expiries_that_each_spare_a_file_for_the_other_leave_no_leak(rest, table, proxy):
    table.append(rows(5))
    table.overwrite(rows(6))
    one, other = (f"snapshot_ids => '{snapshot.snapshot_id}'" for snapshot in table.snapshots()[2:4])

    def expire_other():
        assert rest.call("expire_snapshots", table, other).rows == [["1"]]

    at_first_commit(proxy, expire_other)
    assert rest.but(uri=proxy.endpoint).call("expire_snapshots", table, one).rows == [["1"]]
    assert (ids(table), needed(table)) == ([6], stored(table))
