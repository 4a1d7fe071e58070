"""Fails if files of src/ import each other in a circle.

A file depends on the files that define what it names, through any re-export. `mod` and `pub use` lines only lay out the
crate, so they do not count, and neither do tests.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

TEXT = re.compile(r"""//[^\n]*|r(#*)".*?"\1|'(?:\\.|[^'\\])'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
USE = re.compile(r"\b(pub(?:\([^)]*\))?\s+)?use\s+([^;]+);")
PATH = re.compile(r"(?<![\w:])(?:\w+::)+\w+")


def flattened(tree: str) -> Iterator[tuple[str, Module]]:
    """The name and the path of each item that a `use` brings in."""
    prefixes = [""]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        path, _, alias = text.strip().partition(" as ")
        if mark == "{":
            prefixes.append(prefixes[-1] + path)
            continue
        if path:
            segments = tuple((prefixes[-1] + path).removesuffix("::self").split("::"))
            yield alias or segments[-1], segments
        if mark == "}":
            prefixes.pop()


@dataclass
class File:
    path: Path
    imports: dict[str, Module] = field(default_factory=dict)
    named: list[Module] = field(default_factory=list)

    def __post_init__(self) -> None:
        code = TEXT.sub('""', self.path.read_text()).split("#[cfg(test)]\nmod tests {")[0]
        for visibility, tree in USE.findall(code):
            items = list(flattened(tree))
            self.imports.update(items)
            self.named += [] if visibility else [path for _, path in items]
        code = USE.sub("", code)
        self.named += [tuple(path.split("::")) for path in PATH.findall(code)]
        self.named += [path for name, path in self.imports.items() if re.search(rf"\b{re.escape(name)}\b", code)]


class Crate:
    def __init__(self, source: Path) -> None:
        paths = [path for path in sorted(source.rglob("*.rs")) if path.stem not in ("main", "tests")]
        modules = [path.relative_to(source).with_suffix("").parts for path in paths]
        modules = [module[:-1] if module[-1] in ("mod", "lib") else module for module in modules]
        self.files = {module: File(path) for module, path in zip(modules, paths, strict=True)}

    def definer(self, here: Module, path: Module) -> Module | None:
        """The file that defines what `path` names, or None for a module or another crate."""
        for position, name in enumerate(path):
            imported = self.files[here].imports.get(name)
            if name in ("crate", "self", "super"):
                here = {"crate": (), "self": here, "super": here[:-1]}[name]
            elif (*here, name) in self.files and (position + 1 < len(path) or imported is None):
                here = (*here, name)
            elif imported and imported[0] != name:
                return self.definer(here, imported + path[position + 1 :])
            elif imported and (*here, name) in self.files:
                return (*here, name)
            else:
                return here if position else None
        return None

    def dependencies(self) -> dict[Module, set[Module]]:
        found = {module: {self.definer(module, path) for path in file.named} for module, file in self.files.items()}
        return {module: {other for other in others if other and other != module} for module, others in found.items()}

    def circles(self) -> Iterator[list[Path]]:
        """One circle after another, each with the first import of the earlier ones left out."""
        graph = self.dependencies()
        while True:
            try:
                TopologicalSorter({module: sorted(others) for module, others in graph.items()}).prepare()
            except CycleError as error:
                circle = error.args[1][::-1]
                graph[circle[0]].remove(circle[1])
                yield [self.files[module].path for module in circle]
            else:
                return


def main(source: Path) -> int:
    circles = list(Crate(source).circles())
    for circle in circles:
        print(" -> ".join(str(path.relative_to(source)) for path in circle))
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else "src")))
