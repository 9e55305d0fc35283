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
    """The seven that `Norm` in `epilogue.h` reads."""
    if norm is None:
        return (None,) * 7
    return *(norm.moments or found or ()), *norm[1:4], *(norm.after or (None, None))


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


def gradients(operands: Any, results: Any, cotangents: Any, activation: str | None) -> Any:
    """The operands' cotangents, and with fixed moments that of a bias that was added to `x`."""
    x, norm, residual = operands
    sums = [x.shape[-1:]] * 2
    d_x, d_residual, d_weight, d_bias, *d_after = library.call(
        "batch_norm_gradient",
        [x.shape, None if residual is None else x.shape, *sums, *(sums if norm.after else ())],
        *(x, residual, *arrays_of(norm, results[1]), cotangents[0]),
        options=[code_of(activation), not norm.moments],
        in_place=(-1, 0 if residual is None else 1),
    )
    spread = (norm.moments or results[1])[1] + norm.epsilon
    d_variance = -d_weight * norm.weight / (2 * spread)
    d_shift = d_bias * norm.weight * jax.lax.rsqrt(spread) if norm.moments else None
    d_moments: Any = None if d_shift is None else (-d_shift, d_variance)
    by_channel = Norm(d_moments, d_weight, d_bias, d_variance, tuple(d_after) or None)
    return (d_x, jax.tree.map(_summed_like, by_channel, norm), d_residual), d_shift


def _summed_like(by_channel: jax.Array, like: jax.Array) -> jax.Array:
    return by_channel if by_channel.shape == like.shape else by_channel.sum().reshape(like.shape)


def _backward(operands: Any, results: Any, _: Any, cotangents: Any, *, activation: Any) -> Any:
    return gradients(operands, results, cotangents, activation)[0]


batch_norm = Fused("batch_norm", xla.batch_norm, forward=_forward, backward=_backward)
