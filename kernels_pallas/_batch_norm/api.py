"""The operation, and the choice of back end."""

import jax

from kernels_pallas._batch_norm import cpu, xla
from kernels_pallas._batch_norm.xla import Norm, Normalized
from kernels_pallas._runtime import dispatch


def batch_norm(
    x: jax.Array, norm: Norm, residual: jax.Array | None, activation: str | None
) -> Normalized:
    """`activation(norm(x) + residual)` of `x [..., channels]`, and the batch's moments if used."""
    if not dispatch.on_cpu(x, norm, residual):
        return xla.batch_norm(x, norm, residual, activation=activation)
    y, moments = cpu.batch_norm(x, norm, residual, activation=activation)
    return y.astype(x.dtype), moments
