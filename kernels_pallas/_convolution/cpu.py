"""Convolution, batch norm, residual and activation in the kernels of `cpu.cc`.

With fixed moments and no gradient, all four are one pass. Otherwise the convolution takes the
batch's moments as it goes, and a second pass does the rest.
"""

from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._batch_norm import cpu as norms
from kernels_pallas._batch_norm import xla as plain_norms
from kernels_pallas._convolution import plain
from kernels_pallas._runtime.fused import Fused
from kernels_pallas._runtime.native import library
from kernels_pallas._windows import Windows


def _plain(*operands: Any, windows: Windows, groups: int, activation: str | None) -> Any:
    x, weight, bias, norm, residual = operands
    z = plain.convolve(x, weight, bias, windows, groups)
    return plain_norms.batch_norm(z, norm, residual, activation=activation) if norm else (z, None)


def _kept(x: jax.Array, weight: jax.Array, *others: Any, windows: Windows, **_: Any) -> Any:
    return jnp.zeros((len(x), *windows.output, len(weight)), x.dtype) if others[1] else None


def _forward(
    *operands: Any, keep: bool, windows: Windows, groups: int, activation: str | None
) -> Any:
    x, weight, bias, norm, residual = operands
    shape, options = (len(x), *windows.output, len(weight)), [*windows.as_options(), groups]
    if not norm or (norm.moments and not keep):
        inputs = x, weight, bias, residual, *norms.arrays_of(norm)
        options.append(norms.code_of(activation))
        y, _, _ = library.call("convolution", [shape, None, None], *inputs, options=options)
        return (y, None), None
    moment, inputs = None if norm.moments else shape[-1:], (x, weight, bias, *[None] * 8)
    z, *found = library.call("convolution", [shape, moment, moment], *inputs, options=[*options, 0])
    return norms.normalized(
        z, norm, residual, (found[0], found[1]) if moment else None, activation
    ), z


def _backward(
    operands: Any,
    results: Any,
    z: Any,
    cotangents: Any,
    *,
    windows: Windows,
    groups: int,
    activation: str | None,
) -> Any:
    x, weight, bias, norm, residual = operands
    d_z, d_norm, d_residual, d_shift = cotangents[0], None, None, None
    if norm:
        found, d_shift = norms.gradients((z, norm, residual), results, cotangents, activation)
        d_z, d_norm, d_residual = found
    # XLA drops whichever of these goes unused.
    options = [*windows.as_options(), groups]
    (d_x,) = library.call("convolution_input_gradient", [x.shape], d_z, weight, options=options)
    (d_weight,) = library.call(
        "convolution_weight_gradient", [weight.shape], x, d_z, options=options
    )
    d_bias = d_z.reshape(-1, len(weight)).sum(0) if d_shift is None else d_shift
    return d_x, d_weight, None if bias is None else d_bias, d_norm, d_residual


convolution = Fused("convolution", _plain, forward=_forward, backward=_backward, kept=_kept)
