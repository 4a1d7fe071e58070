"""What Java makes of a table at one moment, and the promises that any two such moments must keep."""

from dataclasses import dataclass
from typing import Any, Self

from paimon import disk
from paimon.java_paimon import Table


@dataclass(frozen=True)
class State:
    sizes: dict[str, int]
    reach: dict[str, set[str]]
    reads: dict[str, dict[str, Any]]
    contents: dict[str, bytes]

    @classmethod
    def of(cls, table: Table) -> Self:
        reach = table.reach()
        contents = {root: (table.path / root).read_bytes() for root in reach}
        return cls(disk.sizes(table), reach, table.read_roots(), contents)

    @property
    def files(self) -> set[str]:
        """Without the hints, which are compared by what Java finds through them."""
        return {name for name in self.sizes if not disk.HINT.fullmatch(name)}

    @property
    def garbage(self) -> set[str]:
        reachable = set(self.reach).union(*self.reach.values())
        return {name for name in self.files - reachable if not disk.BOOKKEEPING.fullmatch(name)}

    @property
    def missing(self) -> dict[str, set[str]]:
        """By root, the files that it needs and that are gone."""
        return {root: gone for root, files in self.reach.items() if (gone := files - self.files)}

    def assert_whole(self) -> None:
        assert self.missing == {}
        assert {root: read["error"] for root, read in self.reads.items() if "error" in read} == {}

    def assert_nothing_lost_since(self, before: "State") -> None:
        """Each root that is still published has all the files it had, and gives Java the same rows."""
        for root, content in self.contents.items():
            if before.contents.get(root) == content:
                lost = (before.reach[root] & before.files) - self.files
                assert not lost, f"{root} lost {sorted(lost)}"
                if "error" not in before.reads[root]:
                    assert self.reads[root] == before.reads[root], f"{root} reads differently"
            else:
                # A root made from a tag may name a changelog that has expired.
                lost = (self.reach[root] & before.files) - self.files
                assert not lost, f"the new {root} lost {sorted(lost)}"

    def assert_nothing_leaked_since(self, before: "State") -> None:
        leaked = self.garbage - before.garbage
        assert not leaked, f"nothing needs {sorted(leaked)}"
