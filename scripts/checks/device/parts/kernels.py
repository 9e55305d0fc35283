"""Each kernel's result and gradients against NumPy in float64, on the same rounded inputs.

A bound is a relative error times the sum of the magnitudes of a result's terms, so it allows for
cancellation, and is zero where an entry has to be.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

import kernels_pallas
from scripts.checks.device.parts import errors
from scripts.checks.device.parts.cases import Case, Errors, Input, softmax, total
from tests.support.native_cases import two_in_four

_SCALE = 0.75
_IGNORED = -100
_SMOOTHING = {"plain": 0.0, "smoothed": 0.125}
Options = dict[str, Any]


def check(*arguments: Any) -> dict[str, Any]:
    return case(*arguments).run()


def case(function: str, variant: str, shape: Sequence[int], dtype: str, options: Options) -> Case:
    operation = functools.partial(getattr(kernels_pallas, function), **options)
    return _CASES[function](operation, variant, shape, dtype)


def _both_passes(function: Callable[..., Any], learned: int) -> Callable[..., Any]:
    """Takes a cotangent and the arguments. Gives the result and the first `learned` gradients."""

    def passes(cotangent: jax.Array, *arguments: jax.Array) -> tuple[jax.Array, ...]:
        fixed = arguments[learned:]
        y, pull_back = jax.vjp(lambda *free: function(*free, *fixed), *arguments[:learned])
        return y, *pull_back(cotangent)

    return passes


def _masks(variant: str, shape: Sequence[int], dtype: str) -> list[Input]:
    """They hide about a third of the scores, and the first two kinds all of the second row."""
    batch, queries, keys = shape
    seen_row = np.arange(queries)[:, None] != 1
    lengths = np.linspace(keys // 3, keys - 1, batch).reshape(-1, 1, 1)
    masks = {
        "additive": Input(shape[1:], dtype, lambda z: np.where(seen_row & (z > -0.4), z, -np.inf)),
        "boolean": Input(shape, "bool", lambda z: seen_row & (z > -0.4)),
        "padding": Input((batch, 1, keys), "int32", lambda _: np.arange(keys) < lengths),
    }
    return [] if variant in ("unmasked", "causal") else [masks[variant]]


def _softmax(operation: Any, variant: str, shape: Sequence[int], dtype: str) -> Case:
    """With `y = softmax(s)` and a cotangent `g`, the gradient of `s` is `y * (g - sum(y * g))`."""
    queries, keys = shape[1:]
    unit = errors.of_storage(dtype)

    def function(x: jax.Array, *mask: jax.Array) -> jax.Array:
        return operation(x, *([None] if variant == "unmasked" else mask), scale=_SCALE)

    def judge(results: Any, g: np.ndarray, x: np.ndarray, mask: Any = True) -> Errors:
        if variant == "causal":
            mask = np.tri(queries, keys, keys - queries, bool)
        added = mask if variant == "additive" else np.where(mask, 0, -np.inf)
        y = softmax(_SCALE * x + added)
        of_scores = y * (g - total(y * g))
        # `y` is rounded where it enters, twice, and the gradient up to twice on its way out.
        bound = 4 * unit * y * (abs(g) + total(y * abs(g)))
        found = {
            "result": errors.elementwise(results[0], y, unit * y),
            "gradient": errors.elementwise(results[1], _SCALE * of_scores, _SCALE * bound),
        }
        if variant == "additive":
            found["mask gradient"] = errors.elementwise(results[2], of_scores.sum(0), bound.sum(0))
        return found

    inputs = Input(shape, dtype), Input(shape, dtype, lambda z: 4 * z)
    passes = _both_passes(function, 2 if variant == "additive" else 1)
    return Case(passes, (*inputs, *_masks(variant, shape, dtype)), judge)


def _labels(rows: int, classes: int) -> Input:
    """From the first class to the last, with the second row ignored."""
    spread = np.linspace(0, classes - 1, rows).round()
    return Input((rows,), "int32", lambda _: np.where(np.arange(rows) == 1, _IGNORED, spread))


def _losses(logits: np.ndarray, labels: np.ndarray, smoothing: float) -> tuple[np.ndarray, ...]:
    """Each row's loss, and the probabilities and targets, whose difference is its gradient."""
    classes, counted = logits.shape[-1], (labels != _IGNORED)[:, None]
    p = softmax(logits)
    target = counted * (
        (1 - smoothing) * (np.arange(classes) == labels[:, None]) + smoothing / classes
    )
    return -(target * np.log(p)).sum(-1), counted * p, target


