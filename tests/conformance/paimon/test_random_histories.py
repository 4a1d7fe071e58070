"""To search further, set LAKESIDE_SEEDS to a range such as `100-500`."""

import os

import pytest

from paimon.random_history import RandomHistory

QUICK_SEEDS = 8


def seeds():
    if wanted := os.environ.get("LAKESIDE_SEEDS"):
        first, _, last = wanted.partition("-")
        return range(int(first), int(last or first) + 1)
    return [pytest.param(seed, marks=[pytest.mark.full] if seed >= QUICK_SEEDS else []) for seed in range(23)]


@pytest.mark.parametrize("seed", seeds())
def test_no_mix_of_procedures_loses_or_leaks_a_file(java, warehouse, seed):
    RandomHistory(java, warehouse, seed).run(steps=45)
