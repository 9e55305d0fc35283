import jax.numpy as jnp
import optax

from paddlejax import asp, optimizer
from scripts.benchmarks.inputs import LEARNING_RATE, MOMENTUM, fingerprint, normal
from scripts.benchmarks.workloads.transforms import inputs
from scripts.benchmarks.workloads.transforms.with_optax import timed


def momentum(copies):
    return timed(optimizer.momentum(LEARNING_RATE, MOMENTUM), copies)


def adamw(copies: int, clipped: bool) -> tuple:
    clip = optimizer.ClipGradByGlobalNorm(inputs.CLIP_NORM) if clipped else None
    tx = optimizer.adamw(inputs.ADAMW_RATE, weight_decay=inputs.ADAMW_DECAY, grad_clip=clip)
    return timed(tx, copies)


def chained(copies):
    tx = optax.chain(
        optimizer.momentum(LEARNING_RATE, MOMENTUM),
        asp.sparsify(axes=lambda path, leaf: inputs.sparse_axes(leaf)),
        optimizer.model_average(0.15, min_average_window=100, max_average_window=1000),
    )
    return timed(tx, copies)


def mask(rows, columns, input_axis):
    weight = jnp.asarray(normal(rows, columns))

    def run():
        return asp.create_mask(weight, input_axis=input_axis)

    return run, {"check": fingerprint(run())}
