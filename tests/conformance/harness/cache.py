"""The repository's root, and the folder outside it where downloads and compiled drivers are kept."""

import hashlib
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

REPOSITORY = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ.get("LAKESIDE_TEST_CACHE", Path.home() / ".cache" / "lakeside-tests"))


def cached(name: str, inputs: Sequence[str], build: Callable[[Path], None]) -> Path:
    """A folder that `build` fills once for these inputs, even if several test runs ask at the same time."""
    digest = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]
    folder = CACHE / f"{name}-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".complete").exists():
            build(folder)
            (folder / ".complete").touch()
    return folder


def run_checked(*command: object) -> None:
    """Runs a set-up command, and fails with its output if it does."""
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}:\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}")
