"""A training step of ResNet-20 against float64."""

from typing import Any

import jax
import numpy as np
from flax import nnx

from paddlejax import models, optimizer
from paddlejax.nn import functional as F
from scripts.benchmarks import inputs
from scripts.checks.device.parts import errors, numpy_resnet
from tests.support.store import seeded_weights

_LAYERS = 20


def check(size: int, side: int, precision: str) -> dict[str, Any]:
    graph, params, stats = abstract_model()
    weights, (images, labels) = seeded(params), inputs.batch(size, side)
    tx = optimizer.momentum(inputs.LEARNING_RATE, inputs.MOMENTUM)

    def step(weights: Any, images: jax.Array, labels: jax.Array) -> Any:
        def loss(weights: Any) -> tuple[jax.Array, jax.Array]:
            filled = nnx.map_state(lambda path, _: weights[_key(path)], params)
            ones = jax.tree.map(lambda leaf: jax.numpy.ones(leaf.shape, leaf.dtype), stats)
            logits = nnx.merge(graph, filled, ones)(images)
            return F.cross_entropy(logits, labels), logits

        gradients, logits = jax.grad(loss, has_aux=True)(weights)
        return logits, tx.update(gradients, tx.init(weights), weights)[0]

    with jax.default_matmul_precision(None if precision == "default" else precision):
        logits, updates = jax.device_get(jax.jit(step)(weights, images, labels))
    gradients = {key: update / -inputs.LEARNING_RATE for key, update in updates.items()}
    expected = numpy_resnet.step(weights, images, labels)
    return {"errors": compare((logits, gradients), expected, errors.of_matmul(precision=precision))}


def abstract_model() -> Any:
    model = nnx.eval_shape(lambda: models.resnet20(num_classes=inputs.CLASSES, rngs=nnx.Rngs(0)))
    return nnx.split(model, nnx.Param, nnx.BatchStat)


def seeded(params: Any) -> numpy_resnet.Arrays:
    return seeded_weights({_key(path): leaf.shape for path, leaf in nnx.to_flat_state(params)})


def compare(found: Any, expected: Any, unit: float) -> dict[str, float]:
    """The errors of logits and gradients, where a matmul's operands are off by `unit`.

    The layers' errors add up like a random walk, to some `unit * sqrt(layers)`. About that share of
    the ReLUs then flips, and each flip changes its term of a gradient wholly. So behind a ReLU the
    relative error is the square root of that before it.
    """
    forward = unit * _LAYERS**0.5
    (logits, gradients), (exact_logits, exact) = found, expected
    off = np.array([np.linalg.norm(gradients[key] - exact[key]) for key in exact])
    sizes = np.array([np.linalg.norm(gradient) for gradient in exact.values()])
    return {
        "logits": errors.normwise(logits, exact_logits, 2 * forward),
        "last gradient": errors.normwise(gradients["fc.weight"], exact["fc.weight"], 2 * forward),
        "all gradients": float(np.linalg.norm(off) / np.linalg.norm(sizes) / (4 * forward**0.5)),
        "worst gradient": float(np.max(off / sizes) / (8 * forward**0.5)),
    }


def _key(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))
