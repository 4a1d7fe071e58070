"""The `iceberg-compaction` package, which is Rust on DataFusion. It has no Hadoop catalog, so it gets a REST one."""

import uuid

from pyiceberg.catalog.rest import RestCatalog

from benches.iceberg_tables import Copy
from benches.measure import Figure, seconds_of, warm_up
from catalogs.servers import TOKEN, WAREHOUSE, RestServer, rest_jvm

NAME = "iceberg-compaction"


def compact(copy: Copy) -> Figure:
    """It runs in this process, so its memory is not known."""
    import iceberg_compaction  # The quick checks do not install it.

    with rest_jvm() as jvm:
        database = copy.bench.scratch / f"{uuid.uuid4()}.db"
        server = RestServer(jvm, "bench", {"uri": f"jdbc:sqlite:{database}", "warehouse": str(copy.warehouse)})
        registry = RestCatalog("bench", uri=server.uri, token=TOKEN, warehouse=WAREHOUSE)
        registry.create_namespace("bench")
        catalog = iceberg_compaction.RestCatalog("bench", server.uri, WAREHOUSE, {"token": TOKEN})
        config = iceberg_compaction.CompactionConfig(strategy="full", max_record_batch_rows=8192)

        def run() -> Figure:
            name = f"bench.t{uuid.uuid4().hex}"
            with copy.lent("t", registry, name):
                return Figure(seconds_of(iceberg_compaction.Compaction(catalog, name, config).run))

        warm_up(copy.reset, run)
        return copy.repeat(run)
