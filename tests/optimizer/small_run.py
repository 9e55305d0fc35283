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


def every_rule():
    schedule = optimizer.lr.LinearWarmup(optimizer.lr.CosineAnnealingDecay(0.1, 9), 2, 0.05, 0.1)
    return {
        "sgd": optimizer.sgd(0.1, grad_clip=optimizer.ClipGradByNorm(2.0)),
        "adam": optimizer.adam(schedule, amsgrad=True, weight_decay=optimizer.L1Decay(0.1)),
        "adamw": optimizer.adamw(0.1, grad_clip=optimizer.ClipGradByGlobalNorm(1.0)),
        "adamax": optimizer.adamax(optimizer.lr.ReduceOnPlateau(0.1)),
        "adagrad": optimizer.adagrad(0.1, weight_decay=0.1),
        "adadelta": optimizer.adadelta(10.0),
        "rmsprop": optimizer.rmsprop(0.1, momentum=0.5, centered=True),
        "lamb": optimizer.lamb(0.1),
        "nadam": optimizer.nadam(0.1),
        "radam": optimizer.radam(0.1),
        "lookahead": optimizer.lookahead(optimizer.momentum(0.1), k=2),
    }
