"""Runs workloads with Lakeside and its peers, checks that they agree, and prints a table."""

import argparse
import sys
import tempfile
from pathlib import Path

from benches import (
    iceberg_workloads,
    metastore_workloads,
    paimon_workloads,
    report,
    rewrite_workloads,
    spread_workloads,
    synthetic_workloads,
)
from benches.measure import Bench, Disagreement

MODULES = (
    paimon_workloads,
    iceberg_workloads,
    rewrite_workloads,
    synthetic_workloads,
    metastore_workloads,
    spread_workloads,
)
WORKLOADS = {name: workload for module in MODULES for name, workload in module.WORKLOADS.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="timed runs on each side (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the tables' files or rows (default: 1)")
    parser.add_argument("--scratch", type=Path, default="/dev/shm", help="a folder in memory (default: /dev/shm)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.workloads if name not in WORKLOADS]:
        parser.error(f"unknown workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if arguments.runs < 1 or not arguments.scale > 0:
        parser.error("--runs and --scale must be positive")
    if not arguments.scratch.is_dir():
        parser.error(f"{arguments.scratch} is not a folder; name one with --scratch")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    status = 0
    with tempfile.TemporaryDirectory(prefix="lakeside-bench-", dir=arguments.scratch) as scratch:
        bench = Bench(Path(scratch).resolve(), arguments.runs, arguments.scale)
        print(report.HEADER, flush=True)
        for name in dict.fromkeys(arguments.workloads or WORKLOADS):
            try:
                results = WORKLOADS[name](bench)
                print(*map(report.rows, results if isinstance(results, list) else [results]), sep="\n", flush=True)
            except Disagreement as disagreement:
                print(f"{name}: {disagreement}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
