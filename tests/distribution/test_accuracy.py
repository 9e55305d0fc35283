"""Values and gradients in float32 against mpmath: our own grid, and the shared one."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support import store
from tests.support.accuracy import references, scoring, with_paddlejax
from tests.support.helpers import ROOT

GRID = with_paddlejax.groups(store.load("distribution_grid")["cases"])
TAILS = ("cdf", "survival", "log_cdf", "log_survival")
WITH_TAILS = [name.rpartition("-")[0] for name in GRID if name.endswith("-log_survival")]
OF_TAILS = {f"{row}-{op}" for row in WITH_TAILS for op in TAILS}
# This one case is held to four digits only: see docs/distributions.md.
NEAR_A_ZERO = "log_prob", {"alpha": 37.57463836669922, "beta": 679379.75}
SHARED = ROOT.parent / "shared" / "distribution-cases.jsonl"


@pytest.fixture(scope="module")
def shared_cases():
    if not SHARED.exists():
        pytest.skip("the shared cases are absent")
    return [json.loads(line) for line in SHARED.read_text().splitlines()]


def in_a_gap(case):
    """Whether a quantile lies between two peaks, where the cdf is too flat to place it."""
    if case["op"] != "icdf" or case["family"] not in ("MixtureSameFamily", "VonMises"):
        return False
    given, tail = case["params"], min(case["value"], 1 - case["value"])
    width = max(given["scale"]) if "scale" in given else given["concentration"] ** -0.5
    return tail * case["gradient"]["value"] > 30 * width


def assert_right(cases, answers):
    """Within the tolerances, but for the kinds of case that docs/distributions.md names."""
    for case, (value, gradient) in zip(cases, answers, strict=True):
        if in_a_gap(case):
            exact = jax.tree.map(references.mp.mpf, case["params"])
            level = getattr(references, case["family"])(**exact).cdf(float(value))
            assert float(level) == pytest.approx(case["value"], rel=1e-5, abs=0), (case, value)
            continue
        is_remote = case["op"] in TAILS and abs(case["expected"]) < 1e-12
        error = scoring.value_error(case, value) / (3 if is_remote else 1)
        error = max(error, scoring.gradient_error(case, gradient))
        most = 10 if (case["op"], case["params"]) == NEAR_A_ZERO else 1
        assert error <= most, (case, value, gradient)


@pytest.mark.parametrize("name", [name for name in GRID if name not in OF_TAILS])
def test_grid(name):
    assert_right(GRID[name], with_paddlejax.answers(GRID[name]))


@pytest.mark.parametrize("row", WITH_TAILS)
def test_grid_of_tails(row):
    """In forward mode the four share all but their last steps, and so compile as one."""
    ops = [op for op in TAILS if f"{row}-{op}" in GRID]
    cases = [case for op in ops for case in GRID[f"{row}-{op}"]]

    def tail(flat, which):
        value = jnp.stack([with_paddlejax.evaluate(cases[0]["family"], op, flat) for op in ops])
        return value[which], value[which]

    which = np.array([ops.index(case["op"]) for case in cases])
    both = jax.jit(jax.vmap(jax.jacfwd(tail, has_aux=True)))
    gradients, values = jax.device_get(both(with_paddlejax.stacked(cases), which))
    rows = ({name: x[index] for name, x in gradients.items()} for index in range(len(cases)))
    assert_right(cases, zip(values, rows, strict=True))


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