def _cross_entropy(operation: Any, variant: str, shape: Sequence[int], dtype: str) -> Case:
    smoothing = _SMOOTHING[variant]

    def judge(results: Any, g: np.ndarray, logits: np.ndarray, labels: np.ndarray) -> Errors:
        (loss, p, target), g = _losses(logits, labels, smoothing), g[:, None]
        bound = errors.of_storage(dtype) * abs(g) * (p + target)
        return {
            "loss": errors.elementwise(results[0], loss, errors.FLOAT32 * (loss + p.sum(-1))),
            "gradient": errors.elementwise(results[1], g * (p - target), bound),
        }

    inputs = Input(shape[:1], "float32"), Input(shape, dtype, lambda z: 3 * z), _labels(*shape)
    passes = _both_passes(functools.partial(operation, label_smoothing=smoothing), 1)
    return Case(passes, inputs, judge)


def _linear_cross_entropy(operation: Any, variant: str, shape: Sequence[int], dtype: str) -> Case:
    """A gradient passes through two matmuls, so four rounded operands. It is allowed twice that."""
    (rows, width, classes), smoothing = shape, _SMOOTHING[variant]

    def function(x: jax.Array, weight: jax.Array, bias: jax.Array, labels: jax.Array) -> jax.Array:
        return operation(x, weight, labels, bias=bias, label_smoothing=smoothing)

    def judge(results: Any, g: Any, x: Any, weight: Any, bias: Any, labels: Any) -> Errors:
        loss, p, target = _losses(x @ weight + bias, labels, smoothing)
        of_logits, unit = g[:, None] * (p - target), errors.of_matmul(dtype)
        gradients = {"x": of_logits @ weight.T, "weight": x.T @ of_logits, "bias": of_logits.sum(0)}
        # The logits of bfloat16 operands are exact but for their sums in float32.
        of_loss = errors.FLOAT32 if dtype == "bfloat16" else 4 * unit
        return {"loss": errors.normwise(results[0], loss, of_loss)} | {
            f"{name} gradient": errors.normwise(found, expected, 8 * unit)
            for found, (name, expected) in zip(results[1:], gradients.items(), strict=True)
        }

    inputs = (
        Input((rows,), "float32"),
        Input((rows, width), dtype),
        Input((width, classes), dtype, lambda z: 2 * z / width**0.5),
        Input((classes,), dtype),
        _labels(rows, classes),
    )
    return Case(_both_passes(function, 3), inputs, judge)


def _sparse_matmul(operation: Any, _: str, shape: Sequence[int], dtype: str) -> Case:
    rows, width, outputs = shape

    def function(x: jax.Array, weight: jax.Array) -> jax.Array:
        return operation(x, kernels_pallas.pack_2_4(weight))

    def judge(y: Any, x: np.ndarray, weight: np.ndarray) -> Errors:
        return {"result": errors.normwise(y, x @ weight, errors.of_storage(dtype))}

    return Case(
        function, (Input((rows, width), dtype), Input((width, outputs), dtype, two_in_four)), judge
    )


_CASES = {
    "masked_softmax": _softmax,
    "causal_softmax": _softmax,
    "softmax_cross_entropy": _cross_entropy,
    "linear_cross_entropy": _linear_cross_entropy,
    "sparse_matmul": _sparse_matmul,
}
