"""`clean_expired_metadata` through each kind of catalog."""

import json

from pyiceberg.types import StringType

from catalogs.lake import ids, needed, rows, stored
from harness.faulty_proxy import Fault, FaultyProxy


def evolved(lake):
    """Only the schema 1 and the partition spec 0 are in use once the history has expired."""
    table = lake.table()
    table.update_spec().add_identity("id").commit()
    table.update_spec().remove_field("id").commit()
    table.update_schema().add_column("note", StringType()).commit()
    table.append(rows(5))
    return table


def clean(lake, table):
    name = ".".join(table.name())
    arguments = f"'lake.{name}', DATE '2999-01-01', clean_expired_metadata => true"
    return lake.run("call", f"CALL lake.system.expire_snapshots({arguments})")


def assert_clean(table):
    assert (ids(table), needed(table)) == ([2, 3, 4, 5], stored(table))
    assert (list(table.schemas()), list(table.specs())) == ([1], [0])


def test_unused_schemas_and_specs_go(lake):
    table = evolved(lake)
    assert clean(lake, table).rows[0][0] == "1"
    assert_clean(table)


def test_a_rest_server_is_sent_javas_requirements_and_a_lost_answer_does_no_harm(rest, server):
    table, commits = evolved(rest), []

    def lose_the_answer(request):
        if request.writes:
            commits.append(json.loads(request.body))
            return Fault(504, after_effect=True)
        return None

    with FaultyProxy(server.port) as proxy:
        proxy.interfere = lose_the_answer
        assert clean(rest.but(uri=proxy.endpoint), table).rows
    [commit] = commits
    assert {"type": "assert-current-schema-id", "current-schema-id": 1} in commit["requirements"]
    assert {"type": "assert-default-spec-id", "default-spec-id": 0} in commit["requirements"]
    assert_clean(table)
