"""`export_model` and `summary`, of a model whose default on the card is a kernel."""

import tempfile
from typing import Any

import jax
import numpy as np
from flax import nnx

from kernels_pallas import causal_softmax
from paddlejax import io, nn
from scripts.checks.device.parts import errors
from scripts.checks.device.parts.cases import softmax

_BATCH, _WIDTH = 2, 16


class _Attention(nnx.Module):
    def __init__(self, length: int) -> None:
        self.scores = nn.Linear(_WIDTH, length, rngs=nnx.Rngs(0))

    def __call__(self, x: jax.Array) -> jax.Array:
        return causal_softmax(self.scores(x))


def export_model(length: int) -> dict[str, Any]:
    model = _Attention(length)
    x = np.random.default_rng(0).standard_normal((_BATCH, length, _WIDTH), np.float32)
    weights = io.state_dict(model)
    scores = x.astype(np.float64) @ weights["scores.weight"] + weights["scores.bias"]
    expected = softmax(np.where(np.tri(length, dtype=bool), scores, -np.inf))
    measured = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, shapes in (("fixed shape", [None]), ("any batch", None)):
            io.export_model(model, f"{folder}/model.export", x, shapes=shapes)
            found = io.load_exported(f"{folder}/model.export")(x)
            measured[name] = errors.normwise(found, expected, 8 * errors.of_matmul())
    return {"errors": measured}


def summary(length: int) -> dict[str, Any]:
    example = jax.ShapeDtypeStruct((_BATCH, length, _WIDTH), np.float32)
    found = io.summary(_Attention(length), example)
    counts = found.total_params, found.flops
    expected = (_WIDTH + 1) * length, 2 * _BATCH * _WIDTH * length**2
    return {"errors": {"parameters and FLOPs": errors.elementwise(counts, np.array(expected), 0.5)}}
