"""paddlejax's answers to the cases of tails and of pairs of families."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax import distribution
from tests.support.accuracy import scoring, with_paddlejax

TAILS = ("cdf", "survival", "log_cdf", "log_survival")


def groups(cases):
    """The cases that one program answers, under a name for each program."""

    def name(case):
        last = case.get("other_family", "tails" if case["op"] in TAILS else case["op"])
        return "-".join([case["family"], list(case["params"])[-1], last])

    return {key: list(group) for key, group in itertools.groupby(cases, name)}


def answers(group, jit=jax.jit):
    """Each case's value and gradient. A tail is selected from all four, as under a mask."""
    first = group[0]

    def evaluate(flat, op):
        own, other = scoring.split(flat)
        p = getattr(distribution, first["family"])(**own)
        if "other_family" in first:
            return p.kl_divergence(getattr(distribution, first["other_family"])(**other))
        if first["op"] not in TAILS:
            return with_paddlejax.evaluate(first["family"], first["op"], flat)
        return jnp.stack([getattr(p, tail)(flat["value"]) for tail in TAILS])[op]

    ops = np.array([TAILS.index(case["op"]) if case["op"] in TAILS else 0 for case in group])
    both = jit(jax.vmap(jax.value_and_grad(evaluate)))
    values, gradients = jax.device_get(both(with_paddlejax.stacked(group), ops))
    for index, value in enumerate(values):
        yield value, {name: slopes[index] for name, slopes in gradients.items()}
