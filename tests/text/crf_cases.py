"""Random inputs for the CRF, and one program that gives all its results."""

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax import text
from tests.text import references

SHAPE = 8, 5, 3


def case(seed, shape=SHAPE):
    """With a full row, an empty row, holes, and rubbish in the padding."""
    random = np.random.default_rng(seed)
    emissions = random.standard_normal(shape).astype(np.float32)
    transition = random.standard_normal((shape[2] + 2, shape[2])).astype(np.float32)
    mask = random.random(shape[:2]) < 0.7
    mask[0], mask[1] = True, False
    rubbish = random.choice([-100, -1, shape[2], 2**31 - 1], shape[:2])
    labels = np.where(mask, random.integers(shape[2], size=shape[:2]), rubbish)
    emissions[~mask] = random.choice([np.nan, np.inf, -np.inf, 1e38], ((~mask).sum(), 1))
    return emissions, transition, labels, mask


def results(emissions, transition, labels, mask):
    loss, pullback = jax.vjp(
        lambda *scores: text.linear_chain_crf(*scores, labels, mask=mask), emissions, transition
    )
    return references.Answers(
        loss,
        *pullback(jnp.ones_like(loss)),
        text.crf_marginals(emissions, transition, mask=mask),
        text.crf_decoding(emissions, transition, mask=mask),
    )
