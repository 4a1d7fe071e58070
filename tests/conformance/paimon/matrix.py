"""Splits a parameter matrix between the quick checks and the full ones."""

import os
from collections.abc import Iterable

import pytest


def matrix(cases: Iterable[object], *quick: object) -> list[object]:
    """Every case, with all but the `quick` ones marked `full`."""
    cases = list(cases)
    assert all(case in cases for case in quick)
    return [case if case in quick else pytest.param(case, marks=pytest.mark.full) for case in cases]


def seeds(usual: range, *quick: int) -> list[object]:
    """A matrix of the usual seeds, unless LAKESIDE_SEEDS names one, or a range such as `100-500`."""
    if wanted := os.environ.get("LAKESIDE_SEEDS"):
        first, _, last = wanted.partition("-")
        return list(range(int(first), int(last or first) + 1))
    return matrix(usual, *quick)
