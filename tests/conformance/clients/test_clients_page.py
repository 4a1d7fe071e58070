"""Runs the commands of docs/start/clients.md, in order, in a copy of what they use."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.cache import REPOSITORY
from harness.lakeside import Server
from harness.process import environment
from harness.tools import tool

BLOCKS = re.findall(r"```(bash|python)\n(.*?)```", (REPOSITORY / "docs/start/clients.md").read_text(), re.DOTALL)
EXAMPLE = "clients/python/expire_snapshots.py"


@pytest.fixture
def clone(tmp_path):
    for folder in ("proto", "clients/python", "tests/fixtures/warehouse"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*_pb2*"))
    return tmp_path


def run(clone, *command, status=0, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), str(tool("grpcurl").parent), os.environ["PATH"]])
    env = environment({"PATH": path, **variables})
    done = subprocess.run(command, cwd=clone, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_every_command_does_what_the_page_says(clone):
    warehouse = clone / "tests/fixtures/warehouse"
    outputs, snapshots = [], []
    with Server("--warehouse", warehouse) as sidecar:
        for language, text in BLOCKS:
            interpreter = ("bash", "-euc") if language == "bash" else ("python3", "-c")
            outputs.append(run(clone, *interpreter, text.replace("127.0.0.1:50051", sidecar.address)))
            snapshots.append(len(list(warehouse.glob("default.db/orders/snapshot/snapshot-*"))))

    assert snapshots == [12, 12, 10, 10, 3]
    reflection, dry_run, call, pyarrow, example = outputs
    assert re.search(r"(?s)SERVING.*Lakeside.RollbackTo.*retain_max", reflection)
    assert '"text": "2"' in dry_run
    assert '"text": "2"' in call
    assert re.search(r"(?s)'audit'.*snapshot/snapshot-9'", pyarrow)
    assert "Snapshots: 3 4 5 6 7 8 9 10 11 12" in example
    assert re.search(r"(?s)Would expire 7 snapshots: (\d+ files, \d+ bytes).*Expired 7 snapshots: \1", example)


def test_the_example_is_typed_sends_its_token_and_fails_cleanly(clone):
    run(clone, "clients/python/generate-stubs")
    config = ("--config-file", REPOSITORY / "pyproject.toml", "--follow-imports", "silent")
    assert "Success" in run(clone, "python3", "-m", "mypy", *config, EXAMPLE, MYPYPATH="clients/python")

    token = "correct-horse-battery-staple"
    (clone / "lakeside.toml").write_text(
        f"[catalogs.lake]\nwarehouse = '{clone}/tests/fixtures/warehouse'\n"
        f"[server.tokens.example]\ntoken = '{token}'\naccess = 'read-only'\n"
    )
    with Server("--config", clone / "lakeside.toml") as sidecar:
        example = ("python3", EXAMPLE, sidecar.address, "default.orders", "--keep", "3")
        assert run(clone, *example, status=1, LAKESIDE_TOKEN="").startswith("UNAUTHENTICATED: ")
        assert "Would expire 9 snapshots" in run(clone, *example, LAKESIDE_TOKEN=token)
