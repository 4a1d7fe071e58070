"""What is particular to Paimon's REST catalog, whose server keeps the history."""

import json
import time

import pytest

from catalogs.paimon_lake import FUTURE, OLD, files
from catalogs.servers import DLF_KEY, TOKEN
from harness.front import Front, Reply

DROP_OLD = "expiration_time => '1 d'"
KEEP_ONE = "retain_max => 1, retain_min => 1"


@pytest.fixture
def lake(paimon_on):
    return paimon_on("rest")


@pytest.fixture
def front(lake):
    with Front(lambda request: request.sent_to(lake.settings["uri"])) as started:
        yield started


def on(route, front, answer):
    passing = front.answer
    front.answer = lambda request: answer(request, passing) if request.path.endswith(route) else passing(request)


def test_the_servers_count_of_each_partition_stays_true(lake, front):
    table = lake.table()
    assert lake.but(uri=front.endpoint).call("expire_partitions", table, DROP_OLD).rows
    [commit] = [json.loads(request.body) for request in front.seen if request.path.endswith("/commit")]
    size = sum(file.stat().st_size for file in table.path.glob(f"dt={OLD}/*/data-*"))
    [change] = commit["statistics"]
    assert [change[key] for key in ("spec", "recordCount", "fileCount", "fileSizeInBytes")] == [
        {"dt": OLD},
        -2,
        -2,
        -size,
    ]
    assert commit["baseSnapshotUuid"] == table.snapshot(3)["uuid"]


def test_no_file_goes_while_the_server_has_a_history_that_the_files_lack(lake, front):
    table = lake.table()
    for name in ("tags", "branches"):
        passing = front.answer
        on(f"/{name}", front, lambda *_, name=name: Reply.of({name: ["elsewhere"]}))
        assert "only the server has" in lake.but(uri=front.endpoint).call("expire_snapshots", table, KEEP_ONE).error
        front.answer = passing

    # A commit that only the files have, after which an expiry would take the server's latest.
    direct = lake.but(metastore="", uri="", token="", warehouse=str(lake.folder))
    assert direct.call("expire_partitions", table, DROP_OLD).rows
    before = files(table.path)
    for procedure, arguments in [("expire_snapshots", KEEP_ONE), ("remove_orphan_files", ""), ("purge_files", "")]:
        assert "different latest snapshots" in lake.call(procedure, table, arguments).error
    assert (files(table.path), table.ids()) == (before, [1, 2, 3])


@pytest.mark.parametrize(
    ("status", "lands", "said"),
    [(500, True, None), (500, False, "[COMMIT_UNKNOWN]"), (403, False, "[CATALOG_DENIED]")],
)
def test_a_failed_commit_is_a_true_success_or_an_error(lake, front, status, lands, said):
    table = lake.table()
    on("/commit", front, lambda request, passing: (lands and passing(request), Reply.of({}, status))[1])
    outcome = lake.but(uri=front.endpoint).call("expire_partitions", table, DROP_OLD)
    assert said in outcome.error if said else outcome.rows
    table.insert((4, FUTURE, "d"))
    assert table.ids() == ([3, 4] if lands else [1, 2, 3, 4])


def test_a_commit_that_a_proxy_sent_twice_keeps_its_files(lake, front):
    table = lake.table()
    on("/commit", front, lambda request, passing: passing(request) and Reply.of({"success": False}))
    assert lake.but(uri=front.endpoint).call("expire_partitions", table, DROP_OLD).rows == [[f"dt={OLD}"]]
    assert table.ids() == [3]


def test_a_writer_that_comes_first_is_kept(lake, front):
    table, coming = lake.table(), [(5, FUTURE, "e"), (4, FUTURE, "d")]

    def after_a_writer(request, passing):
        if len(coming) == 2 or request.path.endswith("/rollback"):
            table.insert(coming.pop())
        return passing(request)

    on(("/commit", "/rollback"), front, after_a_writer)
    assert lake.but(uri=front.endpoint).call("expire_partitions", table, DROP_OLD).rows
    assert lake.but(uri=front.endpoint).call("rollback_to", table, "snapshot_id => 1").error
    assert table.ids() == [3, 4, 5]


def test_tables_are_listed_across_pages(lake):
    for n in range(103):
        lake.create(name=f"many.t {n}ü")
    assert len(lake.run("list", "tables", "many").rows) == 103


@pytest.mark.parametrize("provider", ["dlf", "dlf-openapi"])
def test_requests_are_signed_as_paimons_dlf_signers_do(lake, provider):
    table = lake.table()
    signing = lake.but(token_provider=provider, credential=":".join(DLF_KEY), region="cn-test")
    assert signing.call("expire_partitions", table, DROP_OLD).rows
    error = signing.but(credential=f"{DLF_KEY[0]}:another-secret").run("list", "tables").error
    assert "[CATALOG_UNAUTHENTICATED]" in error
    assert TOKEN not in error


def test_a_data_token_opens_the_store(lake, front, minio, tmp_path):
    table = lake.table()
    minio.upload(table.path, prefix := tmp_path.name)
    on(
        "/config",
        front,
        lambda request, passing: Reply.of({**passing(request).json, "overrides": {"data-token.enabled": "true"}}),
    )
    on(table.path.name, front, lambda request, passing: Reply.of({**passing(request).json, "path": minio.uri(prefix)}))
    on(
        "/token",
        front,
        lambda *_: Reply.of({"token": minio.paimon_options(), "expiresAtMillis": int(time.time() + 9000) * 1000}),
    )
    assert lake.but(uri=front.endpoint).call("expire_snapshots", table, KEEP_ONE).rows == [["2"]]
    assert {key for key in minio.keys(prefix) if key.startswith("snapshot/snapshot")} == {"snapshot/snapshot-3"}
