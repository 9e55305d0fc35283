"""Batch norm in the kernels of `cpu.cc`: two passes forward and two backward."""

from typing import Any

import jax

from kernels_pallas._batch_norm import xla
from kernels_pallas._batch_norm.activations import ACTIVATIONS
from kernels_pallas._batch_norm.xla import Moments, Norm, Normalized
from kernels_pallas._runtime.fused import Fused
from kernels_pallas._runtime.native import library


def code_of(activation: str | None) -> int:
    return list(ACTIVATIONS).index(activation)


def arrays_of(norm: Norm | None, found: Moments | None = None) -> tuple[Any, ...]:
    """The five that `Norm` in `epilogue.h` reads."""
    return (None,) * 5 if norm is None else (*(norm.moments or found or ()), *norm[1:])


def normalized(
    x: jax.Array, norm: Norm, residual: Any, found: Moments | None, activation: str | None
) -> Normalized:
    operands = x, residual, *arrays_of(norm, found)
    return library.call("batch_norm", [x.shape], *operands, options=[code_of(activation)])[0], found


def _forward(x: jax.Array, norm: Norm, residual: Any, *, keep: bool, activation: str | None) -> Any:
    found: Any = None
    if not norm.moments:
        found = tuple(library.call("channel_moments", [x.shape[-1:]] * 2, x))
    return normalized(x, norm, residual, found, activation), None


def backward(operands: Any, results: Any, _: Any, cotangents: Any, *, activation: Any) -> Any:
    x, norm, residual = operands
    d_x, d_residual, d_weight, d_bias = library.call(
        "batch_norm_gradient",
        [x.shape, None if residual is None else x.shape, x.shape[-1:], x.shape[-1:]],
        *(x, residual, *arrays_of(norm, results[1]), cotangents[0]),
        options=[code_of(activation), not norm.moments],
        in_place=(-1, 0 if residual is None else 1),
    )
    spread = (norm.moments or results[1])[1] + norm.epsilon
    d_variance = -d_weight * norm.weight / (2 * spread)
    d_moments = norm.moments and (-d_bias * norm.weight * jax.lax.rsqrt(spread), d_variance)
    return d_x, Norm(d_moments, d_weight, d_bias, d_variance.sum()), d_residual


batch_norm = Fused("batch_norm", xla.batch_norm, forward=_forward, backward=backward)
