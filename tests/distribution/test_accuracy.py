"""Values and gradients in float32 against mpmath: our own grid, and the shared one."""

import json

import jax
import numpy as np
import pytest

from paddlejax import distribution as D
from tests.support import store
from tests.support.accuracy import scoring, with_paddlejax
from tests.support.helpers import ROOT

GRID = with_paddlejax.groups(store.load("distribution_grid")["cases"])
SHARED = ROOT.parent / "shared" / "distribution-cases.jsonl"


@pytest.fixture(scope="module")
def shared_cases():
    if not SHARED.exists():
        pytest.skip("the shared cases are absent")
    return [json.loads(line) for line in SHARED.read_text().splitlines()]


@pytest.mark.parametrize("name", GRID)
def test_grid(name):
    for case, (value, gradient) in zip(GRID[name], with_paddlejax.answers(GRID[name]), strict=True):
        assert scoring.value_error(case, value) <= 1, (case, value)
        assert scoring.gradient_error(case, gradient) <= 1, (case, gradient)


def test_shared_cases_eagerly_and_under_jit(shared_cases):
    compiled = jax.jit(with_paddlejax.evaluate, static_argnums=(0, 1))
    assert len(shared_cases) == 300
    for case in shared_cases:
        for evaluate in [with_paddlejax.evaluate, compiled]:
            value = evaluate(case["family"], case["op"], scoring.inputs(case))
            assert value.dtype == np.float32
            assert scoring.value_error(case, value) <= 1, (case, value)


def test_constants_do_not_tempt_the_compiler_to_regroup():
    """XLA rewrites `x + c - c` and `x / c / d` when it can see the constants."""
    for name in [
        "Normal-scale-kl",
        "Gamma-rate-kl",
        "Beta-beta-log_prob",
        "LogNormal-scale-log_prob",
        "Categorical-logits-kl",
    ]:
        cases = GRID[name][5:8]
        flat = [scoring.inputs(case) for case in cases]
        traced = [
            dict([list(inputs.items())[index % len(inputs)]]) for index, inputs in enumerate(flat)
        ]

        def evaluate(traced, cases=cases, flat=flat):
            rows = zip(cases, flat, traced, strict=True)
            return [
                with_paddlejax.evaluate(c["family"], c["op"], fixed | free)
                for c, fixed, free in rows
            ]

        for case, value in zip(cases, jax.jit(evaluate)(traced), strict=True):
            assert scoring.value_error(case, value) <= 1, (case, value)


def test_the_bregman_path_passes_most_shared_cases(shared_cases):
    passed, compiled = [], jax.jit(D.bregman_kl)
    for case in shared_cases:
        cls = getattr(D, case["family"])
        if case["op"] == "kl" and issubclass(cls, D.ExponentialFamily):
            value = compiled(*(cls(**side) for side in scoring.split(scoring.inputs(case))))
            assert not value < 0
            passed.append(scoring.value_error(case, value) <= 1)
    assert len(passed) == 110
    assert sum(passed) >= 75
