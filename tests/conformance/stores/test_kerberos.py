"""HDFS that admits only those whom a real KDC knows."""

import subprocess

import pytest

from harness.hdfs import SERVICE, Hdfs
from harness.lakeside import call
from harness.process import await_port, environment, free_port, stop
from harness.tools import tool
from stores.lakes import EXPIRE, ORDERS, paimon_on_disk

REALM = "LAKE.TEST"
PRINCIPAL = f"hdfs/localhost@{REALM}"


@pytest.fixture
def kdc(tmp_path):
    """The variables of its clients. The ticket cache holds a ticket of `PRINCIPAL`, and `keytab` its key."""
    port, settings = free_port(), tmp_path / "krb5.conf"
    settings.write_text(f"""
[libdefaults]
default_realm = {REALM}
udp_preference_limit = 1
dns_lookup_kdc = false
dns_canonicalize_hostname = false
qualify_shortname = ""
[realms]
{REALM} = {{
kdc = 127.0.0.1:{port}
kdc_listen = 127.0.0.1:{port}
kdc_tcp_listen = 127.0.0.1:{port}
database_name = {tmp_path}/principals
key_stash_file = {tmp_path}/stash
}}
""")
    env = {"KRB5_CONFIG": str(settings), "KRB5_KDC_PROFILE": str(settings), "KRB5CCNAME": f"FILE:{tmp_path}/tickets"}

    def run(program, *words):
        subprocess.run([tool(program, "krb5"), *words], env=environment(env), check=True, stdout=subprocess.DEVNULL)

    run("kdb5_util", "create", "-s", "-P", "master-password")
    run("kadmin.local", "addprinc", "-randkey", PRINCIPAL)
    run("kadmin.local", "ktadd", "-k", tmp_path / "keytab", PRINCIPAL)
    server = subprocess.Popen([tool("krb5kdc", "krb5"), "-n"], env=environment(env))
    try:
        await_port(port, server)
        run("kinit", "-k", "-t", tmp_path / "keytab", PRINCIPAL)
        yield env
    finally:
        stop(server)


def test_a_ticket_opens_the_cluster_and_its_lack_is_named(kdc, tmp_path):
    secure = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.rpc.protection": "privacy",
        "dfs.block.access.token.enable": "true",
        "ignore.secure.ports.for.testing": "true",
        "dfs.web.authentication.kerberos.principal": PRINCIPAL,
    }
    for node in ("namenode", "datanode"):
        secure |= {f"dfs.{node}.kerberos.principal": PRINCIPAL, f"dfs.{node}.keytab.file": str(tmp_path / "keytab")}
    paimon_on_disk(tmp_path / "lake")
    with Hdfs(tmp_path / "hadoop", secure, (f"-Djava.security.krb5.conf={kdc['KRB5_CONFIG']}",)) as hdfs:
        hdfs.ask("upload", folder=tmp_path / "lake", path="/lake")
        env = {**kdc, **hdfs.environment}
        assert "kinit" in call(f"{SERVICE}/lake", EXPIRE, env={**env, "KRB5CCNAME": f"FILE:{tmp_path}/none"}).error
        assert call(f"{SERVICE}/lake", EXPIRE, env=env).rows == [["10"]]
        assert hdfs.entries(f"/lake/{ORDERS}/snapshot") == {"EARLIEST", "LATEST", "snapshot-11", "snapshot-12"}
