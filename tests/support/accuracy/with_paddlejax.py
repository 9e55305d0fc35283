"""paddlejax's answers to accuracy cases."""

import itertools

import jax
import numpy as np

from paddlejax import distribution
from tests.support.accuracy import scoring


def _mixture(loc, scale, **weights):
    components = distribution.Normal(loc, scale)
    return distribution.MixtureSameFamily(distribution.Categorical(**weights), components)


def evaluate(family, op, flat):
    own, other = scoring.split(flat)
    cls = _mixture if family == "MixtureSameFamily" else getattr(distribution, family)
    p = cls(**own | ({"dim": flat["value"].shape[-1]} if "dim" in own else {}))
    if op == "kl":
        return distribution.kl_divergence(p, cls(**other))
    member = getattr(p, op)
    return member(*([flat["value"]] if "value" in flat else [])) if callable(member) else member


def name(case):
    return "-".join([case["family"], list(case["params"])[-1], case["op"]])


def groups(cases):
    """The cases that can be stacked, under a name for each stack."""
    return {key: list(group) for key, group in itertools.groupby(cases, name)}


def stacked(cases):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *map(scoring.inputs, cases))


def answers(cases):
    """Each case's value and gradient."""
    for group in groups(cases).values():
        both = jax.value_and_grad(lambda flat, c=group[0]: evaluate(c["family"], c["op"], flat))
        values, gradients = jax.device_get(jax.jit(jax.vmap(both))(stacked(group)))
        for index, value in enumerate(values):
            yield value, {name: slopes[index] for name, slopes in gradients.items()}
