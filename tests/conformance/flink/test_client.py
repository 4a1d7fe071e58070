"""The plug-in's connection to a real sidecar: TLS, tokens, lost replies and messages."""

import select
import socket
import threading
from contextlib import contextmanager

import pytest

from flink.cluster import wrapping
from flink.tables import roots
from harness.cache import run_checked
from harness.jvm import JavaError
from harness.lakeside import Server
from harness.process import free_port
from paimon.java_paimon import Table

TOKEN = "correct-horse-battery-staple"


def innermost(failure):
    """All that Flink's SQL client shows."""
    return str(failure.value).rsplit("\ncaused by ", 1)[-1]


def test_the_sidecars_message_reaches_the_user_whole(flink, history, warehouse, sidecar):
    statement = "CALL sys.expire_partitions('default.T', '1 wöche', 'yyyy-MM-dd', '$dt', 'values-time')"
    expected = sidecar.call(statement).error.strip().removeprefix("error: ").removesuffix(" [INVALID_ARGUMENT]")
    assert "wöche" in expected
    flink.use(wrapping(sidecar.url, warehouse))
    with pytest.raises(JavaError) as failure:
        flink.sql(statement)
    assert expected in innermost(failure)


def test_an_unreachable_sidecar_is_reported_with_its_address(flink_of):
    flink = flink_of("2.2")
    endpoint = f"http://127.0.0.1:{free_port()}"
    flink.use({"type": "lakeside", "lakeside.endpoint": endpoint})
    with pytest.raises(JavaError) as failure:
        flink.sql("CALL sys.purge_files('default.T')")
    assert f"Cannot reach the Lakeside sidecar at {endpoint}: Connection refused" in innermost(failure)


@contextmanager
def losing_the_first_reply(sidecar, marker, meanwhile):
    """A TCP relay that runs `meanwhile` and hangs up in place of the first reply. `meanwhile` returns the next port."""
    port, lost = sidecar.port, False

    def relay(client):
        nonlocal port, lost
        with client, socket.create_connection(("127.0.0.1", port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(65536)
                if source is server and marker in data and not lost:
                    port, lost = meanwhile(), True
                    return
                if not data:
                    return
                (server if source is client else client).sendall(data)

    def serve():
        for _ in range(2):
            try:
                relay(listener.accept()[0])
            except OSError:
                return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("restarted", [False, True])
def test_a_retry_after_a_lost_reply_does_not_roll_back_again(flink_of, writer, history, warehouse, sidecar, restarted):
    flink = flink_of("2.2")
    table = Table(writer, warehouse, "default.T")
    with Server("--warehouse", warehouse) as successor:

        def commit_on_top():
            table.insert([100, "2999-01-01", "01:00"])
            return (successor if restarted else sidecar).port

        with losing_the_first_reply(sidecar, b"previous_snapshot_id", commit_on_top) as endpoint:
            flink.use(wrapping(endpoint, warehouse))
            assert flink.sql("CALL sys.rollback_to(`table` => 'default.T', snapshot_id => 2)") == [["25", "2"]]
    assert table.ids() == [1, 2, 100]


@pytest.fixture
def guarded(history, warehouse, tmp_path):
    """The options for a sidecar that wants a token and a client certificate."""
    new = ("openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    signed = ("-CA", tmp_path / "ca.pem", "-CAkey", tmp_path / "ca.key", "-addext", "basicConstraints=CA:FALSE")
    for name in ("ca", "server", "client"):
        files = ("-subj", f"/CN={name}", "-out", tmp_path / f"{name}.pem", "-keyout", tmp_path / f"{name}.key")
        run_checked(*new, *files, *(() if name == "ca" else (*signed, "-addext", "subjectAltName=IP:127.0.0.1")))
    (tmp_path / "lakeside.toml").write_text(f"""
        [catalogs.lake]
        warehouse = "{warehouse}"
        [server.tokens.flink]
        token = "{TOKEN}"
        access = "read-write"
        [server.tls]
        certificate = "{tmp_path}/server.pem"
        key = "{tmp_path}/server.key"
        client_ca = "{tmp_path}/ca.pem"
    """)
    with Server("--config", tmp_path / "lakeside.toml") as sidecar:
        yield {
            **wrapping(f"https://{sidecar.address}", warehouse),
            "lakeside.token": TOKEN,
            "lakeside.tls.ca-file": tmp_path / "ca.pem",
            "lakeside.tls.certificate-file": tmp_path / "client.pem",
            "lakeside.tls.key-file": tmp_path / "client.key",
            "lakeside.retries": 0,
        }


def test_calls_and_reads_work_over_tls_with_a_token(flink_of, guarded):
    flink = flink_of("2.2")
    flink.use(guarded)
    assert flink.sql("CALL sys.expire_snapshots('default.T', 2)") == [["23"]]
    query = "SELECT snapshot_id FROM `T$lakeside_snapshots`"
    assert flink.column(query) == ["24", "25"]
    shown = flink.sql(f"EXPLAIN {query}") + flink.sql("SHOW CREATE TABLE `T$lakeside_snapshots`")
    assert TOKEN not in str(shown) + flink.log.read_text()


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"lakeside.token": "a-token-that-is-wrong"}, "UNAUTHENTICATED.*Check 'lakeside.token'"),
        ({"lakeside.token": None}, "UNAUTHENTICATED.*Check 'lakeside.token'"),
        ({"lakeside.tls.ca-file": None}, "Cannot reach .* certification path"),
        ({"lakeside.tls.ca-file": "/no/such.pem"}, "/no/such.pem"),
        ({"lakeside.tls.certificate-file": None, "lakeside.tls.key-file": None}, "Cannot reach .*https://"),
    ],
)
def test_wrong_credentials_change_nothing(flink_of, guarded, history, change, advice):
    flink = flink_of("2.2")
    flink.use({key: value for key, value in {**guarded, **change}.items() if value is not None})
    with pytest.raises(JavaError, match=advice) as failure:
        flink.sql("CALL sys.expire_snapshots('default.T', 2)")
    assert TOKEN not in str(failure.value)
    assert "a-token-that-is-wrong" not in str(failure.value)
    assert len(roots(history)) == 25
