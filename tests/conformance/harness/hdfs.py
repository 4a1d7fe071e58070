"""A real HDFS cluster on loopback, known to its clients as a name service."""

from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import escape

from harness.jvm import JAVA, Jvm
from harness.maven import HADOOP, MINI_CLUSTER, Stack

STACK = Stack("hdfs", (*HADOOP, MINI_CLUSTER), True)
SERVICE = "hdfs://lake"


class Hdfs(Jvm):
    """`viewfs://mounts/mounted` is its directory `/real`. `folder` becomes the clients' HADOOP_CONF_DIR."""

    def __init__(self, folder: Path, more: Mapping[str, str] = {}, flags: tuple[str, ...] = ()) -> None:
        super().__init__("HdfsCluster", [JAVA / "HdfsCluster.java"], [STACK], flags=flags)
        self.ports: list[int] = self.ask("start", settings={"dfs.replication": "1", **more})
        self.settings = {
            "dfs.replication": "1",
            "dfs.nameservices": "lake",
            "dfs.ha.namenodes.lake": "one,two",
            "dfs.namenode.rpc-address.lake.one": f"localhost:{self.ports[0]}",
            "dfs.namenode.rpc-address.lake.two": f"localhost:{self.ports[1]}",
            "dfs.client.failover.proxy.provider.lake": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
            "fs.viewfs.mounttable.mounts.link./mounted": f"{SERVICE}/real",
            **more,
        }
        listed = (f"<property><name>{k}</name><value>{escape(v)}</value></property>" for k, v in self.settings.items())
        folder.mkdir(exist_ok=True)
        (folder / "core-site.xml").write_text(f"<configuration>{''.join(listed)}</configuration>")
        self.environment = {"HADOOP_CONF_DIR": str(folder)}

    def entries(self, path: str) -> set[str]:
        """All below a directory, relative to it. A directory ends in a slash."""
        return {entry.removeprefix(f"{path}/") for entry in self.ask("list", path=path)}
