"""The progress bar, which needs a real pseudo-terminal."""

import contextlib
import json
import os
import pty
import shutil
import subprocess

import pytest

from harness import lakeside
from harness.cache import REPOSITORY
from harness.process import environment

STATEMENT = "CALL sys.expire_snapshots('default.orders', 2)"


def call_on_terminal(*target):
    ours, theirs = pty.openpty()
    command = [lakeside.binary(), "call", *target, "--output", "json", STATEMENT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment({"TERM": "xterm"})) as call:
        os.close(theirs)
        drawn = b""
        # Linux reports the end of a terminal's output as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                drawn += chunk
        os.close(ours)
        return json.load(call.stdout), drawn.decode()


@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
def test_a_slow_call_draws_a_bar_and_keeps_its_result_clean(tmp_path, remote):
    warehouse = shutil.copytree(REPOSITORY / "tests" / "fixtures" / "warehouse", tmp_path / "warehouse")
    config = tmp_path / "slow.toml"
    config.write_text(f"[catalogs.lake]\nwarehouse = '{warehouse}'\nmax_requests_per_second = 30\n")
    if remote:
        with lakeside.Server("--config", config) as server:
            reply, drawn = call_on_terminal("--server", server.url)
    else:
        reply, drawn = call_on_terminal("--config", config)
    assert reply["rows"] == [["10"]]
    assert "░" in drawn or "█" in drawn, drawn
