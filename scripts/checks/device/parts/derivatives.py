"""`jvp` and Hessian-vector products, at sizes where the default is a kernel.

With `y = softmax(x)`, a tangent `t` moves `y` by `dy = y * (t - sum(y * t))`. The Hessian of
`sum(g * y)` times `t` is `dy * (g - sum(y * g)) - y * sum(dy * g)`, and that of a cross-entropy
times `t` is `dy`.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

import kernels_pallas
from paddlejax.nn import functional as F
from scripts.checks.device.parts import errors
from scripts.checks.device.parts.cases import Case, Errors, Input, softmax, total


def check(*arguments: Any) -> dict[str, Any]:
    return case(*arguments).run()


def case(name: str, shape: Sequence[int], options: dict[str, Any]) -> Case:
    rows, keys = shape
    labels, attended = np.linspace(0, keys - 1, rows).astype(np.int32), np.arange(keys) % 3 > 0
    function = {
        "cross_entropy": lambda x: F.cross_entropy(x, labels, reduction="none", **options),
        "masked_softmax": lambda x: kernels_pallas.masked_softmax(x, attended, **options),
        "causal_softmax": lambda x: kernels_pallas.causal_softmax(x, **options),
    }[name]

    def derivatives(x: jax.Array, t: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        gradient = jax.grad(lambda x: (function(x).reshape(g.shape) * g).sum())
        return (
            jax.jvp(function, (x,), (t,))[1].reshape(g.shape),
            jax.jvp(gradient, (x,), (t,))[1],
            jax.grad(lambda x: (gradient(x) * t).sum())(x),
        )

    def judge(results: Any, x: np.ndarray, t: np.ndarray, g: np.ndarray) -> Errors:
        if name != "cross_entropy":
            causal = name == "causal_softmax"
            x = np.where(np.tri(rows, keys, keys - rows, bool) if causal else attended, x, -np.inf)
        y = softmax(x)
        dy = y * (t - total(y * t))
        if name == "cross_entropy":
            first, second = total(y * t) - t[np.arange(rows), labels, None], g * dy
        else:
            first, second = dy, dy * (g - total(y * g)) - y * total(dy * g)
        expected = {"jvp": first, "jvp of grad": second, "grad of grad": second}
        return {
            key: errors.normwise(found, wanted, errors.FLOAT32)
            for found, (key, wanted) in zip(results, expected.items(), strict=True)
        }

    weights = Input((rows, 1) if name == "cross_entropy" else shape, "float32")
    inputs = Input(shape, "float32", lambda z: 3 * z), Input(shape, "float32"), weights
    return Case(derivatives, inputs, judge)
