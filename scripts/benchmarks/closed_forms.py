"""What accuracy costs: each closed form's time over that of its textbook formula."""

import argparse
import functools
import time

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax import distribution
from scripts.benchmarks import textbook
from scripts.benchmarks.workloads.distributions import inputs

_TURNS = 9
_ENTRIES = {"Low": "entries", "Mul": "entries", "Mix": "components"}


def _shapes(family, op):
    if family == "Categorical":
        return [(100_000, 10), (1000, 1000)]
    if family == "LowRankMultivariateNormal":
        return [(10_000, 32)]
    if family.endswith(("Dirichlet", "OneHotCategorical", "Diag", "SameFamily")):
        return [(100_000, 10)]
    is_sum = family.endswith("Binomial") and op == "entropy"
    return [(100_000,)] if is_sum else [(1_000_000,)]


def _with_gradient(f, family, op):
    def both(*arrays):
        fixed = {0, 2} if family == "Binomial" else set()
        fixed |= {len(arrays) - 1} if op == "log_prob" else set()
        free = [index for index in range(len(arrays)) if index not in fixed]
        total = jax.value_and_grad(lambda *x: (f(*x).sum(), f(*x)), free, has_aux=True)
        (_, value), gradients = total(*arrays)
        return value, *gradients

    return both


def _compare(ours, plain, arrays):
    """Our seconds to trace and compile, and the least seconds of a call of each."""
    jax.clear_caches()
    started = time.perf_counter()
    compiled = [jax.jit(ours).lower(*arrays).compile()]
    compiling = time.perf_counter() - started
    compiled.append(jax.jit(plain).lower(*arrays).compile())
    for mine, theirs in zip(*(jax.tree.leaves(f(*arrays)) for f in compiled), strict=True):
        error = np.abs(mine - theirs) / (1 + np.abs(mine))
        assert np.quantile(error, 0.999) < 2e-3, "The two forms disagree."
    seconds = [[], []]
    for _ in range(_TURNS):
        for f, times in zip(compiled, seconds, strict=True):
            started = time.perf_counter()
            jax.block_until_ready(f(*arrays))
            times.append(time.perf_counter() - started)
    return compiling, *map(min, seconds)


def report(only):
    print("| Closed form | ms | Over textbook | With gradient | Seconds to compile |")
    print("|---|---|---|---|---|")
    for (family, op), plain in textbook.FORMULAS.items():
        for shape in _shapes(family, op):
            title = f"{family} {op}" + (
                f", {shape[1]} {_ENTRIES.get(family[:3], 'classes')}" if shape[1:] else ""
            )
            if only not in title.lower():
                continue
            evaluate = functools.partial(
                inputs.evaluate,
                inputs.builder(distribution, family),
                distribution.kl_divergence,
                op,
            )

            def ours(*arrays, evaluate=evaluate):
                return evaluate(arrays)

            arrays = [jnp.asarray(x) for x in inputs.arguments(family, op, shape)]
            compiling, mine, theirs = _compare(ours, plain, arrays)
            _, *both = _compare(*(_with_gradient(f, family, op) for f in (ours, plain)), arrays)
            figures = 1000 * mine, mine / theirs, both[0] / both[1], compiling
            print(f"| {title} | " + " | ".join(f"{x:.2f}" for x in figures) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the rows whose title holds this")
    report(parser.parse_args().only.lower())
