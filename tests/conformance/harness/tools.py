"""Programs from conda-forge, unless they are already on the PATH."""

import shutil
from pathlib import Path

from harness.cache import cached, run_checked


def tool(program: str, package: str | None = None) -> Path:
    if found := shutil.which(program):
        return Path(found)
    package = package or program
    if not shutil.which("micromamba"):
        raise RuntimeError(f"put {program} on the PATH, or install micromamba to have it fetched from conda-forge")

    def install(folder: Path) -> None:
        run_checked("micromamba", "create", "-y", "-q", "-p", folder / "env", "-c", "conda-forge", package)

    return next(cached(f"tool-{package}", [package], install).glob(f"env/*bin/{program}"))
