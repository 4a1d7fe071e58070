"""An expiry on a real S3 server, with its storage cut off at each write in turn."""

from itertools import count
from pathlib import Path

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from catalogs.lake import Lake, ids, needed
from harness.faulty_proxy import Fault, FaultyProxy


def cut_off_at(step, after_effect):
    writes = []

    def interfere(request):
        if len(writes) > step:
            return Fault(403)
        if request.writes:
            writes.append(request)
        return Fault(403, after_effect) if len(writes) > step else None

    return interfere, writes


@pytest.mark.parametrize("after_effect", [False, True])
def test_an_interrupted_expiry_loses_nothing_and_is_finished_by_the_next(minio, tmp_path, after_effect):
    def stored():
        keys = minio.keys(table.location().removeprefix(minio.uri("")))
        return {Path(key).name for key in keys if not key.endswith(".metadata.json")}

    uri = f"sqlite:///{tmp_path}/catalog.db"
    access = {"access-key-id": minio.ACCESS_KEY, "secret-access-key": minio.SECRET_KEY, "region": minio.REGION}
    storage = {f"s3.{key}": value for key, value in {**access, "endpoint": minio.endpoint}.items()}
    writer = SqlCatalog("lake", uri=uri, warehouse=minio.uri("interrupted"), **storage)
    with FaultyProxy(minio.port) as proxy:
        lake = Lake({"metastore": "sql", "uri": uri}, tmp_path, minio.aws_environment(proxy.endpoint), writer=writer)
        for step in count():
            table = lake.table()
            named = f"snapshot_ids => '{table.snapshots()[0].snapshot_id}'"
            proxy.interfere, writes = cut_off_at(step, after_effect)
            outcome = lake.call("expire_snapshots", table, named)
            if len(writes) <= step:
                break
            assert outcome.error
            assert needed(table) <= stored()
            proxy.interfere = lambda _: None
            # Once the record is gone the work is done, and the snapshot unknown.
            again = lake.call("expire_snapshots", table, named)
            assert again.status == 0 or "there is no snapshot" in again.error
            assert (needed(table), len(table.snapshots()), ids(table)) == (stored(), 2, [2, 3, 4])
    assert outcome.rows == [["1"]]
    # The record, the new version, three waves of files, and the record again.
    assert step == 6
