"""The judge itself: its reachable set agrees with Java's own clean-up, and its checks can fail."""

import json
import time

import pytest

from paimon.java_paimon import Table
from paimon.make_fixtures import FIXTURES, WAREHOUSE, describe
from paimon.shapes import DECOUPLED, SHAPES, overwrites, write_history
from paimon.state import State
from paimon.trial import local_time

pytestmark = pytest.mark.own_store("these check the judge, and run no Lakeside")


@pytest.mark.full
@pytest.mark.parametrize("shape", [*SHAPES.values(), *DECOUPLED.values()], ids=[*SHAPES, *DECOUPLED])
def test_a_table_that_only_java_maintained_is_exactly_its_reachable_set(create, shape):
    table = write_history(create(shape), shape)
    table.expire_as_writer(keep=2)
    table.call("remove_orphan_files", older_than=local_time(int(time.time() * 1000) - 1), mode="local")
    state = State.of(table)
    state.assert_whole()
    assert state.garbage == set()


def test_a_lost_file_and_a_leaked_file_are_noticed(table):
    before = State.of(overwrites(table, 2))
    (table.path / "snapshot/snapshot-1").unlink()
    with pytest.raises(AssertionError, match="nothing needs"):
        State.of(table).assert_nothing_leaked_since(before)
    (table.path / min(before.reach["snapshot/snapshot-2"])).unlink()
    with pytest.raises(AssertionError, match="snapshot-2 lost"):
        State.of(table).assert_nothing_lost_since(before)


@pytest.mark.parametrize("name", ["orders", "accounts", "branched", "legacy"])
def test_the_committed_fixtures_are_what_java_says_they_are(java, name):
    table = Table(java, WAREHOUSE, f"default.{name}")
    assert json.loads(describe(table)) == json.loads((FIXTURES / "reach" / f"{name}.json").read_text())
    assert [read["error"] for read in table.read_roots().values() if "error" in read] == []
