"""Splits a parameter matrix between the quick checks and the full ones."""

from collections.abc import Iterable

import pytest


def matrix(cases: Iterable[object], *quick: object) -> list[object]:
    """Every case, with all but the `quick` ones marked `full`."""
    cases = list(cases)
    assert all(case in cases for case in quick)
    return [case if case in quick else pytest.param(case, marks=pytest.mark.full) for case in cases]
