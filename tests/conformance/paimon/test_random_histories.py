"""To search further, set LAKESIDE_SEEDS to a range such as `100-500`."""

import pytest

from paimon.matrix import seeds
from paimon.random_history import RandomHistory


@pytest.mark.parametrize("seed", seeds(range(8), 0, 1, 3))
def test_no_mix_of_procedures_loses_or_leaks_a_file(java, warehouse, seed):
    RandomHistory(java, warehouse, seed).run(steps=45)
