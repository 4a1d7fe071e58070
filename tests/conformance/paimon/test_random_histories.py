"""To search further, set LAKESIDE_SEEDS to a range such as `100-500`."""

import os

import pytest

from paimon.matrix import matrix
from paimon.random_history import RandomHistory


def seeds():
    if wanted := os.environ.get("LAKESIDE_SEEDS"):
        first, _, last = wanted.partition("-")
        return range(int(first), int(last or first) + 1)
    return matrix(range(8), 0, 1, 3)


@pytest.mark.parametrize("seed", seeds())
def test_no_mix_of_procedures_loses_or_leaks_a_file(java, warehouse, seed):
    RandomHistory(java, warehouse, seed).run(steps=45)
