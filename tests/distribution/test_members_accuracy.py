"""Tails, `Binomial(logits=)` and pairs of families against mpmath, in value and gradient."""

import pytest

from tests.support import store
from tests.support.accuracy import members, scoring
from tests.support.compiling import quick_jit

GRID = members.groups(store.load("distribution_members")["cases"])


@pytest.mark.parametrize("name", GRID)
def test_grid(name):
    answers = members.answers(GRID[name], quick_jit)
    for case, (value, gradient) in zip(GRID[name], answers, strict=True):
        assert scoring.value_error(case, value) <= 1, (case, value)
        assert scoring.gradient_error(case, gradient) <= 1, (case, gradient)
