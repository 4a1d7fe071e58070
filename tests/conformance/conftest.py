import random
from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("harness.bucket_copy")

from harness import store  # noqa: E402
from harness.faulty_proxy import FaultyProxy  # noqa: E402
from harness.minio import Minio  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("lakeside").addoption
    add("--store", choices=["disk", "s3"], default="disk", help="s3: the Paimon cases, on MinIO with faults")
    add("--share", type=float, default=1.0, help="the part of the selected cases to run, from 0 to 1")
    add("--seed", default="0", help="chooses that part, and the faults")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def is_selected(item: pytest.Item) -> bool:
        movable = "chosen_store" in getattr(item, "fixturenames", ()) and not item.get_closest_marker("own_store")
        in_share: bool = random.Random(f"share {_seed(item)}").random() < config.getoption("share")
        return in_share and (movable or config.getoption("store") == "disk")

    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)


def _seed(item: pytest.Item) -> str:
    return f"{item.config.getoption('seed')} {item.nodeid}"


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def faulty_s3(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, minio: Minio) -> Iterator[None]:
    with FaultyProxy(minio.port) as proxy:
        s3 = store.FaultyS3(minio, proxy, _seed(request.node))
        monkeypatch.setattr(store, "current", s3)
        yield
    request.node.user_properties += [("requests", s3.turbulence.requests), ("faults", len(s3.turbulence.injected))]
    assert s3.used, "this case never went to S3: call through trial.py, or mark it own_store"


@pytest.fixture
def chosen_store(request: pytest.FixtureRequest) -> None:
    if request.config.getoption("store") == "s3":
        request.getfixturevalue("faulty_s3")
