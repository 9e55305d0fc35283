"""Six steps of the three transforms on one small layer."""

import jax
import optax

from paddlejax import asp, optimizer
from tests.support.helpers import normal

START = {"kernel": normal(8, 4), "bias": normal(4, seed=1)}
GRADS = {"kernel": normal(6, 8, 4, seed=2), "bias": normal(6, 4, seed=3)}


def chained(rate=0.125, start_step=2, **sparsify_options):
    return optax.chain(
        optimizer.momentum(rate, 0.5, weight_decay=0.25, decay_mask={"bias": False}),
        asp.sparsify(start_step=start_step, **sparsify_options),
        optimizer.model_average(0.5, min_average_window=2, max_average_window=4),
    )


def steps():
    return [jax.tree.map(lambda g, i=i: g[i], GRADS) for i in range(6)]
